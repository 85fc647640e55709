//! OCaml's frame tables: for each return address, the frame's size and its source location.

mod debug_record;
mod descriptor;
mod locate;
mod lookup;

use std::ops::Range;

pub use debug_record::DebugRecord;
pub use descriptor::Descriptor;
pub use locate::FoundBy;

use crate::buckets::Buckets;
use crate::elf::Elf;
use crate::runtime::versions::{Format, MULTILINE_PLUGIN_MAGIC, Version, releases};
use crate::runtime::{names, release};
use crate::symbols::Function;

/// The image has frame tables, in a layout that we do not know.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UnknownLayout {
    /// The table at this address parses in no layout.
    #[error("its frame table at {0:#x} is in an unknown layout (OCaml {known} are known)", known = releases(|_| true))]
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
    /// How many there are. Each compilation unit has one, and so has the runtime.
    pub table_count: usize,
    /// The descriptors of all tables, sorted by return address.
    descriptors: Vec<Descriptor>,
    buckets: Buckets,
    /// The code from each unit's first return address to its last, sorted.
    units: Vec<Range<u64>>,
}

impl FrameTables {
    pub(crate) fn read(elf: &Elf) -> Result<Option<FrameTables>, UnknownLayout> {
        let Some((mut addresses, found_by)) = locate::find_tables(elf) else { return Ok(None) };
        // With the tables in the order of their code, to sort each one mostly sorts them all.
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

    /// Whether the address lies between the first unit's first return address and the last unit's last.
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
        name.starts_with(b"_CamlU") || stamped.is_some_and(names::is_compiled_symbol)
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
    let is_older = match elf.label(names::PLUGIN_HEADER) {
        Some(header) => {
            let (kind, number) = MULTILINE_PLUGIN_MAGIC.split_at(9);
            let mut magics = elf.read_from(header).windows(MULTILINE_PLUGIN_MAGIC.len()).take(64);
            magics.any(|magic| magic.strip_prefix(kind).is_some_and(|own| own < number))
        }
        None => (release::find(elf).and_then(|(_, release)| Version::known(release)))
            .is_some_and(|version| version.format != Format::Multiline),
    };
    if is_older { Format::Named } else { Format::Multiline }
}
