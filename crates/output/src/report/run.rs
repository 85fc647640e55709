//! What a report says of the runs, and of the measures that it does not show.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use profile::{Exit, Measure, Outcome, Profile, Run, Unit};

use crate::text::{amount, count};

/// The start as RFC 3339 has it, in UTC.
pub(super) fn start(run: &Run) -> Option<String> {
    let since_1970 = Duration::from_nanos(run.start_nanoseconds()?);
    Some(humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_1970).to_string())
}

pub(super) fn nanoseconds(time: Option<Duration>) -> Option<u64> {
    time?.as_nanos().try_into().ok()
}

/// A heading and a text for each thing that is known. Several runs are summed up.
pub(crate) fn facts(profile: &Profile) -> Vec<(&'static str, String)> {
    let (runs, whole) = (&profile.runs, Run::summary(&profile.runs));
    let is_several = runs.len() > 1;
    let words: Vec<Cow<'_, str>> = whole.command_line.iter().map(|word| quoted(word)).collect();
    let started = start(&whole).map(|start| {
        format!("{start}{}", if whole.is_start_estimated { " (an estimate)" } else { "" })
    });
    let time =
        |time, what| Some(format!("{} {what}", amount(nanoseconds(time)?, Unit::Nanoseconds)));
    let times = [time(whole.elapsed, "elapsed"), time(whole.processor_time, "on the processor")];
    let times: Vec<String> = times.into_iter().flatten().collect();
    let has_failed = |run: &&Run| run.exit.is_some_and(|exit| exit != Exit::Status(0));
    let exit = match (whole.exit, runs.iter().filter(has_failed).count() as u64) {
        (Some(Exit::Status(status)), _) => format!("status {status}"),
        (Some(Exit::Signal(signal)), _) => format!("signal {signal}"),
        (None, 0) => String::new(),
        (None, failed) => format!("{} of the runs failed", count(failed)),
    };
    let is_listed = |it: &&Measure| !matches!(Outcome::of(&it.event), Some(Outcome::Lived(_)));
    let others = profile.measures()[1..].iter().filter(is_listed).map(|measure| {
        format!("{} ({})", measure.event.name, amount(measure.total_weight(), measure.event.unit))
    });
    let others: Vec<String> = others.collect();
    let mut facts = vec![
        ("runs", if is_several { count(runs.len() as u64) } else { String::new() }),
        ("command", words.join(" ")),
        (if is_several { "first started" } else { "started" }, started.unwrap_or_default()),
        (if is_several { "total time" } else { "time" }, times.join(", ")),
        ("exit", exit),
        ("OCaml", whole.compiler.clone().unwrap_or_default()),
        ("approximate", whole.approximate.clone().unwrap_or_default()),
        ("for --event", others.join(", ")),
    ];
    facts.retain(|(_, text)| !text.is_empty());
    facts
}

/// The word as a shell needs it, so that the arguments can be told apart.
fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}
