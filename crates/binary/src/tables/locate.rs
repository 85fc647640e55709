//! Finding the frame tables, with symbols or without.

use object::LittleEndian;
use object::read::elf::Sym;

use crate::bytes::{u32_at, u64_at};
use crate::elf::Elf;
use crate::runtime::names;

/// The most compilation units in one image.
const MAX_TABLES: usize = 1 << 20;

/// How the tables of an image were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FoundBy {
    /// Through the symbol `caml_frametable`.
    Index,
    /// Through a symbol for each unit, as in a plugin.
    UnitSymbols,
    /// By searching the data, because there are no symbols.
    Search,
}

pub(super) fn find_tables(elf: &Elf) -> Option<(Vec<u64>, FoundBy)> {
    let by_index = || Some((read_index(elf, elf.label(names::FRAME_TABLES)?)?, FoundBy::Index));
    let by_symbols = || Some((unit_symbols(elf)?, FoundBy::UnitSymbols));
    let by_search = || Some((search(elf)?, FoundBy::Search));
    by_index().or_else(by_symbols).or_else(by_search)
}

/// The zero-terminated array of table addresses.
fn read_index(elf: &Elf, index: u64) -> Option<Vec<u64>> {
    let mut tables = Vec::new();
    while tables.len() < MAX_TABLES {
        match elf.pointer(index.checked_add(8 * tables.len() as u64)?)? {
            // With a shared runtime the index's second entry is an import, which reads as its end.
            0 => return (tables.len() > 1).then_some(tables),
            table => tables.push(table),
        }
    }
    None
}

fn unit_symbols(elf: &Elf) -> Option<Vec<u64>> {
    let is_table = |name: &[u8]| {
        name.starts_with(b"caml")
            && (name.ends_with(b"__frametable") || name.ends_with(b".frametable"))
    };
    let mut tables: Vec<u64> = (elf.symbols())
        .filter(|&(symbol, name)| {
            symbol.st_type() != object::elf::STT_FUNC && is_table(elf.name_at(name))
        })
        .map(|(symbol, _)| symbol.st_value(LittleEndian))
        // A copy relocation leaves a symbol with no bytes in the file.
        .filter(|&table| !elf.read_from(table).is_empty())
        .collect();
    tables.sort_unstable();
    tables.dedup();
    (!tables.is_empty()).then_some(tables)
}

/// The runtime's own table has a shape that nothing else has, and it is the index's second entry.
fn search(elf: &Elf) -> Option<Vec<u64>> {
    let words = || {
        elf.segments.iter().filter(|segment| segment.writable).flat_map(|segment| {
            let bytes = &elf.bytes[segment.file.clone()];
            let first = (segment.address.next_multiple_of(8) - segment.address) as usize;
            (first..bytes.len())
                .step_by(8)
                .map(move |at| (segment.address + at as u64, &bytes[at..]))
        })
    };
    let is_system_table = |&(address, bytes): &(u64, &[u8])| {
        u32_at(bytes, 16) == Some(0xFFFF)
            && matches!(u64_at(bytes, 0), Some(1..=4))
            && elf.pointer(address + 8).is_some_and(|marker| elf.is_code(marker))
    };
    words().filter(is_system_table).take(8).find_map(|(system_table, _)| {
        let entries = words().filter(|&(address, _)| elf.pointer(address) == Some(system_table));
        entries.take(8).find_map(|(entry, _)| read_index(elf, entry.checked_sub(8)?))
    })
}
