//! The last line of a run: how well the stacks are known, and what would mend them.

use output::text::{evidence, percent, samples};
use profile::Profile;
use stacks::{Loaded, Shortfall};

/// Below this share of observed stacks, the line says how to do better.
const GOOD_ENOUGH_PERCENT: f64 = 95.0;

/// The shares alone.
pub(crate) fn shares(profile: &Profile) -> String {
    let samples = samples(profile.sample_count(), profile.event().unit);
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
