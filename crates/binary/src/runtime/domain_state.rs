//! Where a thread keeps OCaml 5's `Caml_state`. This needs none of the image's tables.

use object::read::elf::{ProgramHeader, Sym};
use object::{LittleEndian, elf};

use super::fibers::FiberLayout;
use super::names;
use crate::elf::{Arch, PAGE};
use crate::image::Image;

/// What an image's symbols say of `Caml_state`, which leads to a thread's fibers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainState {
    /// It holds no OCaml 5 runtime.
    Absent,
    /// If the image is the executable, the state's address is kept near the thread pointer.
    Local(StateSlot),
    /// It lacks the symbols to tell.
    Unknown,
}

/// The thread-local variable that holds the address of `Caml_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateSlot {
    /// How far above the thread pointer it is.
    offset: i64,
    /// The way from the state to the fibers.
    pub fibers: FiberLayout,
    /// Where all the program's thread-local variables start and end, likewise.
    locals: (i64, i64),
    extra_mutex_bytes: u64,
}

/// The runtime's record of a domain.
#[derive(Clone, Copy, Debug)]
pub struct DomainRecord {
    /// What `Domain.self ()` gives.
    pub id: u32,
    /// Whether it has been set up, and has not ended.
    pub is_running: bool,
    /// Its place in the runtime's tables, which a later domain may take over.
    pub(super) index: u32,
    pub(super) state: u64,
}

impl StateSlot {
    /// Its address in the thread with this thread pointer.
    pub fn address(self, thread_pointer: u64) -> Option<u64> {
        thread_pointer.checked_add_signed(self.offset)
    }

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
        const MAX_LOCALS: i64 = 4096;
        /// From the second of the two addresses, past a mutex, a condition and two flags.
        const UNIQUE_ID: u64 = 8 + 40 + 48 + 8;
        let offsets = (self.locals.0.max(-MAX_LOCALS)..self.locals.1.min(MAX_LOCALS)).step_by(8);
        offsets.filter(|&offset| offset != self.offset).find_map(|offset| {
            let domain =
                memory(thread_pointer.checked_add_signed(offset)?).filter(|&at| at >= PAGE)?;
            let word = |offset: u64| memory(domain.checked_add(offset)?);
            let index = word(0).map(|index| index as u32).filter(|&index| index < MAX_DOMAINS)?;
            let is_second = |&at: &u64| word(at) > Some(PAGE) && word(at) == word(at - 8);
            let second = [16, 24].into_iter().find(is_second)?;
            let id_at = second + UNIQUE_ID + self.extra_mutex_bytes;
            Some(DomainRecord {
                // The first of the two flags is read before the id, since it is set after it.
                is_running: word(id_at - 8)? as u8 != 0,
                id: word(id_at)?.try_into().ok()?,
                index,
                state: word(second)?,
            })
        })
    }
}

impl Image {
    /// How much larger than 40 bytes a mutex is. Only glibc leaves this note in a program.
    pub(super) fn extra_mutex_bytes(&self) -> u64 {
        if self.arch() == Arch::Arm64 && self.elf.section(".note.ABI-tag").is_some() {
            8
        } else {
            0
        }
    }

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
            // On arm64 the variables follow the thread pointer and two words. On amd64 they end at it.
            let size = i64::try_from(size).ok()?;
            let start = if self.arch() == Arch::Arm64 {
                i64::try_from(alignment.max(16)).ok()?
            } else {
                -size
            };
            Some(StateSlot {
                offset: start.checked_add_unsigned(variable.st_value(LittleEndian))?,
                locals: (start, start.checked_add(size)?),
                extra_mutex_bytes: self.extra_mutex_bytes(),
                fibers: self.version(true).fibers?,
            })
        };
        slot().map_or(DomainState::Unknown, DomainState::Local)
    }
}
