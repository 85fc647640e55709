//! Taking frames out of the stacks.

use crate::{Estimated, FrameId, FunctionId, Marker, NodeId, Profile, Reshaped};

impl Profile {
    /// Takes these functions' frames out, which gives their own time to their callers. As in
    /// pprof, a sample with no frame left is dropped.
    pub fn hide(&mut self, is_hidden: impl Fn(FunctionId) -> bool) {
        let hidden: Vec<bool> = self.function_ids().map(is_hidden).collect();
        self.replace_tree(Reshaped::without(&self.tree, |node| {
            hidden[self.frame_at(node).function.index()]
        }));
    }

    /// Keeps only the samples under these functions, and of their stacks the part from the outermost
    /// of them inwards.
    pub fn root_at(&mut self, functions: &[FunctionId]) {
        let is_root: Vec<bool> = self.function_ids().map(|id| functions.contains(&id)).collect();
        let nearest = self.nearest(&is_root);
        self.replace_tree(Reshaped::without(&self.tree, |node| nearest[node.index()].is_none()));
    }

    /// Takes out the frames of inlined calls.
    pub fn hide_inlined(&mut self) {
        self.replace_tree(Reshaped::without(&self.tree, |node| self.frame_at(node).inlined));
    }

    /// Takes the repeated cycles out of each recursion, direct or mutual.
    pub fn fold_recursion(&mut self) {
        self.replace_tree(Reshaped::folded(&self.tree, |frame| self.frame(frame).function));
    }

    /// Keeps about so many nodes, those that most samples pass through. A sample whose stack is not among
    /// them keeps its innermost frame, under a marker for the missing ones. Gives the number of those samples.
    pub fn keep_commonest_calls(&mut self, nodes: usize) -> u64 {
        let mut uses = vec![0; self.tree.node_count()];
        self.measures.iter().flat_map(|it| &it.samples).for_each(|it| uses[it.stack.index()] += 1);
        self.tree.sum_subtrees(&mut uses);
        let Some(rank) = uses.len().checked_sub(nodes + 1) else { return 0 };
        let most_dropped = *uses.clone().select_nth_unstable(rank).1;
        for node in self.tree.nodes() {
            if self.function(self.frame_at(node).function).is(Marker::UnknownCaller) {
                uses[node.index()] = most_dropped + 1;
            }
        }
        let (gap, mut shortened) = (self.add_marker(Marker::Gap), 0);
        for sample in self.measures.iter_mut().flat_map(|measure| &mut measure.samples) {
            let is_dropped = |node: &NodeId| uses[node.index()] <= most_dropped;
            let last = self.tree.ancestry(sample.stack).take_while(is_dropped).enumerate().last();
            let Some((dropped @ 2.., outermost)) = last else { continue };
            let (caller, innermost) = (self.tree.parent(outermost), self.tree.label(sample.stack));
            sample.stack = self.tree.extend(caller, [gap, innermost]);
            let Estimated { start, end } = sample.estimated.without_innermost(dropped as u32 + 1);
            let moved = Estimated {
                start: if sample.estimated.contains(0) { 0 } else { start + 2 },
                end: end.saturating_add(2),
            };
            sample.estimated = if moved.is_empty() { Estimated::NONE } else { moved };
            shortened += sample.count;
        }
        shortened
    }

    fn replace_tree(&mut self, reshaped: Reshaped<FrameId>) {
        for sample in self.measures.iter_mut().flat_map(|measure| &mut measure.samples) {
            (sample.stack, sample.estimated) =
                reshaped.carry(&self.tree, sample.stack, sample.estimated);
        }
        self.retain_samples(|sample| sample.stack != NodeId::ROOT);
        self.tree = reshaped.tree;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Estimated;

    #[test]
    fn hiding_moves_time_to_the_caller_and_keeps_estimates_in_place() {
        let mut profile = Profile::of(&[("main_[e];f_[e];g;h;g", 3), ("g", 1)]);
        let hidden = profile.named("g");
        profile.hide(|function| function == hidden);
        assert_eq!(profile.total_weight(), 3);
        assert_eq!(profile.function_costs()[profile.named("h").index()].exclusive, 3);
        assert_eq!(profile.samples()[0].estimated, Estimated { start: 1, end: u32::MAX });
    }

    #[test]
    fn a_measure_changes_in_the_same_way_whether_it_is_shown_or_not() {
        type Change = fn(&mut Profile);
        let changes: [(Change, &str); 3] = [
            (|profile| profile.hide(|id| id.index() == 1), "main;g"),
            (Profile::fold_recursion, "main;f;g"),
            (Profile::remove_estimates, "[unknown caller];f;g"),
        ];
        for (change, expected) in changes {
            let mut profile = Profile::of(&[("main_[e];f_[e];f;g", 3)]).with_copy("faults");
            change(&mut profile);
            profile.show(1);
            assert_eq!((profile.check(), profile.stacks()), (Ok(()), vec![expected.into()]));
        }
    }

    #[test]
    fn rare_stacks_lose_their_inner_callers_and_no_exclusive_cost() {
        let mut profile = Profile::of(&[("main;f", 5), ("main;f", 5), ("main;a;b;c;g", 3)]);
        let exclusive = |profile: &Profile| {
            profile.function_costs().iter().map(|it| it.exclusive).take(6).collect::<Vec<u64>>()
        };
        let before = exclusive(&profile);
        assert_eq!(profile.clone().keep_commonest_calls(7), 0);
        assert_eq!(profile.keep_commonest_calls(3), 1);
        assert_eq!((exclusive(&profile), profile.shares().missing_frames), (before, 3));
        assert_eq!(profile.tree.ancestry(profile.samples()[2].stack).count(), 3);
    }
}
