//! Exclusive and inclusive weight.

use crate::{NodeId, Profile};

/// The weight charged to a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Of the samples taken in it.
    pub exclusive: u64,
    /// Of the samples that have it anywhere on their stack, each counted once.
    pub inclusive: u64,
    /// The part of `inclusive` from samples in which every frame of it is an estimate.
    pub estimated: u64,
}

impl Profile {
    /// The cost of each function, by [`FunctionId::index`](crate::FunctionId::index).
    pub fn function_costs(&self) -> Vec<Cost> {
        self.costs(self.function_ids().len(), |node| self.frame_at(node).function.index())
    }

    /// The cost of each of `groups` groups of frames.
    fn costs(&self, groups: usize, group_of: impl Fn(NodeId) -> usize) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); groups];
        let mut weights = vec![0; self.tree.node_count()];
        let mut borrowed = vec![0; self.tree.node_count()];
        let mut observed = vec![0; groups];
        let mut last_seen = vec![usize::MAX; groups];
        for (index, sample) in self.samples.iter().enumerate() {
            costs[group_of(sample.stack)].exclusive += sample.weight;
            weights[sample.stack.index()] += sample.weight;
            if sample.estimated.is_empty() {
                continue;
            }
            borrowed[sample.stack.index()] += sample.weight;
            // An estimated outer end can be far longer than what the sample held: do not walk it.
            let reaches_root = sample.estimated.end == u32::MAX;
            let limit = if reaches_root { sample.estimated.start as usize } else { usize::MAX };
            for (distance, node) in self.tree.ancestry(sample.stack).enumerate().take(limit) {
                let group = group_of(node);
                if !sample.estimated.contains(distance) && last_seen[group] != index {
                    last_seen[group] = index;
                    observed[group] += sample.weight;
                }
            }
        }
        self.tree.sum_subtrees(&mut weights);
        self.tree.sum_subtrees(&mut borrowed);
        let mut open_frames = vec![0u32; groups];
        self.tree.walk(|node, entering| {
            let group = group_of(node);
            if !entering {
                open_frames[group] -= 1;
                return;
            }
            // Only the outermost frame of a recursion counts.
            if open_frames[group] == 0 {
                costs[group].inclusive += weights[node.index()];
                costs[group].estimated += borrowed[node.index()];
            }
            open_frames[group] += 1;
        });
        for (cost, observed) in costs.iter_mut().zip(observed) {
            cost.estimated -= observed;
        }
        costs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(profile: &Profile, name: &str) -> (u64, u64, u64) {
        let cost = profile.function_costs()[profile.named(name).index()];
        (cost.exclusive, cost.inclusive, cost.estimated)
    }

    #[test]
    fn recursion_counts_once_a_sample() {
        let profile = Profile::of(&[("main;f;g;f;g;f", 5), ("main;g", 2), ("main", 1)]);
        assert_eq!(cost(&profile, "main"), (1, 8, 0));
        assert_eq!(cost(&profile, "f"), (5, 5, 0));
        assert_eq!(cost(&profile, "g"), (2, 7, 0));
    }

    #[test]
    fn a_function_is_estimated_only_where_no_frame_of_it_was_observed() {
        let profile = Profile::of(&[("main_[e];f_[e];g;f", 5), ("main;f_[e];g", 2)]);
        assert_eq!(cost(&profile, "main"), (0, 7, 5));
        assert_eq!(cost(&profile, "f"), (5, 7, 2));
    }

    #[test]
    fn merging_adds_costs_by_name() {
        let mut profile = Profile::of(&[("main;f", 5)]);
        profile.merge(&Profile::of(&[("g", 1), ("main;f;g", 2)]));
        assert_eq!(cost(&profile, "f"), (5, 7, 0));
        assert_eq!(cost(&profile, "g"), (3, 3, 0));
    }
}
