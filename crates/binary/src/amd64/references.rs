//! Every call, jump and address load in a stretch of code, found without decoding it.
//!
//! Bytes inside other instructions can look like these too, but then their target is a random
//! address, and we only ever ask for the starts of functions.

use crate::call::Callee;
use crate::image::Image;
use crate::references::{Reference, Use};
use crate::symbols::Function;

pub(super) fn references(
    image: &Image,
    Function { start, end }: Function,
    with_branches: bool,
    mut found: impl FnMut(u64, Reference),
) {
    let code = image.elf.read(start..end).unwrap_or_default();
    for at in candidates(code, with_branches) {
        let Some(window) = code[at..].first_chunk::<7>() else { continue };
        let relative = |bytes: [u8; 4], length: usize| {
            let end = start + (at + length) as u64;
            (end, end.wrapping_add_signed(i32::from_le_bytes(bytes).into()))
        };
        match *window {
            [opcode @ (0xe8 | 0xe9), a, b, c, d, ..] => {
                let (end, target) = relative([a, b, c, d], 5);
                if image.is_code(target)
                    && let Callee::Direct(target) = image.through_plt(target)
                {
                    found(
                        target,
                        Reference { end, kind: if opcode == 0xe8 { Use::Call } else { Use::Jump } },
                    );
                }
            }
            [0x48 | 0x4c | 0x49, opcode @ (0x8d | 0x8b | 0xc7), operands, a, b, c, d] => {
                let (end, target) = relative([a, b, c, d], 7);
                let loaded = match (opcode, operands & 0xc7, operands & 0xf8) {
                    (0x8d, 0x05, _) => Some(target),
                    (0x8b, 0x05, _) => {
                        image.elf.relocations().binding_at(target).and_then(|b| b.definition)
                    }
                    (0xc7, _, 0xc0) => Some(u64::from(u32::from_le_bytes([a, b, c, d])))
                        .filter(|&value| is_address(image, value)),
                    _ => None,
                };
                if let Some(target) = loaded {
                    found(target, Reference { end, kind: Use::Load });
                }
            }
            _ => {}
        }
    }
}

/// The offsets at which the first three bytes are those of a load, or if asked, a call or a jump.
/// The test has no conditional jumps, so that the compiler can vectorise it.
fn candidates(code: &[u8], with_branches: bool) -> impl Iterator<Item = usize> {
    const RUN: usize = 64;
    (0..code.len()).step_by(RUN).flat_map(move |start| {
        let padded = || std::array::from_fn(|at| code.get(start + at).copied().unwrap_or(0));
        let bytes: [u8; RUN + 2] = code[start..].first_chunk().copied().unwrap_or_else(padded);
        let flags: [u8; RUN] = std::array::from_fn(|at| {
            let [first, opcode, operands] = [bytes[at], bytes[at + 1], bytes[at + 2]];
            let is_relative = ((opcode == 0x8d) | (opcode == 0x8b)) & (operands & 0xc7 == 0x05);
            let is_load = (first & 0xf8 == 0x48)
                & (is_relative | (opcode == 0xc7) & (operands & 0xf8 == 0xc0));
            u8::from(is_load | with_branches & (first & 0xfe == 0xe8))
        });
        // The product gathers the low bit of each of eight bytes into the top one.
        let gather = |eight: &[u8; 8]| {
            (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        };
        let mask = u64::from_le_bytes(std::array::from_fn(|at| gather(&flags.as_chunks().0[at])));
        let masks = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
        masks.take_while(|&mask| mask != 0).map(move |mask| start + mask.trailing_zeros() as usize)
    })
}

/// Whether a constant in the code is an address. A small one is a number, even if the image maps it.
pub(super) fn is_address(image: &Image, constant: u64) -> bool {
    constant > 0xFFFF && !image.elf.read_from(constant).is_empty()
}
