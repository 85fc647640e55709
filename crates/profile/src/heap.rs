//! Snapshots of a heap. A stack is a path from a root, a weight is bytes, and a count is blocks.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use crate::{Event, FunctionId, Language, Measure, NodeId, Profile, Sample};

/// Up to this many bytes, each size of block is a class of its own.
const LARGEST_EXACT: u64 = 128;

/// What one root holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    /// The blocks that it is the nearest root of.
    pub bytes: u64,
    /// How many those are.
    pub blocks: u64,
    /// The part of them that no other root reaches.
    pub retained: u64,
    /// What those that are Bigarrays hold outside the heap.
    pub bigarrays: u64,
}

/// The sizes that a block of so many bytes is counted with. A sample's blocks are all of one class.
pub fn size_class(bytes: u64) -> RangeInclusive<u64> {
    let end = bytes.checked_next_power_of_two().unwrap_or(u64::MAX);
    if bytes <= LARGEST_EXACT { bytes..=bytes } else { end / 2 + 1..=end }
}

impl Sample {
    /// In a snapshot, the class of its blocks' sizes.
    pub fn size_class(&self) -> RangeInclusive<u64> {
        size_class(self.weight / self.count.max(1))
    }
}

impl Profile {
    pub(crate) fn samples_of(&self, event: &Event) -> &[Sample] {
        let measure = self.measures.iter().find(|measure| measure.event == *event);
        measure.map_or(&[], |Measure { samples, .. }| samples)
    }

    /// What each root holds, the most first. It is empty unless this is a snapshot.
    pub fn held_by_roots(&self) -> Vec<(FunctionId, Held)> {
        let mut roots = vec![NodeId::ROOT; self.tree.node_count()];
        for node in self.tree.nodes() {
            let parent = self.tree.parent(node);
            roots[node.index()] = if parent == NodeId::ROOT { node } else { roots[parent.index()] };
        }
        let root = |sample: &Sample| self.frame_at(roots[sample.stack.index()]).function.index();
        let mut all: Vec<(FunctionId, Held)> =
            self.function_ids().map(|id| (id, Held::default())).collect();
        for sample in self.samples_of(&Event::heap()) {
            all[root(sample)].1.bytes += sample.weight;
            all[root(sample)].1.blocks += sample.count;
        }
        self.samples_of(&Event::retained())
            .iter()
            .for_each(|it| all[root(it)].1.retained += it.weight);
        self.samples_of(&Event::bigarrays())
            .iter()
            .for_each(|it| all[root(it)].1.bigarrays += it.weight);
        all.retain(|(_, held)| held.bytes > 0);
        all.sort_by_cached_key(|&(id, held)| {
            (Reverse(held.bytes + held.bigarrays), self.label(id))
        });
        all
    }

    /// The parts of the resident memory with their bytes, the largest first, unless filters have changed them.
    pub fn resident_parts(&self) -> Vec<(&str, u64)> {
        let part = |sample: &Sample| {
            let function = self.function(self.frame_at(sample.stack).function);
            (function.language == Language::Data).then_some((function.name.as_str(), sample.weight))
        };
        let mut parts = indexmap::IndexMap::<&str, u64>::new();
        for (name, bytes) in self.samples_of(&Event::resident()).iter().filter_map(part) {
            *parts.entry(name).or_default() += bytes;
        }
        parts.sorted_by(|_, a, _, b| b.cmp(a)).collect()
    }
}
