//! Profiles whose stacks end in a marker for a kind of memory, or of wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::{Category, FunctionId, Language, Marker, Memory, NodeId, Profile};

/// The weight of one kind of memory or of wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KindCost {
    /// The kind.
    pub kind: Category,
    /// Its weight in all.
    pub weight: u64,
    /// That weight by the innermost function of the user's, or else of a library, the largest first.
    pub causes: Vec<(FunctionId, u64)>,
    /// Those functions that are estimates in some of their samples.
    pub estimated: BTreeSet<FunctionId>,
}

impl Profile {
    /// The node that has a stack's exclusive cost. That is the caller of a page fault's marker, and
    /// of a wait's marker where no C code lies between, as with `--only-own`.
    pub fn exclusive_node(&self, stack: NodeId) -> NodeId {
        let (function, caller) =
            (self.function(self.frame_at(stack).function), self.tree.parent(stack));
        if function.language != Language::Marker || caller == NodeId::ROOT {
            return stack;
        }
        let is_under_ocaml =
            self.function(self.frame_at(caller).function).language == Language::Ocaml;
        let is_skipped = self.event().is_growth() && Memory::marked_by(function).is_some()
            || is_under_ocaml && function.wait().is_some();
        if is_skipped { caller } else { stack }
    }

    /// The kinds of memory of a profile of page faults, or else the kinds of wait, the largest first.
    pub fn kind_costs(&self) -> Vec<KindCost> {
        let kind_of = |id| match self.event().is_growth() {
            true => Memory::marked_by(self.function(id)).map(Category::Memory),
            false => self.function(id).wait().map(Category::Wait),
        };
        let kinds: Vec<Option<Category>> = self.function_ids().map(kind_of).collect();
        if kinds.iter().all(Option::is_none) {
            return Vec::new();
        }
        let is_programs = |id| {
            let function = self.function(id);
            function.language == Language::Ocaml && !function.is_standard()
                || function.is(Marker::Promotion)
        };
        let nearest_own = self.surely_nearest(&self.own_functions());
        let nearest = self.surely_nearest(&Vec::from_iter(self.function_ids().map(is_programs)));
        let mut sums: BTreeMap<Category, (u64, BTreeMap<_, u64>, BTreeSet<_>)> = BTreeMap::new();
        for sample in self.samples() {
            let Some(kind) = kinds[self.frame_at(sample.stack).function.index()] else { continue };
            let (weight, causes, estimated) = sums.entry(kind).or_default();
            *weight += sample.weight;
            if let Some(node) = nearest_own[sample.stack.index()].or(nearest[sample.stack.index()])
            {
                *causes.entry(self.frame_at(node).function).or_default() += sample.weight;
                let distance =
                    || self.tree.ancestry(sample.stack).take_while(|&it| it != node).count();
                if !sample.estimated.is_empty() && sample.estimated.contains(distance()) {
                    estimated.insert(self.frame_at(node).function);
                }
            }
        }
        let cost = |(kind, (weight, causes, estimated))| {
            let mut causes: Vec<(FunctionId, u64)> = Vec::from_iter::<BTreeMap<_, _>>(causes);
            causes.sort_by_cached_key(|&(id, weight)| (Reverse(weight), self.label(id)));
            KindCost { kind, weight, causes, estimated }
        };
        let mut all: Vec<KindCost> = sums.into_iter().map(cost).collect();
        all.sort_by_key(|cost| Reverse(cost.weight));
        all
    }
}
