//! The commands that make one result from one profile.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use output::export;
use output::report::{self, Grouping, Order, Request, Style};
use profile::Profile;

use crate::arguments::{
    Annotate, By, Export, ExportFormat, Flamegraph, Job, Report, ReportFormat, Sort,
};
use crate::destination::Destination;
use crate::messages::Messages;
use crate::sources::Sources;
use crate::{closing_line, filters, load};

const DEFAULT_FLAMEGRAPH: &str = "flamegraph.svg";
const TOP_ROWS: usize = 15;
const ROWS_ON_TERMINAL: usize = 40;

fn is_for_terminal(job: &Job) -> bool {
    job.output.is_none() && io::stdout().is_terminal()
}

pub(crate) fn style(is_for_terminal: bool) -> Style {
    let width =
        terminal_size::terminal_size().filter(|_| is_for_terminal).map(|(width, _)| width.0.into());
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var("TERM").is_ok_and(|term| term == "dumb");
    Style { width, is_coloured: is_for_terminal && !is_plain }
}

/// Loads the profile and lets `produce` write its result.
fn run_job(
    job: &Job,
    produce: impl FnOnce(&Profile, Destination, &Messages) -> Result<()> + Send,
) -> Result<()> {
    job.reading.threads()?.install(|| {
        let messages = Messages::new(job.reading.quiet);
        let destination = Destination::prepare(job.output.as_deref(), &job.inputs)?;
        let mut loaded = load::all(&job.inputs, &job.reading, &messages)?;
        job.filters.apply(&mut loaded.profile, &messages)?;
        messages.progress.finish();
        let (produced, line) = rayon::join(
            || produce(&loaded.profile, destination, &messages),
            || closing_line::with_remedy(&loaded),
        );
        produced?;
        messages.note(&line);
        // The process is about to end, which frees the profile faster than dropping it would.
        std::mem::forget(loaded);
        Ok(())
    })
}

/// The top of the table, for a result that went to a file.
pub(crate) fn write_top(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let request = Request { limit: Some(TOP_ROWS), ..Request::default() };
    report::write_text(&report::Report::new(profile, &request), style, out)
}

pub(crate) fn flamegraph(mut arguments: Flamegraph) -> Result<()> {
    let shows_table = is_for_terminal(&arguments.job);
    if shows_table {
        arguments.job.output = Some(DEFAULT_FLAMEGRAPH.into());
    }
    run_job(&arguments.job, |profile, destination, _| {
        destination.write(|out| output::flamegraph::write(profile, arguments.inverted, out))?;
        if shows_table {
            write_top(profile, style(true), &mut io::stdout())?;
            writeln!(io::stdout(), "\nThe flamegraph is in {DEFAULT_FLAMEGRAPH}")?;
        }
        Ok(())
    })
}

pub(crate) fn report(arguments: &Report) -> Result<()> {
    let by = match arguments.by {
        By::Function => Grouping::Function,
        By::Line => Grouping::Line,
        _ if arguments.function.is_some() => bail!(
            "--function goes with --by function or line; to narrow another report, use --focus"
        ),
        By::Module => Grouping::Module,
        By::Category => Grouping::Category,
        By::Process => Grouping::Process,
        By::Thread => Grouping::Thread,
    };
    let order = match arguments.sort {
        Sort::Exclusive => Order::Exclusive,
        Sort::Inclusive => Order::Inclusive,
        Sort::Gc => Order::Gc,
        Sort::Runtime => Order::Runtime,
        Sort::Name => Order::Name,
    };
    let is_shown =
        is_for_terminal(&arguments.job) && matches!(arguments.format, ReportFormat::Text);
    let limit = arguments.limit.or(is_shown.then_some(ROWS_ON_TERMINAL)).filter(|&limit| limit > 0);
    run_job(&arguments.job, |profile, destination, messages| {
        if by == Grouping::Line {
            messages.warn_of_missing_lines(profile);
        }
        let functions = arguments
            .function
            .as_ref()
            .map(|pattern| filters::functions(profile, pattern))
            .transpose()?;
        let report = report::Report::new(profile, &Request { by, order, limit, functions });
        destination.write(|out| match arguments.format {
            ReportFormat::Text => report::write_text(&report, style(is_shown), out),
            ReportFormat::Json => report::write_json(&report, out),
            ReportFormat::Csv => report::write_csv(&report, out),
        })
    })
}

pub(crate) fn annotate(arguments: &Annotate) -> Result<()> {
    if let Some(missing) = arguments.source_dir.iter().find(|directory| !directory.is_dir()) {
        bail!(
            "--source-dir {}: no such directory; give the root of the sources",
            missing.display()
        );
    }
    run_job(&arguments.job, |profile, destination, messages| {
        let functions = filters::functions(profile, &arguments.function)?;
        messages.warn_of_missing_lines(profile);
        let mut sources = Sources::new(&arguments.source_dir, &profile.directories);
        let style = style(is_for_terminal(&arguments.job));
        destination.write(|out| {
            output::annotate::write(profile, &functions, |file| sources.read(file), style, out)
        })?;
        if let Some(warning) = sources.warning() {
            messages.warn(&warning);
        }
        Ok(())
    })
}

pub(crate) fn export(mut arguments: Export) -> Result<()> {
    use ExportFormat::{Callgrind, Dot, Firefox, Folded, PerfScript, Pprof, Speedscope};
    if matches!(arguments.format, Pprof) && is_for_terminal(&arguments.job) {
        bail!("pprof is a binary format; name a file with -o, such as profile.pb.gz")
    }
    arguments.job.reading.keeps_all_events = matches!(arguments.format, Pprof);
    run_job(&arguments.job, |profile, destination, messages| {
        if matches!(arguments.format, Speedscope | PerfScript | Firefox)
            && let Some(warning) = export::time_warning(profile)
        {
            messages.warn(&warning);
        }
        destination.write(|out| match arguments.format {
            Folded => export::folded::write(profile, out),
            Pprof => saved::write(profile, out),
            Speedscope => export::speedscope::write(profile, out),
            Callgrind => export::callgrind::write(profile, out),
            Dot => export::dot::write(profile, out),
            Firefox => export::firefox::write(profile, out),
            PerfScript => {
                let entries = export::perf_script::Entries::new(profile);
                if let Some(warning) = entries.warning() {
                    messages.warn(&warning);
                }
                entries.write(out)
            }
        })
    })
}
