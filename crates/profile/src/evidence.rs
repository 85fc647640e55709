//! How we know each frame: observed, estimated or not at all.

use crate::{Estimated, Frame, Marker, NodeId, Profile};

/// The total weight, split by how well each sample's stack is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    /// The stack is whole and holds no estimate.
    pub observed: u64,
    /// The stack is whole, or whole up to its fiber's start, thanks to an estimate.
    pub estimated: u64,
    /// The stack reaches its root or its fiber's start, but has frames missing on the way.
    pub missing_frames: u64,
    /// The stack was observed up to the start of its fiber, whose parent is unknown.
    pub fiber: u64,
    /// Any other stack that hangs under the unknown caller.
    pub unknown: u64,
    /// The same weight by whether the stack reaches its root: without an estimate, with one, or not.
    pub by_root: [u64; 3],
}

impl Shares {
    /// The sum of all shares.
    pub fn total(self) -> u64 {
        self.by_root.iter().sum()
    }

    pub(crate) fn percentages(self) -> [f64; 3] {
        self.by_root.map(|part| 100.0 * part as f64 / self.total().max(1) as f64)
    }
}

impl std::ops::AddAssign for Shares {
    fn add_assign(&mut self, other: Shares) {
        self.observed += other.observed;
        self.estimated += other.estimated;
        self.missing_frames += other.missing_frames;
        self.fiber += other.fiber;
        self.unknown += other.unknown;
        self.by_root.iter_mut().zip(other.by_root).for_each(|(sum, part)| *sum += part);
    }
}

/// The markers that a stack has, as bits.
const UNKNOWN_CALLER: u8 = 1;
const FIBER: u8 = 2;
const GAP: u8 = 4;

impl Profile {
    /// Replaces each range of estimates with a marker.
    pub fn remove_estimates(&mut self) {
        let (unknown, gap) = (self.add_marker(Marker::UnknownCaller), self.add_marker(Marker::Gap));
        let samples = self.measures.iter_mut().flat_map(|measure| &mut measure.samples);
        for sample in samples.filter(|sample| !sample.estimated.is_empty()) {
            let mut nodes = self.tree.ancestry(sample.stack);
            let inner: Vec<_> = nodes
                .by_ref()
                .take(sample.estimated.start as usize)
                .map(|node| self.tree.label(node))
                .collect();
            let beyond = nodes.nth((sample.estimated.end - sample.estimated.start) as usize);
            drop(nodes);
            let marker = beyond.map_or((NodeId::ROOT, unknown), |node| (node, gap));
            sample.stack =
                self.tree.extend(marker.0, [marker.1].into_iter().chain(inner.into_iter().rev()));
            sample.estimated = Estimated::NONE;
        }
    }

    /// How much of the weight has observed, estimated, missing and unknown callers.
    pub fn shares(&self) -> Shares {
        let mut all = Shares::default();
        self.shares_of_samples().for_each(|shares| all += shares);
        all
    }

    /// The same for each sample.
    pub fn shares_of_samples(&self) -> impl Iterator<Item = Shares> {
        let bit = |frame: Frame| {
            let bits = [
                (Marker::UnknownCaller, UNKNOWN_CALLER),
                (Marker::Fiber, FIBER),
                (Marker::Gap, GAP),
            ];
            let own =
                bits.into_iter().find(|&(marker, _)| self.function(frame.function).is(marker));
            own.map_or(0, |(_, bit)| bit)
        };
        let bits: Vec<u8> = self.frames().map(bit).collect();
        let mut markers = vec![0; self.tree.node_count()];
        for node in self.tree.nodes() {
            markers[node.index()] =
                markers[self.tree.parent(node).index()] | bits[self.tree.label(node).index()];
        }
        self.samples().iter().map(move |sample| {
            let mut shares = Shares::default();
            let has = |bit: u8| markers[sample.stack.index()] & bit != 0;
            let is_estimated = !sample.estimated.is_empty();
            shares.by_root[if has(UNKNOWN_CALLER) { 2 } else { is_estimated.into() }] +=
                sample.weight;
            let share = match () {
                () if has(UNKNOWN_CALLER) && !has(FIBER) => &mut shares.unknown,
                () if has(GAP) => &mut shares.missing_frames,
                () if is_estimated => &mut shares.estimated,
                () if has(FIBER) => &mut shares.fiber,
                () => &mut shares.observed,
            };
            *share += sample.weight;
            shares
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sample_is_in_one_share() {
        let profile = Profile::of(&[
            ("main;f", 1),
            ("main_[e];f", 20),
            ("[unknown caller];f", 300),
            ("[unknown caller];g_[e];f", 4000),
            ("main;[missing frames];f", 50_000),
            ("[unknown caller];[fiber];f", 600_000),
            ("[unknown caller];[fiber];g_[e];f", 7_000_000),
        ]);
        let (observed, estimated, missing_frames, fiber, unknown) =
            (1, 7_000_020, 50_000, 600_000, 4300);
        let by_root = [50_001, 20, 7_604_300];
        assert_eq!(
            profile.shares(),
            Shares { observed, estimated, missing_frames, fiber, unknown, by_root }
        );
    }
}
