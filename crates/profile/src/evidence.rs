//! How we know each frame: observed, estimated or not at all.

use crate::{Estimated, Marker, NodeId, Profile};

/// The total weight, split by how well each sample's stack is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    /// The stack is whole and holds no estimate.
    pub observed: u64,
    /// The stack is whole thanks to an estimate.
    pub estimated: u64,
    /// The stack hangs under the unknown caller.
    pub unknown: u64,
}

impl Shares {
    /// The observed, estimated and unknown weights, in that order.
    pub fn parts(self) -> [u64; 3] {
        [self.observed, self.estimated, self.unknown]
    }

    pub(crate) fn percentages(self) -> [f64; 3] {
        let total: u64 = self.parts().iter().sum();
        self.parts().map(|part| 100.0 * part as f64 / total.max(1) as f64)
    }
}

impl std::ops::AddAssign for Shares {
    fn add_assign(&mut self, other: Shares) {
        self.observed += other.observed;
        self.estimated += other.estimated;
        self.unknown += other.unknown;
    }
}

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

    /// How much of the weight has observed, estimated and unknown callers.
    pub fn shares(&self) -> Shares {
        let mut is_unknown = vec![false; self.tree.node_count()];
        for node in self.tree.nodes() {
            is_unknown[node.index()] = match self.tree.parent(node) {
                NodeId::ROOT => {
                    self.function(self.frame_at(node).function).is(Marker::UnknownCaller)
                }
                parent => is_unknown[parent.index()],
            };
        }
        let mut shares = Shares::default();
        for sample in self.samples() {
            if is_unknown[sample.stack.index()] {
                shares.unknown += sample.weight;
            } else if sample.estimated.is_empty() {
                shares.observed += sample.weight;
            } else {
                shares.estimated += sample.weight;
            }
        }
        shares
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
        ]);
        assert_eq!(profile.shares(), Shares { observed: 1, estimated: 20, unknown: 4300 });
    }
}
