//! Taking frames out of the stacks.

use crate::{FrameId, FunctionId, NodeId, Profile, Reshaped};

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
}
