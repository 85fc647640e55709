//! The commands that work on a running process.

mod dump;
mod every;
mod push;
mod record;
mod series;
mod snapshot;
mod terminal;
mod top;

use std::ffi::OsString;
use std::process::ExitCode;

use ::record::Target;
use anyhow::Result;
pub(crate) use snapshot::take_heap;

use crate::arguments::LiveCommand;

fn target(pid: Option<u32>, command: &[OsString]) -> Target {
    match command.split_first() {
        Some((program, rest)) => Target::Command(program.clone(), rest.to_vec()),
        None => Target::Process(pid.unwrap_or_default()),
    }
}

pub(crate) fn run(command: &LiveCommand) -> Result<ExitCode> {
    match command {
        LiveCommand::Record(arguments) => record::run(arguments),
        LiveCommand::Dump(arguments) => dump::run(arguments),
        LiveCommand::Top(arguments) => top::run(arguments),
    }
}
