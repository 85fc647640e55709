//! A tree of paths in which equal prefixes are stored once.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// A node of a [`Tree`], which stands for the path from the root to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// The empty path.
    pub const ROOT: NodeId = NodeId(0);

    /// The node's place in a table with one entry a node.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
struct Node<L> {
    label: L,
    parent: NodeId,
    /// Most nodes of a call tree have one child, which then needs no hash table entry.
    first_child: NodeId,
}

/// Paths of labels. A parent is always numbered before its children.
#[derive(Clone, Debug)]
pub struct Tree<L> {
    nodes: Vec<Node<L>>,
    later_children: FxHashMap<(NodeId, L), NodeId>,
}

/// The path that was last added to a tree. The next one mostly starts with the same labels, and
/// that part of it needs no lookup.
#[derive(Debug, Default)]
pub struct LastPath<L>(Vec<(L, NodeId)>);

impl<L: Copy + Eq + Hash> LastPath<L> {
    /// Adds the path whose labels are given innermost first, and gives its node.
    pub fn add(&mut self, tree: &mut Tree<L>, labels: &[L]) -> NodeId {
        let path = labels.iter().rev();
        let shared = path.clone().zip(&self.0).take_while(|(new, old)| **new == old.0).count();
        self.0.truncate(shared);
        let mut node = self.0.last().map_or(NodeId::ROOT, |&(_, node)| node);
        for &label in path.skip(shared) {
            node = tree.child(node, label);
            self.0.push((label, node));
        }
        node
    }
}

impl<L: Default> Default for Tree<L> {
    fn default() -> Self {
        let root = Node { label: L::default(), parent: NodeId::ROOT, first_child: NodeId::ROOT };
        Tree { nodes: vec![root], later_children: FxHashMap::default() }
    }
}

impl<L: Copy + Eq + Hash> Tree<L> {
    /// The child of `parent` with this label, added if it is new.
    pub fn child(&mut self, parent: NodeId, label: L) -> NodeId {
        let new = NodeId(self.nodes.len() as u32);
        let first = self.nodes[parent.index()].first_child;
        let child = if first == NodeId::ROOT {
            self.nodes[parent.index()].first_child = new;
            new
        } else if self.nodes[first.index()].label == label {
            first
        } else {
            *self.later_children.entry((parent, label)).or_insert(new)
        };
        if child == new {
            self.nodes.push(Node { label, parent, first_child: NodeId::ROOT });
        }
        child
    }

    /// Makes room for about this many more nodes, on this many paths.
    pub fn reserve(&mut self, nodes: usize, paths: usize) {
        self.nodes.reserve_exact(nodes);
        self.later_children.reserve(paths);
    }

    /// How many paths branch off an earlier one.
    pub fn branch_count(&self) -> usize {
        self.later_children.len()
    }

    /// Frees the table that finds a node's children. A child that is added afterwards may be a duplicate.
    pub fn stop_growing(&mut self) {
        self.later_children = FxHashMap::default();
    }

    /// The node reached from `parent` by following `labels`.
    pub fn extend(&mut self, parent: NodeId, labels: impl IntoIterator<Item = L>) -> NodeId {
        labels.into_iter().fold(parent, |node, label| self.child(node, label))
    }

    /// Adds the paths of another tree under new labels, and gives the node here for each of its own.
    pub fn absorb<M: Copy + Eq + Hash, I: IntoIterator<Item = L>>(
        &mut self,
        other: &Tree<M>,
        labels: impl Fn(M) -> I,
    ) -> Vec<NodeId> {
        let mut nodes = vec![NodeId::ROOT; other.node_count()];
        for node in other.nodes() {
            nodes[node.index()] =
                self.extend(nodes[other.parent(node).index()], labels(other.label(node)));
        }
        nodes
    }

    /// The last label of the node's path.
    pub fn label(&self, node: NodeId) -> L {
        self.nodes[node.index()].label
    }

    /// The path without its last label.
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node.index()].parent
    }

    /// How many nodes there are, the root included.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Every node but the root, parents first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<L> {
        (1..self.nodes.len() as u32).map(NodeId)
    }

    /// The node and its ancestors, innermost first, without the root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)))
            .take_while(|&node| node != NodeId::ROOT)
    }

    /// The length of each node's path.
    pub fn depths(&self) -> Vec<u32> {
        let mut depths = vec![0; self.nodes.len()];
        self.nodes().for_each(|node| depths[node.index()] = depths[self.parent(node).index()] + 1);
        depths
    }

    /// Turns a value for each node into the sum over its subtree.
    pub fn sum_subtrees(&self, values: &mut [u64]) {
        for node in self.nodes().rev() {
            values[self.parent(node).index()] += values[node.index()];
        }
    }

    /// Depth-first walk: calls `visit(node, true)` on the way down and `false` on the way up.
    pub fn walk(&self, mut visit: impl FnMut(NodeId, bool)) {
        let mut next_sibling = vec![NodeId::ROOT; self.nodes.len()];
        for node in self.nodes().rev() {
            let first = self.nodes[self.parent(node).index()].first_child;
            if node != first {
                next_sibling[node.index()] = next_sibling[first.index()];
                next_sibling[first.index()] = node;
            }
        }
        let mut node = self.nodes[0].first_child;
        while node != NodeId::ROOT {
            visit(node, true);
            let mut next = self.nodes[node.index()].first_child;
            while next == NodeId::ROOT && node != NodeId::ROOT {
                visit(node, false);
                next = next_sibling[node.index()];
                node = self.parent(node);
            }
            node = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_paths_are_one_node_and_the_walk_nests() {
        let mut tree = Tree::default();
        let paths = ["abc", "abd", "ae", "f", "abd", "abg"];
        let nodes = paths.map(|path| tree.extend(NodeId::ROOT, path.chars()));
        assert_eq!(nodes[1], nodes[4]);
        let mut order = String::new();
        tree.walk(|node, down| order.push(if down { tree.label(node) } else { ')' }));
        assert_eq!(order, "abc)d)g))e))f)");
    }
}
