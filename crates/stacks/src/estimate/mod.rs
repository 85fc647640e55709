//! Estimating the callers that samples do not hold. `docs/estimates.md` says how, and how well.

pub(crate) mod arcs;
mod caller_probability;
mod closures;
pub(crate) mod collect;
mod evidence;
pub(crate) mod forest;
mod graft;
mod graph;
mod infer;
mod neighbours;
mod routes;
#[cfg(test)]
mod tests;
mod timelines;

use closures::Closures;
use graph::Graph;
use routes::RouteFinder;
use timelines::Timelines;

use crate::estimate::collect::Collector;
use crate::replay::modules::Modules;

/// Gives the samples of each of these measures their estimated callers.
pub(crate) fn complete(collector: &mut Collector, measures: &[u32], modules: &Modules) {
    if measures.is_empty() {
        return;
    }
    // The observed calls are listed once, so that no measure takes another's estimates for them.
    let mut graph = Graph::new(modules, &collector.forest);
    let has_fragments = !collector.fragments.is_empty();
    let mut finder = has_fragments
        .then(|| (RouteFinder::new(&collector.forest, &graph), Closures::new(collector, &graph)));
    for &measure in measures {
        let mut timelines = Timelines::default();
        for (index, sample) in collector.samples.iter().enumerate() {
            if sample.tag.event == measure {
                timelines.entry(sample.tag.thread).or_default().push(index);
            }
        }
        graph.add_new_sites(&collector.forest);
        if let Some((finder, closures)) = &mut finder {
            graft::graft_fragments(collector, &timelines, &mut graph, finder, closures);
        }
        infer::add_callers(collector, &timelines, &graph);
    }
}
