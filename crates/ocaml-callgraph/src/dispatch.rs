//! Starting the command that the arguments name.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::arguments::{Arguments, Command};
use crate::{commands, diff, inspect, manual};

pub(crate) fn run(arguments: Arguments) -> Result<ExitCode> {
    match arguments.command {
        None => commands::flamegraph(arguments.flamegraph)?,
        Some(Command::Report(arguments)) => commands::report(&arguments)?,
        Some(Command::Annotate(arguments)) => commands::annotate(&arguments)?,
        Some(Command::Export(arguments)) => commands::export(arguments)?,
        Some(Command::Diff(arguments)) => return diff::run(&arguments),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        Some(Command::Record(arguments)) => return crate::recorder::run(&arguments),
        #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
        Some(Command::Record(_)) => {
            anyhow::bail!(
                "record needs Linux on x86-64; use `perf record --call-graph dwarf` instead"
            )
        }
        Some(Command::Manual { directory }) => manual::write(&directory).with_context(|| {
            format!("cannot write under {}; give a writable directory", directory.display())
        })?,
        Some(Command::Inspect { binary }) => inspect::run(&binary)?,
    }
    Ok(ExitCode::SUCCESS)
}
