//! The `record` command. Standard output is the program's, so all that we say goes to standard error.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use record::{Measure, Outcome, Settings, Target};
use stacks::Loaded;

use crate::arguments::Record;
use crate::destination::{Destination, is_svg};
use crate::messages::Messages;
use crate::{closing_line, commands, load};

const DEFAULT_PROFILE: &str = "profile.pb.gz";

pub(crate) fn run(arguments: &Record) -> Result<ExitCode> {
    let target = match (arguments.pid, arguments.command.split_first()) {
        (_, Some((program, rest))) => Target::Command(program.clone(), rest.to_vec()),
        (pid, None) => Target::Process(pid.unwrap_or_default()),
    };
    let path = arguments.output.as_deref().unwrap_or(Path::new(DEFAULT_PROFILE));
    let program: Vec<PathBuf> = arguments.command.iter().take(1).map(PathBuf::from).collect();
    let destination = Destination::prepare(Some(path), &program)?;
    if matches!(destination, Destination::Stdout)
        && (!program.is_empty() || io::stdout().is_terminal())
    {
        bail!(
            "standard output cannot take the profile here; name a file with -o, such as {DEFAULT_PROFILE}"
        );
    }
    let measure = match (arguments.alloc, arguments.faults) {
        (true, _) => Measure::Allocation,
        (_, true) => Measure::Faults,
        _ => Measure::Time,
    };
    let settings =
        Settings { measure, frequency: arguments.frequency, duration: arguments.duration };
    let recording = match record::record(&target, settings)? {
        Outcome::Recorded(recording) => recording,
        Outcome::ChildEnded(status) => return Ok(record::exit_like(status)),
    };
    let messages = Messages::new(arguments.quiet);
    let saved = match recording.profile {
        Ok(loaded) => save(&loaded, (path, destination), arguments.quiet, &messages),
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
    saved.map(|()| record::exit_like(status))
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

fn save(
    loaded: &Loaded,
    (path, destination): (&Path, Destination),
    is_quiet: bool,
    messages: &Messages,
) -> Result<()> {
    let profile = &loaded.profile;
    destination.write(|out| match is_svg(path) {
        true => output::flamegraph::write(profile, false, out),
        false => saved::write(profile, out),
    })?;
    if !is_quiet {
        let style = commands::style(io::stderr().is_terminal());
        // There is nowhere to report a closed standard error.
        let _ = commands::write_top(profile, style, &mut io::LineWriter::new(io::stderr()));
    }
    load::warnings(loaded).for_each(|warning| messages.warn(warning));
    if profile.event().unit == profile::Unit::Bytes {
        messages.warn_of_missing_lines(profile);
    }
    let name = path.display();
    messages.note(&match is_svg(path) {
        true => format!("the flamegraph is in {name}"),
        false => format!("saved {name}; draw it with `ocaml-callgraph {name} -o flame.svg`"),
    });
    messages.note(&closing_line::shares(profile));
    Ok(())
}
