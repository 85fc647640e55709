//! When a closure was seen to run, and under which callers it can.
//!
//! An iterator calls the lambdas of all its callers from one place, and their frames are often of one
//! size. But a lambda that is only passed down runs below the function that made it. The code does not
//! show whether a closure is also stored, so we require that only if every sample of it agrees.

use profile::NodeId;
use rustc_hash::FxHashMap;

use super::collect::Collector;
use super::forest::Forest;
use super::graph::{FunctionId, Graph};
use crate::unwind::trace::Site;

/// We look for a closure's maker among so many of its callers.
const MAX_CALLERS: usize = 256;
/// So many of a closure's frames are checked for that.
const MAX_CHECKED: usize = 64;
/// A sample counts as a sighting of the closures among so many of its innermost frames.
const INNER_FRAMES: usize = 4;

/// The frames of which one must be among a closure's callers.
struct Origin {
    /// Each function that makes the closure, or if that ends in a tail call, each caller of that.
    functions: Vec<FunctionId>,
    /// Their very calls, or nothing if any call of theirs will do.
    calls: Vec<Site>,
}

#[derive(Default)]
pub(super) struct Closures {
    origins: FxHashMap<FunctionId, Origin>,
    /// The indices of the samples that were in each, in order.
    sightings: FxHashMap<FunctionId, Vec<usize>>,
}

impl Closures {
    pub(super) fn new(collector: &Collector, graph: &Graph<'_>) -> Closures {
        let forest = &collector.forest;
        let calls_closure: Vec<bool> =
            forest.sites.iter().map(|&site| graph.modules.calls_closure(site)).collect();
        let is_closure = |node: &NodeId| {
            let caller = forest.caller(*node);
            caller != NodeId::ROOT && calls_closure[forest.site_id(caller) as usize]
        };
        let mut frames: FxHashMap<FunctionId, Vec<NodeId>> = FxHashMap::default();
        let mut sightings: FxHashMap<FunctionId, Vec<usize>> = FxHashMap::default();
        for (index, sample) in collector.samples.iter().enumerate() {
            for node in forest.ancestry(sample.leaf).take(INNER_FRAMES).filter(is_closure) {
                let function = graph.of_node(forest, node);
                sightings.entry(function).or_default().push(index);
                frames.entry(function).or_default().push(forest.caller(node));
            }
        }
        let confirm = |(function, mut callers): (FunctionId, Vec<NodeId>)| {
            callers.sort_unstable();
            callers.dedup();
            let checked = || callers.iter().step_by(callers.len().div_ceil(MAX_CHECKED));
            let holds = |origin: &Origin| {
                checked().all(|&node| origin.may_be_above(node, forest, graph.functions_by_site()))
            };
            let exact = Origin::of(function, graph)?;
            let loose = Origin { functions: exact.functions.clone(), calls: Vec::new() };
            Some((function, [exact, loose].into_iter().find(holds)?))
        };
        Closures { origins: frames.into_iter().filter_map(confirm).collect(), sightings }
    }

    /// Whether `closure` can run below `caller`'s stack and the frames of `between`.
    pub(super) fn can_run(
        &self,
        closure: FunctionId,
        mut between: impl Iterator<Item = FunctionId>,
        caller: NodeId,
        (forest, functions): (&Forest, &[FunctionId]),
    ) -> bool {
        self.origins.get(&closure).is_none_or(|origin| {
            between.any(|function| origin.functions.contains(&function))
                || origin.may_be_above(caller, forest, functions)
        })
    }

    /// Takes a closure that no sample shows to run only below the code that makes it.
    pub(super) fn assume_passed_down(&mut self, closure: FunctionId, graph: &Graph<'_>) {
        if let std::collections::hash_map::Entry::Vacant(entry) = self.sightings.entry(closure) {
            entry.insert(Vec::new());
            let loose = |origin| (closure, Origin { calls: Vec::new(), ..origin });
            self.origins.extend(Origin::of(closure, graph).map(loose));
        }
    }

    /// How many samples lie between this one and the nearest that was in the closure.
    pub(super) fn distance(&self, closure: FunctionId, sample: usize) -> Option<usize> {
        let seen = self.sightings.get(&closure)?;
        let next = seen.partition_point(|&index| index < sample);
        let around = seen[next.saturating_sub(1)..].iter().take(2);
        around.map(|index| index.abs_diff(sample)).min()
    }
}

impl Origin {
    fn of(closure: FunctionId, graph: &Graph<'_>) -> Option<Origin> {
        let (module, image, code) = graph.searchable(closure)?;
        let callers =
            Some(image.callers(code)).filter(|it| it.calls.is_empty() && !it.has_hidden)?;
        let (mut functions, mut calls, mut has_all_calls) = (Vec::new(), Vec::new(), true);
        for load in callers.loads {
            let own = match image.next_call(load) {
                Some((_, Some(call))) => vec![call],
                Some((_, None)) => image.direct_callers(image.function_at(load - 1)?),
                None => Vec::new(),
            };
            has_all_calls &= !own.is_empty();
            let places = if own.is_empty() { &[load] } else { &own[..] };
            functions.extend(places.iter().map(|&at| graph.call_site(module, at).function));
            calls.extend(own.into_iter().map(|call| Site::Return(module, call)));
        }
        calls.retain(|_| has_all_calls);
        Some(Origin { functions, calls })
    }

    /// Whether the stack from `node` outwards has one of these frames, or is cut before we can tell.
    fn may_be_above(&self, node: NodeId, forest: &Forest, functions: &[FunctionId]) -> bool {
        forest.ancestry(node).enumerate().any(|(depth, node)| {
            depth == MAX_CALLERS
                || forest.is_open_end(node) && forest.caller(node) == forest.unknown
                || match self.calls.is_empty() {
                    true => self.functions.contains(&functions[forest.site_id(node) as usize]),
                    false => self.calls.contains(&forest.site(node)),
                }
        })
    }
}
