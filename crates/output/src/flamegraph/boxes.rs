//! Which boxes to draw. One that is too narrow to see leaves its width to its caller.

use profile::{FunctionId, NodeId, Profile, Reshaped, Sample, Step, Work};

use super::weighed::{MAX_ROWS, Stacks, Weighed};

/// More boxes make a file that browsers are slow to zoom.
pub(super) const MAX_BOXES: usize = 7000;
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
        let weigh = |samples: &[Sample]| {
            let paths =
                profile.paths_without(samples, start_up.has_one_command, |node| start_up.has(node));
            let weights = samples
                .iter()
                .zip(&paths.of_sample)
                .map(|(sample, &path)| ((path, sample.estimated, thread(sample)), sample.weight));
            let mut stacks = Stacks::new(paths.tree, weights);
            if is_folded {
                let reshaped = Reshaped::folded(&stacks.tree, function_of);
                stacks = stacks.adopt(reshaped);
            }
            let is_shortened = stacks.shorten();
            let weighed =
                if is_inverted { Weighed::inverted(stacks) } else { Weighed::upright(stacks) };
            // One more than are drawn, to learn whether any are left out.
            let floor = weighed.floor(MAX_BOXES + 1);
            (weighed, floor, is_shortened)
        };
        // Always in two parts, so that the picture does not depend on the number of threads.
        let (first, second) = profile.samples().split_at(profile.samples().len() / 2);
        let ((first, floor, is_shortened), (second, other_floor, is_other_shortened)) =
            rayon::join(|| weigh(first), || weigh(second));
        let weighed = first.merge(second, floor.max(other_floor));
        let notes = [
            (is_folded, "recursion folded"),
            (is_shortened || is_other_shortened, "deep stacks shortened"),
            (
                weighed.total.iter().skip(1).filter(|&&total| total > 0).count() > MAX_BOXES,
                "thin boxes left out",
            ),
        ];
        let notes = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
        let all = in_drawing_order(profile, &weighed, weighed.heaviest(MAX_BOXES), is_inverted);
        let by_thread =
            if form == Form::ByThread { weigh_by_thread(&weighed, &all) } else { Vec::new() };
        Boxes { all, by_thread, notes }
    }
}

fn weigh_by_thread(Weighed { tree, leaves, .. }: &Weighed, boxes: &[Box]) -> Vec<Vec<u64>> {
    let threads = leaves.iter().map(|&(_, thread, _)| thread as usize + 1).max().unwrap_or(0);
    let mut box_of = vec![None; tree.node_count()];
    boxes.iter().enumerate().for_each(|(index, shown)| box_of[shown.node.index()] = Some(index));
    let mut weights = vec![vec![0; threads]; boxes.len()];
    for &(leaf, thread, weight) in leaves {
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
        let (tree, samples) = (&self.profile.tree, self.profile.samples());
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
