//! Choosing the one event that a profile is made of. Unlike events are never added up.

use profile::Event;

use crate::Error;
use crate::collect::Collector;

/// Whether samples of this event can be dropped unread.
pub(crate) fn is_unwanted(event: &Event, wanted: Option<&str>) -> bool {
    wanted.is_some_and(|wanted| !event.answers_to(wanted))
}

/// The index of the event to show. The warning says which others there were.
pub(crate) fn choose(
    events: &[Event],
    wanted: Option<&str>,
    collector: &Collector,
) -> Result<(u32, Option<String>), Error> {
    let mut counts = vec![0_u64; events.len()];
    for sample in &collector.samples {
        counts[sample.tag.event as usize] += sample.tag.count;
    }
    let mut candidates: Vec<usize> = (0..events.len())
        .filter(|&event| counts[event] > 0 && !is_unwanted(&events[event], wanted))
        .collect();
    if let Some(wanted) = wanted {
        if candidates.iter().any(|&event| events[event].name == wanted) {
            candidates.retain(|&event| events[event].name == wanted);
        }
        if candidates.len() != 1 {
            let present = events.iter().map(|event| format!("{:?}", event.name)).collect();
            return Err(Error::Event { wanted: wanted.into(), present });
        }
    }
    let (&chosen, others) = candidates.split_first().ok_or(Error::NoSamples)?;
    let others: Vec<String> = others
        .iter()
        .map(|&event| format!("{} ({} samples)", events[event].name, counts[event]))
        .collect();
    let warning = (!others.is_empty()).then(|| {
        format!(
            "showing {}; left out {}. Choose with --event",
            events[chosen].name,
            others.join(", ")
        )
    });
    Ok((chosen as u32, warning))
}
