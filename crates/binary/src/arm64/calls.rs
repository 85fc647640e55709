//! Calls, tail calls and the procedure linkage table.

use super::decode::{Instruction, instructions, is_switch};
use crate::call::{Call, Callee, Exits};
use crate::image::Image;
use crate::references::{Reference, Use};
use crate::symbols::Function;

/// OCaml's scratch register, through which it raises and switches.
const SCRATCH: u8 = 16;
/// The register in which `caml_c_call` takes its C function.
const PRIMITIVE: u8 = 8;

/// What `adrp` and the instruction after it put in a register.
#[derive(Clone, Copy)]
enum Loaded {
    Address(u64),
    FromSlot(u64),
}

impl Loaded {
    fn by(pair: [Instruction; 2]) -> Option<(u8, Loaded)> {
        let Instruction::Page { to: page_register, page } = pair[0] else { return None };
        match pair[1] {
            Instruction::Add { to, from, amount } if from == page_register => {
                Some((to, Loaded::Address(page.wrapping_add_signed(amount))))
            }
            Instruction::Transfer { is_load: true, registers, base, offset, .. }
                if base == page_register =>
            {
                Some((registers[0], Loaded::FromSlot(page.wrapping_add_signed(offset))))
            }
            _ => None,
        }
    }

    fn before(image: &Image, end: u64) -> Option<(u8, Loaded)> {
        let mut pair =
            instructions(image, end.checked_sub(8)?, end).map(|(_, instruction)| instruction);
        Loaded::by([pair.next()?, pair.next()?])
    }

    fn address(self, image: &Image) -> Option<u64> {
        match self {
            Loaded::Address(address) => Some(address),
            Loaded::FromSlot(slot) => image.elf.pointer(slot).filter(|&address| address != 0),
        }
    }
}

/// Each instruction with its address, and the address that it finishes loading.
pub(super) fn with_loads(
    image: &Image,
    code: Function,
) -> impl Iterator<Item = (u64, Instruction, Option<u64>)> {
    let mut previous = Instruction::Other(0);
    instructions(image, code.start, code.end).map(move |(at, instruction)| {
        let loaded = Loaded::by([std::mem::replace(&mut previous, instruction), instruction]);
        (at, instruction, loaded.and_then(|(_, loaded)| loaded.address(image)))
    })
}

pub(super) fn call_before(image: &Image, return_address: u64) -> Option<Call> {
    let call = return_address.checked_sub(4).filter(|call| call.is_multiple_of(4))?;
    match instructions(image, call, return_address).next()?.1 {
        Instruction::Call(target) => {
            let loaded = Loaded::before(image, call).filter(|&(register, _)| register == PRIMITIVE);
            let loaded = loaded
                .map(|(_, loaded)| loaded.address(image).map_or(Callee::Foreign, Callee::Direct));
            Some(image.direct_call(return_address, target, loaded))
        }
        Instruction::CallRegister => Some(Call { callee: Callee::Indirect, primitive: None }),
        _ => None,
    }
}

/// An entry is `adrp x16; ldr x17, [x16, …]; add x16, …; br x17`, with up to two more around it.
pub(super) fn plt_entry(image: &Image, address: u64) -> Option<(Function, u64)> {
    let starts =
        (0..4).filter_map(|back| (address & !3).checked_sub(4 * back)).chain([(address & !3) + 4]);
    starts.filter(|&start| image.elf.is_plt(start)).find_map(|start| {
        match Loaded::before(image, start + 8)? {
            (_, Loaded::FromSlot(slot)) => {
                Some((Function { start: start.min(address & !3), end: start + 16 }, slot))
            }
            _ => None,
        }
    })
}

pub(super) fn exits(image: &Image, function: Function) -> Exits {
    let mut exits = Exits::default();
    for (at, instruction, loaded) in with_loads(image, function) {
        match instruction {
            Instruction::Call(_) | Instruction::CallRegister => exits.calls.push(at + 4),
            Instruction::Jump(target) if !function.contains(target) => {
                exits.tail_calls.push(image.through_plt(target))
            }
            Instruction::JumpRegister(register)
                if !(image.is_ocaml(function) && register == SCRATCH || is_switch(image, at)) =>
            {
                exits.tail_calls.push(Callee::Indirect);
            }
            _ => exits.addresses.extend(loaded),
        }
    }
    exits
}

pub(super) fn next_call(
    image: &Image,
    function: Function,
    address: u64,
) -> Option<(Callee, Option<u64>)> {
    let leaves = |(_, instruction): &(u64, Instruction)| {
        matches!(
            instruction,
            Instruction::Call(_)
                | Instruction::CallRegister
                | Instruction::Jump(_)
                | Instruction::JumpRegister(_)
                | Instruction::Return(_)
        )
    };
    match instructions(image, address, function.end).find(leaves)? {
        (at, Instruction::Call(target)) => Some((image.through_plt(target), Some(at + 4))),
        (_, Instruction::Jump(target)) if !function.contains(target) => {
            Some((image.through_plt(target), None))
        }
        _ => None,
    }
}

pub(super) fn references(
    image: &Image,
    code: Function,
    with_branches: bool,
    found: &mut dyn FnMut(u64, Reference),
) {
    for (at, instruction, loaded) in with_loads(image, code) {
        let (target, kind) = match instruction {
            Instruction::Call(target) if with_branches => {
                (image.through_plt(target).address(), Use::Call)
            }
            Instruction::Jump(target) if with_branches => {
                (image.through_plt(target).address(), Use::Jump)
            }
            _ => (loaded, Use::Load),
        };
        if let Some(target) = target {
            found(target, Reference { end: at + 4, kind });
        }
    }
}
