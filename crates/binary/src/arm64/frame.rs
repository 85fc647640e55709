//! The frame at any instruction of an OCaml function, by following the code forwards as on amd64.
//!
//! Here the return address may also still, or again, be in the link register. It is there now
//! if the code stores that register before it loads it, or leaves without loading it.

use super::decode::{Instruction, LINK, SP, instructions, is_switch};
use crate::image::Image;
use crate::rule::{OcamlFrame, Value};
use crate::symbols::Function;

const MAX_RUNS: usize = 200;
/// Where OCaml 5 keeps `sp` during a noalloc call: `x29`, and from 5.4 `x19`.
const SP_COPIES: [u8; 2] = [29, 19];
/// A raise and a switch jump through this register, but no tail call does.
const SCRATCH: u8 = 16;

/// Registers, in terms of their values where the walk began.
#[derive(Clone, Copy)]
struct State {
    sp: Option<Value>,
    sp_copies: [Option<Value>; 2],
    /// Whether the return address was in the link register; `None` until the code shows it.
    is_in_link: Option<bool>,
    has_called: bool,
}

fn plus(value: Option<Value>, amount: i64) -> Option<Value> {
    value.map(|value| Value::new(value.register, value.offset.wrapping_add(amount)))
}

impl State {
    fn execute(&mut self, instruction: Instruction) {
        let copy_in = |register: u8| SP_COPIES.iter().position(|&copy| copy == register);
        match instruction {
            Instruction::Add { to: SP, from: SP, amount } => self.sp = plus(self.sp, amount),
            Instruction::Add { to: SP, from, amount } => {
                self.sp = plus(copy_in(from).and_then(|at| self.sp_copies[at]), amount)
            }
            Instruction::Add { to, from: SP, amount } => {
                if let Some(at) = copy_in(to) {
                    self.sp_copies[at] = plus(self.sp, amount);
                }
            }
            Instruction::Transfer { is_load, registers, base: SP, offset, moves_base } => {
                if registers.contains(&LINK) {
                    self.is_in_link.get_or_insert(!is_load);
                }
                self.sp = plus(self.sp, if moves_base { offset } else { 0 });
            }
            _ => {}
        }
    }

    fn frame(self, size: u64, is_leaving: bool) -> Option<OcamlFrame> {
        let end = plus(self.sp, size as i64)?;
        Some(if self.is_in_link.unwrap_or(is_leaving) {
            OcamlFrame::InLink(end)
        } else {
            OcamlFrame::At(end)
        })
    }
}

pub(super) fn frame_at(image: &Image, function: Function, address: u64) -> OcamlFrame {
    let unchanged = |register| Some(Value::new(register, 0));
    let mut pending = vec![(
        address,
        State {
            sp: unchanged(SP),
            sp_copies: SP_COPIES.map(unchanged),
            is_in_link: None,
            has_called: false,
        },
    )];
    let mut tried = Vec::new();
    while let Some((start, mut state)) = pending.pop().filter(|_| tried.len() < MAX_RUNS) {
        if tried.contains(&start) {
            continue;
        }
        tried.push(start);
        for (at, instruction) in instructions(image, start, function.end) {
            let found = match instruction {
                Instruction::Call(_) | Instruction::CallRegister => {
                    match image.descriptor(at + 4) {
                        // A leaf's bounds check has size 0, and loses the return address.
                        Some(call) => state
                            .frame(call.frame_size(), false)
                            .filter(|_| call.frame_size() > 0 && !call.returns_to_c()),
                        None => {
                            state.has_called = true;
                            continue;
                        }
                    }
                }
                Instruction::JumpIf(target) | Instruction::Jump(target)
                    if function.contains(target) =>
                {
                    pending.push((target, state));
                    if instruction == Instruction::JumpIf(target) {
                        continue;
                    }
                    None
                }
                // The table of jumps comes next.
                Instruction::JumpRegister(_) if is_switch(image, at) => continue,
                Instruction::JumpRegister(SCRATCH) if state.is_in_link.is_none() => {
                    state.sp.map(|sp| match sp.offset {
                        // The code has yet to pop the trap, or else has its handler ready.
                        16 if sp.register == SP => OcamlFrame::AtTrap,
                        0 if sp.register == SP => OcamlFrame::AtHandler(SCRATCH),
                        _ => OcamlFrame::Abandoned,
                    })
                }
                // OCaml 4's `caml_c_call` keeps its return address in another register, as its CFI says.
                Instruction::Return(register) if register != LINK && !state.has_called => None,
                Instruction::Jump(_) | Instruction::JumpRegister(_) | Instruction::Return(_) => {
                    state.frame(0, true)
                }
                other => {
                    state.execute(other);
                    continue;
                }
            };
            match found {
                Some(frame) => return frame,
                None => break,
            }
        }
    }
    OcamlFrame::Unknown
}
