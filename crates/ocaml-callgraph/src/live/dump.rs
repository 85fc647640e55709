//! The `dump` command.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use record::{Measure, Outcome, Settings, Target};

use crate::arguments::{Dump, DumpFormat};
use crate::destination::Destination;
use crate::load;
use crate::messages::Messages;

/// How long a running thread may take to stop.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn run(arguments: &Dump) -> Result<ExitCode> {
    let destination = Destination::prepare(arguments.output.as_deref(), &[])?;
    let settings = Settings {
        measure: Measure::Threads,
        frequency: 1,
        duration: Some(PATIENCE),
        follows_awaits: false,
    };
    let mut loaded = match record::record(&Target::Process(arguments.pid), settings, |_| ())? {
        Outcome::Recorded(recording) => recording.result?,
        Outcome::ChildEnded(status) => return Ok(record::exit_like(status)),
    };
    let messages = Messages::new(false);
    load::add_libraries(&mut loaded, false);
    arguments.own.apply(&mut loaded.profile, true, &messages)?;
    destination.write(|out| match arguments.format {
        DumpFormat::Text => output::dump::write_text(&loaded.profile, out),
        DumpFormat::Json => output::dump::write_json(&loaded.profile, out),
    })?;
    load::warnings(&loaded).for_each(|warning| messages.warn(warning));
    Ok(ExitCode::SUCCESS)
}
