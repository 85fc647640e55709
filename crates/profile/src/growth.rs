//! Profiles of page faults, whose stacks end in a marker for the kind of memory touched.

use crate::{FunctionId, Language, Memory, NodeId, Profile};

/// How much of a kind of memory was first touched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The kind of memory.
    pub kind: Memory,
    /// The bytes of it that were touched in all.
    pub bytes: u64,
    /// Those bytes by the innermost function of the user's, or else of a library, the largest first.
    pub causes: Vec<(FunctionId, u64)>,
}

impl Profile {
    /// The node of the code that ran. A page fault's stack ends in a marker, so there it is the
    /// marker's caller.
    pub(crate) fn running(&self, stack: NodeId) -> NodeId {
        let caller = self.tree.parent(stack);
        let is_marker = self.event().is_growth()
            && Memory::marked_by(self.function(self.frame_at(stack).function)).is_some();
        if is_marker && caller != NodeId::ROOT { caller } else { stack }
    }

    /// The kinds of memory, the largest first. Empty unless this is a profile of page faults.
    pub fn growth(&self) -> Vec<Growth> {
        let count = self.function_ids().len();
        let mut kinds = Memory::ALL.map(|kind| (kind, 0, Vec::new()));
        for sample in self.samples().iter().filter(|_| self.event().is_growth()) {
            let mut stack =
                self.tree.ancestry(sample.stack).map(|node| self.frame_at(node).function);
            let Some(kind) = stack.next().and_then(|id| Memory::marked_by(self.function(id)))
            else {
                continue;
            };
            let (_, bytes, by_function) = &mut kinds[kind as usize];
            *bytes += sample.weight;
            by_function.resize(count, 0);
            let is_programs = |&id: &FunctionId| {
                self.function(id).language == Language::Ocaml && !self.function(id).is_standard()
            };
            let stack: Vec<FunctionId> = stack.filter(is_programs).collect();
            if let Some(id) = stack.iter().find(|&&id| self.function(id).is_own()).or(stack.first())
            {
                by_function[id.index()] += sample.weight;
            }
        }
        let growth = |(kind, bytes, by_function): (Memory, u64, Vec<u64>)| {
            let mut causes: Vec<(FunctionId, u64)> =
                self.function_ids().zip(by_function).filter(|&(_, bytes)| bytes > 0).collect();
            causes.sort_by_cached_key(|&(id, bytes)| (std::cmp::Reverse(bytes), self.label(id)));
            Growth { kind, bytes, causes }
        };
        let mut all: Vec<Growth> =
            kinds.into_iter().map(growth).filter(|growth| growth.bytes > 0).collect();
        all.sort_by_key(|growth| std::cmp::Reverse(growth.bytes));
        all
    }
}
