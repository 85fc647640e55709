//! What the dynamic loader would write into the image.

use object::read::elf::{ElfFile64, Rela, SectionHeader, Sym};
use object::{LittleEndian, SymbolIndex, elf};
use rustc_hash::FxHashMap;

/// What a slot of the global offset table is bound to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    /// The symbol's address, if this image defines it.
    pub(crate) definition: Option<u64>,
    /// The file offset of the symbol's name.
    pub(crate) name: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Relocations {
    /// The places where the file itself holds zero, in order, each with its value.
    values: Vec<(u64, u64)>,
    bindings: FxHashMap<u64, Binding>,
}

impl Relocations {
    /// `strings` is the file offset of the dynamic symbols' names.
    pub(crate) fn read(
        file: &ElfFile64<'_, LittleEndian>,
        strings: usize,
        holds_zero: impl Fn(u64) -> bool,
    ) -> Relocations {
        let symbols = file.elf_dynamic_symbol_table();
        let mut found = Relocations::default();
        let sections = (file.elf_section_table().iter())
            .filter(|section| section.sh_flags(LittleEndian).contains(elf::SHF_ALLOC))
            .filter_map(|section| section.rela(LittleEndian, file.data()).ok()?);
        for entry in sections.flat_map(|(entries, _)| entries) {
            let place = entry.r_offset(LittleEndian);
            let addend = entry.r_addend(LittleEndian) as u64;
            let symbol = || symbols.symbol(SymbolIndex(entry.r_sym(LittleEndian, false) as usize));
            let definition = || {
                let symbol = symbol().ok().filter(|s| s.st_type() != elf::STT_GNU_IFUNC)?;
                (!symbol.is_undefined(LittleEndian)).then(|| symbol.st_value(LittleEndian))
            };
            let value = match entry.r_type(LittleEndian, false) {
                elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE => Some(addend),
                elf::R_X86_64_64 | elf::R_AARCH64_ABS64 => {
                    definition().map(|value| value.wrapping_add(addend))
                }
                elf::R_X86_64_GLOB_DAT
                | elf::R_X86_64_JUMP_SLOT
                | elf::R_AARCH64_GLOB_DAT
                | elf::R_AARCH64_JUMP_SLOT => {
                    if let Ok(symbol) = symbol() {
                        let name = strings + symbol.st_name(LittleEndian) as usize;
                        found.bindings.insert(place, Binding { definition: definition(), name });
                    }
                    definition()
                }
                _ => None,
            };
            if let Some(value) = value
                && holds_zero(place)
            {
                found.values.push((place, value));
            }
        }
        found.values.sort_unstable();
        found
    }

    pub(crate) fn value_at(&self, place: u64) -> Option<u64> {
        let index = self.values.binary_search_by_key(&place, |&(place, _)| place).ok()?;
        Some(self.values[index].1)
    }

    pub(crate) fn binding_at(&self, slot: u64) -> Option<Binding> {
        self.bindings.get(&slot).copied()
    }
}
