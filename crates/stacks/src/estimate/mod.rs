//! Estimating the callers that samples do not hold. `docs/estimates.md` says how, and how well.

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

use crate::Options;
use crate::estimate::collect::Collector;
use crate::replay::modules::Modules;

/// Gives the samples of `event` their estimated callers, and drops all other samples.
pub(crate) fn complete(
    collector: &mut Collector,
    event: u32,
    modules: &Modules,
    options: &Options,
) {
    if !options.exact_only {
        let mut timelines = Timelines::default();
        for (index, sample) in
            collector.samples.iter().enumerate().filter(|(_, s)| s.tag.event == event)
        {
            timelines.entry(sample.tag.thread).or_default().push(index);
        }
        let mut graph = Graph::new(modules, &collector.forest);
        graft::graft_fragments(collector, &timelines, &mut graph);
        infer::add_callers(collector, &timelines, &graph);
    }
    collector.samples.retain(|sample| sample.tag.event == event);
}
