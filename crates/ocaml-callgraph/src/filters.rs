//! The options that narrow a profile, which are the same for every command.

use anyhow::{Result, bail};
use clap::Args;
use profile::{FunctionId, Profile, Sample, Thread};
use regex::Regex;

use crate::messages::Messages;

/// How many of the values that are there a message offers.
const OFFERED: usize = 8;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filters {
    /// Keep only the samples with a matching function on their stack
    #[arg(long, value_name = "REGEX")]
    focus: Option<Regex>,
    /// Drop the samples with a matching function on their stack
    #[arg(long, value_name = "REGEX")]
    ignore: Option<Regex>,
    /// Take matching functions out of the stacks; their own time goes to their callers
    #[arg(long, value_name = "REGEX")]
    hide: Option<Regex>,
    /// Take the repeated turns out of each recursion, direct or mutual
    #[arg(long)]
    fold_recursion: bool,
    /// Keep only these processes
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Keep only these threads
    #[arg(long, value_delimiter = ',')]
    tid: Vec<u32>,
    /// Keep only the threads with these names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    comm: Vec<String>,
    /// Keep only this span, in seconds as `perf script` prints them, or with + from the first
    /// sample; either end may be empty
    #[arg(long, value_name = "FROM,TO", value_parser = parse_span)]
    time: Option<[Option<Moment>; 2]>,
}

#[derive(Clone, Copy, Debug)]
struct Moment {
    nanoseconds: u64,
    is_relative: bool,
}

fn parse_span(text: &str) -> Result<[Option<Moment>; 2], String> {
    let moment = |text: &str| match text.trim().parse::<f64>() {
        _ if text.trim().is_empty() => Some(None),
        Ok(seconds) if seconds >= 0.0 => Some(Some(Moment {
            nanoseconds: (seconds * 1e9).round() as u64,
            is_relative: text.trim().starts_with('+'),
        })),
        _ => None,
    };
    let span = text.split_once(',').and_then(|(from, to)| Some([moment(from)?, moment(to)?]));
    span.ok_or("give two times in seconds, such as 5512.5,5514 or +1,+2.5".into())
}

/// As in pprof, a pattern may match a function's name or its file.
fn matcher(profile: &Profile, pattern: &Regex) -> impl Fn(FunctionId) -> bool + use<> {
    let is_match = |id| {
        pattern.is_match(&profile.label(id))
            || Some(&profile.function(id).file)
                .is_some_and(|f| !f.is_empty() && pattern.is_match(f))
    };
    let matches: Vec<bool> = profile.function_ids().map(is_match).collect();
    move |id| matches[id.index()]
}

fn is_in_any_sample(profile: &Profile, stacks: &[bool]) -> bool {
    profile.samples().iter().any(|sample| stacks[sample.stack.index()])
}

/// The functions whose names `--function` matches, in order.
pub(crate) fn functions(profile: &Profile, pattern: &Regex) -> Result<Vec<FunctionId>> {
    let found: Vec<FunctionId> =
        profile.function_ids().filter(|&id| pattern.is_match(&profile.label(id))).collect();
    if !is_in_any_sample(profile, &profile.stacks_with(|id| found.binary_search(&id).is_ok())) {
        bail!(
            "--function {pattern} matches no sampled function; `ocaml-callgraph report` lists them. Write ( as \\("
        );
    }
    Ok(found)
}

fn keep_threads<T: PartialEq + ToString>(
    profile: &mut Profile,
    option: &str,
    wanted: &[T],
    of: impl Fn(&Thread) -> Option<T>,
) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let is_wanted = |sample: &&Sample| {
        of(profile.thread(sample.thread)).is_some_and(|value| wanted.contains(&value))
    };
    let kept: Vec<Sample> = profile.samples().iter().filter(is_wanted).copied().collect();
    if kept.is_empty() {
        let values = profile
            .samples()
            .iter()
            .filter_map(|sample| Some(of(profile.thread(sample.thread))?.to_string()));
        let present: Vec<String> = values
            .collect::<std::collections::BTreeSet<String>>()
            .into_iter()
            .take(OFFERED)
            .collect();
        bail!(
            "{option} matches no sample; the input has {}",
            if present.is_empty() { "no such column".into() } else { present.join(", ") }
        );
    }
    *profile.samples_mut() = kept;
    Ok(())
}

impl Filters {
    pub(crate) fn apply(&self, profile: &mut Profile, messages: &Messages) -> Result<()> {
        self.keep_span(profile)?;
        // By default `perf script` prints one id, which for a main thread is both.
        keep_threads(profile, "--pid", &self.pid, |thread| thread.pid.or(thread.tid))?;
        keep_threads(profile, "--tid", &self.tid, |thread| thread.tid)?;
        keep_threads(profile, "--comm", &self.comm, |thread| Some(thread.command.clone()))?;
        for (option, pattern) in
            [("--focus", &self.focus), ("--ignore", &self.ignore), ("--hide", &self.hide)]
        {
            let Some(pattern) = pattern else { continue };
            let is_match = matcher(profile, pattern);
            let has_match = profile.stacks_with(&is_match);
            if !is_in_any_sample(profile, &has_match) {
                let message = format!(
                    "{option} {pattern} matches no sampled function; `ocaml-callgraph report` lists them"
                );
                if option == "--focus" {
                    bail!(message);
                }
                messages.warn(&message);
            }
            match option {
                "--hide" => profile.hide(is_match),
                _ => profile
                    .samples_mut()
                    .retain(|sample| has_match[sample.stack.index()] == (option == "--focus")),
            }
            if profile.samples().is_empty() {
                bail!("{option} {pattern} leaves no samples; make it narrower");
            }
        }
        if self.fold_recursion {
            profile.fold_recursion();
        }
        Ok(())
    }

    fn keep_span(&self, profile: &mut Profile) -> Result<()> {
        let Some(span) = self.time else { return Ok(()) };
        let times = profile.samples().iter().map(|sample| sample.time);
        let (first, last) = (times.clone().min().unwrap_or(0), times.max().unwrap_or(0));
        if last == 0 {
            bail!("--time needs times, which this input lacks; use it on the perf.data");
        }
        let [from, to] = span.map(|end| {
            end.map(|moment| {
                moment.nanoseconds.saturating_add(if moment.is_relative { first } else { 0 })
            })
        });
        profile
            .samples_mut()
            .retain(|sample| (from.unwrap_or(0)..=to.unwrap_or(u64::MAX)).contains(&sample.time));
        if profile.samples().is_empty() {
            let [first, last] = [first, last].map(|time| time as f64 / 1e9);
            bail!(
                "--time matches no sample; they run from {first:.6} to {last:.6}, and +0,+1 is their first second"
            );
        }
        Ok(())
    }
}
