//! The stacks of a recording while some of their outer ends are still open.

use profile::{Marker, NodeId, Tree};

use crate::FxIndexSet;
use crate::unwind::trace::{Frame, Site};

/// The low half of a frame's address; 0 if unknown. No stack is large enough to need more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StackAddress(u32);

impl StackAddress {
    pub(crate) fn is_known(self) -> bool {
        self.0 != 0
    }

    /// The frame address that is this many bytes further in, or 0 if this one is unknown.
    pub(crate) fn lowered(self, bytes: i32) -> u64 {
        if self.is_known() { self.0.wrapping_sub(bytes as u32).into() } else { 0 }
    }

    /// How many bytes further out than `other` this is.
    pub(crate) fn above(self, other: StackAddress) -> Option<i32> {
        (self.is_known() && other.is_known()).then(|| self.0.wrapping_sub(other.0) as i32)
    }
}

impl From<u64> for StackAddress {
    fn from(address: u64) -> StackAddress {
        StackAddress(address as u32)
    }
}

/// An index into the distinct sites.
pub(crate) type SiteId = u32;

/// A label with this site is the outer end of a fragment. Its address is the fragment's number.
const OPEN_END: SiteId = SiteId::MAX;

const RECENT: usize = 1 << 13;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Label {
    site: SiteId,
    address: StackAddress,
}

/// A tree of frames in which a fragment can be given a caller after it has grown.
pub(crate) struct Forest {
    pub(crate) sites: FxIndexSet<Site>,
    /// Recent sites, indexed by the low bits of their addresses. This is faster than hashing.
    recent: Vec<(Option<Site>, SiteId)>,
    tree: Tree<Label>,
    /// The caller of each fragment.
    callers: Vec<NodeId>,
    pub(crate) unknown: NodeId,
}

impl Forest {
    pub(crate) fn new() -> Forest {
        let mut forest = Forest {
            sites: FxIndexSet::default(),
            recent: vec![(None, 0); RECENT],
            tree: Tree::default(),
            callers: Vec::new(),
            unknown: NodeId::ROOT,
        };
        forest.unknown = forest.child(NodeId::ROOT, Site::Marker(Marker::UnknownCaller).into());
        forest
    }

    pub(crate) fn child(&mut self, parent: NodeId, frame: Frame) -> NodeId {
        let recent =
            &mut self.recent[frame.site.code().map_or(0, |(_, address)| address as usize % RECENT)];
        if recent.0 != Some(frame.site) {
            *recent = (Some(frame.site), self.sites.insert_full(frame.site).0 as SiteId);
        }
        let site = recent.1;
        self.tree.child(parent, Label { site, address: frame.address.into() })
    }

    /// Starts a fragment, for now under the unknown caller. Gives its number, and the node to grow it from.
    pub(crate) fn open_fragment(&mut self) -> (usize, NodeId) {
        let number = self.callers.len();
        self.callers.push(self.unknown);
        (
            number,
            self.tree.child(
                NodeId::ROOT,
                Label { site: OPEN_END, address: StackAddress(number as u32) },
            ),
        )
    }

    /// Frees what only [`Forest::child`] needs, and says how many branches there are.
    pub(crate) fn stop_growing(&mut self) -> usize {
        let branches = self.tree.branch_count();
        self.tree.stop_growing();
        branches
    }

    /// Gives the fragment a caller, which must not itself hang under the fragment.
    pub(crate) fn graft(&mut self, fragment: usize, caller: NodeId) {
        self.callers[fragment] = caller;
    }

    pub(crate) fn caller(&self, node: NodeId) -> NodeId {
        let parent = self.tree.parent(node);
        match self.tree.label(parent) {
            Label { site: OPEN_END, address } => self.callers[address.0 as usize],
            _ => parent,
        }
    }

    /// Whether it is a fragment's outermost frame.
    pub(crate) fn is_open_end(&self, node: NodeId) -> bool {
        self.site_id(self.tree.parent(node)) == OPEN_END
    }

    /// The node and its callers, innermost first.
    pub(crate) fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| Some(self.caller(node)))
            .take_while(|&node| node != NodeId::ROOT)
    }

    pub(crate) fn site_id(&self, node: NodeId) -> SiteId {
        self.tree.label(node).site
    }

    pub(crate) fn site(&self, node: NodeId) -> Site {
        self.sites[self.site_id(node) as usize]
    }

    pub(crate) fn address(&self, node: NodeId) -> StackAddress {
        self.tree.label(node).address
    }

    /// Every node that has a site.
    pub(crate) fn frames(&self) -> impl Iterator<Item = NodeId> {
        self.tree.nodes().filter(|&node| self.site_id(node) != OPEN_END)
    }

    pub(crate) fn node_count(&self) -> usize {
        self.tree.node_count()
    }

    /// Each caller and callee that some stack has next to each other. Most repeats are left out.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (SiteId, SiteId)> {
        let inner = self.tree.nodes().filter(|&node| self.tree.parent(node) != NodeId::ROOT);
        let mut recent = vec![None; RECENT];
        inner
            .map(|node| (self.site_id(self.tree.parent(node)), self.site_id(node)))
            .filter(|&(caller, _)| caller != OPEN_END)
            .filter(move |&edge| {
                recent[(edge.0 as usize * 31 + edge.1 as usize) % RECENT].replace(edge)
                    != Some(edge)
            })
    }
}
