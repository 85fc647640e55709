//! The frame size at any instruction of an OCaml function, from the frame tables.
//!
//! The tables only describe return addresses. From anywhere else we follow the code forwards,
//! adding up what it does to `rsp`, until it makes a call that has a descriptor or it returns.
//! This is right where the compiler's CFI is not: in the collector and bounds-check stubs of a
//! `try`, in the stack-growth stub, and after `pop %rbp`.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode::{RBP, RBX, RSP, ends_raise, instructions, jump_table_cases, register_move};
use crate::image::Image;
use crate::rule::{OcamlFrame, Value};
use crate::runtime::fibers::pushed_by_call;
use crate::symbols::Function;

/// The most runs of straight-line code to try.
const MAX_RUNS: usize = 200;

/// Registers, in terms of their values where the walk began.
#[derive(Clone, Copy)]
struct State {
    /// This is `None` while the code runs on another stack.
    rsp: Option<Value>,
    rbx: Option<Value>,
    rbp: Option<Value>,
}

impl State {
    fn add_to_rsp(&mut self, amount: i64) {
        self.rsp = self.rsp.map(|rsp| Value::new(rsp.register, rsp.offset.wrapping_add(amount)));
    }

    fn frame_of_size(mut self, size: u64) -> Option<OcamlFrame> {
        self.add_to_rsp(size as i64);
        self.rsp.map(OcamlFrame::At)
    }

    fn execute(&mut self, instruction: &Instruction) {
        let writes_rsp = instruction.op0_kind() == OpKind::Register
            && instruction.op0_register() == Register::RSP;
        let immediate = || instruction.try_immediate(1).ok().map(|value| value as i64);
        match (instruction.mnemonic(), register_move(instruction)) {
            (_, Some((Register::RBX, Register::RSP))) => self.rbx = self.rsp,
            (_, Some((Register::RBP, Register::RSP))) => self.rbp = self.rsp,
            (_, Some((Register::RSP, Register::RBX))) => self.rsp = self.rbx,
            (_, Some((Register::RSP, Register::RBP))) => self.rsp = self.rbp,
            (Mnemonic::Push, _) => self.add_to_rsp(-8),
            (Mnemonic::Pop, _) => self.add_to_rsp(8),
            (Mnemonic::Leave, _) => {
                self.rsp = self.rbp;
                self.add_to_rsp(8);
            }
            (Mnemonic::Cmp | Mnemonic::Test, _) => {}
            (mnemonic, _) if writes_rsp => match (mnemonic, immediate()) {
                (Mnemonic::Add, Some(amount)) => self.add_to_rsp(amount),
                (Mnemonic::Sub, Some(amount)) => self.add_to_rsp(-amount),
                _ => self.rsp = None,
            },
            _ => {}
        }
    }
}

struct Walk<'a> {
    image: &'a Image,
    function: Function,
    /// The branches that are still to be followed.
    pending: Vec<(u64, State)>,
}

pub(super) fn frame_at(image: &Image, function: Function, address: u64) -> OcamlFrame {
    let stub = image.symbol(function).filter(|_| !image.is_ocaml(function)).unwrap_or_default();
    if stub.contains("raise") && has_left_its_stack(image, function, address) {
        return if stub.ends_with("_exn") {
            raising(image, function, address)
        } else {
            OcamlFrame::Abandoned
        };
    }
    let [rsp, rbx, rbp] = [RSP, RBX, RBP].map(|register| Some(Value::new(register, 0)));
    let mut walk = Walk { image, function, pending: vec![(address, State { rsp, rbx, rbp })] };
    let mut tried = Vec::new();
    while let Some((start, state)) = walk.pending.pop() {
        if tried.len() < MAX_RUNS && !tried.contains(&start) {
            tried.push(start);
            if let Some(frame) = walk.run(start, state) {
                return frame;
            }
        }
    }
    OcamlFrame::Unknown
}

impl Walk<'_> {
    /// Follows straight-line code. `None` if it ends without an answer.
    fn run(&mut self, start: u64, mut state: State) -> Option<OcamlFrame> {
        let image = self.image;
        for instruction in instructions(image, start, self.function.end) {
            let target = instruction.near_branch_target();
            let is_local = self.function.contains(target);
            match instruction.flow_control() {
                FlowControl::Next => state.execute(&instruction),
                FlowControl::Call | FlowControl::IndirectCall => {
                    if let Some(descriptor) = image.descriptor(instruction.next_ip()) {
                        return state
                            .frame_of_size(descriptor.frame_size())
                            .filter(|_| !descriptor.returns_to_c());
                    }
                    if is_local {
                        // Before OCaml 4.09, `try` pushes its handler's address with a call.
                        state.add_to_rsp(-8);
                        self.pending.push((target, state));
                        return None;
                    }
                    // A bounds error never returns; the stack-growth stub's push may follow it.
                    if matches!(image.elf.read_from(instruction.next_ip()), [0x6a | 0x68, ..]) {
                        return None;
                    }
                }
                FlowControl::ConditionalBranch if is_local => self.pending.push((target, state)),
                FlowControl::ConditionalBranch => {}
                FlowControl::UnconditionalBranch if is_local => {
                    self.pending.push((target, state));
                    return None;
                }
                FlowControl::IndirectBranch | FlowControl::Return if self.raises(&instruction) => {
                    return state.rsp.map(|_| OcamlFrame::Abandoned);
                }
                FlowControl::IndirectBranch => {
                    let Some(cases) = jump_table_cases(image, &instruction) else {
                        return state.frame_of_size(8);
                    };
                    let cases = cases.take_while(|&case| self.function.contains(case));
                    self.pending.extend(cases.map(|case| (case, state)));
                    return None;
                }
                FlowControl::Return | FlowControl::UnconditionalBranch => {
                    return state.frame_of_size(8);
                }
                _ => return None,
            }
        }
        None
    }

    /// Before OCaml 4.09, a `raise` ends with `pop %r14; ret`.
    fn raises(&self, instruction: &Instruction) -> bool {
        let before = self.image.elf.read_before(instruction.ip());
        ends_raise(self.image, instruction)
            || (instruction.flow_control() == FlowControl::Return
                && before == Some([0xf4, 0x41, 0x5e]))
    }
}

/// In `caml_raise_exn`, `rsp` is at the trap, unless it is still to be loaded again. Then OCaml 5
/// is taking a backtrace on the C stack, and keeps the fiber's `rsp` in `r13`.
fn raising(image: &Image, function: Function, address: u64) -> OcamlFrame {
    const R13: u8 = 13;
    let mut rest = instructions(image, address, function.end)
        .take_while(|i| i.flow_control() != FlowControl::Return);
    let saves_rsp = |i: Instruction| register_move(&i) == Some((Register::R13, Register::RSP));
    match rest.any(|instruction| loads_rsp(&instruction)) {
        false => OcamlFrame::AtTrap,
        true if instructions(image, function.start, address).any(saves_rsp) => {
            OcamlFrame::At(Value::new(R13, pushed_by_call(image.has_frame_pointers())))
        }
        true => OcamlFrame::Abandoned,
    }
}

fn loads_rsp(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov && instruction.op0_register() == Register::RSP
}

/// Whether a stub that raises has already loaded `rsp` on its way here.
fn has_left_its_stack(image: &Image, function: Function, address: u64) -> bool {
    instructions(image, function.start, address).fold(false, |has_left, instruction| {
        match instruction.flow_control() {
            FlowControl::Return
            | FlowControl::UnconditionalBranch
            | FlowControl::IndirectBranch => false,
            _ => has_left || loads_rsp(&instruction),
        }
    })
}
