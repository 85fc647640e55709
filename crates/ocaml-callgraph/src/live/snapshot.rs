//! The part of `heap` that needs a running process.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use heap::Snapshot;
use output::text::duration;
use record::Outcome;

use crate::arguments::Heap;
use crate::messages::Messages;

/// A longer pause is announced.
const NOTABLE_PAUSE: Duration = Duration::from_secs(1);

/// Takes the snapshot and passes it to `finish`, once the process runs again.
pub(crate) fn take_heap(
    arguments: &Heap,
    messages: &Messages,
    finish: impl FnOnce(Snapshot) -> Result<()>,
) -> Result<ExitCode> {
    let announce = |pause: Duration| {
        if pause > NOTABLE_PAUSE {
            messages.warn(&format!(
                "the program will pause for about {} while its memory is copied",
                duration(pause)
            ));
        }
    };
    let target = super::target(arguments.pid, &arguments.command);
    let what = arguments.pid.map_or("the command".into(), |pid| format!("process {pid}"));
    let taken = match record::snapshot(&target, announce) {
        Ok(Outcome::Recorded(taken)) => taken,
        Ok(Outcome::ChildEnded(status)) => return Ok(record::exit_like(status)),
        Err(error @ record::Error::Heap(_)) => return Err(error).context(what),
        Err(error) => return Err(error.into()),
    };
    let status = taken.command.map(record::Running::wait).transpose()?;
    let mut snapshot = taken.result.context(what)?;
    snapshot.run.exit = status.and_then(record::exit_of);
    finish(snapshot)?;
    Ok(status.map_or(ExitCode::SUCCESS, record::exit_like))
}
