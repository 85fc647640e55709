//! The kinds of memory that a page fault can touch.

/// What a page is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Memory {
    /// OCaml's major heap, and the collector's tables.
    MajorHeap,
    /// OCaml's minor heaps.
    MinorHeap,
    /// What C code or Bigarray took from `malloc` or `mmap`.
    Malloc,
    /// The stacks of threads and fibers.
    Stacks,
    /// Code, static data and other mapped files.
    Files,
}

impl Memory {
    pub(crate) const ALL: [Memory; 5] =
        [Memory::MajorHeap, Memory::MinorHeap, Memory::Malloc, Memory::Stacks, Memory::Files];

    pub(crate) fn marker_name(self) -> &'static str {
        match self {
            Memory::MajorHeap => "[major heap]",
            Memory::MinorHeap => "[minor heap]",
            Memory::Malloc => "[malloc: C and Bigarray]",
            Memory::Stacks => "[stacks]",
            Memory::Files => "[mapped files]",
        }
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        self.marker_name().trim_matches(['[', ']'])
    }
}
