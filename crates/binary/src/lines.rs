//! Source lines from DWARF line tables.

use std::sync::Mutex;

use crate::elf::{Elf, Reader};
use crate::symbols::Function;

pub(crate) struct Lines(Mutex<addr2line::Context<Reader>>);

impl Lines {
    pub(crate) fn read(elf: &Elf) -> Option<Lines> {
        use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
        let empty = Reader::new(Vec::new().into(), gimli::LittleEndian);
        let dwarf = gimli::Dwarf::load(|id| {
            let is_needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro);
            let section = is_needed.then(|| elf.section(id.name())).flatten();
            Ok::<Reader, ()>(section.map_or_else(|| empty.clone(), |(_, data)| data))
        });
        Some(Lines(Mutex::new(addr2line::Context::from_dwarf(dwarf.ok()?).ok()?)))
    }

    /// The file and line of `address`. A row that began before the function is another's.
    pub(crate) fn at(&self, function: Function, address: u64) -> Option<(String, u32)> {
        let context = self.0.lock().ok()?;
        let (start, _, location) =
            context.find_location_range(address, address + 1).ok()?.next()?;
        let line = location.line.filter(|_| function.contains(start))?;
        Some((location.file?.to_owned(), line))
    }
}
