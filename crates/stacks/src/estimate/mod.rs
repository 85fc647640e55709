//! Estimating the callers that samples do not hold. `docs/estimates.md` says how, and how well.

pub(crate) mod arcs;
mod caller_probability;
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

use graph::Graph;
use timelines::Timelines;

use crate::estimate::collect::Collector;
use crate::replay::modules::Modules;

/// Gives the samples of each of these measures their estimated callers.
pub(crate) fn complete(collector: &mut Collector, measures: &[u32], modules: &Modules) {
    // Every graph is made first, so that none takes another measure's estimates for observed calls.
    let graphs: Vec<_> = measures.iter().map(|_| Graph::new(modules, &collector.forest)).collect();
    for (&measure, mut graph) in measures.iter().zip(graphs) {
        let mut timelines = Timelines::default();
        for (index, sample) in collector.samples.iter().enumerate() {
            if sample.tag.event == measure {
                timelines.entry(sample.tag.thread).or_default().push(index);
            }
        }
        graft::graft_fragments(collector, &timelines, &mut graph);
        infer::add_callers(collector, &timelines, &graph);
    }
}
