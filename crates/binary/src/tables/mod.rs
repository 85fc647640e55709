//! OCaml's frame tables: for each return address, the frame's size and its source location.

mod debug_record;
mod descriptor;
mod locate;

use std::ops::Range;

pub use debug_record::DebugRecord;
pub use descriptor::Descriptor;
pub use locate::FoundBy;

use crate::buckets::Buckets;
use crate::elf::Elf;
use crate::runtime::version_string;
use crate::{Function, Image};

/// A layout of descriptors and debug records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// OCaml 4.04 to 4.10: a pointer to a linked list of locations.
    Linked,
    /// OCaml 4.11 to 5.1: allocation sizes, and locations with function names.
    Named,
    /// OCaml 5.2 on: as before, with locations that span lines.
    Multiline,
}

impl Format {
    /// The compiler versions that write it.
    pub fn versions(self) -> &'static str {
        match self {
            Format::Linked => "4.04 to 4.10",
            Format::Named => "4.11 to 5.1",
            Format::Multiline => "5.2 to 5.4",
        }
    }
}

/// The image has frame tables, in a layout that we do not know.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UnknownLayout {
    /// At this address.
    #[error("its frame table at {0:#x} is in an unknown layout (OCaml 4.04 to 5.4 are known)")]
    At(u64),
    /// OxCaml has layouts of its own, which keep changing.
    #[error("its frame tables are OxCaml's, which are not supported")]
    OxCaml,
}

/// All frame tables of one image.
#[derive(Debug)]
pub struct FrameTables {
    /// Their layout.
    pub format: Format,
    /// How they were found.
    pub found_by: FoundBy,
    /// How many there are: one a compilation unit, and the runtime's.
    pub table_count: usize,
    /// Sorted by return address.
    descriptors: Vec<Descriptor>,
    buckets: Buckets,
    /// The code from each unit's first return address to its last, sorted.
    units: Vec<Range<u64>>,
}

impl FrameTables {
    pub(crate) fn read(elf: &Elf) -> Result<Option<FrameTables>, UnknownLayout> {
        let Some((mut addresses, found_by)) = locate::find_tables(elf) else { return Ok(None) };
        // In the order of their code, so that sorting each table mostly sorts them all.
        addresses.sort_by_cached_key(|&table| elf.pointer(table.wrapping_add(8)));
        // A single table can parse in the wrong format, so the file as a whole decides.
        let (format, (mut descriptors, mut units)) = match parse(elf, &addresses, Format::Named) {
            Ok(parsed) => (named_or_multiline(elf, &parsed.0), parsed),
            Err(_) => (
                Format::Linked,
                parse(elf, &addresses, Format::Linked)
                    .map_err(|unknown| name_the_layout(elf, unknown))?,
            ),
        };
        descriptors.sort_unstable_by_key(|descriptor| descriptor.return_address);
        units.sort_unstable_by_key(|unit| unit.start);
        let buckets = Buckets::new(&descriptors, |descriptor| descriptor.return_address);
        let table_count = addresses.len();
        Ok(Some(FrameTables { format, found_by, table_count, descriptors, buckets, units }))
    }

    /// Every descriptor, by return address.
    pub fn descriptors(&self) -> &[Descriptor] {
        &self.descriptors
    }

    /// The index of the first descriptor at or after `address`.
    fn lower_bound(&self, address: u64) -> usize {
        self.buckets.lower_bound(&self.descriptors, |descriptor| descriptor.return_address, address)
    }

    /// The descriptor of a return address.
    pub fn get(&self, return_address: u64) -> Option<Descriptor> {
        let descriptor = *self.descriptors.get(self.lower_bound(return_address))?;
        (descriptor.return_address == return_address).then_some(descriptor)
    }

    /// The descriptors of the function's calls. One that never returns may end the function.
    pub fn within(&self, function: Function) -> &[Descriptor] {
        &self.descriptors[self.lower_bound(function.start + 1)..self.lower_bound(function.end + 1)]
    }

    /// Whether it lies between the first unit's first return address and the last unit's last.
    pub(crate) fn spans_address(&self, address: u64) -> bool {
        let ends = self.units.first().zip(self.units.last());
        ends.is_some_and(|(first, last)| (first.start..last.end).contains(&address))
    }

    /// The return addresses of the unit that overlaps the function.
    pub(crate) fn unit_around(&self, function: Function) -> Option<Range<u64>> {
        let index = self.units.partition_point(|unit| unit.start <= function.end);
        self.units[..index].last().filter(|unit| unit.end > function.start + 1).cloned()
    }
}

type Parsed = (Vec<Descriptor>, Vec<Range<u64>>);

fn parse(elf: &Elf, tables: &[u64], format: Format) -> Result<Parsed, UnknownLayout> {
    let mut descriptors = Vec::new();
    let mut units = Vec::new();
    for &table in tables {
        let start = descriptors.len();
        descriptor::parse_table(elf, table, format, &mut descriptors)
            // Tables that overlap could otherwise claim more descriptors than the file has bytes.
            .filter(|()| descriptors.len() <= elf.bytes.len() / descriptor::SMALLEST)
            .ok_or(UnknownLayout::At(table))?;
        let new = &mut descriptors[start..];
        new.reverse();
        new.sort_by_key(|descriptor| descriptor.return_address);
        let first_record = new.iter().find_map(|d| d.first_record(elf, format));
        if first_record.is_some_and(|record| !debug_record::is_plausible(elf, format, record)) {
            return Err(UnknownLayout::At(table));
        }
        let addresses = new.iter().filter(|d| !d.returns_to_c()).map(|d| d.return_address);
        units.extend(addresses.clone().min().zip(addresses.max()).map(|(min, max)| min..max + 1));
    }
    Ok((descriptors, units))
}

fn name_the_layout(elf: &Elf, unknown: UnknownLayout) -> UnknownLayout {
    let is_oxcaml = |name: &[u8]| {
        let stamped =
            name.strip_suffix(b"_code").filter(|name| name.last().is_some_and(u8::is_ascii_digit));
        name.starts_with(b"_CamlU") || stamped.is_some_and(crate::names::is_compiled_symbol)
    };
    if elf.symbols().any(|(_, name)| is_oxcaml(elf.name_at(name))) {
        UnknownLayout::OxCaml
    } else {
        unknown
    }
}

/// The two formats parse alike and differ in the bits of a debug record.
fn named_or_multiline(elf: &Elf, descriptors: &[Descriptor]) -> Format {
    let records = descriptors.iter().filter_map(|d| d.first_record(elf, Format::Named));
    // A few thousand records settle it, unless the image is a plugin made of long files.
    if records.take(4096).any(|record| debug_record::predates_multiline(elf, record)) {
        return Format::Named;
    }
    let is_older = match elf.label("caml_plugin_header") {
        // The magic number of the header is 034 in OCaml 5.2.
        Some(header) => elf.read_from(header).windows(12).take(64).any(|magic| {
            magic.strip_prefix(b"Caml1999D").is_some_and(|number| number < b"034".as_slice())
        }),
        None => version_string(elf).is_some_and(|version| version.as_str() < "5.2"),
    };
    if is_older { Format::Named } else { Format::Multiline }
}

impl Image {
    /// The allocation whose list of block sizes, in its descriptor, is at `address`.
    pub fn allocation_with_sizes_at(&self, address: u64) -> Option<Descriptor> {
        descriptor::candidates_with_sizes_at(&self.elf, address).find_map(|(at, return_address)| {
            self.descriptor(return_address)
                .filter(|found| found.address == at && found.enters_collector())
        })
    }

    /// The source locations of a call, innermost first: any inlined calls, then the function
    /// that holds the code.
    pub fn debug_records(&self, descriptor: Descriptor) -> impl Iterator<Item = DebugRecord<'_>> {
        self.block_records(descriptor, None)
    }

    /// For each of the function's calls, the last of those: its place in the function itself.
    pub(crate) fn own_records(&self, function: Function) -> impl Iterator<Item = DebugRecord<'_>> {
        self.tables().into_iter().flat_map(move |tables| {
            let calls = tables.within(function).iter();
            let firsts = calls.filter_map(|call| call.first_record(&self.elf, tables.format));
            debug_record::outermost(&self.elf, tables.format, firsts)
        })
    }

    /// The same as [`Image::debug_records`], or for one block of a merged allocation, that block's.
    pub(crate) fn block_records(
        &self,
        descriptor: Descriptor,
        block: Option<u8>,
    ) -> impl Iterator<Item = DebugRecord<'_>> {
        let format = self.tables().map_or(Format::Named, |tables| tables.format);
        let own = block.and_then(|block| descriptor.block_record(&self.elf, format, block));
        debug_record::chain(
            &self.elf,
            format,
            own.or_else(|| descriptor.first_record(&self.elf, format)),
        )
    }

    /// The bytes of each block, with its header, if this is the return address of an allocation.
    /// Known from OCaml 4.11.
    pub fn block_sizes(&self, return_address: u64) -> Vec<u32> {
        self.descriptor(return_address)
            .into_iter()
            .flat_map(|found| found.block_sizes(&self.elf))
            .collect()
    }
}
