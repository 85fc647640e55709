//! What differs between the heaps of OCaml's versions. Offsets are in bytes.

use crate::runtime::versions::Release;

/// The releases that [`Layout::of`] knows.
pub(super) const RELEASES: &str = "4.11 to 4.14 and 5.2 to 5.4";

#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    /// These are in `Caml_state`. The minor heap's end follows its start.
    pub(super) young_pointer: u64,
    pub(super) young_start: u64,
    pub(super) saved_registers: u64,
    pub(super) local_roots: u64,
    /// Only OCaml 4 has this. The return address follows it.
    pub(super) bottom_of_stack: u64,
    /// Only OCaml 5 has this.
    pub(super) shared_heap: u64,
    /// In OCaml 4, the size of the header that lies before a chunk.
    pub(super) chunk_header: u64,
    /// Whether a closure says where its environment starts.
    pub(super) has_closure_info: bool,
    /// In OCaml 5, the size of a domain's entry in the table of threads, and whether a static holds
    /// that table's address and not the table.
    pub(super) thread_entry: u64,
    pub(super) is_thread_table_allocated: bool,
}

const V4_11: Layout = Layout {
    young_pointer: 0,
    young_start: 48,
    saved_registers: 216,
    local_roots: 280,
    bottom_of_stack: 200,
    shared_heap: 0,
    chunk_header: 32,
    has_closure_info: false,
    thread_entry: 0,
    is_thread_table_allocated: false,
};

const V4_12: Layout = Layout {
    saved_registers: 224,
    local_roots: 288,
    bottom_of_stack: 208,
    chunk_header: 48,
    has_closure_info: true,
    ..V4_11
};

const V4_13: Layout = Layout { young_pointer: 8, ..V4_12 };

const V4_14: Layout = Layout { chunk_header: 56, ..V4_13 };

const V5_2: Layout = Layout {
    young_start: 16,
    saved_registers: 88,
    local_roots: 152,
    shared_heap: 272,
    thread_entry: 136,
    ..V4_14
};

const V5_3: Layout = Layout {
    local_roots: 160,
    shared_heap: 280,
    thread_entry: 144,
    is_thread_table_allocated: true,
    ..V5_2
};

const V5_4: Layout = Layout { local_roots: 192, shared_heap: 312, ..V5_3 };

impl Layout {
    pub(super) fn of(release: Release) -> Option<Layout> {
        Some(match release {
            (4, 11) => V4_11,
            (4, 12) => V4_12,
            (4, 13) => V4_13,
            (4, 14) => V4_14,
            (5, 2) => V5_2,
            (5, 3) => V5_3,
            (5, 4) => V5_4,
            _ => return None,
        })
    }
}
