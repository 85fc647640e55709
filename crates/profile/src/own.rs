//! The user's own code, and charging all other code to it.

use crate::{Category, Charged, Frame, Function, FunctionId, Language, Marker, NodeId, Profile};

/// Whose code a function is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    /// Nothing says. Any OCaml code outside the standard library then counts as the user's.
    #[default]
    Unknown,
    /// The user's.
    User,
    /// Somebody else's.
    Other,
}

impl Function {
    /// Whether it is the user's own code.
    pub fn is_own(&self) -> bool {
        match self.owner {
            Owner::Unknown => self.language == Language::Ocaml && !self.is_standard(),
            owner => owner == Owner::User,
        }
    }

    /// Whether it stands for all the code of a binary that we lack, as `[libc.so.6]` does.
    pub fn is_in_missing_binary(&self) -> bool {
        self.language == Language::Native && self.name.starts_with('[') && !self.is_nameless()
    }

    /// Its library, or what stands for one.
    pub fn library_name(&self) -> &str {
        match self.language {
            _ if !self.library.is_empty() => &self.library,
            Language::Ocaml if self.is_own() => "[program]",
            Language::Ocaml if self.is_standard() && !self.name.starts_with("caml_") => "stdlib",
            Language::Ocaml if !self.is_standard() => "[program]",
            Language::Kernel => "[kernel]",
            Language::Marker => &self.name,
            Language::Data => "[data]",
            _ if self.is_in_missing_binary() => &self.name,
            _ => "[runtime and C]",
        }
    }
}

impl Profile {
    /// Whether each function is the user's own, by index.
    pub fn own_functions(&self) -> Vec<bool> {
        self.function_ids().map(|id| self.function(id).is_own()).collect()
    }

    /// For each node, the innermost one on its stack whose function is flagged.
    pub(crate) fn nearest(&self, is_flagged: &[bool]) -> Vec<Option<NodeId>> {
        let mut nearest = vec![None; self.tree.node_count()];
        for node in self.tree.nodes() {
            let own = is_flagged[self.frame_at(node).function.index()].then_some(node);
            nearest[node.index()] = own.or(nearest[self.tree.parent(node).index()]);
        }
        nearest
    }

    /// The same, but a node under missing frames has none, since a nearer one may be among those.
    pub(crate) fn surely_nearest(&self, is_flagged: &[bool]) -> Vec<Option<NodeId>> {
        let ends_search =
            |id: FunctionId| is_flagged[id.index()] || self.function(id).is(Marker::Gap);
        let ends = self.nearest(&Vec::from_iter(self.function_ids().map(ends_search)));
        let is_found = |&node: &NodeId| is_flagged[self.frame_at(node).function.index()];
        ends.into_iter().map(|end| end.filter(is_found)).collect()
    }

    /// Each function's weight when a sample is charged to the innermost one that is flagged.
    pub(crate) fn weights_of_nearest(&self, is_flagged: &[bool]) -> Vec<u64> {
        self.weights_charged_to(&self.nearest(is_flagged))
    }

    /// Each function's weight when a sample is charged to the node that is given for its stack.
    fn weights_charged_to(&self, nodes: &[Option<NodeId>]) -> Vec<u64> {
        let mut weights = vec![0; self.function_ids().len()];
        for sample in self.samples() {
            if let Some(node) = nodes[sample.stack.index()] {
                weights[self.frame_at(node).function.index()] += sample.weight;
            }
        }
        weights
    }

    /// The exclusive weight that [`keep_only_own`](Self::keep_only_own) would give each function of the user's.
    pub fn own_weights(&self) -> Vec<u64> {
        self.weights_charged_to(&self.surely_nearest(&self.own_functions()))
    }

    /// Takes all frames but the user's and the markers out of the stacks. No sample is lost, and
    /// each keeps its kind of work.
    pub(crate) fn keep_only_own(&mut self) {
        let is_own = self.own_functions();
        let (nearest, categories) = (self.nearest(&is_own), self.categories());
        let marker = self.add_marker(Marker::NotOwn);
        for index in 0..self.measures.len() {
            let mut samples = std::mem::take(&mut self.measures[index].samples);
            for sample in &mut samples {
                let is_marker = |node: NodeId| {
                    self.function(self.frame_at(node).function).language == Language::Marker
                };
                let is_kept = |&node: &NodeId| {
                    is_marker(node) || is_own[self.frame_at(node).function.index()]
                };
                let kept = self.tree.ancestry(sample.stack).enumerate().find(|(_, it)| is_kept(it));
                if kept.is_some_and(|(distance, _)| distance == 0) {
                    continue;
                }
                let charged = self.charged(sample.stack, &categories);
                let (distance, caller, frame) = match kept {
                    Some((distance, node)) if nearest[node.index()].is_some() => {
                        (distance as u32, self.tree.parent(node), self.frame_at(node))
                    }
                    _ => {
                        let caller = kept.map_or(NodeId::ROOT, |(_, node)| node);
                        (u32::MAX, caller, self.frame(marker))
                    }
                };
                let frame = self.add_frame(Frame { charged, ..frame });
                sample.stack = self.tree.child(caller, frame);
                sample.estimated = sample.estimated.without_innermost(distance);
            }
            self.measures[index].samples = samples;
        }
        let is_code = |id| self.function(id).language != Language::Marker;
        let is_hidden: Vec<bool> =
            self.function_ids().map(|id| is_code(id) && !self.function(id).is_own()).collect();
        self.hide(|id| is_hidden[id.index()]);
    }

    /// The category of each stack, by node, with the kernel's work counted as its caller's.
    pub fn causes(&self) -> Vec<Category> {
        let mut causes = self.categories();
        for node in self.tree.nodes() {
            let caller = self.tree.parent(node);
            if let Some(charged) = self.frame_at(node).charged {
                causes[node.index()] = charged.cause;
            } else if causes[node.index()] == Category::Kernel && caller != NodeId::ROOT {
                causes[node.index()] = causes[caller.index()];
            }
        }
        causes
    }

    /// The work that a stack ends in, unless that is OCaml code. `categories` has each node's.
    pub(crate) fn charged(&self, stack: NodeId, categories: &[Category]) -> Option<Charged> {
        use Category::{Kernel, Ocaml};
        let category = categories[stack.index()];
        let mut outwards = self.tree.ancestry(stack).map(|node| categories[node.index()]);
        self.frame_at(stack).charged.or_else(|| {
            let cause = outwards.find(|&outer| outer != Kernel).unwrap_or(category);
            (category != Ocaml).then_some(Charged { category, cause })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Estimated;

    fn profile(stacks: &[(&str, u64)]) -> Profile {
        let mut profile = Profile::of(stacks);
        for id in profile.function_ids() {
            let Function { name, language, owner, .. } = profile.function_mut(id);
            if name.starts_with(char::is_uppercase) {
                *language = Language::Ocaml;
                *owner = if name.starts_with("My") { Owner::User } else { Owner::Other };
            }
        }
        profile
    }

    #[test]
    fn only_own_keeps_every_sample_with_its_work_and_its_evidence() {
        let mut profile = profile(&[
            ("My.main;Re.exec;My.callback;Re.get;caml_call_gc;mark_slice", 1),
            ("My.main_[e];My.f_[e];Re.exec", 20),
            ("main;Re.init", 300),
        ]);
        profile.keep_only_own();
        assert_eq!(profile.stacks(), ["My.main;My.callback", "My.main;My.f", "[not your code]"]);
        assert_eq!(profile.samples()[1].estimated, Estimated::beyond(0));
        assert_eq!(profile.categories()[profile.samples()[0].stack.index()], Category::MajorGc);
        let function = |node| profile.frame_at(node).function.index();
        let caused = profile.caused(profile.function_ids().len(), function);
        assert_eq!(caused[profile.named("My.callback").index()].gc, 1);
    }

    #[test]
    fn the_collector_reaches_the_nearest_own_function_through_libraries() {
        let profile = profile(&[("My.main;My.f;Re.exec;Re.loop;caml_call_gc;mark_slice", 5)]);
        let function = |node| profile.frame_at(node).function.index();
        let caused = profile.caused(profile.function_ids().len(), function);
        let gc = ["My.main", "My.f", "Re.exec", "Re.loop"]
            .map(|it| caused[profile.named(it).index()].gc);
        assert_eq!(gc, [0, 5, 0, 5]);
    }

    #[test]
    fn nothing_is_charged_across_missing_frames() {
        let profile = profile(&[
            ("My.main;[missing frames];Re.loop;caml_call_gc;mark_slice", 1),
            ("My.main;[missing frames];caml_call_gc;mark_slice", 20),
            ("My.main;[missing frames];My.f;caml_call_gc;mark_slice", 300),
        ]);
        let function = |node| profile.frame_at(node).function.index();
        let caused = profile.caused(profile.function_ids().len(), function);
        let indices = ["My.main", "My.f", "Re.loop"].map(|it| profile.named(it).index());
        assert_eq!(indices.map(|it| caused[it].gc), [0, 300, 1]);
        assert_eq!(indices.map(|it| profile.own_weights()[it]), [0, 300, 0]);
    }
}
