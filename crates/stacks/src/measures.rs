//! Which of a source's events become the profile's measures. Only events that cannot overlap are added up.

use profile::{Event, Outcome, Profile};

use crate::estimate::collect::Collector;
use crate::{Error, Options};

/// Whether `--event` names this event, or is not given.
pub(crate) fn is_chosen(event: &Event, options: &Options) -> bool {
    let is_its_part = |wanted| *event == Event::wall() && Event::runtime_idle().answers_to(wanted);
    options.event.as_ref().is_none_or(|wanted| event.answers_to(wanted) || is_its_part(wanted))
}

/// Splits the helper threads' idle time from `wall`, and shows it if `--event` names it.
pub(crate) fn set_idle_aside(profile: &mut Profile, options: &Options) -> Result<(), Error> {
    profile.set_idle_helpers_aside();
    let idle = Event::runtime_idle();
    if options.event.as_ref() == Some(&idle.name) && *profile.event() == Event::wall() {
        let events = profile.measures().iter().map(|measure| &measure.event);
        let present = events.clone().map(|event| format!("{:?}", event.name)).collect();
        let index = { events }.position(|event| *event == idle);
        profile.show(index.ok_or(Error::Event { wanted: idle.name, present })?);
    }
    Ok(())
}

/// The indices of the events that are measures, with the one to show first, and a warning if there
/// was a choice. Of events that are parts of one measure, the first gets its name and all its samples.
pub(crate) fn choose(
    events: &mut [Event],
    options: &Options,
    collector: &mut Collector,
) -> Result<(Vec<u32>, Option<String>), Error> {
    let others = events.iter().filter(|event| !is_chosen(event, options));
    let present: Vec<String> = others.map(|event| format!("{:?}", event.name)).collect();
    let is_named = |event: &Event| Some(&event.name) == options.event.as_ref();
    let measure_of = join_parts(events, is_named);
    let mut counts = vec![0_u64; events.len()];
    for sample in &mut collector.samples {
        sample.tag.event = measure_of[sample.tag.event as usize] as u32;
        counts[sample.tag.event as usize] += sample.tag.count;
    }
    // That no block had an outcome is a result too, as is an idle program's lack of processor time.
    // Neither must drop its measure from a merge.
    let is_outcome = |event: usize| events.len() > 1 && Outcome::of(&events[event]).is_some();
    let is_wall = |event: &Event| *event == Event::wall();
    let has_wall = events.iter().any(is_wall);
    let may_be_empty = |it: usize| is_outcome(it) || has_wall && events[it].is_processor_clock();
    let mut kept =
        Vec::from_iter((0..events.len()).filter(|&it| counts[it] > 0 || may_be_empty(it)));
    let rank = |event: &Event| (!is_named(event), !is_chosen(event, options), !is_wall(event));
    kept.sort_by_key(|&event| (counts[event] == 0, rank(&events[event])));
    let shown = kept
        .first()
        .filter(|&&event| counts[event] > 0)
        .map(|&event| &events[event])
        .filter(|event| is_chosen(event, options));
    let shown = shown.ok_or_else(|| match options.event.clone() {
        Some(wanted) => Error::Event { wanted, present },
        None => Error::NoSamples,
    })?;
    if is_named(shown) && !options.keeps_all_events {
        kept.truncate(1);
    }
    let describe = |&event: &usize| format!("{} ({} samples)", events[event].name, counts[event]);
    let others: Vec<String> = kept[1..].iter().map(describe).collect();
    // `wall` is made of the other events, and a report gives all outcomes, so these leave none out.
    let is_whole = is_wall(shown) || is_outcome(kept[0]);
    let warning = (!others.is_empty() && !options.keeps_all_events && !is_whole).then(|| {
        format!("showing {}; left out {}. Choose with --event", shown.name, others.join(", "))
    });
    Ok((kept.into_iter().map(|event| event as u32).collect(), warning))
}

/// For each event, the first of the parts that it makes one measure with, as `cycles:u` does with
/// `cycles:k`. That one is renamed after the whole.
fn join_parts(events: &mut [Event], stays_apart: impl Fn(&Event) -> bool) -> Vec<usize> {
    /// No processor has more kinds of core and levels of privilege, and the search is quadratic.
    const MAX_JOINED: usize = 256;
    let mut measure_of: Vec<usize> = (0..events.len()).collect();
    let mut measures: Vec<Vec<usize>> = Vec::new();
    for event in (0..events.len().min(MAX_JOINED)).filter(|&event| !stays_apart(&events[event])) {
        let is_apart = |&part: &usize| events[part].complements(&events[event]);
        match measures.iter_mut().find(|parts| parts.iter().all(is_apart)) {
            Some(parts) => {
                measure_of[event] = parts[0];
                parts.push(event);
            }
            None => measures.push(vec![event]),
        }
    }
    for parts in measures.into_iter().filter(|parts| parts.len() > 1) {
        events[parts[0]] = Event::whole(&Vec::from_iter(parts.iter().map(|&part| &events[part])));
    }
    measure_of
}
