//! A profile's stacks as rows of a picture, folded and shortened until they fit.

use binary::runtime_names::{PROGRAM, START_PROGRAM};
use indexmap::IndexMap;
use profile::{Category, Estimated, FunctionId, NodeId, Profile, Reshaped, Step, Tree};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

/// So many rows fit on a laptop's screen.
const MAX_ROWS: usize = 44;
/// A stack that is too deep even when folded keeps this many of its innermost frames.
const INNER_ROWS: usize = 14;
/// Recursion is folded when more than this percentage of the weight is in stacks that are too deep.
const TOO_DEEP_PERCENT: u128 = 3;

/// How to arrange the stacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// Each stack starts at its outermost frame.
    Plain,
    /// Each stack starts at its sampled frame.
    Inverted,
    /// Like `Plain`, but the stacks of different threads are kept apart.
    ByThread,
}

/// The samples that have the same frames and the same estimates.
pub(super) struct Stack {
    /// The frame in each row, as a node of [`Stacks::tree`].
    pub(super) rows: Vec<NodeId>,
    /// Bit `n` is set if the frame in row `n` is an estimate.
    pub(super) estimated_rows: u64,
    /// The thread's index, or 0 unless the form is [`Form::ByThread`].
    pub(super) thread: usize,
    pub(super) weight: u64,
}

pub(super) struct Stacks {
    pub(super) tree: Tree<Step>,
    pub(super) all: Vec<Stack>,
    /// What was done to make them fit, in words for the subtitle.
    pub(super) notes: Vec<&'static str>,
}

/// A stack's innermost node, its estimates and its thread.
type Key = (NodeId, Estimated, usize);

impl Stacks {
    pub(super) fn new(profile: &Profile, form: Form) -> Stacks {
        let has_one_command = profile.only_command().is_some();
        let paths = profile.paths_without(profile.samples(), has_one_command, is_start_up(profile));
        let mut tree = paths.tree;
        let mut weights =
            sum(profile.samples().iter().zip(paths.of_sample).map(|(sample, leaf)| {
                let thread = if form == Form::ByThread { sample.thread.index() } else { 0 };
                ((leaf, sample.estimated, thread), sample.weight)
            }));
        let too_deep = |tree: &Tree<Step>, weights: &[(Key, u64)]| -> u128 {
            let depths = tree.depths();
            let deep = weights.iter().filter(|(key, _)| depths[key.0.index()] as usize > MAX_ROWS);
            deep.map(|&(_, weight)| u128::from(weight)).sum()
        };
        let reshape = |old: &Tree<Step>, new: Reshaped<Step>, mut weights: Vec<(Key, u64)>| {
            weights.par_iter_mut().for_each(|((leaf, estimated, _), _)| {
                (*leaf, *estimated) = new.carry(old, *leaf, *estimated);
            });
            (new.tree, sum(weights.into_iter()))
        };
        // A function that is called both through a stub and directly would be drawn as two separate boxes.
        let work = profile.work_of_functions();
        let is_stub = |node| {
            function_of(tree.label(node))
                .is_ok_and(|id| work[id.index()].category() == Category::Stubs)
        };
        (tree, weights) = reshape(&tree, Reshaped::without(&tree, is_stub), weights);
        let mut notes = Vec::new();
        if too_deep(&tree, &weights) * 100 > u128::from(profile.total_weight()) * TOO_DEEP_PERCENT {
            (tree, weights) = reshape(&tree, Reshaped::folded(&tree, function_of), weights);
            notes.push("recursion folded");
        }
        if too_deep(&tree, &weights) > 0 {
            notes.push("deep stacks cut");
        }
        let omitted = tree.child(NodeId::ROOT, Step::Omitted);
        let to_rows = |frames: &mut Vec<(NodeId, bool)>,
                       ((leaf, estimated, thread), weight): (Key, u64)| {
            frames.clear();
            frames.extend(tree.ancestry(leaf).zip((0..).map(|at| estimated.contains(at))));
            if let Some(excess @ 1..) = frames.len().checked_sub(MAX_ROWS) {
                frames.splice(INNER_ROWS..=INNER_ROWS + excess, [(omitted, false)]);
            }
            if form != Form::Inverted {
                frames.reverse();
            }
            let estimated_rows = frames
                .iter()
                .rfold(0, |bits, &(_, is_estimate)| bits << 1 | u64::from(is_estimate));
            Stack {
                rows: frames.iter().map(|frame| frame.0).collect(),
                estimated_rows,
                thread,
                weight,
            }
        };
        let all = weights.into_par_iter().map_init(Vec::new, to_rows).collect();
        Stacks { tree, all, notes }
    }
}

/// The function that a step calls or inlines, or else the step itself.
pub(super) fn function_of(step: Step) -> Result<FunctionId, Step> {
    step.function().ok_or(step)
}

/// Adds up the weights of equal stacks, and drops stacks that weigh nothing.
fn sum(weights: impl Iterator<Item = (Key, u64)>) -> Vec<(Key, u64)> {
    let mut sums: IndexMap<Key, u64, FxBuildHasher> = IndexMap::default();
    for (key, weight) in weights.filter(|&(_, weight)| weight > 0) {
        *sums.entry(key).or_default() += weight;
    }
    sums.into_iter().collect()
}

/// Recognises the runtime's first two frames. Every whole stack has them, so they are not drawn.
fn is_start_up(profile: &Profile) -> impl Fn(NodeId) -> bool {
    let [is_entry, is_program] = [START_PROGRAM, PROGRAM].map(|name| {
        let frames = profile.frames();
        frames.map(|f| !f.inlined && profile.function(f.function).name == name).collect::<Vec<_>>()
    });
    let tree = &profile.tree;
    move |node| {
        let outer = if is_program[tree.label(node).index()] { tree.parent(node) } else { node };
        outer != NodeId::ROOT
            && tree.parent(outer) == NodeId::ROOT
            && is_entry[tree.label(outer).index()]
    }
}
