//! Where to stop the collector to see what becomes of a block, and how to read that there.
//!
//! One breakpoint has to do, so it moves. It waits for a minor collection while a followed block is
//! young, and else for the major cycle, which begins and compacts only with an empty minor heap.

use super::compaction::Placement;
use super::{Header, HeapRuntime, UnknownRuntime, Words, field};
use crate::image::Image;
use crate::runtime::release;

/// The releases that [`Image::collector`] knows.
pub(super) const RELEASES: &str = "4.11 to 4.14, 5.3 and 5.4";
const COLOUR: u64 = 3 << 8;
/// OCaml 4's colour of a marked block, and its `caml_gc_phase` while it marks.
const BLACK: u64 = 3 << 8;
const PHASE_MARK: u32 = 0;

/// The functions of one process's collector. Addresses are the process's own.
#[derive(Clone, Debug)]
pub struct Collector {
    runtime: HeapRuntime,
    /// It is called once all of a minor collection's blocks have been promoted.
    minor_end: u64,
    /// `caml_do_roots`, whose first argument is `darken` as a cycle begins, and else compacts.
    roots: u64,
    darken: u64,
    major: Major,
}

#[derive(Clone, Copy, Debug)]
enum Major {
    Four {
        marking_end: u64,
        phase: u64,
        placement: Option<Placement>,
    },
    Five {
        /// It holds what now means marked, unmarked and garbage.
        colours: u64,
        /// The offset of `stat_minor_words` in `Caml_state`.
        minor_words: u64,
    },
}

/// What the collector is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    /// A minor collection has promoted all that lives. In OCaml 5, this domain's thread says so.
    Minor(Option<u64>),
    /// OCaml 4 begins to mark.
    CycleStart,
    /// OCaml 4 has marked all that was reachable when it began.
    MarkingEnd,
    /// OCaml 4 is about to compact.
    Compaction,
    /// OCaml 5 has ended one cycle, perhaps compacted, and begins the next. Each domain says so, with
    /// the same number.
    NextCycle {
        /// It differs from the last cycle's.
        number: u64,
        /// Blocks have just been moved.
        has_compacted: bool,
    },
}

/// A block that is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Followed {
    /// The address of its first field.
    pub value: u64,
    /// Its size with its header, unless it is the first part of an unmarshalled value.
    pub bytes: Option<u64>,
}

/// How much a domain has allocated in its minor heap.
#[derive(Clone, Copy, Debug)]
pub struct MinorBytes {
    /// Since the last collection.
    pub young: u64,
    /// Since it began.
    pub total: u64,
}

/// What a collection made of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It was not reachable.
    Dead,
    /// It lives on with this value.
    Alive(u64),
    /// Something else is in its place, so a collection must have gone unseen.
    Lost,
}

impl Image {
    /// Its collector, in a process that adds `bias` to its addresses.
    pub fn collector(&self, bias: u64) -> Result<Collector, UnknownRuntime> {
        let (text, release) = release::find(&self.elf).ok_or(UnknownRuntime::NoRelease)?;
        if !matches!(release, (4, 11..=14) | (5, 3..=4)) {
            return Err(UnknownRuntime::Collector(text.into()));
        }
        let find = |name: &'static str| {
            let address = self.elf.address_of(name).ok_or(UnknownRuntime::NoSymbol(name))?;
            Ok(address.wrapping_add(bias))
        };
        let (minor_end, major) = match release {
            (4, _) => (
                find("caml_memprof_minor_update")?,
                Major::Four {
                    marking_end: find("caml_memprof_update_clean_phase")?,
                    phase: find("caml_gc_phase")?,
                    placement: Placement::of(text),
                },
            ),
            _ => (
                find("caml_final_update_last_minor")?,
                Major::Five {
                    colours: find("caml_global_heap_state")?,
                    minor_words: if release == (5, 3) { 384 } else { 416 },
                },
            ),
        };
        let (roots, darken) = (find("caml_do_roots")?, find("caml_darken")?);
        Ok(Collector { runtime: self.heap_runtime(bias)?, minor_end, roots, darken, major })
    }
}

impl Followed {
    fn header(self, memory: &impl Words) -> Option<Header> {
        memory(self.value.wrapping_sub(8)).map(Header)
    }

    fn fits(self, header: Header) -> bool {
        self.bytes.is_none_or(|bytes| bytes == header.bytes())
    }

    /// Its fate if it has moved, and left the new address in its first field.
    fn forwarded(self, memory: &impl Words) -> Fate {
        let copy = memory(self.value).map(|value| Followed { value, ..self });
        let is_there = |copy: &Followed| copy.header(memory).is_some_and(|it| copy.fits(it));
        copy.filter(is_there).map_or(Fate::Lost, |copy| Fate::Alive(copy.value))
    }
}

impl Collector {
    /// Where to stop next. `at` is where the collector is now, if we know, and `is_before_minor`
    /// says that it is about to empty the minor heap.
    pub fn next_stop(
        &self,
        has_young: bool,
        is_before_minor: bool,
        at: Option<Collection>,
        memory: &impl Words,
    ) -> u64 {
        match self.major {
            // A slice can end the marking while blocks are young.
            Major::Four { marking_end, phase, .. }
                if !(has_young && is_before_minor)
                    && (at == Some(Collection::CycleStart)
                        || memory(phase).is_some_and(|phase| phase as u32 == PHASE_MARK)) =>
            {
                marking_end
            }
            _ if has_young => self.minor_end,
            _ => self.roots,
        }
    }

    /// What a thread at `pc` is at, if that is one of the stops. `argument` is the function's first.
    pub fn collection_at(&self, pc: u64, argument: u64, memory: &impl Words) -> Option<Collection> {
        match self.major {
            Major::Four { .. } if pc == self.minor_end => Some(Collection::Minor(None)),
            Major::Four { marking_end, .. } if pc == marking_end => Some(Collection::MarkingEnd),
            Major::Five { .. } if pc == self.minor_end => Some(Collection::Minor(Some(argument))),
            _ if pc != self.roots => None,
            Major::Four { .. } if argument == self.darken => Some(Collection::CycleStart),
            Major::Four { .. } => Some(Collection::Compaction),
            Major::Five { colours, .. } => Some(Collection::NextCycle {
                number: memory(colours)?,
                has_compacted: argument != self.darken,
            }),
        }
    }

    /// In OCaml 5, what the domain with this state has allocated in its minor heap.
    pub fn minor_bytes(&self, state: u64, memory: &impl Words) -> Option<MinorBytes> {
        let (Major::Five { minor_words, .. }, layout) = (self.major, &self.runtime.layout) else {
            return None;
        };
        let [collected, end, pointer] = [minor_words, layout.young_start + 8, layout.young_pointer]
            .map(|offset| field(memory, state, offset));
        let young = end?.checked_sub(pointer?)?;
        Some(MinorBytes { young, total: collected?.checked_mul(8)?.checked_add(young)? })
    }

    /// The fate of a young block of the domain with this state, if it has been collected by now.
    ///
    /// What a collection leaves in the minor heap lasts until it is allocated over. In OCaml 5 it is
    /// final only once all domains have done their part.
    pub fn fate_of_young(
        &self,
        block: Followed,
        state: u64,
        at: Option<Collection>,
        memory: &impl Words,
    ) -> Option<Fate> {
        let is_emptied =
            || field(memory, state, self.runtime.layout.young_pointer) >= Some(block.value);
        let is_collected = match (at, self.major) {
            (Some(Collection::Minor(own)), _) => own.is_none_or(|own| own == state) || is_emptied(),
            (_, Major::Four { .. }) => is_emptied(),
            (_, Major::Five { .. }) => false,
        };
        is_collected.then(|| match block.header(memory) {
            Some(Header(0)) => block.forwarded(memory),
            Some(header) if block.fits(header) => Fate::Dead,
            _ => Fate::Lost,
        })
    }

    /// The fate of a block of the major heap, at [`Collection::MarkingEnd`] or [`Collection::NextCycle`].
    pub fn fate_of_old(
        &self,
        block: Followed,
        at: Option<Collection>,
        memory: &impl Words,
    ) -> Fate {
        // A domain that was blocked does not stop for us, and may already have swept it.
        let Some(header) = block.header(memory).filter(|header| header.0 != 0) else {
            return Fate::Dead;
        };
        let colour = Some(header.0 & COLOUR);
        match self.major {
            _ if !block.fits(header) => Fate::Lost,
            Major::Four { .. } if colour != Some(BLACK) => Fate::Dead,
            Major::Five { colours, .. } if colour == field(memory, colours, 16) => Fate::Dead,
            // A compaction marks the blocks that it has moved.
            Major::Five { .. }
                if at
                    == Some(Collection::NextCycle {
                        number: header.0 & COLOUR,
                        has_compacted: true,
                    }) =>
            {
                block.forwarded(memory)
            }
            _ => Fate::Alive(block.value),
        }
    }

    /// The fates of blocks of the major heap at [`Collection::Compaction`]. They are all lost if we do not
    /// know this release's rule.
    pub fn fates_in_compaction(&self, blocks: &[Followed], memory: &impl Words) -> Vec<Fate> {
        let moved = match self.major {
            Major::Four { placement: Some(placement), .. } => {
                placement.replay(&self.runtime, blocks.iter().map(|block| block.value), memory)
            }
            _ => None,
        };
        let fate = |block: &Followed| moved.as_ref()?.get(&block.value).copied().flatten();
        blocks.iter().map(|block| fate(block).map_or(Fate::Lost, Fate::Alive)).collect()
    }
}
