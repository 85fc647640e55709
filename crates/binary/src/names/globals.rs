//! The names of top-level values.
//!
//! With `-g`, the code that makes a top-level value has that value's name in its debug records. A
//! pattern gives all its values the name of the first, so only the first one stored may keep it.

use object::LittleEndian;
use object::read::elf::Sym;
use rustc_hash::FxHashMap;

use super::initialisers::{self, Origin};
use super::parts::SymbolName;
use super::symbol::definition_path;
use crate::bytes::text;
use crate::image::Image;

/// A top-level value, or the field that holds one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Global {
    /// Its path in the source, or else its unit and its index, as in `Store.(field 3)`.
    pub name: String,
    /// The source file; empty if unknown.
    pub file: String,
    /// A line of its definition; 0 if unknown.
    pub line: u32,
    /// Whether the name is the source's.
    pub is_named: bool,
}

/// What an image says of its top-level values.
#[derive(Default)]
pub struct Globals {
    /// The key is the address of a field, and of a static block.
    fields: FxHashMap<u64, Global>,
    units: FxHashMap<u64, String>,
}

impl Globals {
    /// The field at `address`, of the static block at `block`.
    pub fn at(&self, block: u64, address: u64) -> Global {
        let known = self.fields.get(&address).cloned().unwrap_or_default();
        let unit = self.units.get(&block).map_or("[unknown unit]", String::as_str);
        let by_index = || format!("{unit}.(field {})", address.wrapping_sub(block) / 8);
        if known.is_named { known } else { Global { name: by_index(), ..known } }
    }
}

impl Image {
    /// Reads the top-level code of every unit.
    pub fn globals(&self) -> Globals {
        let (mut globals, initialize) =
            (Globals::default(), self.elf.address_of("caml_initialize"));
        for (symbol, name) in self.elf.symbols() {
            let (address, name) = (symbol.st_value(LittleEndian), text(self.elf.name_at(name)));
            if self.is_code(address) {
                let is_entry = name.ends_with("entry")
                    && SymbolName::parse(&name).is_some_and(|it| it.is_top_level());
                if let Some(entry) = self.function_at(address).filter(|_| is_entry) {
                    self.name_stores(
                        &initialisers::stores(self, entry, initialize),
                        &mut globals.fields,
                    );
                }
            } else if let Some(unit) =
                name.strip_prefix("caml").filter(|it| it.starts_with(char::is_uppercase))
            {
                // Labels such as `data_begin` can share a block's address, and are longer.
                let unit = definition_path(unit.as_bytes());
                let known = globals.units.entry(address).or_insert_with(|| unit.clone());
                if unit.len() < known.len() {
                    *known = unit;
                }
            }
        }
        globals
    }

    fn name_stores(&self, stores: &[initialisers::Store], fields: &mut FxHashMap<u64, Global>) {
        let made: Vec<Option<Global>> =
            stores.iter().map(|store| self.made_by(store.origin?)).collect();
        for (index, (store, global)) in stores.iter().zip(&made).enumerate() {
            let Some((origin, global)) = store.origin.zip(global.as_ref()) else { continue };
            let is_another_definition =
                |other: &Option<Global>| other.as_ref().is_some_and(|it| it.name != global.name);
            let is_named = global.is_named
                && made[origin.earlier_stores..index].iter().all(is_another_definition);
            fields.entry(store.address).or_insert(Global { is_named, ..global.clone() });
        }
    }

    fn made_by(&self, Origin { site, offset, .. }: Origin) -> Option<Global> {
        let mut starts = self
            .block_sizes(site.return_address)
            .into_iter()
            .scan(0, |end, bytes| Some(8 + std::mem::replace(end, *end + u64::from(bytes))));
        // Functions that are defined together share a block, and only the first is at its start.
        let block = match offset {
            Some(offset) => Some(starts.position(|start| start == offset)? as u8),
            None => None,
        };
        let record = self.own_block_records(site, block).last()?;
        let name = definition_path(record.definition?);
        // Code outside any definition has the name of its module alone.
        let last = name.rsplit_once('.').map_or("", |(_, last)| last);
        let is_named = !last.is_empty() && last != "(fun)" && !last.starts_with(char::is_uppercase);
        Some(Global { name, file: text(record.file).into_owned(), line: record.line, is_named })
    }
}
