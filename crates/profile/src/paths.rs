//! Stacks as paths of functions under their command, which is how pictures show them.

use rustc_hash::FxHashMap;

use crate::{Frame, FunctionId, NodeId, Profile, Sample, ThreadId, Tree};

/// One step of a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Step {
    /// The label of the root, which is never shown.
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

impl Step {
    /// The function that it calls or inlines.
    pub fn function(self) -> Option<FunctionId> {
        match self {
            Step::Call(function) | Step::Inlined(function) => Some(function),
            _ => None,
        }
    }
}

/// The profile's stacks without their lines and addresses.
#[derive(Debug, Default)]
pub struct Paths {
    /// The paths.
    pub tree: Tree<Step>,
    /// For each of the samples, its path.
    pub of_sample: Vec<NodeId>,
}

impl Profile {
    /// The samples' paths of functions. A command without a name is left out.
    pub fn paths(&self) -> Paths {
        self.paths_without(self.samples(), false, |_| false)
    }

    /// The command of all samples, if they have the same.
    pub fn only_command(&self) -> Option<&str> {
        let mut commands = self
            .samples()
            .chunk_by(|a, b| a.thread == b.thread)
            .map(|run| &self.thread(run[0].thread).command);
        commands.next().filter(|&first| commands.all(|other| other == first)).map(String::as_str)
    }

    /// The paths of some samples, without their commands if so asked, and without the nodes that
    /// `hides` picks.
    pub fn paths_without(
        &self,
        samples: &[Sample],
        hides_commands: bool,
        hides: impl Fn(NodeId) -> bool,
    ) -> Paths {
        let step_of = |frame: Frame| {
            if frame.inlined { Step::Inlined(frame.function) } else { Step::Call(frame.function) }
        };
        let steps: Vec<Step> = self.frames().map(step_of).collect();
        let mut paths = Paths::default();
        let mut commands: FxHashMap<&str, NodeId> = FxHashMap::default();
        let mut first_named: FxHashMap<&str, ThreadId> = FxHashMap::default();
        for id in self.thread_ids() {
            first_named.entry(&self.thread(id).command).or_insert(id);
        }
        // For each stack: the command that it was last seen under, and its path there.
        let mut known: Vec<(NodeId, NodeId)> =
            vec![(NodeId::ROOT, NodeId::ROOT); self.tree.node_count()];
        let mut new_nodes = Vec::new();
        for &Sample { stack, thread, .. } in samples {
            let name = &self.thread(thread).command;
            let command =
                *commands.entry(name).or_insert_with(|| match hides_commands || name.is_empty() {
                    true => NodeId::ROOT,
                    false => {
                        paths.tree.child(NodeId::ROOT, Step::Command(first_named[name.as_str()]))
                    }
                });
            let mut path = command;
            for node in self.tree.ancestry(stack) {
                match known[node.index()] {
                    (under, found) if under == command && found != NodeId::ROOT => {
                        path = found;
                        break;
                    }
                    _ => new_nodes.push(node),
                }
            }
            for node in new_nodes.drain(..).rev() {
                if !hides(node) {
                    path = paths.tree.child(path, steps[self.tree.label(node).index()]);
                }
                known[node.index()] = (command, path);
            }
            paths.of_sample.push(path);
        }
        paths
    }
}
