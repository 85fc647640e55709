//! Estimating the callers that samples do not hold. `docs/estimates.md` says how, and how well.

mod borrow;
mod chances;
pub(crate) mod collect;
mod evidence;
pub(crate) mod forest;
mod graph;
mod infer;
mod neighbours;
mod routes;

use graph::Graph;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::Options;
use crate::estimate::collect::Collector;
use crate::replay::modules::Modules;

/// The indices of each thread's samples, in order.
type Timelines = IndexMap<u32, Vec<usize>, FxBuildHasher>;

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
        borrow::graft_fragments(collector, &timelines, &mut graph);
        infer::add_callers(collector, &timelines, &graph);
    }
    collector.samples.retain(|sample| sample.tag.event == event);
}
