//! The paths of a part of a profile, shortened to fit and weighed.

use std::cmp::Reverse;

use indexmap::IndexMap;
use profile::{Estimated, NodeId, Reshaped, Step, Tree};
use rustc_hash::FxBuildHasher;

pub(super) const MAX_ROWS: u32 = 60;
/// Of a stack that is too deep even when folded, the innermost frames that are kept.
const INNER_ROWS: usize = 16;

/// A path, its estimates, and its thread's index where threads are kept apart.
type Stack = (NodeId, Estimated, u32);

/// Paths with their weights. Few are there twice.
pub(super) struct Stacks {
    pub(super) tree: Tree<Step>,
    all: Vec<(Stack, u64)>,
}

impl Stacks {
    pub(super) fn new(tree: Tree<Step>, stacks: impl Iterator<Item = (Stack, u64)>) -> Stacks {
        let mut all: IndexMap<_, u64, FxBuildHasher> = IndexMap::default();
        stacks.for_each(|(stack, weight)| *all.entry(stack).or_default() += weight);
        Stacks { tree, all: all.into_iter().collect() }
    }

    pub(super) fn adopt(mut self, reshaped: Reshaped<Step>) -> Stacks {
        for ((node, run, _), _) in &mut self.all {
            (*node, *run) = reshaped.carry(&self.tree, *node, *run);
        }
        Stacks::new(reshaped.tree, self.all.into_iter())
    }

    /// Replaces the middle of each stack that is too deep with one box. Says whether there was any.
    pub(super) fn shorten(&mut self) -> bool {
        let depths = self.tree.depths();
        let mut outer_end = vec![NodeId::ROOT; depths.len()];
        for node in self.tree.nodes() {
            let is_outer = depths[node.index()] < MAX_ROWS - INNER_ROWS as u32;
            outer_end[node.index()] =
                if is_outer { node } else { outer_end[self.tree.parent(node).index()] };
        }
        let mut is_any = false;
        let mut shorten = |(node, run, thread): Stack| {
            let Some(removed) =
                depths[node.index()].checked_sub(MAX_ROWS).filter(|&removed| removed > 0)
            else {
                return (node, run, thread);
            };
            is_any = true;
            let inner: Vec<Step> = self
                .tree
                .ancestry(node)
                .take(INNER_ROWS)
                .map(|inner| self.tree.label(inner))
                .collect();
            let node = self.tree.extend(
                outer_end[node.index()],
                [Step::Omitted].into_iter().chain(inner.into_iter().rev()),
            );
            let moved = |at: u32| {
                if at == u32::MAX {
                    at
                } else {
                    at.saturating_sub(removed).max(at.min(INNER_ROWS as u32))
                }
            };
            (node, Estimated { start: moved(run.start), end: moved(run.end) }, thread)
        };
        self.all.iter_mut().for_each(|(stack, _)| *stack = shorten(*stack));
        is_any
    }
}

/// A tree with weights for each node.
pub(super) struct Weighed {
    pub(super) tree: Tree<Step>,
    pub(super) own: Vec<u64>,
    pub(super) total: Vec<u64>,
    pub(super) estimated: Vec<u64>,
    /// If upright: for each stack its innermost node in the tree, its thread, and its weight.
    pub(super) leaves: Vec<(NodeId, u32, u64)>,
}

impl Weighed {
    /// A run of estimates is marked at its two ends, and the tree summed up.
    pub(super) fn upright(Stacks { tree, all }: Stacks) -> Weighed {
        let [mut own, mut estimated, mut observed_again] =
            [(); 3].map(|()| vec![0; tree.node_count()]);
        for &((leaf, run, _), weight) in &all {
            own[leaf.index()] += weight;
            if !run.is_empty() {
                let mut path = tree.ancestry(leaf).skip(run.start as usize).peekable();
                path.peek().into_iter().for_each(|node| estimated[node.index()] += weight);
                let beyond = (run.end < u32::MAX).then(|| path.nth((run.end - run.start) as usize));
                beyond
                    .flatten()
                    .into_iter()
                    .for_each(|node| observed_again[node.index()] += weight);
            }
        }
        let mut total = own.clone();
        [&mut total, &mut estimated, &mut observed_again]
            .into_iter()
            .for_each(|values| tree.sum_subtrees(values));
        estimated
            .iter_mut()
            .zip(observed_again)
            .for_each(|(estimated, observed)| *estimated -= observed);
        (own[0], estimated[0]) = (0, 0);
        let leaves = all.into_iter().map(|((leaf, _, thread), weight)| (leaf, thread, weight));
        Weighed { tree, own, total, estimated, leaves: leaves.collect() }
    }

    pub(super) fn inverted(stacks: Stacks) -> Weighed {
        let (mut tree, mut sums) =
            (Tree::default(), vec![(0, stacks.all.iter().map(|(_, weight)| weight).sum(), 0)]);
        for &((leaf, run, _), weight) in &stacks.all {
            let mut inverted = NodeId::ROOT;
            for (distance, node) in stacks.tree.ancestry(leaf).enumerate() {
                inverted = tree.child(inverted, stacks.tree.label(node));
                sums.resize(tree.node_count(), (0, 0, 0));
                let (own, total, estimated) = &mut sums[inverted.index()];
                *own += if distance == 0 { weight } else { 0 };
                *total += weight;
                *estimated += if run.contains(distance) { weight } else { 0 };
            }
        }
        let (own, total, estimated) = sums.into_iter().collect();
        Weighed { tree, own, total, estimated, leaves: Vec::new() }
    }

    /// The `count` heaviest nodes but the root. A parent weighs no less than its child and is
    /// numbered before it, so it is among them too.
    pub(super) fn heaviest(&self, count: usize) -> Vec<NodeId> {
        let mut nodes: Vec<NodeId> =
            self.tree.nodes().filter(|node| self.total[node.index()] > 0).collect();
        if nodes.len() > count {
            nodes.select_nth_unstable_by_key(count, |&node| {
                (Reverse(self.total[node.index()]), node)
            });
            nodes.truncate(count);
            nodes.sort_unstable();
        }
        nodes
    }

    /// What a node must weigh to be among the `count` heaviest.
    pub(super) fn floor(&self, count: usize) -> u64 {
        let heaviest = self.heaviest(count);
        let least = heaviest.iter().map(|node| self.total[node.index()]).min();
        least.filter(|_| heaviest.len() == count).unwrap_or(0)
    }

    /// Adds another part, but for what stands on a node that weighs less than `floor` even so.
    pub(super) fn merge(mut self, other: Weighed, floor: u64) -> Weighed {
        // For each of its nodes, the innermost one here that it is or stands on.
        let mut ours = vec![NodeId::ROOT; other.tree.node_count()];
        let mut is_added = vec![false; ours.len()];
        self.total[0] += other.total[0];
        is_added[0] = true;
        for node in other.tree.nodes() {
            let (at, parent) = (node.index(), other.tree.parent(node).index());
            ours[at] = ours[parent];
            is_added[at] = is_added[parent] && self.total[ours[parent].index()] >= floor;
            if is_added[at] {
                ours[at] = self.tree.child(ours[parent], other.tree.label(node));
                for (sums, theirs) in [
                    (&mut self.own, &other.own),
                    (&mut self.total, &other.total),
                    (&mut self.estimated, &other.estimated),
                ] {
                    sums.resize(self.tree.node_count(), 0);
                    sums[ours[at].index()] += theirs[at];
                }
            }
        }
        let moved =
            |(leaf, thread, weight): (NodeId, u32, u64)| (ours[leaf.index()], thread, weight);
        self.leaves.extend(other.leaves.into_iter().map(moved));
        self
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use profile::{Event, Function, Profile};

    use super::*;

    #[test]
    fn the_heaviest_nodes_of_two_merged_parts_have_their_whole_weights() {
        let mut profile = Profile::new(Event::new("cpu-clock", true));
        let steps = ["a", "b", "c"].map(|name| {
            Step::Call(profile.add_function(Function { name: name.into(), ..Function::default() }))
        });
        let mut random = fastrand::Rng::with_seed(9);
        for count in [1, 5, 40, 4000] {
            let mut sums: BTreeMap<Vec<usize>, u64> = BTreeMap::new();
            let mut part = || {
                let (mut tree, mut stacks) = (Tree::default(), Vec::new());
                for _ in 0..200 {
                    let path: Vec<usize> =
                        (0..random.usize(1..8)).map(|_| random.usize(..3)).collect();
                    let weight = random.u64(1..50);
                    (1..=path.len())
                        .for_each(|n| *sums.entry(path[..n].into()).or_default() += weight);
                    let leaf = tree.extend(NodeId::ROOT, path.iter().map(|&step| steps[step]));
                    stacks.push(((leaf, Estimated::NONE, 0), weight));
                }
                Weighed::upright(Stacks::new(tree, stacks.into_iter()))
            };
            let (first, second) = (part(), part());
            let floor = first.floor(count);
            let merged = first.merge(second, floor);
            let mut found = Vec::new();
            for node in merged.heaviest(count) {
                let step = |node| steps.iter().position(|&step| step == merged.tree.label(node));
                let mut path: Vec<usize> = merged.tree.ancestry(node).filter_map(step).collect();
                path.reverse();
                assert_eq!(merged.total[node.index()], sums[&path]);
                found.push(Reverse(sums[&path]));
            }
            let mut expected: Vec<_> = sums.into_values().map(Reverse).collect();
            expected.sort();
            expected.truncate(count);
            found.sort();
            assert_eq!(found, expected);
        }
    }
}
