//! From a tree of sites to a profile of named frames. Each distinct site is named once.

use profile::{Estimated, Event, Marker, Measure, NodeId, Profile, Sample};

use crate::estimate::collect::{Collected, Collector};
use crate::estimate::forest::Forest;
use crate::naming::sites::{SiteFrames, Sources};
use crate::naming::waits::{self, Waits};
use crate::replay::modules::Modules;
use crate::unwind::trace::Site;
use crate::{Options, estimate};

/// The profile with a measure for each of the `kept` events, and its estimates.
pub(crate) fn to_profile(
    collector: &mut Collector,
    events: &[Event],
    kept: &[u32],
    sources: &Sources<'_>,
    options: &Options,
) -> Profile {
    let mut profile = Profile::new(events[kept[0] as usize].clone());
    let observed: Vec<Site> = collector.forest.sites.iter().copied().collect();
    let mut frames = SiteFrames::default();
    rayon::join(
        || {
            estimate::complete(
                collector,
                if options.exact_only { &[] } else { kept },
                sources.modules,
            )
        },
        || frames.add(&mut profile, &observed, sources, options),
    );
    let branches = collector.forest.stop_growing();
    let forest = &collector.forest;
    // A site with inlined frames becomes several nodes, so we reserve twice as many.
    profile.tree.reserve(2 * forest.node_count(), branches);
    let estimated: Vec<Site> = forest.sites.iter().skip(observed.len()).copied().collect();
    frames.add(&mut profile, &estimated, sources, options);
    let nodes = add_stacks(&mut profile, forest, &frames, sources.modules);
    let mut threads = vec![None; sources.threads.len()];
    let mut waits = Waits::default();
    let mut convert = |profile: &mut Profile, sample: &Collected, is_wall: bool| {
        let (mut stack, depth) = nodes[sample.leaf.index()];
        let distance = |node: NodeId| depth - nodes[node.index()].1;
        let mut estimated = match (sample.last_observed, sample.observed_again) {
            (NodeId::ROOT, _) => Estimated::NONE,
            (last, _) if forest.caller(last) == forest.unknown => Estimated::NONE,
            (last, NodeId::ROOT) => Estimated::beyond(distance(forest.caller(last))),
            (last, again) => {
                Estimated { start: distance(forest.caller(last)), end: distance(again) }
            }
        };
        if sample.is_leaf_estimated {
            estimated.start = 0;
        }
        let tag = sample.tag;
        let marker = match tag.marker {
            Some(Marker::Wait(seen)) => waits.of(profile, stack, Some(seen)).map(Marker::Wait),
            None if is_wall => waits.of(profile, stack, None).map(Marker::Wait),
            other => other,
        };
        if matches!(marker, Some(Marker::Wait(_))) {
            let (caller, distance) = waits::without_kernel(profile, stack);
            (stack, estimated) = (caller, estimated.without_innermost(distance));
        }
        if let Some(marker) = marker {
            let marker = profile.add_marker(marker);
            stack = profile.tree.child(stack, marker);
            if !estimated.is_empty() {
                estimated =
                    Estimated { start: estimated.start + 1, end: estimated.end.saturating_add(1) };
            }
        }
        let thread = *threads[tag.thread as usize].get_or_insert_with(|| {
            profile.add_thread(sources.threads[tag.thread as usize].clone())
        });
        Sample { stack, estimated, thread, weight: tag.weight, count: tag.count, time: tag.time }
    };
    for &event in kept {
        let of_event = collector.samples.iter().filter(|sample| sample.tag.event == event);
        let is_wall = events[event as usize] == Event::wall();
        let samples = of_event.map(|sample| convert(&mut profile, sample, is_wall)).collect();
        let samples = if is_wall { waits::spread(samples) } else { samples };
        match event == kept[0] {
            true => *profile.samples_mut() = samples,
            false => {
                profile.add_measure(Measure { event: events[event as usize].clone(), samples })
            }
        }
    }
    profile.time_resolution = collector.time_resolution;
    profile.directories = sources.modules.directories();
    profile
}

/// For each node of the forest, its node in the profile and that one's depth.
fn add_stacks(
    profile: &mut Profile,
    forest: &Forest,
    frames: &SiteFrames,
    modules: &Modules,
) -> Vec<(NodeId, u32)> {
    // The depth is 0 for the root, and until a node is added.
    let mut nodes: Vec<(NodeId, u32)> = vec![(NodeId::ROOT, 0); forest.node_count()];
    let mut waiting = Vec::new();
    let has_disproved = modules.has_disproved();
    let is_disproved =
        |site: Site| site.code().is_some_and(|(id, _)| modules.get(id).image().is_none());
    // Nodes are visited in the order of their indices, which is twice as fast as following the samples.
    for mut known in forest.frames() {
        // A fragment may hang under a later node.
        while known != NodeId::ROOT && nodes[known.index()].1 == 0 {
            waiting.push(known);
            known = forest.caller(known);
        }
        let (mut stack, mut depth) = nodes[known.index()];
        while let Some(node) = waiting.pop() {
            if has_disproved && is_disproved(forest.site(node)) {
                // This frame's callers were found with a binary that proved to be the wrong one.
                let unknown = profile.add_marker(Marker::UnknownCaller);
                stack = profile.tree.child(NodeId::ROOT, unknown);
            }
            let frames = frames.of(forest.site_id(node));
            stack = profile.tree.extend(stack, frames.iter().copied());
            depth += frames.len() as u32;
            nodes[node.index()] = (stack, depth);
        }
    }
    nodes
}
