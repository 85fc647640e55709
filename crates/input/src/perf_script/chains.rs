//! Turning the samples' chains of frames into paths of a tree, which another thread can do.

use std::sync::{Arc, Mutex, PoisonError};

use profile::{LastPath, NodeId, Tree};

#[derive(Default)]
struct SharedTree {
    tree: Tree<u32>,
    last: LastPath<u32>,
    leaves: Vec<NodeId>,
}

#[derive(Default)]
pub(super) struct Chains {
    /// The chains that are not in the tree yet, end to end. `lengths` says where to cut them.
    frames: Vec<u32>,
    lengths: Vec<usize>,
    shared: Arc<Mutex<SharedTree>>,
}

impl Chains {
    /// Queues a chain, whose innermost frame comes first.
    pub(super) fn push(&mut self, chain: &[u32]) {
        self.frames.extend_from_slice(chain);
        self.lengths.push(chain.len());
    }

    /// Gives a task that adds the queued chains to the tree. The tasks must run in the order in
    /// which they were taken.
    pub(super) fn take_insertion(&mut self) -> impl FnOnce() + Send + use<> {
        let next = Vec::with_capacity(self.frames.len());
        let frames = std::mem::replace(&mut self.frames, next);
        let (lengths, shared) = (std::mem::take(&mut self.lengths), Arc::clone(&self.shared));
        move || {
            let SharedTree { tree, last, leaves } =
                &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            let mut rest = &frames[..];
            for length in lengths {
                leaves.push(last.add(tree, &rest[..length]));
                rest = &rest[length..];
            }
        }
    }

    /// Gives the tree, and each chain's node in it.
    pub(super) fn finish(mut self) -> (Tree<u32>, Vec<NodeId>) {
        self.take_insertion()();
        let SharedTree { mut tree, leaves, .. } =
            std::mem::take(&mut *self.shared.lock().unwrap_or_else(PoisonError::into_inner));
        tree.stop_growing();
        (tree, leaves)
    }
}
