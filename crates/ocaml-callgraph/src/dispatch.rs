//! Starting the command that the arguments name.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;

use crate::arguments::{Arguments, Command};
use crate::{commands, diff, inspect, manual};

/// A first argument is taken for a mistyped command if it is at most this many edits from one.
const MAX_EDITS: usize = 2;
/// The options that people put before a command.
const FLAGS: [&str; 3] = ["-q", "--quiet", "--only-own"];

/// Refuses a first word that is no file, and is nearly a command or a command after options. clap
/// would take it for an input.
pub(crate) fn check_spelling(arguments: &[OsString]) -> Result<()> {
    let is_option = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-");
    let options = arguments.iter().take_while(is_option).count();
    let Some(first) = arguments.get(options) else { return Ok(()) };
    let (word, all) = (first.to_string_lossy(), Arguments::command());
    let names = all.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name());
    let nearest = names.map(|name| (strsim::damerau_levenshtein(&word, name), name)).min();
    let is_word = word.chars().all(char::is_alphabetic) && !Path::new(first).exists();
    let follows_flags =
        options > 0 && arguments[..options].iter().all(|it| FLAGS.iter().any(|flag| it == flag));
    match nearest.filter(|_| is_word && word != "help") {
        Some((1..=MAX_EDITS, name)) if options == 0 => {
            bail!("{word} is neither a command nor a file; did you mean `ocaml-callgraph {name}`?")
        }
        Some((0, name)) if follows_flags => {
            bail!("the command goes before its options: `ocaml-callgraph {name} ...`")
        }
        _ => Ok(()),
    }
}

pub(crate) fn run(arguments: Arguments) -> Result<ExitCode> {
    match arguments.command {
        None => commands::flamegraph(arguments.flamegraph)?,
        Some(Command::Report(arguments)) => commands::report(&arguments)?,
        Some(Command::Annotate(arguments)) => commands::annotate(arguments)?,
        Some(Command::Export(arguments)) => commands::export(arguments)?,
        Some(Command::Diff(arguments)) => return diff::run(&arguments),
        Some(Command::Live(command)) => return crate::live::run(&command),
        Some(Command::Heap(arguments)) => return crate::heap::run(&arguments),
        Some(Command::Manual { directory }) => manual::write(&directory).with_context(|| {
            format!("cannot write under {}; give a writable directory", directory.display())
        })?,
        Some(Command::Inspect { binary }) => inspect::run(&binary)?,
    }
    Ok(ExitCode::SUCCESS)
}
