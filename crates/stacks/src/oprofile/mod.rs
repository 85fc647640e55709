//! From an oprofile report to a profile. A report has no stacks, so every caller is an estimate:
//! from its arcs where they are true, and otherwise from the binary.

mod arcs;
mod symbols;

use arcs::Arcs;
use input::opreport::Opreport;
use profile::{Estimated, Event};
use symbols::Placed;

use crate::estimate::collect::{Collector, Tag};
use crate::naming::sites::Sources;
use crate::naming::symbolize;
use crate::replay::modules::Modules;
use crate::unwind::trace::Frame;
use crate::{Error, Loaded, Options, events};

/// The profile of a report.
pub(crate) fn from_opreport(report: &Opreport, options: &Options) -> Result<Loaded, Error> {
    let events: Vec<Event> = report.events.iter().map(|name| Event::new(name, false)).collect();
    let mut modules = Modules::new(options);
    let placed = Placed::find(report, &mut modules, options);
    modules.disprove(
        report
            .samples
            .iter()
            .filter(|s| s.address.is_some())
            .map(|samples| placed.sampled(samples, &modules)),
    );
    let mut arcs = Arcs::new(report, &placed, &modules, options);
    let mut collector = Collector::new(options);
    collector.is_in_order = false;
    for samples in &report.samples {
        let leaf = placed.sampled(samples, &modules);
        arcs.spread(samples, |callers, end, count| {
            let frames: Vec<Frame> =
                [leaf].iter().chain(callers).map(|&site| site.into()).collect();
            let tag = Tag {
                memory: None,
                thread: samples.class.thread,
                event: samples.class.event,
                time: 0,
                weight: count,
                count,
            };
            collector.add(
                tag,
                &frames,
                end,
                if callers.is_empty() { Estimated::NONE } else { Estimated::beyond(1) },
            );
        });
    }
    let (event, other_events) = events::choose(&events, options.event.as_deref(), &mut collector)?;
    let sources = Sources {
        modules: &modules,
        kernel: None,
        printed: &placed.printed,
        threads: &report.threads,
    };
    let profile = symbolize::to_profile(&mut collector, &events, event, &sources, options);
    let warnings =
        report.warnings.iter().cloned().chain(other_events).chain(modules.warnings()).collect();
    let shortfall = crate::Shortfall { no_callers: profile.total_weight(), ..Default::default() };
    Ok(Loaded {
        profile,
        shortfall,
        lacks_program: modules.lacks_program() && report.arcs.is_empty(),
        warnings,
    })
}
