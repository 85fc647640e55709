//! The command line: arguments, wiring and exit status.

mod arguments;
mod closing_line;
mod commands;
mod destination;
mod diff;
mod dispatch;
mod explorer;
mod filters;
mod folder;
mod heap;
mod inspect;
mod intervals;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod live;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "live/elsewhere.rs"]
mod live;
mod load;
mod manual;
mod messages;
mod outputs;
mod progress;
mod sources;
mod verbose;

use std::io;
use std::process::ExitCode;

use clap::Parser;

const FAILURE: u8 = 2;

fn main() -> ExitCode {
    match run() {
        Ok(status) => status,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            messages::say(&format!("error: {error:#}"));
            ExitCode::from(FAILURE)
        }
    }
}

fn run() -> anyhow::Result<ExitCode> {
    dispatch::check_spelling(&Vec::from_iter(std::env::args_os().skip(1)))?;
    let arguments = arguments::Arguments::parse();
    if arguments.verbose {
        verbose::enable();
    }
    dispatch::run(arguments)
}

/// A closed pipe, as with `diff … | head`, must not hide a failed gate or a failed command.
fn unless_broken_pipe(written: anyhow::Result<()>) -> anyhow::Result<()> {
    written.or_else(|error| if is_broken_pipe(&error) { Ok(()) } else { Err(error) })
}

/// Whether whoever reads our output, such as `head`, has had enough.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
