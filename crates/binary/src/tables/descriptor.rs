//! One entry of a frame table.
//!
//! ```text
//! u64 return address, u16 size and flags, u16 n, n × u16 live slots, then
//! Linked:    align 8; with DEBUG, a pointer to a debug record
//! otherwise: with ALLOCATES, u8 k and k size bytes (else k is 1);
//!            with DEBUG, align 4 and k × u32 offsets to debug records; align 8
//! ```

use crate::bytes::{u16_at, u32_at, u64_at};
use crate::elf::Elf;
use crate::runtime::versions::Format;

const DEBUG: u16 = 1;
const ALLOCATES: u16 = 2;
const RETURN_TO_C: u16 = 0xFFFF;
const HEAD: u64 = 12;
pub(super) const SMALLEST: usize = 16;

/// What the garbage collector knows of one return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The address after the call.
    pub return_address: u64,
    /// Where the descriptor itself is.
    pub(super) address: u64,
    size_and_flags: u16,
    live_slots: u16,
}

impl Descriptor {
    /// Whether this is the runtime's marker for the outer end of a run of OCaml frames.
    pub fn returns_to_c(self) -> bool {
        self.size_and_flags == RETURN_TO_C
    }

    /// The bytes from the stack pointer before the call to the caller's stack pointer.
    pub fn frame_size(self) -> u64 {
        u64::from(self.size_and_flags & !(DEBUG | ALLOCATES))
    }

    /// Whether the call enters the collector, for an allocation or a poll. It shows from OCaml 4.11.
    pub(crate) fn enters_collector(self) -> bool {
        self.has(ALLOCATES)
    }

    fn has(self, flag: u16) -> bool {
        !self.returns_to_c() && self.size_and_flags & flag != 0
    }

    fn after_slots(self) -> u64 {
        self.address + HEAD + 2 * u64::from(self.live_slots)
    }

    /// The addresses of the references to debug records, the last thing in a descriptor.
    fn references(self, elf: &Elf, format: Format) -> Option<std::ops::Range<u64>> {
        let mut at = self.after_slots();
        let mut count = 1;
        if self.has(ALLOCATES) {
            if format == Format::Linked {
                return None;
            }
            count = u64::from(*elf.read_from(at).first()?);
            at += 1 + count;
        }
        if !self.has(DEBUG) {
            return Some(at..at);
        }
        let width = if format == Format::Linked { 8 } else { 4 };
        at = at.next_multiple_of(width);
        Some(at..at + width * count)
    }

    pub(super) fn live_slots(self, elf: &Elf) -> impl Iterator<Item = u16> {
        let slots = elf.read(self.address + HEAD..self.after_slots()).unwrap_or_default();
        slots.as_chunks().0.iter().copied().map(u16::from_le_bytes)
    }

    /// The bytes of each block that the call allocates, with its header.
    pub(super) fn block_sizes(self, elf: &Elf) -> impl Iterator<Item = u32> {
        let listed = if self.has(ALLOCATES) { elf.read_from(self.after_slots()) } else { &[] };
        let sizes = listed.split_first().and_then(|(&count, sizes)| sizes.get(..count.into()));
        sizes.unwrap_or_default().iter().map(|&encoded| 8 * (u32::from(encoded) + 2))
    }

    /// The address of the innermost debug record of one of those blocks, if it has its own.
    pub(super) fn block_record(self, elf: &Elf, format: Format, block: u8) -> Option<u64> {
        let at = self.references(elf, format)?.step_by(4).nth(block.into())?;
        u32_at(elf.read_from(at), 0)
            .filter(|&offset| offset != 0)
            .map(|offset| at + u64::from(offset))
    }

    /// The address of the innermost debug record. Of merged allocations, some may have none.
    pub(super) fn first_record(self, elf: &Elf, format: Format) -> Option<u64> {
        let references = self.references(elf, format).filter(|range| !range.is_empty())?;
        if format == Format::Linked {
            return elf.pointer(references.start);
        }
        references.step_by(4).find_map(|at| {
            let offset = u32_at(elf.read_from(at), 0)?;
            // Only allocations may lack a record: a zero elsewhere is another format's padding.
            (offset != 0 || !self.has(ALLOCATES)).then(|| at + u64::from(offset))
        })
    }
}

/// Where a descriptor would start, and its return address, if its block sizes were at `sizes`.
pub(super) fn candidates_with_sizes_at(elf: &Elf, sizes: u64) -> impl Iterator<Item = (u64, u64)> {
    const MOST_LIVE_SLOTS: u16 = 512;
    let counts = if elf.read_from(sizes).is_empty() { 0..0 } else { 0..MOST_LIVE_SLOTS };
    counts.filter_map(move |live_slots| {
        let start = sizes
            .checked_sub(1 + HEAD + 2 * u64::from(live_slots))
            .filter(|at| at.is_multiple_of(8))?;
        (u16_at(elf.read_from(start), 10)? == live_slots).then_some((start, elf.pointer(start)?))
    })
}

/// Appends the descriptors of the table at `table`, or gives `None` if it is not one.
pub(super) fn parse_table(
    elf: &Elf,
    table: u64,
    format: Format,
    descriptors: &mut Vec<Descriptor>,
) -> Option<()> {
    let bytes = elf.read_from(table);
    let count = u64_at(bytes, 0).filter(|&count| count <= (bytes.len() / SMALLEST) as u64)?;
    let mut address = table + 8;
    for _ in 0..count {
        let at = (address - table) as usize;
        let return_address = match u64_at(bytes, at)? {
            0 => elf.pointer(address)?,
            stored => stored,
        };
        let (size_and_flags, live_slots) = (u16_at(bytes, at + 8)?, u16_at(bytes, at + 10)?);
        let descriptor = Descriptor { return_address, address, size_and_flags, live_slots };
        let size_is_sane = descriptor.returns_to_c() || descriptor.frame_size().is_multiple_of(8);
        if !size_is_sane || !elf.is_code(return_address.wrapping_sub(1)) {
            return None;
        }
        address = descriptor.references(elf, format)?.end.next_multiple_of(8);
        descriptors.push(descriptor);
    }
    Some(())
}
