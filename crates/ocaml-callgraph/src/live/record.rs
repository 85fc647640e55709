//! The `record` command. Standard output is the program's, so all that we say goes to standard error.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use output::text::percent;
use profile::Profile;
use record::{InProgress, Measure, Outcome, Settings};
use stacks::Loaded;

use super::every::Intervals;
use crate::arguments::{Record, SAVED_PROFILE};
use crate::messages::Messages;
use crate::outputs::Outputs;
use crate::{closing_line, commands, load};

/// The starts of the names of the programs that dune runs to build, besides `as` and `ld`.
const BUILD_TOOLS: [&str; 11] =
    ["dune", "ocaml", "menhir", "ppx", "cppo", "gcc", "cc1", "collect2", "clang", "ld.", "x86_64-"];

/// Where the samples go.
enum Sink<'a> {
    Files(Outputs<'a>),
    Intervals(Box<Intervals<'a>>, Duration),
}

pub(super) fn run(arguments: &Record) -> Result<ExitCode> {
    let target = super::target(arguments.pid, &arguments.command);
    let messages = Messages::new(arguments.quiet);
    let program: Vec<PathBuf> = arguments.command.iter().take(1).map(PathBuf::from).collect();
    let default = [PathBuf::from(SAVED_PROFILE)];
    let files = if arguments.output.is_empty() { &default } else { &arguments.output[..] };
    let mut sink = match arguments.continuous.every {
        Some(interval) => {
            Sink::Intervals(Box::new(Intervals::new(arguments, &messages)?), interval)
        }
        None => Sink::Files(Outputs::prepare(files, &program, !program.is_empty())?),
    };
    let measure = match (arguments.alloc, arguments.faults) {
        (true, _) => Measure::Allocation,
        (_, true) => Measure::Faults,
        _ if arguments.live => Measure::Live,
        _ if arguments.wall => Measure::Wall,
        _ => Measure::Time,
    };
    let settings = Settings {
        measure,
        frequency: arguments.frequency,
        duration: arguments.duration,
        follows_awaits: arguments.awaits,
    };
    let meanwhile = |recording: &InProgress| {
        if let Sink::Intervals(intervals, interval) = &mut sink {
            intervals.follow(recording, *interval);
        }
    };
    let recording = match record::record(&target, settings, meanwhile)? {
        Outcome::Recorded(recording) => recording,
        Outcome::ChildEnded(status) => return Ok(record::exit_like(status)),
    };
    let result = match sink {
        Sink::Files(outputs) => {
            recording.result.map(|loaded| save(loaded, outputs, arguments, &messages))
        }
        Sink::Intervals(intervals, _) => intervals.finish(recording.result).map(Ok),
    };
    let saved = match result {
        Ok(saved) => saved,
        // A command that ends at once keeps its own status.
        Err(error) if recording.command.is_some() => {
            messages.warn(&error.to_string());
            Ok(())
        }
        Err(error) => Err(error.into()),
    };
    if let Some(warning) = survivors_warning(&recording.survivors) {
        messages.warn(&warning);
    }
    let Some(command) = recording.command else { return saved.map(|()| ExitCode::SUCCESS) };
    if !command.has_ended() {
        messages.note("the recording is over; waiting for the command to end");
    }
    let status = command.wait()?;
    crate::unless_broken_pipe(saved).map(|()| record::exit_like(status))
}

/// A daemon does its work in a child, after the command that started it has ended.
fn survivors_warning(survivors: &[(u32, String)]) -> Option<String> {
    let (first, _) = survivors.first()?;
    let listed: Vec<String> =
        survivors.iter().map(|(pid, name)| format!("{pid} ({name})")).collect();
    Some(format!(
        "the recording ended with the program, but what it started runs on: {}. \
         To record that, use `ocaml-callgraph record --pid {first}`",
        listed.join(", ")
    ))
}

/// `dune exec` builds the program first, and that can take longer than running it.
fn build_warning(profile: &Profile, command: &[OsString]) -> Option<String> {
    let is_tool = |name: &str| {
        ["as", "ld"].contains(&name) || BUILD_TOOLS.iter().any(|it| name.starts_with(it))
    };
    let building =
        profile.samples().iter().filter(|it| is_tool(&profile.thread(it.thread).command));
    let percent = percent(building.map(|sample| sample.weight).sum(), profile.total_weight());
    let is_dune_exec =
        command.windows(2).any(|pair| Path::new(&pair[0]).ends_with("dune") && pair[1] == "exec");
    (is_dune_exec && percent > 50.0).then(|| {
        format!(
            "{percent:.0}% of this profile is dune and the build, and not your program; run `dune build`, and then \
             record the program under _build/default"
        )
    })
}

fn save(
    mut loaded: Loaded,
    outputs: Outputs<'_>,
    arguments: &Record,
    messages: &Messages,
) -> Result<()> {
    let narrowed = Outputs::narrow(&mut loaded, &arguments.own, messages);
    let (profile, shown) = (&loaded.profile, narrowed.as_ref().unwrap_or(&loaded.profile));
    let (mut notes, result) =
        outputs.write(&loaded, shown, arguments.title.as_deref(), &arguments.embedding, messages);
    if !arguments.quiet {
        let style = commands::style(io::stderr().is_terminal());
        // There is nowhere to report a closed standard error.
        let _ = commands::write_top(shown, style, &mut io::LineWriter::new(io::stderr()));
    }
    load::warnings(&loaded).for_each(|warning| messages.warn(warning));
    build_warning(profile, &arguments.command).iter().for_each(|warning| messages.warn(warning));
    if profile.event().unit == profile::Unit::Bytes {
        messages.warn_of_missing_lines(profile);
    }
    notes.extend(closing_line::coverage(profile));
    notes.extend(closing_line::awaits(profile, arguments.awaits));
    notes.iter().for_each(|note| messages.note(note));
    messages.note(&closing_line::shares(profile));
    result
}
