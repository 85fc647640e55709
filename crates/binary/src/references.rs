//! Where the code calls, jumps to or loads each address.

use std::sync::OnceLock;

const BUCKETS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Call,
    Jump,
    Load,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reference {
    /// The address after the instruction.
    pub(crate) end: u64,
    pub(crate) kind: Use,
}

/// A reference. Only the low halves of its addresses are kept, since no image spans 4 GB.
#[derive(Clone, Copy)]
struct Entry {
    target: u32,
    end: u32,
    /// The number of the bucket's previous entry, counted from 1, or 0 for none.
    previous: u32,
    kind: Use,
}

/// A linked list for each bucket of targets. Neighbours share a bucket, so that filling it stays
/// in the processor's cache.
struct Lists {
    last: Vec<u32>,
    entries: Vec<Entry>,
}

fn bucket(target: u32) -> usize {
    (target >> 6) as usize % BUCKETS
}

impl Lists {
    fn new() -> Lists {
        Lists { last: vec![0; BUCKETS], entries: Vec::new() }
    }

    fn add(&mut self, target: u32, end: u32, kind: Use) {
        let previous =
            std::mem::replace(&mut self.last[bucket(target)], self.entries.len() as u32 + 1);
        self.entries.push(Entry { target, end, previous, kind });
    }

    fn to(&self, target: u64) -> impl Iterator<Item = Reference> {
        let low = target as u32;
        let entry = |number: u32| Some(self.entries[number.checked_sub(1)? as usize]);
        std::iter::successors(entry(self.last[bucket(low)]), move |later| entry(later.previous))
            .filter(move |entry| entry.target == low)
            .map(move |entry| Reference { end: near(target, entry.end), kind: entry.kind })
    }
}

/// The address with this low half that is nearest to `other`.
fn near(other: u64, low: u32) -> u64 {
    other.wrapping_add_signed((low.wrapping_sub(other as u32) as i32).into())
}

pub(crate) struct References {
    to_code: Lists,
    /// The target and the end of each load of something else, which may be a static closure.
    to_data: Vec<(u32, u32)>,
    through_closures: OnceLock<Lists>,
}

impl References {
    pub(crate) fn new() -> References {
        References { to_code: Lists::new(), to_data: Vec::new(), through_closures: OnceLock::new() }
    }

    pub(crate) fn add(&mut self, target: u64, is_code: bool, Reference { end, kind }: Reference) {
        if is_code {
            self.to_code.add(target as u32, end as u32, kind);
        } else if kind == Use::Load {
            self.to_data.push((target as u32, end as u32));
        }
    }

    pub(crate) fn to(&self, code: u64) -> impl Iterator<Item = Reference> {
        self.to_code.to(code)
    }

    /// The loads of static closures that have this code. `code_of` gives a closure's code.
    pub(crate) fn to_closures(
        &self,
        code: u64,
        code_of: impl Fn(u64) -> Option<u64>,
    ) -> impl Iterator<Item = Reference> {
        let resolve = || {
            let mut lists = Lists::new();
            for &(target, end) in &self.to_data {
                if let Some(own_code) = code_of(near(code, target)) {
                    lists.add(own_code as u32, end, Use::Load);
                }
            }
            lists
        };
        self.through_closures.get_or_init(resolve).to(code)
    }
}
