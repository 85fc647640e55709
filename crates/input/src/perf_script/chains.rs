//! Turning the samples' chains of frames into paths of a tree, which another thread can do.

use std::sync::{Arc, Mutex, PoisonError};

use profile::{LastPath, NodeId, Tree};

#[derive(Default)]
struct Planted {
    tree: Tree<u32>,
    last: LastPath<u32>,
    leaves: Vec<NodeId>,
}

#[derive(Default)]
pub(super) struct Chains {
    /// Those that are not in the tree yet, one after the other, and their lengths.
    frames: Vec<u32>,
    lengths: Vec<usize>,
    planted: Arc<Mutex<Planted>>,
}

impl Chains {
    /// The innermost frame comes first.
    pub(super) fn push(&mut self, chain: &[u32]) {
        self.frames.extend_from_slice(chain);
        self.lengths.push(chain.len());
    }

    /// The work of adding the chains so far to the tree. It must be done before the next such.
    pub(super) fn planting(&mut self) -> impl FnOnce() + Send + use<> {
        let next = Vec::with_capacity(self.frames.len());
        let frames = std::mem::replace(&mut self.frames, next);
        let (lengths, planted) = (std::mem::take(&mut self.lengths), Arc::clone(&self.planted));
        move || {
            let Planted { tree, last, leaves } =
                &mut *planted.lock().unwrap_or_else(PoisonError::into_inner);
            let mut rest = &frames[..];
            for length in lengths {
                leaves.push(last.add(tree, &rest[..length]));
                rest = &rest[length..];
            }
        }
    }

    /// The tree, and each chain's node in it.
    pub(super) fn finish(mut self) -> (Tree<u32>, Vec<NodeId>) {
        self.planting()();
        let Planted { mut tree, leaves, .. } =
            std::mem::take(&mut *self.planted.lock().unwrap_or_else(PoisonError::into_inner));
        tree.stop_growing();
        (tree, leaves)
    }
}
