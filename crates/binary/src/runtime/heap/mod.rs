//! A runtime's heaps and roots, as they lie in a stopped process. Each step reads the process's words
//! through a closure, and trusts none of them.

mod areas;
mod blocks;
mod collector;
mod compaction;
mod layouts;
mod roots;
mod stacks;

pub use areas::{Area, MinorArea};
pub use blocks::{Bigarray, Header, Tag};
pub use collector::{Collection, Collector, Fate, Followed, MinorBytes};
use layouts::Layout;
pub use roots::Root;
use rustc_hash::FxHashSet;
pub use stacks::{Stack, StackWalk};

use super::domain_state::{DomainState, StateSlot};
use super::fibers::FiberLayout;
use super::release;
use crate::image::Image;

/// Reads a word of the process.
pub trait Words: Fn(u64) -> Option<u64> {}

impl<F: Fn(u64) -> Option<u64>> Words for F {}

/// Why we cannot read a program's heap.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UnknownRuntime {
    /// We have no layout for this release.
    #[error("it is OCaml {0}, and we know the heaps of {known}; build it with one of those", known = layouts::RELEASES)]
    Release(String),
    /// We cannot follow this release's collector.
    #[error("it is OCaml {0}, and we can follow the collectors of {known}; build it with one of those", known = collector::RELEASES)]
    Collector(String),
    /// The program does not link `Sys`, which holds the release.
    #[error(
        "it does not say which OCaml it is; mention `Sys.ocaml_version` in it, and build it again"
    )]
    NoRelease,
    /// A symbol that we need is not there.
    #[error(
        "it lacks the runtime's symbol {0}; do not strip a static build, and link the runtime into the executable"
    )]
    NoSymbol(&'static str),
}

/// The part of the runtime's data that is not as the runtime would leave it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{0} cannot be read")]
pub struct Damage(&'static str);

/// Where one process's runtime keeps its heaps and roots. Addresses are the process's own.
#[derive(Clone, Debug)]
pub struct HeapRuntime {
    layout: Layout,
    globals: u64,
    c_globals: [u64; 3],
    /// The variables that may be each of these statics. Their contents tell which one is.
    plugins: Vec<u64>,
    threads: Vec<u64>,
    generation: Generation,
}

#[derive(Clone, Debug)]
enum Generation {
    Four { state: u64, first_chunk: u64, ephemerons: u64, finalisers: Vec<u64> },
    Five { slot: StateSlot, fibers: FiberLayout, orphans: u64 },
}

/// A domain, of which OCaml 4 has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Domain {
    /// The address of its `Caml_state`.
    pub state: u64,
    /// Its place in the runtime's tables.
    index: u64,
}

impl Image {
    /// Its runtime's heap, in a process that adds `bias` to its addresses.
    pub fn heap_runtime(&self, bias: u64) -> Result<HeapRuntime, UnknownRuntime> {
        let (text, release) = release::find(&self.elf).ok_or(UnknownRuntime::NoRelease)?;
        let mut layout = Layout::of(release).ok_or_else(|| UnknownRuntime::Release(text.into()))?;
        layout.thread_entry += self.extra_mutex_bytes();
        let find = |name: &'static str| {
            let address = self.elf.address_of(name).ok_or(UnknownRuntime::NoSymbol(name))?;
            Ok(address.wrapping_add(bias))
        };
        // A stripped program has no symbols for statics, but it exports the functions that use them.
        let statics = |functions: &[&str]| -> Vec<u64> {
            let functions =
                functions.iter().filter_map(|name| self.function_at(self.elf.address_of(name)?));
            let mut found = Vec::new();
            for address in functions.flat_map(|function| self.isa().operands(self, function)) {
                if self.elf.is_zeroed(address) && !found.contains(&address.wrapping_add(bias)) {
                    found.push(address.wrapping_add(bias));
                }
            }
            found
        };
        let generation = match (release.0, self.domain_state()) {
            (4, _) => Generation::Four {
                state: find("Caml_state")?,
                first_chunk: find("caml_heap_start")?,
                ephemerons: find("caml_ephe_list_head")?,
                finalisers: statics(&["caml_final_do_roots"]),
            },
            (_, DomainState::Local(slot)) => {
                const USER: &str = "caml_accum_orphan_heap_stats";
                let orphans =
                    statics(&[USER]).into_iter().min().ok_or(UnknownRuntime::NoSymbol(USER))?;
                // The offsets that we know count from a mutex of the usual size.
                Generation::Five {
                    slot,
                    fibers: slot.fibers,
                    orphans: orphans + self.extra_mutex_bytes(),
                }
            }
            _ => return Err(UnknownRuntime::NoSymbol("caml_state")),
        };
        Ok(HeapRuntime {
            layout,
            globals: find("caml_globals")?,
            c_globals: [
                find("caml_global_roots")?,
                find("caml_global_roots_young")?,
                find("caml_global_roots_old")?,
            ],
            plugins: statics(&["caml_register_dyn_global", "caml_register_dyn_globals"]),
            threads: statics(&["caml_thread_self", "caml_c_thread_register"]),
            generation,
        })
    }
}

impl HeapRuntime {
    /// The domains of the threads with these thread pointers.
    pub fn domains(
        &self,
        thread_pointers: impl Iterator<Item = u64>,
        memory: &impl Words,
    ) -> Result<Vec<Domain>, Damage> {
        let mut domains: Vec<Domain> = match self.generation {
            Generation::Four { state, .. } => {
                Vec::from_iter(memory(state).map(|state| Domain { state, index: 0 }))
            }
            Generation::Five { slot, .. } => thread_pointers
                .filter_map(|pointer| slot.domain(pointer, memory))
                .map(|found| Domain { state: found.state, index: found.index.into() })
                .collect(),
        };
        domains.retain(|domain| domain.state != 0);
        domains.sort_unstable();
        domains.dedup();
        (!domains.is_empty()).then_some(domains).ok_or(Damage("the runtime's state"))
    }
}

/// The word at an offset from an address.
fn field(memory: &impl Words, address: u64, offset: u64) -> Option<u64> {
    memory(address.checked_add(offset)?)
}

/// The cells of a list that begins with `first`, up to a null or to a cell that came before. `next`
/// gives the address of the word that links a cell to the next.
fn cells(memory: &impl Words, first: u64, next: impl Fn(u64) -> u64) -> Option<Vec<u64>> {
    let (mut cells, mut seen, mut cell) = (Vec::new(), FxHashSet::default(), first);
    while cell != 0 && seen.insert(cell) {
        cells.push(cell);
        cell = memory(next(cell))?;
    }
    Some(cells)
}

/// The cells of the list whose first one's address is at `head`, and whose links are at this offset.
fn list(memory: &impl Words, head: u64, link: u64) -> Option<Vec<u64>> {
    cells(memory, memory(head)?, |cell| cell.wrapping_add(link))
}
