//! Where an amd64 thread keeps OCaml 5's `Caml_state`. This needs none of the image's tables.

use object::read::elf::{ProgramHeader, Sym};
use object::{LittleEndian, elf};

use crate::Image;

/// What an image's symbols say of `Caml_state`, which leads to a thread's fibers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainState {
    /// It holds no OCaml 5 runtime.
    Absent,
    /// If the image is the executable, the state's address is this far below the thread pointer.
    Below(u64),
    /// It lacks the symbols to tell.
    Unknown,
}

impl Image {
    /// Looks for the thread-local variable `caml_state`.
    pub fn domain_state(&self) -> DomainState {
        let Some((variable, _)) = self.elf.symbols().find(|&(symbol, name)| {
            symbol.st_type() == elf::STT_TLS && self.elf.name_at(name) == b"caml_state"
        }) else {
            let would_show =
                self.elf.has_symbol_table() || self.elf.address_of("caml_call_gc").is_some();
            return if would_show { DomainState::Absent } else { DomainState::Unknown };
        };
        let distance = || {
            let headers = self.elf.parsed().elf_program_headers();
            let locals = headers.iter().find(|h| h.p_type(LittleEndian) == elf::PT_TLS)?;
            let alignment = locals.p_align(LittleEndian).max(1);
            let size = locals.p_memsz(LittleEndian).checked_next_multiple_of(alignment)?;
            size.checked_sub(variable.st_value(LittleEndian))
        };
        distance().map_or(DomainState::Unknown, DomainState::Below)
    }
}
