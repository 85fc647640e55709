//! Which boxes to draw. One that is too narrow to see leaves its width to its caller.

use profile::{Estimated, NodeId, Profile, Step};

/// More boxes make a file that browsers are slow to zoom.
const MAX_BOXES: usize = 8000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Box {
    pub(super) step: Step,
    /// 0 for the root.
    pub(super) depth: usize,
    pub(super) weight: u64,
    /// Of the samples taken in this very frame.
    pub(super) own_weight: u64,
    /// Of the samples in which this frame is an estimate.
    pub(super) estimated: u64,
}

pub(super) struct Boxes {
    /// Each followed by its callees, by name.
    pub(super) all: Vec<Box>,
}

impl Boxes {
    pub(super) fn new(profile: &Profile) -> Boxes {
        let paths = profile.paths();
        let tree = &paths.tree;
        let mut own_weights = vec![0; tree.node_count()];
        // The weight of the samples whose run of estimates starts, and ends, at each node.
        let (mut starting, mut ending) = (own_weights.clone(), own_weights.clone());
        for (sample, &path) in profile.samples.iter().zip(&paths.of_sample) {
            own_weights[path.index()] += sample.weight;
            let Estimated { start, end } = sample.estimated;
            let mut from_start = tree.ancestry(path).skip(start as usize);
            if start < end
                && let Some(first) = from_start.next()
            {
                starting[first.index()] += sample.weight;
                let beyond =
                    (end < u32::MAX).then(|| from_start.nth((end - start - 1) as usize)).flatten();
                ending[beyond.unwrap_or(NodeId::ROOT).index()] += sample.weight;
            }
        }
        tree.sum_subtrees(&mut starting);
        tree.sum_subtrees(&mut ending);
        let mut weights = own_weights.clone();
        tree.sum_subtrees(&mut weights);
        let name = |node: NodeId| match tree.label(node) {
            Step::All => "",
            Step::Command(thread) => &profile.thread(thread).command,
            Step::Call(function) | Step::Inlined(function) => &profile.function(function).name,
        };
        let mut kept: Vec<NodeId> = tree.nodes().filter(|node| weights[node.index()] > 0).collect();
        if kept.len() > MAX_BOXES {
            // A caller weighs no less than its callee and is numbered before it, so it stays too.
            kept.select_nth_unstable_by_key(MAX_BOXES, |&node| {
                (std::cmp::Reverse(weights[node.index()]), node)
            });
            kept.truncate(MAX_BOXES);
            kept.sort_unstable();
        }
        kept.sort_by_key(|&node| (tree.parent(node), name(node)));
        let mut all = Vec::new();
        let mut pending = vec![(NodeId::ROOT, 0)];
        while let Some((node, depth)) = pending.pop() {
            let (weight, own_weight) = (weights[node.index()], own_weights[node.index()]);
            let estimated = starting[node.index()] - ending[node.index()];
            all.push(Box { step: tree.label(node), depth, weight, own_weight, estimated });
            let children = &kept[kept.partition_point(|&other| tree.parent(other) < node)..];
            let children =
                &children[..children.partition_point(|&other| tree.parent(other) == node)];
            pending.extend(children.iter().rev().map(|&child| (child, depth + 1)));
        }
        Boxes { all }
    }
}
