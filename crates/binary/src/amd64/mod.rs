//! Reading x86-64 machine code.

mod calls;
mod frame;
mod frame_pointer;
mod references;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use crate::isa::Isa;
use crate::references::Reference;
use crate::{Call, Callee, Exits, Function, Image, OcamlFrame};

/// DWARF's register numbers.
pub(crate) const RBX: u8 = 3;
const RBP: u8 = 6;
const RSP: u8 = 7;

fn instructions(image: &Image, start: u64, end: u64) -> impl Iterator<Item = Instruction> {
    let code = image.elf.read(start..end).unwrap_or_default();
    Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter()
}

/// Where in `Caml_state` the function finds the limit that it compares the allocation pointer with.
pub(crate) fn limit_offset(image: &Image, function: Function) -> Option<u64> {
    let is_check =
        |i: &Instruction| i.mnemonic() == Mnemonic::Cmp && i.memory_base() == Register::R14;
    instructions(image, function.start, function.end)
        .find(is_check)
        .map(|check| check.memory_displacement64())
}

/// The start of the instruction that ends at `address`.
pub(crate) fn instruction_before(image: &Image, address: u64) -> Option<u64> {
    let last = instructions(image, image.function_at(address)?.start, address).last()?;
    (last.next_ip() == address).then(|| last.ip())
}

/// The destination and source of a move between registers.
fn register_move(instruction: &Instruction) -> Option<(Register, Register)> {
    let is_move = instruction.mnemonic() == Mnemonic::Mov
        && instruction.op0_kind() == OpKind::Register
        && instruction.op1_kind() == OpKind::Register;
    is_move.then(|| (instruction.op0_register(), instruction.op1_register()))
}

/// The table of a `switch`, if this indirect jump ends the sequence that OCaml and GCC emit:
/// `lea table(%rip),a; movslq (a,i,4),b; add b,a; jmp *a`.
fn jump_table(image: &Image, jump: &Instruction) -> Option<u64> {
    match image.elf.read_before::<14>(jump.ip())? {
        [0x48 | 0x4c, 0x8d, _, a, b, c, d, 0x48..=0x4f, 0x63, _, _, 0x48..=0x4f, 0x01, _] => {
            Some((jump.ip() - 7).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    }
}

/// Whether the jump is the `pop %r11; jmp *%r11` that ends an inline `raise`.
fn ends_raise(image: &Image, jump: &Instruction) -> bool {
    jump.op0_register() == Register::R11 && image.elf.read_before(jump.ip()) == Some([0x41, 0x5b])
}

pub(crate) struct Amd64;

impl Isa for Amd64 {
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
        references::references(image, code, with_branches, found);
    }

    fn plt_entry(&self, image: &Image, address: u64) -> Option<(Function, u64)> {
        calls::plt_entry(image, address)
    }

    fn frame_at(&self, image: &Image, function: Function, address: u64) -> OcamlFrame {
        frame::frame_at(image, function, address)
    }

    fn is_instruction(&self, image: &Image, function: Function, address: u64) -> bool {
        instructions(image, function.start, function.end)
            .any(|instruction| instruction.ip() == address)
    }

    fn direct_call_size(&self) -> u64 {
        5
    }

    fn sets_frame_pointer(&self, image: &Image, function: Function) -> bool {
        frame_pointer::sets_frame_pointer(image, function)
    }

    fn is_in_frame_pointer_chain(&self, image: &Image, function: Function, address: u64) -> bool {
        frame_pointer::is_in_frame_pointer_chain(image, function, address)
    }
}
