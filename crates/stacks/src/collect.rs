//! Gathering traces into one tree of sites.

use profile::{Marker, NodeId, Tree};
use rustc_hash::FxHashMap;

use crate::FxIndexSet;
use crate::trace::{End, Frame, Site};

/// The weight of the samples whose stacks were not whole as recorded, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shortfall {
    /// The copy of the stack, or the recorded chain, was too short.
    pub cut: u64,
    /// OCaml 5: the sample held only the C stack, or one fiber.
    pub other_stack: u64,
    /// No callers were recorded, or none that were true.
    pub no_callers: u64,
}

impl std::ops::AddAssign for Shortfall {
    fn add_assign(&mut self, other: Shortfall) {
        self.cut += other.cut;
        self.other_stack += other.other_stack;
        self.no_callers += other.no_callers;
    }
}

/// Who a sample belongs to, and what it weighs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    pub(crate) thread: u32,
    pub(crate) event: u32,
    pub(crate) time: u64,
    pub(crate) weight: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Collected {
    pub(crate) tag: Tag,
    pub(crate) leaf: NodeId,
    pub(crate) end: End,
}

#[derive(Default)]
pub(crate) struct Collector {
    pub(crate) sites: FxIndexSet<Site>,
    /// Paths of indices into `sites`.
    pub(crate) tree: Tree<u32>,
    pub(crate) samples: Vec<Collected>,
    /// Each thread's last stack, outermost first. The next one mostly starts alike.
    last_paths: FxHashMap<u32, Vec<(Site, NodeId)>>,
}

impl Collector {
    /// Adds a sample whose frames are innermost first.
    pub(crate) fn add(&mut self, tag: Tag, frames: &[Frame], end: End) {
        let markers: &[Marker] = match end {
            End::Whole => &[],
            End::Fiber => &[Marker::UnknownCaller, Marker::Fiber],
            _ => &[Marker::UnknownCaller],
        };
        let sites = markers
            .iter()
            .map(|&marker| Site::Marker(marker))
            .chain(frames.iter().rev().map(|f| f.site));
        let path = self.last_paths.entry(tag.thread).or_default();
        let shared = sites.clone().zip(path.iter()).take_while(|(new, old)| *new == old.0).count();
        path.truncate(shared);
        let mut leaf = path.last().map_or(NodeId::ROOT, |&(_, node)| node);
        for site in sites.skip(shared) {
            leaf = self.tree.child(leaf, self.sites.insert_full(site).0 as u32);
            path.push((site, leaf));
        }
        self.samples.push(Collected { tag, leaf, end });
    }

    pub(crate) fn shortfall(&self) -> Shortfall {
        let mut shortfall = Shortfall::default();
        for sample in &self.samples {
            match sample.end {
                End::Whole | End::Lost => {}
                End::Cut => shortfall.cut += sample.tag.weight,
                End::OnCStack | End::Fiber => shortfall.other_stack += sample.tag.weight,
                End::Bare => shortfall.no_callers += sample.tag.weight,
            }
        }
        shortfall
    }
}
