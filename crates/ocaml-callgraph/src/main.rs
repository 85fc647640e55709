//! The command line: arguments, wiring and exit status.

mod arguments;
mod commands;
mod destination;
mod filters;
mod inspect;
mod load;
mod messages;
mod progress;
mod sources;

use std::io;
use std::process::ExitCode;

use clap::Parser;

const FAILURE: u8 = 2;

fn main() -> ExitCode {
    match commands::run(arguments::Arguments::parse()) {
        Ok(status) => status,
        // Whoever reads our output, such as `head`, has had enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            messages::say(&format!("error: {error:#}"));
            ExitCode::from(FAILURE)
        }
    }
}
