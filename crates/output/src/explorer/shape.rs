//! The call tree under one setting of the switches, and what each stack is charged for in it.

use indexmap::IndexSet;
use profile::{Category, Filter, NodeId, Profile, Shares, Tree};
use rustc_hash::FxBuildHasher;
use serde::Serialize;

/// The switches that change the tree. The page knows the same bits.
const ONLY_OWN: usize = 1;
const FOLDED: usize = 2;
pub(super) const SETTINGS: usize = 4;

#[derive(Default, Serialize)]
pub(super) struct Shape {
    /// For each frame: its function, its line, and 1 if it is inlined.
    frames: Vec<(usize, u32, u8)>,
    /// For each node after the root, depth first: how many levels to go up from the one before to reach
    /// its parent, and which of the callees that the parent's frame has had so far it is. The first unused
    /// number stands for the next of `new_callees`. These small numbers compress to about two bits a node.
    ascents: Vec<u32>,
    callees: Vec<u32>,
    new_callees: Vec<u32>,
    /// Those of each measure, and then for each again, those that have estimates, without these.
    measures: Vec<Stacks>,
}

/// Each list has an entry for each distinct stack of a measure.
#[derive(Default, Serialize)]
struct Stacks {
    node: Vec<u32>,
    /// 1 if the exclusive cost is the caller's.
    skips_marker: Vec<u8>,
    /// The range of estimates, counted from the sampled frame. An end of -1 is beyond the root.
    estimated_from: Vec<u32>,
    estimated_to: Vec<i32>,
    category: Vec<usize>,
    /// The place of its share in the closing line.
    evidence: Vec<usize>,
    /// The column of what it caused, as 0 for `gc`, 1 for `runtime` or 2 for `waiting`, and then the
    /// frames that are charged there. It is empty for OCaml code.
    caused: Vec<Vec<u32>>,
}

impl Shape {
    /// `stacks` has one sample of weight 1 for each distinct stack. There is no shape with only the
    /// user's code if none of that was sampled.
    pub(super) fn new(stacks: &Profile, switches: usize) -> Option<Shape> {
        let mut profile = stacks.clone();
        let (only_own, fold_recursion) = (switches & ONLY_OWN != 0, switches & FOLDED != 0);
        profile.filter(&Filter { only_own, fold_recursion, ..Filter::default() }, |_| ()).ok()?;

        let mut frames = IndexSet::<_, FxBuildHasher>::default();
        let keys = profile.frames().map(|it| (it.function.index(), it.line, u8::from(it.inlined)));
        let numbers: Vec<u32> = keys.map(|key| frames.insert_full(key).0 as u32).collect();
        let mut tree = Tree::default();
        let nodes = tree.absorb(&profile.tree, |frame| [numbers[frame.index()]]);
        let mut uses = vec![0; tree.node_count()];
        for sample in profile.measures().iter().flat_map(|measure| &measure.samples) {
            uses[nodes[sample.stack.index()].index()] += 1;
        }
        tree.sum_subtrees(&mut uses);
        let mut shape = Shape { frames: frames.into_iter().collect(), ..Shape::default() };
        let places = shape.add_nodes(&tree, &uses);
        for measure in 0..profile.measures().len() {
            profile.show(measure);
            let place = |node: NodeId| places[nodes[node.index()].index()];
            shape.measures.push(Stacks::new(&profile, place, &numbers));
        }
        Some(shape)
    }

    /// Adds the nodes that have uses, and gives the number that each gets.
    fn add_nodes(&mut self, tree: &Tree<u32>, uses: &[u64]) -> Vec<u32> {
        let root = self.frames.len();
        let mut seen = vec![IndexSet::<u32, FxBuildHasher>::default(); root + 1];
        let (mut places, mut ascent) = (vec![0; tree.node_count()], 0);
        tree.walk(|node, is_entering| match (uses[node.index()], is_entering) {
            (0, _) => {}
            (_, false) => ascent += 1,
            (_, true) => {
                let parent = Some(tree.parent(node)).filter(|&it| it != NodeId::ROOT);
                let caller = parent.map_or(root, |it| tree.label(it) as usize);
                let (callee, is_new) = seen[caller].insert_full(tree.label(node));
                self.ascents.push(std::mem::take(&mut ascent));
                self.callees.push(callee as u32);
                self.new_callees.extend(is_new.then(|| tree.label(node)));
                places[node.index()] = self.callees.len() as u32;
            }
        });
        places
    }
}

impl Stacks {
    fn new(profile: &Profile, place: impl Fn(NodeId) -> u32, frames: &[u32]) -> Stacks {
        let (mut stacks, of_nodes) = (Stacks::default(), profile.categories());
        for (sample, shares) in profile.samples().iter().zip(profile.shares_of_samples()) {
            let Shares { observed, fiber, estimated, missing_frames, unknown, .. } = shares;
            let evidence = [observed, fiber, estimated, missing_frames, unknown];
            let category =
                Category::ALL.iter().position(|&it| it == of_nodes[sample.stack.index()]);
            stacks.node.push(place(sample.stack));
            stacks.skips_marker.push((profile.exclusive_node(sample.stack) != sample.stack).into());
            stacks.estimated_from.push(sample.estimated.start);
            stacks.estimated_to.push(sample.estimated.end.try_into().unwrap_or(-1));
            stacks.category.push(category.unwrap_or_default());
            stacks.evidence.push(evidence.iter().position(|&it| it > 0).unwrap_or_default());
            stacks.caused.push(Vec::new());
        }
        profile.visit_caused(|sample, effect, node| {
            let caused = &mut stacks.caused[sample];
            caused.extend(caused.is_empty().then_some(effect as u32));
            caused.push(frames[profile.tree.label(node).index()]);
        });
        stacks
    }
}
