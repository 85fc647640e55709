//! The last lines of a run: what the profile covers, how well the stacks are known, and what would mend them.

use output::text::{amount, duration, evidence, percent, samples, share};
use profile::{Coverage, Event, Profile, UnderLwt};
use stacks::{Loaded, Shortfall};

/// Below this share of observed stacks, the line says how to do better.
const GOOD_ENOUGH_PERCENT: f64 = 95.0;

/// For a profile of time, what it covers or leaves out.
pub(crate) fn coverage(profile: &Profile) -> Option<String> {
    if *profile.event() == Event::wall() {
        let idle = profile.measures().iter().find(|it| it.event == Event::runtime_idle())?;
        return Some(format!(
            "left out {} in which the runtime's tick and backup threads were idle; --event {} shows it",
            amount(idle.total_weight(), idle.event.unit),
            idle.event.name
        ));
    }
    let Coverage { processor_time, is_estimated, elapsed } = profile.coverage()?;
    let has_wall = profile.measures().iter().any(|measure| measure.event == Event::wall());
    let counts_kernel = profile.event().has_levels_of(&Event::default());
    let hint = match (2 * processor_time < elapsed).then_some((has_wall, counts_kernel)) {
        None => "",
        Some((true, _)) => "; the rest was waiting, which `--event wall` shows",
        Some((_, true)) => "; the rest was waiting, which `ocaml-callgraph record --wall` shows",
        Some(_) => {
            "; the rest was waiting or in the kernel, which `ocaml-callgraph record --wall` shows"
        }
    };
    let about = if is_estimated { "about " } else { "" };
    let [used, elapsed] = [processor_time, elapsed].map(duration);
    Some(format!("this covers {about}{used} of processor time in {elapsed} elapsed{hint}"))
}

/// For an Lwt program, how many callbacks have their waiters, or else how to get those. `was_asked`
/// says that we know the recording to have looked for them.
pub(crate) fn awaits(profile: &Profile, was_asked: bool) -> Option<String> {
    let under = profile.under_lwt().filter(|_| !profile.event().is_snapshot());
    match under {
        Some(UnderLwt { followed: followed @ 1.., physical, .. }) => Some(format!(
            "of the weight in Lwt's callbacks, {} is under what awaits it, and {} keeps its physical stack",
            share(followed, followed + physical),
            share(physical, followed + physical)
        )),
        // What stays alive may have been made outside the callbacks that were followed.
        _ if was_asked && profile.has_fates() => None,
        _ if was_asked => Some("--awaits found no callback of Lwt's to follow, so all stacks are the physical ones".into()),
        Some(UnderLwt { all, .. }) if 2 * all > profile.total_weight() => {
            Some("most of this is under Lwt's loop; `ocaml-callgraph record --awaits` shows on whose behalf it runs".into())
        }
        _ => None,
    }
}

/// The shares alone.
pub(crate) fn shares(profile: &Profile) -> String {
    let samples = samples(profile.sample_count(), profile.event());
    if profile.event().is_snapshot() {
        let why = profile.runs.iter().find_map(|run| run.approximate.as_deref());
        let quality =
            why.map_or("taken at a safe point".into(), |why| format!("approximate, since {why}"));
        return format!("{}: {quality}", samples.as_deref().unwrap_or("resident memory"));
    }
    format!("{}: {}", samples.as_deref().unwrap_or("stacks"), evidence(profile.shares()))
}

/// The shares, and when they are poor, the advice that would help most.
pub(crate) fn with_remedy(loaded: &Loaded) -> String {
    let profile = &loaded.profile;
    let is_poor =
        || percent(profile.shares().observed, profile.total_weight()) < GOOD_ENOUGH_PERCENT;
    match remedy(loaded).filter(|_| is_poor()) {
        Some(remedy) => format!("{}. {remedy}", shares(profile)),
        None => shares(profile),
    }
}

fn remedy(loaded: &Loaded) -> Option<&'static str> {
    let Shortfall { short_copy, past_any_copy, short_chain, other_stack, no_callers } =
        loaded.shortfall;
    let has_estimates = loaded.profile.samples().iter().any(|sample| !sample.estimated.is_empty());
    let remedies = [
        (
            other_stack,
            "On OCaml 5 perf copies only one of a thread's stacks; for exact ones use \
             `ocaml-callgraph record -- ./program`",
        ),
        (
            short_chain,
            "The recorded call chains end early; for whole stacks use `ocaml-callgraph record -- ./program`",
        ),
        (
            past_any_copy,
            "Stacks are longer than perf can copy, as in deep recursion or under Unix.read and Unix.write; \
             for whole ones use `ocaml-callgraph record -- ./program`",
        ),
        (
            short_copy,
            "Stacks were cut short; for whole ones use `perf record --call-graph dwarf,65528` and read its \
             perf.data, or at any depth, `ocaml-callgraph record`",
        ),
        (
            no_callers,
            match has_estimates {
                true => {
                    "The recording holds no true callers, so those shown are an estimate; for true ones \
                    use `perf record --call-graph dwarf`, or `ocaml-callgraph record`"
                }
                false => {
                    "The recording holds no true callers; for those use `perf record --call-graph dwarf`, \
                    or `ocaml-callgraph record`"
                }
            },
        ),
    ];
    let (weight, remedy) = remedies.into_iter().max_by_key(|&(weight, _)| weight)?;
    match weight {
        0 => None,
        _ if loaded.lacks_program => {
            Some("Without the recorded program nothing can be unwound: pass it with --binary")
        }
        _ => Some(remedy),
    }
}
