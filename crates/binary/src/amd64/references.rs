//! Every call, jump and address load in a stretch of code, found without decoding it.
//!
//! Bytes inside other instructions can look like these too, but then their target is a random
//! address, and we only ever ask for the starts of functions.

use crate::callers::{Reference, Use};
use crate::{Callee, Image};

pub(super) fn references(
    image: &Image,
    start: u64,
    code: &[u8],
    mut found: impl FnMut(u64, Reference),
) {
    // A load is found by its opcode, which follows a prefix.
    let loads =
        memchr::memchr3_iter(0x8d, 0x8b, 0xc7, code).filter_map(|opcode| opcode.checked_sub(1));
    let loads = loads.filter(|&at| {
        code.get(at + 2).is_some_and(|&operands| operands & 0xc7 == 0x05 || code[at + 1] == 0xc7)
    });
    let branches = memchr::memchr2_iter(0xe8, 0xe9, code);
    for at in branches.chain(loads.filter(|&at| !matches!(code[at], 0xe8 | 0xe9))) {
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
                        .filter(|&value| value >= 0x40_0000),
                    _ => None,
                };
                if let Some(target) = loaded.and_then(|address| image.closure_code(address)) {
                    found(target, Reference { end, kind: Use::Load });
                }
            }
            _ => {}
        }
    }
}
