//! The commands that make one result from one profile.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use output::explorer::Page;
use output::export;
use output::report::{self, Grouping, Order, Request, Style};
use profile::Profile;
use stacks::Loaded;

use crate::arguments::{
    Annotate, By, Export, ExportFormat, Flamegraph, Job, Report, ReportFormat, Sort,
};
use crate::destination::{Destination, is_html, warn_of_ending};
use crate::explorer::Embedding;
use crate::folder::Inputs;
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

/// Loads the profile and lets `produce` write its result, in this `format`.
fn run_job(
    job: &Job,
    format: &str,
    produce: impl FnOnce(&Loaded, Destination, &Messages) -> Result<()> + Send,
) -> Result<()> {
    job.reading.threads()?.install(|| {
        let messages = Messages::new(job.reading.quiet);
        let inputs = match job.inputs.is_empty() {
            true => Inputs::list(&[load::default_input(&job.reading, &messages)?], &messages)?,
            false => Inputs::list(&job.inputs, &messages)?,
        };
        let kept: Vec<_> = inputs.paths().collect();
        let destination = Destination::prepare(job.output.as_deref(), &kept)?;
        warn_of_ending(job.output.as_deref(), format, &messages);
        let mut loaded = load::all(&inputs, &job.reading, &messages)?;
        // What the filters take away is not time that the program waited.
        let coverage = closing_line::coverage(&loaded.profile);
        let awaits = closing_line::awaits(&loaded.profile, false);
        job.filters.apply(&mut loaded.profile, &messages)?;
        messages.progress.finish();
        let (produced, line) = rayon::join(
            || produce(&loaded, destination, &messages),
            || closing_line::with_remedy(&loaded),
        );
        produced?;
        coverage.iter().chain(&awaits).for_each(|note| messages.note(note));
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

fn explore(page: Page, mut job: Job, embedding: &Embedding) -> Result<()> {
    if is_for_terminal(&job) {
        bail!("the explorer is a file for a browser; name one with -o, such as profile.html");
    }
    (job.reading.keeps_all_events, job.reading.checks_sources) = (true, true);
    run_job(&job, "HTML", |loaded, destination, messages| {
        embedding.write(page, &loaded.profile, &loaded.binaries, destination, messages)
    })
}

pub(crate) fn flamegraph(mut arguments: Flamegraph) -> Result<()> {
    if arguments.job.output.as_deref().is_some_and(is_html) {
        let page = Page::new(arguments.title.as_deref(), arguments.inverted);
        return explore(page, arguments.job, &arguments.embedding);
    }
    let shows_table = is_for_terminal(&arguments.job);
    if shows_table {
        arguments.job.output = Some(DEFAULT_FLAMEGRAPH.into());
    }
    run_job(&arguments.job, "SVG", |Loaded { profile, .. }, destination, _| {
        let title = arguments.title.as_deref();
        destination
            .write(|out| output::flamegraph::write(profile, arguments.inverted, title, out))?;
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
        By::Library => Grouping::Library,
        By::Category => Grouping::Category,
        By::Process => Grouping::Process,
        By::Thread => Grouping::Thread,
        By::Domain => Grouping::Domain,
        By::Block => Grouping::Block,
    };
    let order = match arguments.sort {
        Sort::Exclusive => Order::Exclusive,
        Sort::Inclusive => Order::Inclusive,
        Sort::Gc => Order::Gc,
        Sort::Runtime => Order::Runtime,
        Sort::Promoted => Order::Promoted,
        Sort::Name => Order::Name,
    };
    let is_shown =
        is_for_terminal(&arguments.job) && matches!(arguments.format, ReportFormat::Text);
    let format = match arguments.format {
        ReportFormat::Text => "text",
        _ if arguments.tree => {
            bail!("--tree is text only; for scripts, use `export --format folded`")
        }
        ReportFormat::Json => "JSON",
        ReportFormat::Csv => "CSV",
    };
    let limit = arguments
        .limit
        .or((is_shown && !arguments.tree).then_some(ROWS_ON_TERMINAL))
        .filter(|&limit| limit > 0);
    run_job(&arguments.job, format, |Loaded { profile, .. }, destination, messages| {
        let has_blocks =
            profile.event().is_snapshot() && *profile.event() != profile::Event::resident();
        if by == Grouping::Block && !has_blocks {
            bail!("--by block needs a snapshot of a heap; take one with `ocaml-callgraph heap`");
        } else if by == Grouping::Block && arguments.job.filters.own.only_own {
            bail!("--only-own takes the blocks out; leave it out, or choose roots with --focus");
        } else if by == Grouping::Category && profile.event().is_snapshot() {
            bail!("a heap has no categories of work; use --by block, or --event resident");
        } else if order == Order::Promoted && !profile.has_fates() {
            bail!(
                "--sort promoted needs blocks that were followed; record with `ocaml-callgraph record --live`"
            );
        } else if by == Grouping::Line {
            messages.warn_of_missing_lines(profile);
        }
        let functions = arguments
            .function
            .as_ref()
            .map(|pattern| filters::functions(profile, pattern))
            .transpose()?;
        if arguments.tree {
            return destination.write(|out| {
                report::write_tree(profile, functions.as_deref(), limit, style(is_shown), out)
            });
        }
        let report = report::Report::new(profile, &Request { by, order, limit, functions });
        destination.write(|out| match arguments.format {
            ReportFormat::Text => report::write_text(&report, style(is_shown), out),
            ReportFormat::Json => report::write_json(&report, out),
            ReportFormat::Csv => report::write_csv(&report, out),
        })
    })
}

pub(crate) fn annotate(mut arguments: Annotate) -> Result<()> {
    if let Some(missing) = arguments.source_dir.iter().find(|directory| !directory.is_dir()) {
        bail!(
            "--source-dir {}: no such directory; give the root of the sources",
            missing.display()
        );
    }
    arguments.job.reading.checks_sources = true;
    run_job(&arguments.job, "text", |loaded, destination, messages| {
        let profile = &loaded.profile;
        let functions = filters::functions(profile, &arguments.function)?;
        messages.warn_of_missing_lines(profile);
        let mut sources = Sources::new(loaded, &arguments.source_dir);
        let style = style(is_for_terminal(&arguments.job));
        destination.write(|out| {
            output::annotate::write(
                profile,
                &functions,
                |function| sources.read(function),
                style,
                out,
            )
        })?;
        sources.warnings().for_each(|warning| messages.warn(&warning));
        Ok(())
    })
}

pub(crate) fn export(mut arguments: Export) -> Result<()> {
    use ExportFormat::{
        Callgrind, Dot, Firefox, Folded, Html, PerfScript, Pprof, Pyroscope, Speedscope,
    };
    if matches!(arguments.format, Pprof | Pyroscope) && is_for_terminal(&arguments.job) {
        bail!("pprof is a binary format; name a file with -o, such as profile.pb.gz")
    }
    arguments.job.reading.keeps_all_events = matches!(arguments.format, Pprof | Pyroscope);
    arguments.job.reading.checks_sources = matches!(arguments.format, Pprof);
    let format = match arguments.format {
        Html => return explore(Page::new(None, false), arguments.job, &arguments.embedding),
        Folded => "folded stacks",
        Pprof | Pyroscope => "pprof",
        Speedscope | Firefox => "JSON",
        Dot => "DOT",
        Callgrind | PerfScript => "text",
    };
    run_job(&arguments.job, format, |Loaded { profile, .. }, destination, messages| {
        if matches!(arguments.format, Speedscope | PerfScript | Firefox)
            && let Some(warning) = export::time_warning(profile)
        {
            messages.warn(&warning);
        }
        destination.write(|out| match arguments.format {
            Folded => export::folded::write(profile, out),
            Pprof => saved::write(profile, out),
Pyroscope => saved::write_for_server(profile, out).map(|shortened| {
if shortened > 0 {
let samples = output::text::amount(shortened, profile::Unit::Samples);
messages.warn(&format!("to fit the servers' limits, {samples} with rare stacks have [missing frames] in place of their inner callers"));
}
}),
            Html => unreachable!("the explorer has been written"),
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
