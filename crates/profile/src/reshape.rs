//! Shortening the paths of a tree, while each sample keeps track of its estimates.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{Estimated, NodeId, Tree};

/// A tree made from another, and where each of the old one's paths went.
pub struct Reshaped<L> {
    /// The new paths.
    pub tree: Tree<L>,
    /// The new node for each old one.
    map: Vec<NodeId>,
    depths: Vec<u32>,
    /// How many of the innermost frames are never estimates.
    observed: u32,
}

impl<L: Copy + Default + Eq + Hash> Reshaped<L> {
    /// `place` is given the new node of an old node's parent, and the old node. It returns the new
    /// node for the old one.
    fn new(
        old: &Tree<L>,
        mut place: impl FnMut(&mut Tree<L>, NodeId, NodeId) -> NodeId,
    ) -> Reshaped<L> {
        let mut tree = Tree::default();
        let mut map = vec![NodeId::ROOT; old.node_count()];
        for node in old.nodes() {
            map[node.index()] = place(&mut tree, map[old.parent(node).index()], node);
        }
        Reshaped { depths: tree.depths(), tree, map, observed: 0 }
    }

    /// The paths without the nodes that `hides` picks.
    pub fn without(old: &Tree<L>, hides: impl Fn(NodeId) -> bool) -> Reshaped<L> {
        Reshaped::new(
            old,
            |tree, parent, node| {
                if hides(node) { parent } else { tree.child(parent, old.label(node)) }
            },
        )
    }

    /// The paths without each cycle of a recursion whose functions are all on the stack further
    /// out, so that no function's cost changes. `function` tells which labels are of one function.
    pub fn folded<F: Copy + Eq + Hash>(old: &Tree<L>, function: impl Fn(L) -> F) -> Reshaped<L> {
        /// A longer cycle is not looked for, which bounds the work.
        const LONGEST: usize = 256;
        let mut places: FxHashMap<(NodeId, L), NodeId> = FxHashMap::default();
        let mut inner = Vec::new();
        let folded = Reshaped::new(old, |tree, parent, node| {
            let label = old.label(node);
            *places.entry((parent, label)).or_insert_with(|| {
                let (own, of) = (function(label), |outer: NodeId| function(tree.label(outer)));
                let callers = || tree.ancestry(parent).take(LONGEST);
                let is_repeat = |&(cycle, earlier): &(usize, NodeId)| {
                    inner.clear();
                    inner.extend(callers().take(cycle).map(of));
                    let mut outer = tree.ancestry(earlier).take(LONGEST - cycle).map(of);
                    inner.is_empty()
                        || outer.any(|again| {
                            inner.retain(|&function| function != again);
                            inner.is_empty()
                        })
                };
                let earlier = callers().enumerate().find(|&(_, outer)| of(outer) == own);
                let earlier = earlier.filter(is_repeat).map(|(_, earlier)| earlier);
                tree.child(earlier.map_or(parent, |earlier| tree.parent(earlier)), label)
            })
        });
        Reshaped { observed: 1, ..folded }
    }

    /// A sample's new path and estimates. A frame that stands for several is an estimate if the
    /// outermost of them was, but folding does not make the sampled one an estimate.
    pub fn carry(&self, old: &Tree<L>, stack: NodeId, estimated: Estimated) -> (NodeId, Estimated) {
        let leaf = self.map[stack.index()];
        if estimated.is_empty() {
            return (leaf, Estimated::NONE);
        }
        let depth = |node: NodeId| self.depths[node.index()];
        let distance = |old_distance: u32| {
            let (mut ours, mut theirs) =
                (leaf, self.map[old.ancestry(stack).nth(old_distance as usize)?.index()]);
            while ours != theirs {
                if depth(ours) >= depth(theirs) {
                    ours = self.tree.parent(ours)
                } else {
                    theirs = self.tree.parent(theirs)
                }
            }
            Some(depth(leaf) - depth(ours))
        };
        let end = Some(estimated.end)
            .filter(|&end| end < u32::MAX)
            .and_then(distance)
            .unwrap_or(u32::MAX);
        let start = distance(estimated.start)
            .map(|start| start.max(self.observed.min(estimated.start)))
            .filter(|&start| start < end.min(depth(leaf)));
        (leaf, start.map_or(Estimated::NONE, |start| Estimated { start, end }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(path: &str) -> String {
        let mut tree = Tree::default();
        let leaf = tree.extend(NodeId::ROOT, path.chars());
        let reshaped = Reshaped::folded(&tree, |label| label);
        let leaf = reshaped.carry(&tree, leaf, Estimated::NONE).0;
        reshaped
            .tree
            .ancestry(leaf)
            .map(|node| reshaped.tree.label(node))
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect()
    }

    #[test]
    fn folding_repeats_keeps_every_function_and_the_leaf() {
        for (path, expected) in [
            ("mffffg", "mfg"),
            ("mababababc", "mabc"),
            ("mababa", "maba"),
            ("mabcabcabd", "mabcabd"),
        ] {
            assert_eq!(folded(path), expected);
        }
    }
}
