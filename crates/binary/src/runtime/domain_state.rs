//! Where an amd64 thread keeps OCaml 5's `Caml_state`. This needs none of the image's tables.

use object::read::elf::{ProgramHeader, Sym};
use object::{LittleEndian, elf};

use super::fibers::FiberLayout;
use super::names;
use crate::elf::PAGE;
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
    /// The size of all the program's thread-local variables.
    locals: u64,
}

/// The runtime's record of a domain.
#[derive(Clone, Copy, Debug)]
pub struct DomainRecord {
    /// What `Domain.self ()` gives.
    pub id: u32,
    /// Its place in the runtime's tables, which a later domain may take over.
    pub(super) index: u32,
    pub(super) state: u64,
}

impl StateSlot {
    /// The domain of the thread with this thread pointer.
    ///
    /// A blocked thread's `Caml_state` is null, so we use the variable `domain_self`. A stripped
    /// program has no symbol for that, so we know it by what it points to: a small index, and soon
    /// after it the address of the state twice, as the state and as its first field.
    pub fn domain(
        self,
        thread_pointer: u64,
        memory: impl Fn(u64) -> Option<u64>,
    ) -> Option<DomainRecord> {
        const MAX_DOMAINS: u32 = 4096;
        const MAX_LOCALS: u64 = 4096;
        /// From the second of the two addresses, past a mutex, a condition and two flags.
        const UNIQUE_ID: u64 = 8 + 40 + 48 + 8;
        let distances = (8..=self.locals.min(MAX_LOCALS)).step_by(8);
        distances.filter(|&distance| distance != self.distance).find_map(|distance| {
            let domain = memory(thread_pointer.checked_sub(distance)?).filter(|&at| at >= PAGE)?;
            let word = |offset: u64| memory(domain.checked_add(offset)?);
            let index = word(0).map(|index| index as u32).filter(|&index| index < MAX_DOMAINS)?;
            let is_second = |&at: &u64| word(at) > Some(PAGE) && word(at) == word(at - 8);
            let second = [16, 24].into_iter().find(is_second)?;
            Some(DomainRecord {
                id: word(second + UNIQUE_ID)?.try_into().ok()?,
                index,
                state: word(second)?,
            })
        })
    }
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
            Some(StateSlot { distance, locals: size, fibers: self.version(true).fibers? })
        };
        slot().map_or(DomainState::Unknown, DomainState::Below)
    }
}
