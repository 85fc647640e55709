//! The `diff` command.

mod caveats;
mod read;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;

use anyhow::{Result, bail, ensure};
use binary::LinkedBinary;
use caveats::{growth_outside_heap, unlike_endings, unlike_intervals, unlike_waiters};
use output::diff::{Gate, Order};
use output::explorer::Page;
use output::text::{evidence, samples};
use profile::Profile;
use profile::compare::Comparison;
use read::read;

use crate::arguments::{Diff, DiffFormat, DiffSort};
use crate::commands::style;
use crate::destination::{Destination, is_html, is_svg, warn_of_ending};
use crate::explorer;
use crate::folder::{Inputs, Listed};
use crate::messages::Messages;

const GATE_FAILED: u8 = 1;
const ROWS_FOR_PEOPLE: usize = 25;
const SIDES: [&str; 2] = ["old", "new"];

/// What the old side has, and what the new one has.
type Sides<T> = [Vec<T>; 2];

/// A file to read as one run.
struct Run {
    side: usize,
    file: Listed,
}

pub(crate) fn run(arguments: &Diff) -> Result<ExitCode> {
    arguments.reading.threads()?.install(|| compare(arguments))
}

fn compare(arguments: &Diff) -> Result<ExitCode> {
    let messages = Messages::new(arguments.reading.quiet);
    let old = Inputs::list(slice::from_ref(&arguments.old), &messages)?;
    let new = Inputs::list(slice::from_ref(&arguments.new), &messages)?;
    let inputs: Vec<PathBuf> = old.paths().chain(new.paths()).collect();
    let destination = Destination::prepare(arguments.output.as_deref(), &inputs)?;
    let is_picture = arguments.output.as_deref().is_some_and(|it| is_svg(it) || is_html(it));
    let format = match arguments.format {
        DiffFormat::Text => "text",
        DiffFormat::Json => "JSON",
        DiffFormat::Markdown => "Markdown",
    };
    warn_of_ending(arguments.output.as_deref().filter(|_| !is_picture), format, &messages);
    let sides = [old.files, new.files].into_iter().enumerate();
    let runs: Vec<Run> = sides
        .flat_map(|(side, files)| files.into_iter().map(move |file| Run { side, file }))
        .collect();
    let (sides, binaries) = read(arguments, &runs, [old.programs, new.programs], &messages)?;
    let waiters_warning = unlike_waiters(&sides);
    let page = wants_page(arguments).then(|| page_of(&sides, &binaries, arguments)).transpose()?;
    messages.progress.finish();
    let outside =
        growth_outside_heap(&sides).into_iter().chain(unlike_intervals(&runs, &sides, arguments));
    let comparison = Comparison::new(sides, arguments.normalize);
    let endings = unlike_endings(&comparison);
    let are_known = comparison.exits().iter().all(|exits| !exits.is_empty());
    if let Some(endings) = endings.as_ref().filter(|_| are_known && arguments.fail_above.is_some())
    {
        bail!(
            "{endings}, so the gate cannot judge them; mend the runs that failed, and record them again"
        );
    }
    ensure!(
        waiters_warning.is_none() || arguments.fail_above.is_none(),
        "only one side was recorded with --awaits, so the gate cannot judge them; record both the same way"
    );
    let is_for_terminal = (is_picture || arguments.output.is_none()) && io::stdout().is_terminal();
    let is_shown = is_for_terminal && arguments.format == DiffFormat::Text;
    let default_limit =
        (is_shown || arguments.format == DiffFormat::Markdown).then_some(ROWS_FOR_PEOPLE);
    let diff = output::diff::Diff {
        comparison: &comparison,
        causes: if waiters_warning.is_some() { Vec::new() } else { comparison.causes() },
        order: match arguments.sort {
            DiffSort::Exclusive => Order::Exclusive,
            DiffSort::Inclusive => Order::Inclusive,
            DiffSort::Name => Order::Name,
        },
        limit: arguments.limit.or(default_limit).filter(|&limit| limit > 0),
        gate: arguments.fail_above.map(|limit| Gate::new(&comparison, limit)),
        caveats: endings
            .into_iter()
            .chain(waiters_warning)
            .chain(outside)
            .chain(caveats::of(&comparison))
            .collect(),
    };
    let has_failed = diff.gate.as_ref().is_some_and(Gate::has_failed);
    let table = if let Some(mut page) = page {
        page.compare(&diff);
        explorer::write(&page, destination, &messages)?;
        Destination::Stdout
    } else if is_picture {
        destination.write(|out| {
            output::flamegraph::write_difference(&comparison, arguments.title.as_deref(), out)
        })?;
        Destination::Stdout
    } else {
        destination
    };
    let written = table.write(|out| match arguments.format {
        DiffFormat::Text => output::diff::write_text(&diff, style(is_shown), out),
        DiffFormat::Json => output::diff::write_json(&diff, out),
        DiffFormat::Markdown => output::diff::write_markdown(&diff, out),
    });
    crate::unless_broken_pipe(written)?;
    diff.caveats.iter().for_each(|caveat| messages.warn(caveat));
    let [old, new] = comparison.sides.map(|side| {
        let samples = samples(side.samples, comparison.event());
        format!("{}: {}", samples.as_deref().unwrap_or("stacks"), evidence(side.shares))
    });
    if !comparison.event().is_snapshot() {
        messages.note(&format!("old: {old}; new: {new}"));
    }
    diff.gate_line().iter().for_each(|line| messages.note(line));
    Ok(if has_failed { ExitCode::from(GATE_FAILED) } else { ExitCode::SUCCESS })
}

fn wants_page(arguments: &Diff) -> bool {
    arguments.output.as_deref().is_some_and(is_html)
}

/// The explorer with each side's runs added up.
fn page_of(
    sides: &[Vec<Profile>; 2],
    binaries: &[Vec<LinkedBinary>; 2],
    arguments: &Diff,
) -> Result<Page> {
    let mut page = Page::new(arguments.title.as_deref(), false);
    for ((name, runs), binaries) in SIDES.iter().zip(sides).zip(binaries) {
        let mut all = runs[0].clone();
        runs[1..].iter().for_each(|run| drop(all.merge(run)));
        arguments.embedding.add(&mut page, name, &all, binaries)?;
    }
    Ok(page)
}
