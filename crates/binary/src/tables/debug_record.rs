//! The source locations that descriptors refer to.
//!
//! A record is a u64. Bits 2 to 25 give the distance to its names, the high bits its position.

use crate::bytes::{u32_at, u64_at};
use crate::elf::Elf;
use crate::runtime::versions::Format;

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
    /// The path of the enclosing definition, such as `Dune__exe__Main.run.(fun)`, from OCaml 4.11 on.
    pub definition: Option<&'a [u8]>,
}

/// A record whose names are still to be read.
#[derive(Clone, Copy)]
struct Packed {
    names: u64,
    definition: Option<u64>,
    line: u32,
    /// The address of the record of the call that this one was inlined into.
    next: Option<u64>,
}

impl Packed {
    fn read(elf: &Elf, format: Format, address: u64) -> Option<Packed> {
        let bits = u64_at(elf.read_from(address), 0)?;
        let names = address + (bits & NAMES_OFFSET);
        let (line, definition) = match format {
            Format::Linked => (bits >> 44, None),
            Format::Named => (bits >> 44, Some(names + 4)),
            Format::Multiline if bits >> 63 == 0 => (bits >> 51, Some(names + 4)),
            Format::Multiline => ((bits >> 44) & 0x7FFFF, Some(names + 12)),
        };
        let next = match format {
            Format::Linked => elf.pointer(address + 8).filter(|&next| next != 0),
            _ => (bits & HAS_NEXT != 0).then_some(address + 8),
        };
        Some(Packed { names, definition, line: line as u32, next })
    }

    fn chain(elf: &Elf, format: Format, first: Option<u64>) -> impl Iterator<Item = Packed> {
        let read = move |address: Option<u64>| Packed::read(elf, format, address?);
        std::iter::successors(read(first), move |record| read(record.next)).take(MAX_INLINING)
    }

    fn unpack(self, elf: &Elf) -> Option<DebugRecord<'_>> {
        let file_offset = match self.definition {
            Some(_) => u32_at(elf.read_from(self.names), 0)? as i32,
            None => 0,
        };
        Some(DebugRecord {
            file: elf.string(self.names.wrapping_add_signed(file_offset.into()))?,
            line: self.line,
            definition: self
                .definition
                .and_then(|at| elf.string(at))
                .filter(|name| !name.is_empty()),
        })
    }
}

pub(super) fn chain(
    elf: &Elf,
    format: Format,
    first: Option<u64>,
) -> impl Iterator<Item = DebugRecord<'_>> {
    Packed::chain(elf, format, first).map_while(|record| record.unpack(elf))
}

/// The last record of each chain.
pub(super) fn outermost(
    elf: &Elf,
    format: Format,
    firsts: impl Iterator<Item = u64>,
) -> impl Iterator<Item = DebugRecord<'_>> {
    // The calls of one function mostly share their names.
    let mut known: Option<(u64, DebugRecord<'_>)> = None;
    firsts.filter_map(move |first| {
        let last = Packed::chain(elf, format, Some(first)).last()?;
        let same = known.filter(|&(names, _)| names == last.names).map(|(_, record)| record);
        let record = DebugRecord { line: last.line, ..same.or_else(|| last.unpack(elf))? };
        known = Some((last.names, record));
        Some(record)
    })
}

/// Whether a record of this format is at `address`, going by its file name.
pub(super) fn is_plausible(elf: &Elf, format: Format, address: u64) -> bool {
    let has_names = u64_at(elf.read_from(address), 0).is_some_and(|bits| bits & NAMES_OFFSET != 0);
    has_names
        && chain(elf, format, Some(address))
            .next()
            .is_some_and(|record| !record.file.iter().any(u8::is_ascii_control))
}

/// A line under 128 leaves the top 13 bits clear before OCaml 5.2, and no line does from then on.
pub(super) fn predates_multiline(elf: &Elf, address: u64) -> bool {
    u64_at(elf.read_from(address), 0).is_some_and(|bits| bits >> 51 == 0 && bits >> 44 != 0)
}
