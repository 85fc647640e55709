//! Reading arm64 machine code.

mod calls;
mod decode;
mod frame;

use decode::{Instruction, decode};

use crate::bytes::u32_at;
use crate::isa::Isa;
use crate::references::Reference;
use crate::{Call, Callee, Exits, Function, Image, OcamlFrame, Saved};

const FRAME_POINTER: u8 = 29;

pub(crate) struct Arm64;

/// The instructions in the range, each with its address.
fn instructions(image: &Image, start: u64, end: u64) -> impl Iterator<Item = (u64, Instruction)> {
    let code = image.elf.read(start..end).unwrap_or_default();
    (start..)
        .step_by(4)
        .zip(code.as_chunks().0)
        .map(|(at, &word)| (at, decode(u32::from_le_bytes(word), at)))
}

/// Whether the `br` at `address` ends a `switch`: it follows `add x16, x16, INDEX, lsl #2`.
fn is_switch(image: &Image, address: u64) -> bool {
    u32_at(image.elf.read_from(address.wrapping_sub(4)), 0)
        .is_some_and(|before| before & 0xFFE0_FFFF == 0x8B00_0A10)
}

impl Isa for Arm64 {
    fn call_before(&self, image: &Image, return_address: u64) -> Option<Call> {
        calls::call_before(image, return_address)
    }

    fn exits(&self, image: &Image, function: Function) -> Exits {
        calls::exits(image, function)
    }

    fn next_call(
        &self,
        image: &Image,
        function: Function,
        address: u64,
    ) -> Option<(Callee, Option<u64>)> {
        calls::next_call(image, function, address)
    }

    fn references(
        &self,
        image: &Image,
        code: Function,
        with_branches: bool,
        found: &mut dyn FnMut(u64, Reference),
    ) {
        calls::references(image, code, with_branches, found);
    }

    fn plt_entry(&self, image: &Image, address: u64) -> Option<(Function, u64)> {
        calls::plt_entry(image, address)
    }

    fn frame_at(&self, image: &Image, function: Function, address: u64) -> OcamlFrame {
        frame::frame_at(image, function, address)
    }

    fn is_instruction(&self, _: &Image, _: Function, address: u64) -> bool {
        address.is_multiple_of(4)
    }

    fn direct_call_size(&self) -> u64 {
        4
    }

    fn sets_frame_pointer(&self, image: &Image, function: Function) -> bool {
        let saves_pair = |(_, instruction)| {
            matches!(
                instruction,
                Instruction::Transfer {
                    is_load: false,
                    registers: [FRAME_POINTER, decode::LINK],
                    ..
                }
            )
        };
        instructions(image, function.start, function.end).take(8).any(saves_pair)
    }

    fn is_in_frame_pointer_chain(&self, image: &Image, function: Function, address: u64) -> bool {
        if image.is_ocaml(function) {
            return self.sets_frame_pointer(image, function)
                && !matches!(self.frame_at(image, function, address), OcamlFrame::InLink(_));
        }
        image.cfi_rule(address).is_some_and(|rule| matches!(rule.return_address, Saved::AtFrame(_)))
    }
}
