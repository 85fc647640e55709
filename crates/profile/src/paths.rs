//! Stacks as paths of functions under their command, which is how pictures show them.

use rustc_hash::FxHashMap;

use crate::{FunctionId, NodeId, Profile, Sample, ThreadId, Tree};

/// One step of a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Step {
    /// The root's, which is never shown.
    #[default]
    All,
    /// Frames that a picture has no room for.
    Omitted,
    /// The command of this thread, and of every other thread with its name.
    Command(ThreadId),
    /// A function that was called.
    Call(FunctionId),
    /// A function that was inlined.
    Inlined(FunctionId),
}

/// The profile's stacks without their lines and addresses.
#[derive(Debug, Default)]
pub struct Paths {
    /// The paths.
    pub tree: Tree<Step>,
    /// For each of the profile's samples, its path.
    pub of_sample: Vec<NodeId>,
}

impl Profile {
    /// The samples' paths of functions. A command without a name is left out.
    pub fn paths(&self) -> Paths {
        let mut paths = Paths::default();
        let mut commands: FxHashMap<&str, NodeId> = FxHashMap::default();
        // For each stack: the command that it was last seen under, and its path there.
        let mut known: Vec<Option<(NodeId, NodeId)>> = vec![None; self.tree.node_count()];
        let mut new_nodes = Vec::new();
        for &Sample { stack, thread, .. } in &self.samples {
            let name = &self.thread(thread).command;
            let command = *commands.entry(name).or_insert_with(|| match name.is_empty() {
                true => NodeId::ROOT,
                false => paths.tree.child(NodeId::ROOT, Step::Command(thread)),
            });
            let mut path = command;
            for node in self.tree.ancestry(stack) {
                match known[node.index()] {
                    Some((under, found)) if under == command => {
                        path = found;
                        break;
                    }
                    _ => new_nodes.push(node),
                }
            }
            for node in new_nodes.drain(..).rev() {
                let frame = self.frame_at(node);
                let step = if frame.inlined {
                    Step::Inlined(frame.function)
                } else {
                    Step::Call(frame.function)
                };
                path = paths.tree.child(path, step);
                known[node.index()] = Some((command, path));
            }
            paths.of_sample.push(path);
        }
        paths
    }
}
