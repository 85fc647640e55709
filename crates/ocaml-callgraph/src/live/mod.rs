//! The commands that work on a running process.

mod dump;
mod record;
mod terminal;
mod top;

use std::process::ExitCode;

use anyhow::Result;

use crate::arguments::LiveCommand;

pub(crate) fn run(command: &LiveCommand) -> Result<ExitCode> {
    match command {
        LiveCommand::Record(arguments) => record::run(arguments),
        LiveCommand::Dump(arguments) => dump::run(arguments),
        LiveCommand::Top(arguments) => top::run(arguments),
    }
}
