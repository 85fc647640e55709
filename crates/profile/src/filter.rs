//! Keeping a part of a profile.

use crate::{FrameId, FunctionId, NodeId, Profile, Reshaped, Sample};

impl Profile {
    /// For each node, whether its stack has a function that `is_wanted` picks.
    pub fn stacks_with(&self, is_wanted: impl Fn(FunctionId) -> bool) -> Vec<bool> {
        let wanted: Vec<bool> = self.function_ids().map(is_wanted).collect();
        let mut has = vec![false; self.tree.node_count()];
        for node in self.tree.nodes() {
            has[node.index()] =
                has[self.tree.parent(node).index()] || wanted[self.frame_at(node).function.index()];
        }
        has
    }

    /// Takes these functions' frames out, which gives their own time to their callers. As in
    /// pprof, a sample with no frame left is dropped.
    pub fn hide(&mut self, is_hidden: impl Fn(FunctionId) -> bool) {
        let hidden: Vec<bool> = self.function_ids().map(is_hidden).collect();
        self.adopt(Reshaped::without(&self.tree, |node| {
            hidden[self.frame_at(node).function.index()]
        }));
    }

    /// Takes out the frames of inlined calls.
    pub fn hide_inlined(&mut self) {
        self.adopt(Reshaped::without(&self.tree, |node| self.frame_at(node).inlined));
    }

    /// Takes the repeated turns out of each recursion, direct or mutual.
    pub fn fold_recursion(&mut self) {
        self.adopt(Reshaped::folded(&self.tree, |frame| self.frame(frame).function));
    }

    fn adopt(&mut self, reshaped: Reshaped<FrameId>) {
        for Sample { stack, estimated, .. } in &mut self.measures[0].samples {
            (*stack, *estimated) = reshaped.carry(&self.tree, *stack, *estimated);
        }
        self.samples_mut().retain(|sample| sample.stack != NodeId::ROOT);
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
}
