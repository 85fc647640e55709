//! The options that narrow a profile, which are the same for every command.

use anyhow::{Result, anyhow};
use clap::Args;
use output::text::amount;
use profile::{
    Filter, FunctionId, Moment, NamePattern, Pattern, Problem, Profile, ThreadField, Unit,
};

use crate::messages::Messages;

/// When no thread matches, the message lists at most this many of the input's values.
const MAX_LISTED_VALUES: usize = 8;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filters {
    /// Keep only the samples with a matching function on their stack
    #[arg(long, value_name = "REGEX")]
    focus: Option<NamePattern>,
    /// Drop the samples with a matching function on their stack
    #[arg(long, value_name = "REGEX")]
    ignore: Option<NamePattern>,
    /// Take matching functions out of the stacks; their own time goes to their callers
    #[arg(long, value_name = "REGEX")]
    hide: Option<NamePattern>,
    #[command(flatten)]
    pub(crate) own: OwnCode,
    /// Take the repeated cycles out of each recursion, direct or mutual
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

#[derive(Clone, Debug, Args)]
pub(crate) struct OwnCode {
    /// Show only your own code, charged with all other code that it calls
    #[arg(long)]
    pub(crate) only_own: bool,
    /// Your own code is the functions, files and libraries that match [default: your dune project,
    /// else all that is not installed]
    #[arg(long, value_name = "REGEX")]
    own: Option<NamePattern>,
}

impl OwnCode {
    /// Applies `--own`, and if `narrows`, `--only-own` too.
    pub(crate) fn apply(
        &self,
        profile: &mut Profile,
        narrows: bool,
        messages: &Messages,
    ) -> Result<()> {
        let patterns = Vec::from_iter(self.own.as_ref().map(|own| (Pattern::Own, own)));
        apply(
            &Filter { patterns, only_own: narrows && self.only_own, ..Filter::default() },
            profile,
            messages,
        )
    }
}

fn apply(filter: &Filter<'_>, profile: &mut Profile, messages: &Messages) -> Result<()> {
    let result = profile.filter(filter, |problem| messages.warn(&describe(problem)));
    result.map_err(|problem| anyhow!(describe(problem)))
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

/// The functions whose names `--function` matches, in the order of their ids.
pub(crate) fn functions(profile: &Profile, pattern: &NamePattern) -> Result<Vec<FunctionId>> {
    profile
        .functions_matching(pattern)
        .ok_or_else(|| anyhow!(no_function("--function", &pattern.to_string())))
}

fn no_function(option: &str, text: &str) -> String {
    let Ok(pattern) = text.parse::<NamePattern>();
    let syntax = pattern.syntax_error().map(ToString::to_string);
    let reason = syntax.as_deref().and_then(|message| message.lines().last());
    let reason = match reason {
        Some(reason) => format!(", and is no regular expression ({reason})"),
        None if text.starts_with('[') && text.ends_with(']') => {
            " (text in brackets is taken as a name; put a class of letters in parentheses)".into()
        }
        None => String::new(),
    };
    format!(
        "{option} {text} matches no sampled function{reason}; `ocaml-callgraph report` with the same filters lists them"
    )
}

impl Filters {
    pub(crate) fn apply(&self, profile: &mut Profile, messages: &Messages) -> Result<()> {
        let as_text = |ids: &[u32]| ids.iter().map(u32::to_string).collect();
        let patterns = [
            (Pattern::Own, &self.own.own),
            (Pattern::Focus, &self.focus),
            (Pattern::Ignore, &self.ignore),
            (Pattern::Hide, &self.hide),
        ];
        let patterns =
            patterns.into_iter().filter_map(|(kind, regex)| Some((kind, regex.as_ref()?)));
        let filter = Filter {
            time: self.time,
            threads: vec![
                (ThreadField::Pid, as_text(&self.pid)),
                (ThreadField::Tid, as_text(&self.tid)),
                (ThreadField::Command, self.comm.clone()),
            ],
            patterns: patterns.collect(),
            only_own: self.own.only_own,
            fold_recursion: self.fold_recursion,
        };
        apply(&filter, profile, messages)
    }
}

fn describe(problem: Problem) -> String {
    let option = |pattern| match pattern {
        Pattern::Own => "--own",
        Pattern::Focus => "--focus",
        Pattern::Ignore => "--ignore",
        Pattern::Hide => "--hide",
    };
    match problem {
        Problem::NoTimes => {
            "--time needs times, which this input lacks; use it on the perf.data, or record again"
                .into()
        }
        Problem::Untimed(samples) => {
            format!("--time leaves out {} with no time", amount(samples, Unit::Samples))
        }
        Problem::CoarseTimes(resolution) => format!(
            "times are only kept to within {}, so the ends of --time may be off by that much; choose a longer span",
            amount(resolution, Unit::Nanoseconds)
        ),
        Problem::EmptySpan(first, last) => {
            let [first, last] = [first, last].map(|time| time as f64 / 1e9);
            format!(
                "--time matches no sample; they run from {first:.6} to {last:.6}, and +0,+1 is their first second"
            )
        }
        Problem::NoThread(field, present) => {
            let option = match field {
                ThreadField::Pid => "--pid",
                ThreadField::Tid => "--tid",
                ThreadField::Command => "--comm",
            };
            let present: Vec<String> = present.into_iter().take(MAX_LISTED_VALUES).collect();
            let present =
                if present.is_empty() { "no such column".into() } else { present.join(", ") };
            format!("{option} matches no sample; the input has {present}")
        }
        Problem::NoFunction(pattern, text) => no_function(option(pattern), &text),
        Problem::NoSuchBlocks(measure) => format!(
            "none of the blocks that the filters leave is in `{measure}`; --event allocation shows them"
        ),
        Problem::NothingOwn => {
            "--only-own finds no sampled function of yours; say which are with --own REGEX".into()
        }
        Problem::NothingLeft(pattern, regex) => {
            format!("{} {regex} leaves no samples; make it narrower", option(pattern))
        }
    }
}
