//! Which boxes to draw. One that is too narrow to see leaves its width to its caller.

use std::cmp::Reverse;

use indexmap::IndexMap;
use profile::{Estimated, FunctionId, NodeId, Profile, Reshaped, Sample, Step, Tree, Work};
use rustc_hash::FxBuildHasher;

/// More boxes make a file that browsers are slow to zoom.
pub(super) const MAX_BOXES: usize = 7000;
const MAX_ROWS: u32 = 60;
/// Of a stack that is too deep even when folded, the innermost frames that are kept.
const INNER_ROWS: usize = 16;
/// Stacks are folded when more than this share of the weight is in too deep ones.
const TOO_DEEP_PERCENT: u64 = 3;

#[derive(Clone, Copy)]
pub(super) struct Box {
    node: NodeId,
    pub(super) step: Step,
    pub(super) work: Work,
    /// 0 for the root.
    pub(super) depth: usize,
    pub(super) weight: u64,
    /// Of the samples taken in this very frame.
    pub(super) own_weight: u64,
    /// Of the samples in which this frame is an estimate.
    pub(super) estimated: u64,
}

pub(super) struct Boxes {
    /// Each followed by those that it carries, by name.
    pub(super) all: Vec<Box>,
    /// For each box, its weight in each thread, if that was asked for.
    pub(super) by_thread: Vec<Vec<u64>>,
    /// What was done to make them fit.
    pub(super) notes: Vec<&'static str>,
}

/// How to arrange the stacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    /// Each path starts at its sampled frame.
    Inverted,
    /// As plain, and with each box weighed for each thread too.
    ByThread,
}

/// A path, its estimates, and its thread's index where threads are kept apart.
type Stack = (NodeId, Estimated, u32);

/// Paths with their weights. Few are there twice.
struct Stacks {
    tree: Tree<Step>,
    all: Vec<(Stack, u64)>,
}

impl Stacks {
    fn new(tree: Tree<Step>, stacks: impl Iterator<Item = (Stack, u64)>) -> Stacks {
        let mut all: IndexMap<_, u64, FxBuildHasher> = IndexMap::default();
        stacks.for_each(|(stack, weight)| *all.entry(stack).or_default() += weight);
        Stacks { tree, all: all.into_iter().collect() }
    }

    fn adopt(mut self, reshaped: Reshaped<Step>) -> Stacks {
        for ((node, run, _), _) in &mut self.all {
            (*node, *run) = reshaped.carry(&self.tree, *node, *run);
        }
        Stacks::new(reshaped.tree, self.all.into_iter())
    }

    /// Adds the paths of another part of the profile.
    fn merge(mut self, other: Stacks) -> Stacks {
        let nodes = self.tree.absorb(&other.tree, |step| [step]);
        let moved = |((node, run, thread), weight): (Stack, u64)| {
            ((nodes[node.index()], run, thread), weight)
        };
        self.all.extend(other.all.into_iter().map(moved));
        self
    }

    /// Replaces the middle of each stack that is too deep with one box. Says whether there was any.
    fn shorten(&mut self) -> bool {
        let depths = self.tree.depths();
        let mut outer_end = vec![NodeId::ROOT; depths.len()];
        for node in self.tree.nodes() {
            let is_outer = depths[node.index()] < MAX_ROWS - INNER_ROWS as u32;
            outer_end[node.index()] =
                if is_outer { node } else { outer_end[self.tree.parent(node).index()] };
        }
        let mut is_any = false;
        let mut shorten = |(node, run, thread): Stack| {
            let Some(removed) =
                depths[node.index()].checked_sub(MAX_ROWS).filter(|&removed| removed > 0)
            else {
                return (node, run, thread);
            };
            is_any = true;
            let inner: Vec<Step> = self
                .tree
                .ancestry(node)
                .take(INNER_ROWS)
                .map(|inner| self.tree.label(inner))
                .collect();
            let node = self.tree.extend(
                outer_end[node.index()],
                [Step::Omitted].into_iter().chain(inner.into_iter().rev()),
            );
            let moved = |at: u32| {
                if at == u32::MAX {
                    at
                } else {
                    at.saturating_sub(removed).max(at.min(INNER_ROWS as u32))
                }
            };
            (node, Estimated { start: moved(run.start), end: moved(run.end) }, thread)
        };
        self.all.iter_mut().for_each(|(stack, _)| *stack = shorten(*stack));
        is_any
    }
}

/// A tree with weights for each node.
struct Weighed {
    tree: Tree<Step>,
    own: Vec<u64>,
    total: Vec<u64>,
    estimated: Vec<u64>,
}

impl Weighed {
    /// Takes the stacks' tree. A run of estimates is marked at its two ends, and the tree summed up.
    fn upright(stacks: &mut Stacks) -> Weighed {
        let tree = std::mem::take(&mut stacks.tree);
        let [mut own, mut estimated, mut observed_again] =
            [(); 3].map(|()| vec![0; tree.node_count()]);
        for &((leaf, run, _), weight) in &stacks.all {
            own[leaf.index()] += weight;
            if !run.is_empty() {
                let mut path = tree.ancestry(leaf).skip(run.start as usize).peekable();
                path.peek().into_iter().for_each(|node| estimated[node.index()] += weight);
                let beyond = (run.end < u32::MAX).then(|| path.nth((run.end - run.start) as usize));
                beyond
                    .flatten()
                    .into_iter()
                    .for_each(|node| observed_again[node.index()] += weight);
            }
        }
        let mut total = own.clone();
        [&mut total, &mut estimated, &mut observed_again]
            .into_iter()
            .for_each(|values| tree.sum_subtrees(values));
        estimated
            .iter_mut()
            .zip(observed_again)
            .for_each(|(estimated, observed)| *estimated -= observed);
        (own[0], estimated[0]) = (0, 0);
        Weighed { tree, own, total, estimated }
    }

    fn inverted(stacks: &Stacks) -> Weighed {
        let (mut tree, mut sums) =
            (Tree::default(), vec![(0, stacks.all.iter().map(|(_, weight)| weight).sum(), 0)]);
        for &((leaf, run, _), weight) in &stacks.all {
            let mut inverted = NodeId::ROOT;
            for (distance, node) in stacks.tree.ancestry(leaf).enumerate() {
                inverted = tree.child(inverted, stacks.tree.label(node));
                sums.resize(tree.node_count(), (0, 0, 0));
                let (own, total, estimated) = &mut sums[inverted.index()];
                *own += if distance == 0 { weight } else { 0 };
                *total += weight;
                *estimated += if run.contains(distance) { weight } else { 0 };
            }
        }
        let (own, total, estimated) = sums.into_iter().collect();
        Weighed { tree, own, total, estimated }
    }
}

fn function_of(step: Step) -> Result<FunctionId, Step> {
    match step {
        Step::Call(function) | Step::Inlined(function) => Ok(function),
        other => Err(other),
    }
}

impl Boxes {
    pub(super) fn new(profile: &Profile, form: Form) -> Boxes {
        let is_inverted = form == Form::Inverted;
        let thread =
            |sample: &Sample| if form == Form::ByThread { sample.thread.index() as u32 } else { 0 };
        let start_up = StartUp::of(profile);
        let is_folded = start_up.is_too_deep();
        let stacks_of = |samples: &[Sample]| {
            let paths =
                profile.paths_without(samples, start_up.has_one_command, |node| start_up.has(node));
            let weights = samples
                .iter()
                .zip(&paths.of_sample)
                .map(|(sample, &path)| ((path, sample.estimated, thread(sample)), sample.weight));
            let stacks = Stacks::new(paths.tree, weights);
            match is_folded.then(|| Reshaped::folded(&stacks.tree, function_of)) {
                Some(reshaped) => stacks.adopt(reshaped),
                None => stacks,
            }
        };
        // Always in two parts, so that the picture does not depend on the number of threads.
        let (first, second) = profile.samples.split_at(profile.samples.len() / 2);
        let (first, second) = rayon::join(|| stacks_of(first), || stacks_of(second));
        let mut stacks = first.merge(second);
        let mut notes = Vec::from_iter(is_folded.then_some("recursion folded"));
        notes.extend(stacks.shorten().then_some("deep stacks shortened"));
        let weighed =
            if is_inverted { Weighed::inverted(&stacks) } else { Weighed::upright(&mut stacks) };
        let mut kept: Vec<NodeId> =
            weighed.tree.nodes().filter(|node| weighed.total[node.index()] > 0).collect();
        if kept.len() > MAX_BOXES {
            // A parent weighs no less than its child and is numbered before it, so it stays too.
            kept.select_nth_unstable_by_key(MAX_BOXES, |&node| {
                (Reverse(weighed.total[node.index()]), node)
            });
            kept.truncate(MAX_BOXES);
            kept.sort_unstable();
            notes.push("thin boxes left out");
        }
        let all = in_drawing_order(profile, &weighed, kept, is_inverted);
        let by_thread = if form == Form::ByThread {
            weigh_by_thread(&weighed.tree, &stacks, &all)
        } else {
            Vec::new()
        };
        Boxes { all, by_thread, notes }
    }
}

fn weigh_by_thread(tree: &Tree<Step>, stacks: &Stacks, boxes: &[Box]) -> Vec<Vec<u64>> {
    let threads =
        stacks.all.iter().map(|&((.., thread), _)| thread as usize + 1).max().unwrap_or(0);
    let mut box_of = vec![None; tree.node_count()];
    boxes.iter().enumerate().for_each(|(index, shown)| box_of[shown.node.index()] = Some(index));
    let mut weights = vec![vec![0; threads]; boxes.len()];
    for &((leaf, _, thread), weight) in &stacks.all {
        let path = tree.ancestry(leaf).chain([NodeId::ROOT]);
        path.filter_map(|node| box_of[node.index()])
            .for_each(|index| weights[index][thread as usize] += weight);
    }
    weights
}

/// What the picture leaves out: the runtime's first two frames, which every whole stack has, and
/// a command that every stack has.
struct StartUp<'a> {
    profile: &'a Profile,
    has_one_command: bool,
    /// By frame: whether it is `caml_start_program`'s, and `caml_program`'s.
    entry: Vec<bool>,
    program: Vec<bool>,
}

impl StartUp<'_> {
    fn of(profile: &Profile) -> StartUp<'_> {
        let named = |name: &str| {
            profile
                .frames()
                .map(|frame| !frame.inlined && profile.function(frame.function).name == name)
                .collect()
        };
        let has_one_command = profile.only_command().is_some();
        StartUp {
            profile,
            has_one_command,
            entry: named("caml_start_program"),
            program: named("caml_program"),
        }
    }

    fn has(&self, node: NodeId) -> bool {
        let tree = &self.profile.tree;
        let is_entry = |node: NodeId| {
            node != NodeId::ROOT
                && tree.parent(node) == NodeId::ROOT
                && self.entry[tree.label(node).index()]
        };
        is_entry(node) || self.program[tree.label(node).index()] && is_entry(tree.parent(node))
    }

    /// Whether the stacks need folding even so.
    fn is_too_deep(&self) -> bool {
        let Profile { tree, samples, .. } = self.profile;
        let mut rows = vec![u32::from(!self.has_one_command); tree.node_count()];
        tree.nodes().for_each(|node| {
            rows[node.index()] = rows[tree.parent(node).index()] + u32::from(!self.has(node))
        });
        let deep = samples.iter().filter(|sample| rows[sample.stack.index()] > MAX_ROWS);
        u128::from(deep.map(|sample| sample.weight).sum::<u64>()) * 100
            > u128::from(self.profile.total_weight()) * u128::from(TOO_DEEP_PERCENT)
    }
}

fn in_drawing_order(
    profile: &Profile,
    weighed: &Weighed,
    mut kept: Vec<NodeId>,
    is_inverted: bool,
) -> Vec<Box> {
    let (tree, work) = (&weighed.tree, profile.work_of_functions());
    let name = |node: NodeId| match tree.label(node) {
        Step::All | Step::Omitted => "",
        Step::Command(thread) => &profile.thread(thread).command,
        Step::Call(function) | Step::Inlined(function) => &profile.function(function).name,
    };
    kept.sort_by_key(|&node| (tree.parent(node), name(node)));
    let mut all = Vec::new();
    let mut pending = vec![(NodeId::ROOT, 0, Work::UNKNOWN)];
    while let Some((node, depth, caller)) = pending.pop() {
        let (at, step) = (node.index(), tree.label(node));
        let work = function_of(step).map_or(Work::UNKNOWN, |id| work[id.index()].under(caller));
        all.push(Box {
            node,
            step,
            work,
            depth,
            weight: weighed.total[at],
            own_weight: weighed.own[at],
            estimated: weighed.estimated[at],
        });
        let children = &kept[kept.partition_point(|&other| tree.parent(other) < node)..];
        let children = &children[..children.partition_point(|&other| tree.parent(other) == node)];
        pending.extend(
            children
                .iter()
                .rev()
                .map(|&child| (child, depth + 1, if is_inverted { Work::UNKNOWN } else { work })),
        );
    }
    all
}
