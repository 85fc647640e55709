//! What each instruction does to values, in a unit's top-level code and in the runtime's functions.

use rustc_hash::FxHashMap;

use super::calls::with_loads;
use super::decode::{Instruction, SP};
use crate::image::Image;
use crate::names::initialisers::{Convention, Effect, Source};
use crate::symbols::Function;

pub(super) const CONVENTION: Convention = Convention {
    allocation_pointer: 27,
    arguments: [0, 1],
    result: 0,
    kept_by_c: &[19, 20, 21, 22, 23, 24, 25, 27],
};

pub(super) fn effects(image: &Image, function: Function) -> Vec<(u64, Effect)> {
    let mut all = Vec::new();
    for (at, instruction, loaded) in with_loads(image, function) {
        let mut add = |effect| all.push((at, effect));
        let or_loaded = |source| loaded.map_or(source, Source::Static);
        match instruction {
            Instruction::Call(_) | Instruction::CallRegister => add(Effect::Call(at + 4)),
            Instruction::Jump(target) => add(Effect::Branch { target, is_conditional: false }),
            Instruction::JumpIf(target) => add(Effect::Branch { target, is_conditional: true }),
            Instruction::JumpRegister(_) | Instruction::Return(_) => add(Effect::Leave),
            Instruction::Page { to, page } => add(Effect::Set(to, Source::Static(page))),
            Instruction::Add { to: SP, from: SP, amount } => add(Effect::Push(-amount)),
            Instruction::Add { to, from, amount } => {
                add(Effect::Set(to, Source::Sum(from, amount)))
            }
            Instruction::Move { to, from } => add(Effect::Set(to, Source::Register(from))),
            Instruction::Transfer {
                is_load,
                registers: [first, second],
                base: SP,
                offset,
                moves_base: true,
            } => {
                // Only traps and return addresses are pushed and popped like this.
                add(Effect::Push(-offset));
                [first, second]
                    .into_iter()
                    .filter(|_| is_load)
                    .for_each(|it| add(Effect::Set(it, Source::Unknown)));
            }
            Instruction::Transfer {
                is_load,
                registers: [value, second],
                base,
                offset,
                moves_base,
            } => {
                add(match (is_load, base) {
                    (true, SP) => Effect::Set(value, Source::Slot(offset)),
                    (true, _) => Effect::Set(value, or_loaded(Source::Field(base))),
                    (false, SP) => Effect::Spill { offset, value },
                    (false, _) => Effect::Store { base, offset, value },
                });
                let changed = [(is_load && second != value, second), (moves_base, base)];
                for (_, register) in changed.into_iter().filter(|&(is_changed, _)| is_changed) {
                    add(Effect::Set(register, Source::Unknown));
                }
            }
            Instruction::Other(written) => add(Effect::Set(written, Source::Unknown)),
        }
    }
    all
}

/// The addresses that the function loads from, stores to, or passes on, in the order of its code. GCC reaches
/// all the variables of a file from one base address.
pub(super) fn operands(image: &Image, function: Function) -> Vec<u64> {
    let (mut known, mut found) = (FxHashMap::<u8, u64>::default(), Vec::new());
    for (_, instruction, _) in with_loads(image, function) {
        let plus = |register: u8, amount: i64| {
            known.get(&register).map(|it| it.wrapping_add_signed(amount))
        };
        let (to, value) = match instruction {
            Instruction::Page { to, page } => (to, Some(page)),
            Instruction::Add { to, from, amount } => (to, plus(from, amount)),
            Instruction::Move { to, from } => (to, plus(from, 0)),
            Instruction::Transfer { is_load, registers, base, offset, moves_base } => {
                found.extend(plus(base, offset));
                known.retain(|it, _| {
                    !(is_load && registers.contains(it) || moves_base && *it == base)
                });
                continue;
            }
            Instruction::CallRegister => {
                known.retain(|register, _| CONVENTION.kept_by_c.contains(register));
                continue;
            }
            Instruction::Call(_) => {
                found.extend(plus(0, 0));
                known.retain(|register, _| CONVENTION.kept_by_c.contains(register));
                continue;
            }
            Instruction::Other(written) => (written, None),
            _ => continue,
        };
        known.remove(&to);
        known.extend(value.map(|value| (to, value)));
    }
    found
}
