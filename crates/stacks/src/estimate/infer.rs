//! Callers for samples that have none: the likely ones by the static call graph, and beyond
//! those, the ones that the samples around it share.

use std::sync::Arc;

use profile::{Marker, NodeId};

use super::caller_probability::{Chain, Link, chains};
use super::evidence::Evidence;
use super::graph::{FunctionId, Graph};
use super::timelines::Timelines;
use crate::estimate::collect::{Collected, Collector};
use crate::estimate::forest::Forest;
use crate::unwind::trace::{End, Site};

/// How many whole chains on either side must agree, and within how many OCaml samples.
const AGREEING: usize = 2;
const MAX_SPAN: usize = 24;

/// A sample without callers.
#[derive(Clone, Copy)]
struct WithoutCallers {
    index: usize,
    /// Its outermost frame.
    node: NodeId,
    function: FunctionId,
}

pub(super) fn add_callers(collector: &mut Collector, timelines: &Timelines, graph: &Graph<'_>) {
    let Collector { samples, forest, is_in_order, .. } = collector;
    let bare = |&index: &usize| {
        let sample = &samples[index];
        // A thread that only waits has no neighbours to take the callers of its C frames from.
        let is_wait = matches!(sample.tag.marker, Some(Marker::Wait(_)));
        let is_bare = sample.end == End::NoCallers
            || is_wait && matches!(sample.end, End::OnCStack | End::Cut);
        if !is_bare || sample.observed_again != NodeId::ROOT {
            return None;
        }
        let mut frames = forest.ancestry(sample.leaf);
        let node = frames.find(|&node| forest.caller(node) == forest.unknown)?;
        // Every `external` is called through one stub, so we want the primitive's callers.
        let primitive = (is_wait && graph.is_c_call(graph.of_node(forest, node)))
            .then(|| forest.ancestry(sample.leaf).take_while(|&inner| inner != node).last());
        let function = graph.of_node(forest, primitive.flatten().unwrap_or(node));
        Some(WithoutCallers { index, node, function })
    };
    let timelines: Vec<Vec<WithoutCallers>> =
        timelines.values().map(|timeline| timeline.iter().filter_map(bare).collect()).collect();
    let sampled = timelines
        .iter()
        .flatten()
        .map(|bare| (bare.function, forest.site(bare.node), samples[bare.index].tag.count));
    let evidence = Evidence::new(graph, sampled);
    for timeline in &timelines {
        let functions: Vec<FunctionId> = timeline.iter().map(|bare| bare.function).collect();
        let chains = chains(&evidence, &functions, *is_in_order);
        let is_ocaml: Vec<bool> =
            functions.iter().map(|&function| *is_in_order && graph.is_ocaml(function)).collect();
        for ((bare, chain), context) in
            timeline.iter().zip(&chains).zip(contexts(&chains, &is_ocaml))
        {
            if !chain.links.is_empty() || !context.is_empty() {
                attach(&mut samples[bare.index], *bare, chain, context, forest);
            }
        }
    }
}

/// For each chain that is not whole, the outer frames that the whole ones around it all share.
/// Time in C does not count towards the distance, since the OCaml stack stands still meanwhile.
fn contexts<'a>(chains: &'a [Arc<Chain>], is_ocaml: &[bool]) -> Vec<&'a [Link]> {
    let ocaml_samples_so_far: Vec<usize> = (is_ocaml.iter())
        .scan(0, |count, &is_ocaml| {
            *count += usize::from(is_ocaml);
            Some(*count)
        })
        .collect();
    let whole: Vec<usize> =
        (0..chains.len()).filter(|&at| chains[at].is_whole && is_ocaml[at]).collect();
    let context = |at: usize| {
        let next = whole.partition_point(|&other| other < at);
        let around = whole
            .get(next.checked_sub(AGREEING)?..next + AGREEING)
            .filter(|_| !chains[at].is_whole)?;
        let first = &chains[around[0]].links;
        let shared = |&other: &usize| {
            let pairs = first.iter().rev().zip(chains[other].links.iter().rev());
            pairs.take_while(|(ours, theirs)| ours.function == theirs.function).count()
        };
        let context = &first[first.len() - around.iter().map(shared).min()?..];
        let innermost = context.iter().position(|link| link.function.is_some())?;
        let [start, end] = [around[0], around[around.len() - 1]].map(|at| ocaml_samples_so_far[at]);
        (end - start <= MAX_SPAN).then_some(&context[innermost..])
    };
    (0..chains.len()).map(|at| context(at).unwrap_or_default()).collect()
}

fn attach(
    sample: &mut Collected,
    bare: WithoutCallers,
    chain: &Chain,
    context: &[Link],
    forest: &mut Forest,
) {
    let root = if chain.is_whole || !context.is_empty() { NodeId::ROOT } else { forest.unknown };
    // Where the context has our own outermost function, the two meet without a gap.
    let outermost = chain.links.last().and_then(|link| link.function).unwrap_or(bare.function);
    let meeting = context.iter().position(|link| link.function == Some(outermost));
    let context = &context[meeting.map_or(0, |at| at + 1)..];
    let gap = (meeting.is_none() && !context.is_empty()).then_some(Site::Marker(Marker::Gap));
    let callers = context
        .iter()
        .rev()
        .map(|link| link.site)
        .chain(gap)
        .chain(chain.links.iter().rev().map(|link| link.site));
    let own: Vec<NodeId> =
        forest.ancestry(sample.leaf).take_while(|&node| node != forest.unknown).collect();
    let last_observed =
        if sample.last_observed == NodeId::ROOT { bare.node } else { sample.last_observed };
    sample.leaf = callers.fold(root, |caller, site| forest.child(caller, site.into()));
    for node in own.into_iter().rev() {
        sample.leaf = forest.child(sample.leaf, forest.site(node).into());
        if node == last_observed {
            sample.last_observed = sample.leaf;
        }
    }
}
