//! Which of a source's events become the profile's measures. Unlike events are never added up.

use profile::Event;

use crate::estimate::collect::Collector;
use crate::{Error, Options};

/// Whether `--event` names this event, or is not given.
pub(crate) fn is_chosen(event: &Event, options: &Options) -> bool {
    options.event.as_ref().is_none_or(|wanted| event.answers_to(wanted))
}

/// The indices of the events that are measures, with the one to show first, and a warning if there
/// was a choice. The samples of an event that is only a part of another are given to that one.
pub(crate) fn choose(
    events: &[Event],
    options: &Options,
    collector: &mut Collector,
) -> Result<(Vec<u32>, Option<String>), Error> {
    let mut counts = vec![0_u64; events.len()];
    for sample in &collector.samples {
        counts[sample.tag.event as usize] += sample.tag.count;
    }
    let sampled = (0..events.len()).filter(|&event| counts[event] > 0);
    let (mut candidates, unchosen): (Vec<usize>, Vec<usize>) =
        sampled.partition(|&event| is_chosen(&events[event], options));
    if let Some(wanted) = options.event.as_deref() {
        if candidates.iter().any(|&event| events[event].name == wanted) {
            candidates.retain(|&event| events[event].name == wanted);
        }
        if candidates.is_empty() {
            let present = events.iter().map(|event| format!("{:?}", event.name)).collect();
            return Err(Error::Event { wanted: wanted.into(), present });
        }
    }
    let &shown = candidates.first().ok_or(Error::NoSamples)?;
    candidates.extend(unchosen.into_iter().filter(|&event| !events[event].is_like(&events[shown])));
    // `cycles:u` and `cycles:k` are parts of one measure, which has the index of the first.
    let are_parts = |a: usize, b: usize| {
        a == b
            || events[a].is_like(&events[b])
                && ![a, b].iter().any(|&it| events[it].name.contains('='))
    };
    let measure_of: Vec<usize> = (0..events.len())
        .map(|event| {
            let first = candidates.iter().copied().find(|&first| are_parts(first, event));
            first.filter(|_| candidates.contains(&event)).unwrap_or(event)
        })
        .collect();
    for sample in &mut collector.samples {
        sample.tag.event = measure_of[sample.tag.event as usize] as u32;
    }
    let (parts, others): (Vec<usize>, Vec<usize>) =
        candidates.iter().partition(|&&event| measure_of[event] == shown);
    let parts: Vec<&str> = parts.iter().map(|&event| events[event].name.as_str()).collect();
    let others: Vec<String> = others
        .iter()
        .filter(|_| !options.keeps_all_events)
        .map(|&event| format!("{} ({} samples)", events[event].name, counts[event]))
        .collect();
    let left_out =
        if others.is_empty() { String::new() } else { format!("; left out {}", others.join(", ")) };
    let warning = (parts.len() + others.len() > 1)
        .then(|| format!("showing {}{left_out}. Choose with --event", parts.join(" and ")));
    candidates.retain(|&event| measure_of[event] == event);
    Ok((candidates.into_iter().map(|event| event as u32).collect(), warning))
}
