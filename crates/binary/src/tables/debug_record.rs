//! The source locations that descriptors refer to.
//!
//! A record is a u64. Bits 2 to 25 give the distance to its names, the high bits its position.

use super::Format;
use crate::bytes::{u32_at, u64_at};
use crate::elf::Elf;

const NAMES_OFFSET: u64 = 0x3FF_FFFC;
const HAS_NEXT: u64 = 1;
/// The deepest inlining that we follow; a damaged list could be a cycle.
const MAX_INLINING: usize = 1000;

/// Where in the source a call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugRecord<'a> {
    /// The file name as it was given to the compiler.
    pub file: &'a [u8],
    /// The first line, from 1.
    pub line: u32,
    /// The path of the enclosing definition, such as `Dune__exe__Main.run.(fun)`. From OCaml 4.11.
    pub definition: Option<&'a [u8]>,
}

/// The record at `address`, and the address of the next one out.
fn decode(elf: &Elf, format: Format, address: u64) -> Option<(DebugRecord<'_>, Option<u64>)> {
    let bits = u64_at(elf.read_from(address), 0)?;
    let names = address + (bits & NAMES_OFFSET);
    if format == Format::Linked {
        let record =
            DebugRecord { file: elf.string(names)?, line: (bits >> 44) as u32, definition: None };
        return Some((record, elf.pointer(address + 8).filter(|&next| next != 0)));
    }
    let (line, definition) = match format {
        Format::Multiline if bits >> 63 == 0 => (bits >> 51, names + 4),
        Format::Multiline => ((bits >> 44) & 0x7FFFF, names + 12),
        _ => (bits >> 44, names + 4),
    };
    let file_offset = u32_at(elf.read_from(names), 0)? as i32;
    let record = DebugRecord {
        file: elf.string(names.wrapping_add_signed(file_offset.into()))?,
        line: line as u32,
        definition: elf.string(definition).filter(|name| !name.is_empty()),
    };
    Some((record, (bits & HAS_NEXT != 0).then_some(address + 8)))
}

pub(super) fn chain(
    elf: &Elf,
    format: Format,
    first: Option<u64>,
) -> impl Iterator<Item = DebugRecord<'_>> {
    let first = first.and_then(|address| decode(elf, format, address));
    std::iter::successors(first, move |&(_, next)| decode(elf, format, next?))
        .map(|(record, _)| record)
        .take(MAX_INLINING)
}

/// Whether a record of this format is at `address`, going by its file name.
pub(super) fn is_plausible(elf: &Elf, format: Format, address: u64) -> bool {
    let has_names = u64_at(elf.read_from(address), 0).is_some_and(|bits| bits & NAMES_OFFSET != 0);
    has_names
        && decode(elf, format, address)
            .is_some_and(|(record, _)| !record.file.iter().any(u8::is_ascii_control))
}

/// A line under 128 leaves the top 13 bits clear before OCaml 5.2, and no line does from then on.
pub(super) fn predates_multiline(elf: &Elf, address: u64) -> bool {
    u64_at(elf.read_from(address), 0).is_some_and(|bits| bits >> 51 == 0 && bits >> 44 != 0)
}
