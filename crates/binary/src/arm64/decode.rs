//! The few A64 instructions that move the stack pointer, branch, or load an address.

use crate::bytes::u32_at;
use crate::image::Image;

pub(super) const SP: u8 = 31;
pub(super) const LINK: u8 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instruction {
    Call(u64),
    CallRegister,
    Jump(u64),
    JumpIf(u64),
    JumpRegister(u8),
    /// A return to the address in this register.
    Return(u8),
    /// `adrp`.
    Page {
        to: u8,
        page: u64,
    },
    /// An addition of a constant. A `mov` to or from `sp` is one.
    Add {
        to: u8,
        from: u8,
        amount: i64,
    },
    /// A load or store of one or two 64-bit registers. `moves_base` adds the offset to the base.
    Transfer {
        is_load: bool,
        registers: [u8; 2],
        base: u8,
        offset: i64,
        moves_base: bool,
    },
    /// A `mov` between other registers.
    Move {
        to: u8,
        from: u8,
    },
    /// Anything else. It writes no general register but this one, if any.
    Other(u8),
}

fn decode(word: u32, address: u64) -> Instruction {
    let field = |low: u32, width: u32| word >> low & ((1 << width) - 1);
    let signed =
        |low: u32, width: u32| i64::from((word << (32 - low - width)) as i32 >> (32 - width));
    let target = |low: u32, width: u32| address.wrapping_add_signed(4 * signed(low, width));
    let is = |mask: u32, bits: u32| word & mask == bits;
    let (first, base, is_load) = (field(0, 5) as u8, field(5, 5) as u8, field(22, 1) == 1);
    let transfer = |second: u8, offset, moves_base| Instruction::Transfer {
        is_load,
        registers: [first, second],
        base,
        offset,
        moves_base,
    };
    match word {
        _ if is(0xFC00_0000, 0x9400_0000) => Instruction::Call(target(0, 26)),
        _ if is(0xFC00_0000, 0x1400_0000) => Instruction::Jump(target(0, 26)),
        _ if is(0xFF00_0010, 0x5400_0000) || is(0x7E00_0000, 0x3400_0000) => {
            Instruction::JumpIf(target(5, 19))
        }
        _ if is(0x7E00_0000, 0x3600_0000) => Instruction::JumpIf(target(5, 14)),
        _ if is(0xFFFF_FC1F, 0xD63F_0000) => Instruction::CallRegister,
        _ if is(0xFFFF_FC1F, 0xD61F_0000) => Instruction::JumpRegister(base),
        _ if is(0xFFFF_FC1F, 0xD65F_0000) => Instruction::Return(base),
        _ if is(0xFFFF_F000, 0xD65F_0000) => Instruction::Return(LINK),
        _ if is(0xFFE0_FFE0, 0xAA00_03E0) => {
            Instruction::Move { to: first, from: field(16, 5) as u8 }
        }
        _ if is(0x9F00_0000, 0x9000_0000) => {
            let pages = signed(5, 19) << 2 | i64::from(field(29, 2));
            Instruction::Page {
                to: first,
                page: (address & !0xFFF).wrapping_add_signed(pages << 12),
            }
        }
        _ if is(0xBF80_0000, 0x9100_0000) => {
            let amount = i64::from(field(10, 12)) << (12 * field(22, 1));
            Instruction::Add {
                to: first,
                from: base,
                amount: if field(30, 1) == 1 { -amount } else { amount },
            }
        }
        _ if is(0xFF80_0000, 0xF900_0000) => transfer(first, 8 * i64::from(field(10, 12)), false),
        _ if is(0xFFA0_0400, 0xF800_0400) => transfer(first, signed(12, 9), true),
        _ if is(0xFE00_0000, 0xA800_0000) => {
            transfer(field(10, 5) as u8, 8 * signed(15, 7), field(23, 1) == 1)
        }
        // A store of another width, or with an unscaled offset, only reads its first register.
        _ if is(0x3AC0_0000, 0x3800_0000) => Instruction::Other(SP),
        _ => Instruction::Other(first),
    }
}

/// The instructions in the range, each with its address.
pub(super) fn instructions(
    image: &Image,
    start: u64,
    end: u64,
) -> impl Iterator<Item = (u64, Instruction)> {
    let code = image.elf.read(start..end).unwrap_or_default();
    (start..)
        .step_by(4)
        .zip(code.as_chunks().0)
        .map(|(at, &word)| (at, decode(u32::from_le_bytes(word), at)))
}

/// Whether the `br` at `address` ends a `switch`: it follows `add x16, x16, INDEX, lsl #2`.
pub(super) fn is_switch(image: &Image, address: u64) -> bool {
    u32_at(image.elf.read_from(address.wrapping_sub(4)), 0)
        .is_some_and(|before| before & 0xFFE0_FFFF == 0x8B00_0A10)
}
