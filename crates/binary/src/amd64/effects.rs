//! What each instruction of a unit's top-level code does to values.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::calls::loaded_address;
use super::decode::instructions;
use crate::image::Image;
use crate::names::initialisers::{Convention, Effect, Source};
use crate::symbols::Function;

pub(super) const CONVENTION: Convention = Convention {
    allocation_pointer: Register::R15 as u8,
    arguments: [Register::RDI as u8, Register::RSI as u8],
    result: Register::RAX as u8,
    kept_by_c: &[
        Register::RBX as u8,
        Register::RBP as u8,
        Register::R12 as u8,
        Register::R13 as u8,
        Register::R15 as u8,
    ],
};

pub(super) fn effects(image: &Image, function: Function) -> Vec<(u64, Effect)> {
    let mut all = Vec::new();
    for instruction in instructions(image, function.start, function.end) {
        let is_pop = instruction.mnemonic() == Mnemonic::Pop;
        let both =
            [effect(image, &instruction)].into_iter().chain(is_pop.then_some(Effect::Push(-8)));
        all.extend(both.map(|effect| (instruction.ip(), effect)));
    }
    all
}

fn effect(image: &Image, instruction: &Instruction) -> Effect {
    let (target, source) = (instruction.op0_register(), instruction.op1_register() as u8);
    let (base, offset) = (instruction.memory_base(), instruction.memory_displacement64() as i64);
    let immediate = instruction.try_immediate(1).ok().map(|it| it as i64);
    let branch = |is_conditional| Effect::Branch {
        target: instruction.near_branch_target(),
        is_conditional,
    };
    match instruction.flow_control() {
        FlowControl::ConditionalBranch => return branch(true),
        FlowControl::UnconditionalBranch => return branch(false),
        FlowControl::IndirectBranch | FlowControl::Return => return Effect::Leave,
        _ => {}
    }
    let content = match (
        instruction.mnemonic(),
        instruction.op1_kind(),
        loaded_address(image, instruction),
    ) {
        (Mnemonic::Cmp | Mnemonic::Test, ..) => return Effect::None,
        (Mnemonic::Call, ..) => return Effect::Call(instruction.next_ip()),
        (Mnemonic::Push, ..) => return Effect::Push(8),
        (Mnemonic::Pop, ..) => Source::Unknown,
        (mnemonic @ (Mnemonic::Add | Mnemonic::Sub), ..) if target == Register::RSP => {
            let amount = i64::from(immediate.unwrap_or(0) as i32);
            return Effect::Push(if mnemonic == Mnemonic::Sub { amount } else { -amount });
        }
        (Mnemonic::Mov, ..) if instruction.op0_kind() == OpKind::Memory => {
            return match base {
                Register::RSP => Effect::Spill { offset, value: source },
                _ => Effect::Store { base: base as u8, offset, value: source },
            };
        }
        (.., Some(address)) => Source::Static(address),
        (Mnemonic::Mov, OpKind::Register, _) => Source::Register(source),
        (Mnemonic::Mov, OpKind::Memory, _) if base == Register::RSP => Source::Slot(offset),
        (Mnemonic::Mov, OpKind::Memory, _) => Source::Field(base as u8),
        (Mnemonic::Lea, ..) if instruction.memory_index() == Register::None => {
            Source::Sum(base as u8, offset)
        }
        (Mnemonic::Add, ..) => {
            immediate.map_or(Source::Unknown, |amount| Source::Sum(target as u8, amount))
        }
        _ => Source::Unknown,
    };
    if target.is_gpr() { Effect::Set(target.full_register() as u8, content) } else { Effect::None }
}
