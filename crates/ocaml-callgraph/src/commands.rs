//! What each command does.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use profile::Profile;

use crate::arguments::{Arguments, Command, ExportFormat, Flamegraph, Job, ReportFormat};
use crate::destination::Destination;
use crate::messages::Messages;
use crate::{inspect, load};

const DEFAULT_FLAMEGRAPH: &str = "flamegraph.svg";
const TOP_ROWS: usize = 15;

pub(crate) fn run(arguments: Arguments) -> Result<ExitCode> {
    match arguments.command {
        None => flamegraph(arguments.flamegraph)?,
        Some(Command::Report(report)) => {
            run_job(&report.job, |profile, out| match report.format {
                ReportFormat::Text => output::report::write_text(profile, usize::MAX, out),
                ReportFormat::Json => output::report::write_json(profile, out),
            })?
        }
        Some(Command::Export(export)) => {
            run_job(&export.job, |profile, out| match export.format {
                ExportFormat::Folded => output::folded::write(profile, out),
            })?
        }
        Some(Command::Inspect { binary }) => inspect::run(&binary)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn flamegraph(mut flamegraph: Flamegraph) -> Result<()> {
    let is_for_terminal = flamegraph.job.output.is_none() && io::stdout().is_terminal();
    if is_for_terminal {
        flamegraph.job.output = Some(Path::new(DEFAULT_FLAMEGRAPH).into());
    }
    run_job(&flamegraph.job, |profile, out| {
        output::flamegraph::write(profile, out)?;
        if is_for_terminal {
            output::report::write_text(profile, TOP_ROWS, &mut io::stdout())?;
            writeln!(io::stdout(), "\nThe flamegraph is in {DEFAULT_FLAMEGRAPH}")?;
        }
        Ok(())
    })
}

fn run_job(
    job: &Job,
    write: impl FnOnce(&Profile, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let messages = Messages::new(job.reading.quiet);
    let destination = Destination::prepare(job.output.as_deref(), &job.inputs)?;
    let loaded = load::all(&job.inputs, &job.reading, &messages)?;
    destination.write(|out| write(&loaded.profile, out))?;
    messages.closing_line(&loaded);
    Ok(())
}
