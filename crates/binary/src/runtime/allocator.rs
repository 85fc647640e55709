//! Where an amd64 runtime allocates, for a recorder that wants to watch it do so.

use super::names;
use super::versions::Format;
use crate::amd64::decode::{instruction_before, limit_offset};
use crate::elf::Arch;
use crate::image::Image;

/// The runtime's ways of allocating.
#[derive(Clone, Debug)]
pub enum Allocator {
    /// From OCaml 4.11 on, any allocation can be made to enter the runtime.
    Exact(MinorHeap, Vec<MajorEntry>),
    /// Before OCaml 4.11, all that shows is the allocation that finds half of the minor heap used up.
    Coarse {
        /// The function that such an allocation calls.
        collector: u64,
        /// The variable with the heap's size in words.
        heap_words: u64,
        /// The variables with the allocation pointer and where it sets off a collection.
        pointers: Option<(u64, u64)>,
    },
}

/// An allocation lowers `young_ptr`, and calls `dispatch` if it is then below `young_limit`.
#[derive(Clone, Copy, Debug)]
pub struct MinorHeap {
    /// `caml_alloc_small_dispatch`. Its arguments start with any `Caml_state`, then the block's fields.
    pub dispatch: u64,
    /// The instruction with which C calls OCaml. `r14` holds `Caml_state` there.
    pub entry: u64,
    /// OCaml 4: the variable with `Caml_state`, and the one that says that a signal is waiting.
    pub globals: Option<(u64, u64)>,
    /// The offset of `young_limit` in `Caml_state`.
    pub limit: u64,
    /// The offset of `young_ptr`.
    pub pointer: u64,
    /// The fields around `young_trigger`, in the versions where we know them.
    pub trigger: Option<TriggerFields>,
}

impl MinorHeap {
    /// Splits the registers at `dispatch` into `Caml_state`, which only OCaml 5 passes, and the rest.
    pub fn dispatch_arguments(&self, registers: [u64; 5]) -> (Option<u64>, [u64; 4]) {
        match (self.globals, registers) {
            (Some(_), [rest @ .., _]) => (None, rest),
            (None, [state, rest @ ..]) => (Some(state), rest),
        }
    }
}

/// `young_trigger` is what the runtime sets `young_limit` from: the heap's middle after a minor
/// collection, and then its start. These are offsets in `Caml_state`.
#[derive(Clone, Copy, Debug)]
pub struct TriggerFields {
    /// The low end of the heap.
    pub start: u64,
    /// The high end of the heap, where allocation begins.
    pub end: u64,
    /// `young_trigger` itself.
    pub trigger: u64,
    /// The number of minor collections.
    pub collections: Counter,
}

/// Where the runtime keeps a count.
#[derive(Clone, Copy, Debug)]
pub enum Counter {
    /// At this offset in `Caml_state`.
    Field(u64),
    /// At this address.
    Global(u64),
}

/// A function that is called once for each block, or unmarshalled value, that goes straight to the major heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MajorEntry {
    /// Its first argument is the number of fields.
    Fields(u64),
    /// Its first argument is the block.
    Block(u64),
    /// Its arguments are the block, its fields, a count, and 0, 1 or 2 for an ordinary block, an
    /// unmarshalled one in either heap, and a custom block's outside memory.
    Sourced(u64),
    /// Its second argument is the words of a whole unmarshalled value, which may suit the minor heap.
    Unmarshalled(u64),
}

impl MajorEntry {
    /// The address of the function.
    pub fn address(self) -> u64 {
        let (MajorEntry::Fields(address)
        | MajorEntry::Block(address)
        | MajorEntry::Sourced(address)
        | MajorEntry::Unmarshalled(address)) = self;
        address
    }
}

impl Image {
    /// As [`Image::allocator`], with the one function that tells the major heap's new blocks by their addresses.
    pub fn allocator_with_addresses(&self) -> Option<Allocator> {
        let Allocator::Exact(minor, _) = self.allocator()? else { return None };
        let major = match minor.globals {
            Some(_) => MajorEntry::Block(self.elf.address_of("caml_memprof_track_alloc_shr")?),
            None => MajorEntry::Sourced(self.elf.address_of("caml_memprof_sample_block")?),
        };
        Some(Allocator::Exact(minor, vec![major]))
    }

    /// Where the runtime allocates, unless the symbols that tell are missing.
    pub fn allocator(&self) -> Option<Allocator> {
        let find = |name: &str| self.elf.address_of(name);
        let runtime = self.runtime().filter(|_| self.arch() == Arch::Amd64)?;
        if self.tables()?.format == Format::Linked {
            return Some(Allocator::Coarse {
                collector: find("caml_gc_dispatch")?,
                heap_words: find("caml_init_minor_heap_wsz")?,
                pointers: find("caml_young_ptr").zip(find("caml_young_trigger")),
            });
        }
        let limit = limit_offset(self, self.function_at(find("caml_allocN")?)?)?;
        let fields = |name| find(name).map(MajorEntry::Fields);
        // GCC moves all of this function but its first test into a part of its own.
        let storage = find("intern_alloc_storage.part.0").or_else(|| find("intern_alloc_storage"));
        let (globals, major) = match (runtime.fibers(), find("caml_memprof_sample_block")) {
            (None, _) => (
                Some((find("Caml_state")?, find("caml_something_to_do")?)),
                [
                    find("caml_memprof_track_alloc_shr").map(MajorEntry::Block),
                    fields("caml_alloc_shr_no_track_noexc"),
                ],
            ),
            // The later choices stop at each block of an unmarshalled value, or miss them all.
            (Some(_), _) if storage.is_some() => {
                (None, [fields("caml_alloc_shr"), storage.map(MajorEntry::Unmarshalled)])
            }
            (Some(_), Some(address)) => (None, [Some(MajorEntry::Sourced(address)), None]),
            (Some(_), None) => (None, [fields("caml_alloc_shr"), fields("caml_alloc_shr_noexc")]),
        };
        let dispatch = find(names::ALLOC_SMALL_DISPATCH)?;
        let entry = instruction_before(self, runtime.entry_marker)?;
        let trigger = runtime.version.young.and_then(|young| {
            let collections = match young.collections {
                Some(offset) => Counter::Field(offset),
                None => Counter::Global(find("caml_minor_collections_count")?),
            };
            let (start, end, trigger) = (young.start, young.end, young.trigger);
            Some(TriggerFields { start, end, trigger, collections })
        });
        // The limit and the pointer are the first two fields, which OCaml 4.13 swapped.
        let minor = MinorHeap {
            dispatch,
            entry,
            globals,
            limit,
            pointer: 8_u64.checked_sub(limit)?,
            trigger,
        };
        Some(Allocator::Exact(minor, major.into_iter().flatten().collect()))
    }
}
