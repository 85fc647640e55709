//! Choosing the one event that a profile is made of. Unlike events are never added up.

use profile::Event;

use crate::Error;
use crate::estimate::collect::Collector;

/// Whether samples of this event can be dropped unread.
pub(crate) fn is_unwanted(event: &Event, wanted: Option<&str>) -> bool {
    wanted.is_some_and(|wanted| !event.answers_to(wanted))
}

/// The index of the event to show. The warning says which others there were.
pub(crate) fn choose(
    events: &[Event],
    wanted: Option<&str>,
    collector: &mut Collector,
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
        if candidates.is_empty() {
            let present = events.iter().map(|event| format!("{:?}", event.name)).collect();
            return Err(Error::Event { wanted: wanted.into(), present });
        }
    }
    let (&chosen, others) = candidates.split_first().ok_or(Error::NoSamples)?;
    // `cycles:u` and `cycles:k` are parts of one event.
    let is_part = |&other: &usize| {
        events[other].is_like(&events[chosen])
            && ![other, chosen].iter().any(|&event| events[event].name.contains('='))
    };
    let (parts, others): (Vec<usize>, Vec<usize>) = others.iter().copied().partition(is_part);
    for sample in
        collector.samples.iter_mut().filter(|sample| parts.contains(&(sample.tag.event as usize)))
    {
        sample.tag.event = chosen as u32;
    }
    let shown: Vec<&str> =
        [chosen].iter().chain(&parts).map(|&event| events[event].name.as_str()).collect();
    let others: Vec<String> = others
        .iter()
        .map(|&event| format!("{} ({} samples)", events[event].name, counts[event]))
        .collect();
    let left_out =
        if others.is_empty() { String::new() } else { format!("; left out {}", others.join(", ")) };
    let warning = (candidates.len() > 1)
        .then(|| format!("showing {}{left_out}. Choose with --event", shown.join(" and ")));
    Ok((chosen as u32, warning))
}
