//! The command line: arguments, wiring and exit status.

mod arguments;
mod closing_line;
mod commands;
mod destination;
mod diff;
mod dispatch;
mod filters;
mod inspect;
mod load;
mod manual;
mod messages;
mod progress;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod recorder;
mod sources;
mod verbose;

use std::io;
use std::process::ExitCode;

use clap::Parser;

const FAILURE: u8 = 2;

fn main() -> ExitCode {
    let arguments = arguments::Arguments::parse();
    if arguments.verbose {
        verbose::enable();
    }
    match dispatch::run(arguments) {
        Ok(status) => status,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            messages::say(&format!("error: {error:#}"));
            ExitCode::from(FAILURE)
        }
    }
}

/// Whether whoever reads our output, such as `head`, has had enough.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
