//! Where an amd64 thread keeps OCaml 5's `Caml_state`. This needs none of the image's tables.

use object::read::elf::{ProgramHeader, Sym};
use object::{LittleEndian, elf};

use super::fibers::FiberLayout;
use super::names;
use crate::image::Image;

/// What an image's symbols say of `Caml_state`, which leads to a thread's fibers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainState {
    /// It holds no OCaml 5 runtime.
    Absent,
    /// If the image is the executable, the state's address is kept below the thread pointer.
    Below(StateSlot),
    /// It lacks the symbols to tell.
    Unknown,
}

/// The thread-local variable that holds the address of `Caml_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateSlot {
    /// How far below the thread pointer it is.
    pub distance: u64,
    /// The way from the state to the fibers.
    pub fibers: FiberLayout,
}

impl Image {
    /// Looks for the thread-local variable `caml_state`.
    pub fn domain_state(&self) -> DomainState {
        let Some((variable, _)) = self.elf.symbols().find(|&(symbol, name)| {
            symbol.st_type() == elf::STT_TLS && self.elf.name_at(name) == b"caml_state"
        }) else {
            let would_show =
                self.elf.has_symbol_table() || self.elf.address_of(names::CALL_GC).is_some();
            return if would_show { DomainState::Absent } else { DomainState::Unknown };
        };
        let slot = || {
            let headers = self.elf.parsed().elf_program_headers();
            let locals = headers.iter().find(|h| h.p_type(LittleEndian) == elf::PT_TLS)?;
            let alignment = locals.p_align(LittleEndian).max(1);
            let size = locals.p_memsz(LittleEndian).checked_next_multiple_of(alignment)?;
            let distance = size.checked_sub(variable.st_value(LittleEndian))?;
            Some(StateSlot { distance, fibers: self.version(true).fibers? })
        };
        slot().map_or(DomainState::Unknown, DomainState::Below)
    }
}
