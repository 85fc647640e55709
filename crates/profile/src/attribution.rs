//! Exclusive and inclusive weight.

use crate::{Category, Estimated, Marker, NodeId, Profile, Sample};

/// The weight charged to a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The weight of the samples that were taken in the function itself.
    pub exclusive: u64,
    /// The weight of the samples that have it anywhere on their stack, each counted once.
    pub inclusive: u64,
    /// The part of `inclusive` from samples in which every frame of it is an estimate.
    pub estimated: u64,
}

/// The work outside OCaml code that a function caused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caused {
    /// The weight in the garbage collector, including the collector's time in the kernel.
    pub gc: u64,
    /// The weight in the rest of the runtime, in other C code and in the kernel.
    pub runtime: u64,
    /// In a wall-clock profile, the weight of its waits.
    pub waiting: u64,
}

/// Which of [`Caused`]'s sums a sample counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The collector's.
    Gc,
    /// The rest of the runtime's.
    Runtime,
    /// The waits'.
    Waiting,
}

impl Caused {
    /// Adds a sample's weight to the sum for its effect.
    pub fn add(&mut self, effect: Effect, weight: u64) {
        *match effect {
            Effect::Gc => &mut self.gc,
            Effect::Runtime => &mut self.runtime,
            Effect::Waiting => &mut self.waiting,
        } += weight;
    }
}

impl Profile {
    /// What each of `groups` groups of frames caused.
    pub fn caused(&self, groups: usize, group_of: impl Fn(NodeId) -> usize) -> Vec<Caused> {
        let mut caused = vec![Caused::default(); groups];
        let mut last_seen = vec![usize::MAX; groups];
        self.visit_caused(|index, effect, node| {
            let group = group_of(node);
            if std::mem::replace(&mut last_seen[group], index) != index {
                caused[group].add(effect, self.samples()[index].weight);
            }
        });
        caused
    }

    /// Visits the index of each sample outside OCaml code, with each node that it is charged to. Those are
    /// the innermost OCaml function outside the standard library, the standard library's functions
    /// inside that, and the innermost function of the user's. None of them lies beyond missing frames.
    pub fn visit_caused(&self, mut visit: impl FnMut(usize, Effect, NodeId)) {
        let (categories, is_own) = (self.categories(), self.own_functions());
        let is_standard: Vec<bool> =
            self.function_ids().map(|id| self.function(id).is_standard()).collect();
        let nearest_own = self.surely_nearest(&is_own);
        for (index, sample) in
            self.samples().iter().enumerate().filter(|_| !self.event().is_snapshot())
        {
            let running = self.exclusive_node(sample.stack);
            let is_waiting = matches!(categories[sample.stack.index()], Category::Wait(_));
            let charged =
                self.charged(if is_waiting { sample.stack } else { running }, &categories);
            let Some(charged) = charged.filter(|it| it.category != Category::Stubs) else {
                continue;
            };
            let effect = match charged.cause {
                Category::Wait(_) => Effect::Waiting,
                cause if cause.is_gc() => Effect::Gc,
                _ => Effect::Runtime,
            };
            let mut charge = |node: NodeId| visit(index, effect, node);
            let is_ocaml = |&node: &NodeId| categories[node.index()] == Category::Ocaml;
            let has_lost_frames = self.frame_at(running).charged.is_some();
            let is_known = |&node: &NodeId| {
                !has_lost_frames && !self.function(self.frame_at(node).function).is(Marker::Gap)
            };
            for node in self.tree.ancestry(running).take_while(is_known).filter(is_ocaml) {
                charge(node);
                if !is_standard[self.frame_at(node).function.index()] {
                    break;
                }
            }
            nearest_own[running.index()].into_iter().for_each(charge);
        }
    }

    /// The cost of each function, by [`FunctionId::index`](crate::FunctionId::index).
    pub fn function_costs(&self) -> Vec<Cost> {
        self.function_costs_in(self.samples())
    }

    /// The cost of each function in other samples over the same stacks.
    pub fn function_costs_in(&self, samples: &[Sample]) -> Vec<Cost> {
        let function = |node| self.frame_at(node).function.index();
        self.costs_in(samples, self.function_ids().len(), function, |estimated| estimated)
    }

    /// The cost of each of `groups` groups of frames.
    pub fn costs(&self, groups: usize, group_of: impl Fn(NodeId) -> usize) -> Vec<Cost> {
        self.costs_in(self.samples(), groups, group_of, |estimated| estimated)
    }

    /// The cost of each group of calls. A call stands at its callee's node, and is an estimate if either end is.
    pub fn call_costs(&self, groups: usize, group_of: impl Fn(NodeId) -> usize) -> Vec<Cost> {
        let of_calls = |run: Estimated| {
            if run.is_empty() {
                run
            } else {
                Estimated { start: run.start.saturating_sub(1), ..run }
            }
        };
        self.costs_in(self.samples(), groups, group_of, of_calls)
    }

    /// The cost of each group in these samples. `adjust` turns a sample's estimated frames into the
    /// range of nodes that count as estimates.
    pub(crate) fn costs_in(
        &self,
        samples: &[Sample],
        groups: usize,
        group_of: impl Fn(NodeId) -> usize,
        adjust: impl Fn(Estimated) -> Estimated,
    ) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); groups];
        let mut weights = vec![0; self.tree.node_count()];
        let mut with_estimates = vec![0; self.tree.node_count()];
        let mut observed = vec![0; groups];
        let mut last_seen = vec![usize::MAX; groups];
        for (index, sample) in samples.iter().enumerate() {
            costs[group_of(self.exclusive_node(sample.stack))].exclusive += sample.weight;
            weights[sample.stack.index()] += sample.weight;
            let estimated = adjust(sample.estimated);
            if estimated.is_empty() {
                continue;
            }
            with_estimates[sample.stack.index()] += sample.weight;
            // An estimated outer end can be far longer than what the sample held: do not walk it.
            let reaches_root = estimated.end == u32::MAX;
            let limit = if reaches_root { estimated.start as usize } else { usize::MAX };
            for (distance, node) in self.tree.ancestry(sample.stack).enumerate().take(limit) {
                let group = group_of(node);
                if !estimated.contains(distance) && last_seen[group] != index {
                    last_seen[group] = index;
                    observed[group] += sample.weight;
                }
            }
        }
        self.tree.sum_subtrees(&mut weights);
        self.tree.sum_subtrees(&mut with_estimates);
        let mut open_frames = vec![0u32; groups];
        self.tree.walk(|node, entering| {
            let group = group_of(node);
            if !entering {
                open_frames[group] -= 1;
                return;
            }
            // Only the outermost frame of a recursion counts.
            if open_frames[group] == 0 {
                costs[group].inclusive += weights[node.index()];
                costs[group].estimated += with_estimates[node.index()];
            }
            open_frames[group] += 1;
        });
        for (cost, observed) in costs.iter_mut().zip(observed) {
            cost.estimated -= observed;
        }
        costs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(profile: &Profile, name: &str) -> (u64, u64, u64) {
        let cost = profile.function_costs()[profile.named(name).index()];
        (cost.exclusive, cost.inclusive, cost.estimated)
    }

    #[test]
    fn recursion_counts_once_a_sample() {
        let profile = Profile::of(&[("main;f;g;f;g;f", 5), ("main;g", 2), ("main", 1)]);
        assert_eq!(cost(&profile, "main"), (1, 8, 0));
        assert_eq!(cost(&profile, "f"), (5, 5, 0));
        assert_eq!(cost(&profile, "g"), (2, 7, 0));
    }

    #[test]
    fn a_function_is_estimated_only_where_no_frame_of_it_was_observed() {
        let profile = Profile::of(&[("main_[e];f_[e];g;f", 5), ("main;f_[e];g", 2)]);
        assert_eq!(cost(&profile, "main"), (0, 7, 5));
        assert_eq!(cost(&profile, "f"), (5, 7, 2));
    }

    #[test]
    fn merging_adds_costs_by_name() {
        let mut profile = Profile::of(&[("main;f", 5)]);
        profile.merge(&Profile::of(&[("g", 1), ("main;f;g", 2)]));
        assert_eq!(cost(&profile, "f"), (5, 7, 0));
        assert_eq!(cost(&profile, "g"), (3, 3, 0));
    }
}
