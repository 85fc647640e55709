//! Where OCaml 4's compactor will put each block. It leaves no forwarding pointers, so we repeat its
//! choices: it takes the blocks in their order, and puts each in the first chunk that it tries and
//! that has room.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{HeapRuntime, Words};

/// The most bytes of a block that counts as small.
const SMALL: u64 = 88;
/// A chunk with less room than this is full.
const LEAST_BLOCK: u64 = 16;

/// Which chunk the compactor tries first.
#[derive(Clone, Copy, Debug)]
pub(super) enum Placement {
    /// The first that is not full.
    FirstFit,
    /// The one that took the last small block, or the last large one.
    NextFit,
}

impl Placement {
    /// The rule of a release such as `4.14.2`, if we know it.
    pub(super) fn of(release: &str) -> Option<Placement> {
        let starts_with = |starts: &[&str]| starts.iter().any(|start| release.starts_with(start));
        match starts_with(&["4.13.", "4.14.0", "4.14.1"]) {
            true => Some(Placement::FirstFit),
            false => starts_with(&["4.14."]).then_some(Placement::NextFit),
        }
    }

    /// The new value of each of these blocks that is in the heap.
    pub(super) fn replay(
        self,
        runtime: &HeapRuntime,
        values: impl Iterator<Item = u64>,
        memory: &impl Words,
    ) -> Option<FxHashMap<u64, Option<u64>>> {
        let chunks = runtime.major_areas(&[], memory).ok()?;
        let mut rooms: Vec<Range<u64>> = chunks.iter().map(|it| it.addresses.clone()).collect();
        let mut moved: FxHashMap<u64, Option<u64>> = values.map(|value| (value, None)).collect();
        let mut first_tried = [0; 2];
        let mut place = |bytes: u64| {
            let fitting = |from: usize, bytes: u64| {
                (from..rooms.len()).find(|&it| rooms[it].end - rooms[it].start >= bytes)
            };
            let chunk = match self {
                Placement::FirstFit => {
                    first_tried[0] = fitting(first_tried[0], LEAST_BLOCK)?;
                    fitting(first_tried[0], bytes)?
                }
                Placement::NextFit => {
                    let first = &mut first_tried[usize::from(bytes > SMALL)];
                    *first = fitting(*first, bytes)?;
                    *first
                }
            };
            rooms[chunk].start += bytes;
            Some(rooms[chunk].start - bytes + 8)
        };
        let mut unread = 0;
        for chunk in &chunks {
            unread += chunk.blocks(memory, |address, header| {
                let value = place(header.bytes());
                moved.entry(address + 8).and_modify(|new| *new = value);
            });
        }
        (unread == 0).then_some(moved)
    }
}
