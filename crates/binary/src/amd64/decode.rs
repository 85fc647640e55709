//! Decoding x86-64 instructions, and the sequences that OCaml emits.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use crate::bytes::u32_at;
use crate::image::Image;
use crate::symbols::Function;

/// DWARF's register numbers.
pub(crate) const RBX: u8 = 3;
pub(super) const RBP: u8 = 6;
pub(super) const RSP: u8 = 7;

pub(super) fn instructions(
    image: &Image,
    start: u64,
    end: u64,
) -> impl Iterator<Item = Instruction> {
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

pub(super) fn operands(image: &Image, function: Function) -> Vec<u64> {
    let operand = |instruction: Instruction| match instruction.memory_base() {
        Register::RIP => Some(instruction.ip_rel_memory_address()),
        _ if instruction.segment_prefix() != Register::None => None,
        // Position-dependent code has the address as a displacement or a constant.
        _ => instruction.try_immediate(1).ok().max(Some(instruction.memory_displacement64())),
    };
    instructions(image, function.start, function.end).filter_map(operand).collect()
}

/// The start of the instruction that ends at `address`.
pub(crate) fn instruction_before(image: &Image, address: u64) -> Option<u64> {
    let last = instructions(image, image.function_at(address)?.start, address).last()?;
    (last.next_ip() == address).then(|| last.ip())
}

/// The destination and source of a move between registers.
pub(super) fn register_move(instruction: &Instruction) -> Option<(Register, Register)> {
    let is_move = instruction.mnemonic() == Mnemonic::Mov
        && instruction.op0_kind() == OpKind::Register
        && instruction.op1_kind() == OpKind::Register;
    is_move.then(|| (instruction.op0_register(), instruction.op1_register()))
}

/// The table of a `switch`, if this indirect jump ends the sequence that OCaml and GCC emit:
/// `lea table(%rip),a; movslq (a,i,4),b; add b,a; jmp *a`.
pub(super) fn jump_table(image: &Image, jump: &Instruction) -> Option<u64> {
    match image.elf.read_before::<14>(jump.ip())? {
        [0x48 | 0x4c, 0x8d, _, a, b, c, d, 0x48..=0x4f, 0x63, _, _, 0x48..=0x4f, 0x01, _] => {
            Some((jump.ip() - 7).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    }
}

/// The targets of that table's first cases. Nothing marks a table's end, and the entries of the next
/// one would lead to the middle of instructions.
pub(super) fn jump_table_cases(
    image: &Image,
    jump: &Instruction,
) -> Option<impl Iterator<Item = u64>> {
    /// Neither compiler makes a smaller table.
    const FEWEST_CASES: usize = 4;
    let table = jump_table(image, jump)?;
    let entries = image.elf.read_from(table);
    let offsets = (0..FEWEST_CASES).map_while(|case| u32_at(entries, 4 * case));
    Some(offsets.map(move |offset| table.wrapping_add_signed((offset as i32).into())))
}

/// Whether the jump is the `pop %r11; jmp *%r11` that ends an inline `raise`.
pub(super) fn ends_raise(image: &Image, jump: &Instruction) -> bool {
    jump.op0_register() == Register::R11 && image.elf.read_before(jump.ip()) == Some([0x41, 0x5b])
}
