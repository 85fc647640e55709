//! The caller of a C function that has no call frame information, as none of musl's has.
//!
//! We follow the code forwards to a return, and note what that does to the registers. The epilogue
//! on the way shows the frame's size, and where the callee-saved registers are. OCaml 5 needs those,
//! since it keeps its own stack pointer in one during a noalloc call.

use std::collections::VecDeque;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::decode::{RSP, instructions, jump_table_cases};
use crate::elf::Arch;
use crate::image::Image;
use crate::rule::{Rule, Saved, Value};

/// The most runs of straight-line code to try.
const MAX_RUNS: usize = 500;
/// When a thread's function returns, musl's `clone` passes the result to the `exit` system call.
const END_OF_THREAD: &[u8] = &[0x89, 0xc7, 0x31, 0xc0, 0xb0, 0x3c, 0x0f, 0x05];
/// DWARF's number for each register, in the order of the instruction set's.
const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// Values are in terms of the registers and memory where the walk began, or `None` if unknown.
#[derive(Clone)]
struct State {
    registers: [Option<Value>; 16],
    /// The address and value of each store since then.
    stores: Vec<(Value, Option<Value>)>,
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| DWARF_NUMBERS[register.full_register().number()].into())
}

fn plus(value: Option<Value>, amount: i64) -> Option<Value> {
    let value = value.filter(|value| value.then_load.is_none())?;
    Some(Value::new(value.register, value.offset.wrapping_add(amount)))
}

impl State {
    fn new() -> State {
        let registers = std::array::from_fn(|number| Some(Value::new(number as u8, 0)));
        State { registers, stores: Vec::new() }
    }

    fn rsp(&mut self) -> &mut Option<Value> {
        &mut self.registers[usize::from(RSP)]
    }

    fn get(&self, register: Register) -> Option<Value> {
        self.registers[number(register).filter(|_| register.is_gpr64())?]
    }

    fn address(&self, instruction: &Instruction) -> Option<Value> {
        let base = self.get(instruction.memory_base());
        let displacement = instruction.memory_displacement64() as i64;
        plus(base.filter(|_| instruction.memory_index() == Register::None), displacement)
    }

    fn load(&self, address: Option<Value>) -> Option<Value> {
        let address = address.filter(|address| address.then_load.is_none())?;
        let stored = self.stores.iter().rfind(|(at, _)| *at == address);
        stored.map_or(Some(Value { then_load: Some(0), ..address }), |&(_, value)| value)
    }

    fn pop(&mut self) -> Option<Value> {
        let top = *self.rsp();
        *self.rsp() = plus(top, 8);
        self.load(top)
    }

    fn execute(&mut self, instruction: &Instruction) {
        let (target, source) = (instruction.op0_register(), instruction.op1_register());
        let immediate = instruction.try_immediate(1).ok().map(|value| value as i64);
        let result = match (instruction.mnemonic(), immediate) {
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop, _) => return,
            (Mnemonic::Push, _) => {
                let (top, value) = (plus(*self.rsp(), -8), self.get(target));
                *self.rsp() = top;
                return self.stores.extend(top.map(|top| (top, value)));
            }
            (Mnemonic::Leave, _) => {
                *self.rsp() = self.get(Register::RBP);
                let rbp = self.pop();
                return self.set(Register::RBP, rbp);
            }
            (Mnemonic::Mov, _) if instruction.op0_kind() == OpKind::Memory => {
                let store = self.address(instruction).map(|at| (at, self.get(source)));
                return self.stores.extend(store);
            }
            (Mnemonic::Mov, _) if instruction.op1_kind() == OpKind::Memory => {
                self.load(self.address(instruction))
            }
            (Mnemonic::Mov, _) => self.get(source),
            (Mnemonic::Pop, _) => self.pop(),
            (Mnemonic::Lea, _) => self.address(instruction),
            (Mnemonic::Add, Some(amount)) => plus(self.get(target), amount),
            (Mnemonic::Sub, Some(amount)) => plus(self.get(target), amount.wrapping_neg()),
            _ => None,
        };
        self.set(target, result);
    }

    fn set(&mut self, register: Register, value: Option<Value>) {
        if let Some(number) = number(register) {
            self.registers[number] = value.filter(|_| register.is_gpr64());
        }
    }

    /// The rule, if the function returns now.
    fn into_rule(mut self) -> Option<Rule> {
        let place = |&register: &u8| match self.registers[usize::from(register)] {
            Some(value @ Value { then_load: Some(_), .. }) => {
                (register, Saved::At(Value { then_load: None, ..value }))
            }
            Some(Value { register: other, offset: 0, .. }) => (register, Saved::InRegister(other)),
            _ => (register, Saved::Lost),
        };
        let saved = Arch::Amd64.callee_saved().iter().map(place).collect();
        let frame_address = plus(*self.rsp(), 8)?;
        Some(Rule { frame_address, return_address: Saved::AtFrame(-8), saved, is_signal: false })
    }
}

pub(super) fn rule_from_code(image: &Image, address: u64) -> Option<Rule> {
    if image.elf.read_from(address).starts_with(END_OF_THREAD) {
        return Some(Rule { return_address: Saved::Lost, ..State::new().into_rule()? });
    }
    from_epilogue(image, address).or_else(|| from_prologue(image, address))
}

/// A function that never returns has its whole frame by its first call.
fn from_prologue(image: &Image, address: u64) -> Option<Rule> {
    let mut state = State::new();
    let code = instructions(image, image.function_at(address.checked_sub(1)?)?.start, address);
    let is_call = |i: &Instruction| i.is_call_near() || i.is_call_near_indirect();
    code.take_while(|instruction| !is_call(instruction)).for_each(|i| state.execute(&i));
    let depth = plus(*state.rsp(), -8)?.offset;
    let place = |&register: &u8| {
        let store = state.stores.iter().find(|(_, value)| *value == Some(Value::new(register, 0)));
        Some((register, Saved::AtFrame(store?.0.offset.wrapping_sub(8))))
    };
    Some(Rule {
        frame_address: Value::new(RSP, depth.wrapping_neg()),
        saved: Arch::Amd64.callee_saved().iter().filter_map(place).collect(),
        ..State::new().into_rule()?
    })
}

fn from_epilogue(image: &Image, address: u64) -> Option<Rule> {
    let section_end = image.elf.code_range(address)?.end;
    // Paths with the fewest calls come first, since a call may never return.
    let mut pending = VecDeque::from([(address..section_end, State::new())]);
    let (mut tried, mut if_tail_call) = (FxHashSet::default(), None);
    while let Some((code, mut state)) = pending.pop_front().filter(|_| tried.len() < MAX_RUNS) {
        if !tried.insert(code.start) {
            continue;
        }
        let run_from = |start| start..image.elf.code_range(start).map_or(start, |code| code.end);
        for instruction in instructions(image, code.start, code.end) {
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::Next => state.execute(&instruction),
                FlowControl::Call if instruction.mnemonic() == Mnemonic::Syscall => {}
                FlowControl::ConditionalBranch => {
                    pending.push_front((run_from(target), state.clone()))
                }
                FlowControl::Call | FlowControl::IndirectCall => {
                    let end = image.function_at(instruction.ip()).map_or(code.end, |f| f.end);
                    pending.push_back((instruction.next_ip()..end, state));
                    break;
                }
                FlowControl::UnconditionalBranch => {
                    pending.push_front((run_from(target), state));
                    break;
                }
                FlowControl::Return => return state.into_rule(),
                FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => {
                    return state.into_rule();
                }
                FlowControl::IndirectBranch => {
                    match jump_table_cases(image, &instruction) {
                        Some(cases) => cases
                            .for_each(|case| pending.push_front((run_from(case), state.clone()))),
                        None => if_tail_call = if_tail_call.or_else(|| state.into_rule()),
                    }
                    break;
                }
                _ => break,
            }
        }
    }
    if_tail_call
}
