//! The `diff` command.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::slice;

use anyhow::{Context, Result, anyhow, bail, ensure};
use binary::{BinaryFile, LinkedBinary};
use output::diff::{Gate, Order};
use output::explorer::Page;
use output::text::{amount, duration, evidence, samples};
use profile::compare::Comparison;
use profile::{Event, Exit, Language, MAX_TOTAL, Measure, Profile, Unit};
use stacks::{Loaded, Options};

use crate::arguments::{Diff, DiffFormat, DiffSort, Reading};
use crate::commands::style;
use crate::destination::{Destination, is_html, is_svg, warn_of_ending};
use crate::folder::{Inputs, Listed};
use crate::messages::Messages;
use crate::{explorer, intervals, load};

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
    let has_waiters = |runs: &Vec<Profile>| {
        runs.iter().any(|run| run.under_lwt().is_some_and(|it| it.followed > 0))
    };
    let waiters_warning = (has_waiters(&sides[0]) != has_waiters(&sides[1])).then(|| {
        "only one side has the frames of --awaits, so its stacks differ for that reason alone, and no cause is named; record both sides the same way".to_owned()
    });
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
            .chain(caveats(&comparison))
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
    // A closed pipe, as with `diff … | head`, must not make a failed gate pass.
    written.or_else(|error| if crate::is_broken_pipe(&error) { Ok(()) } else { Err(error) })?;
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

fn caveats(comparison: &Comparison) -> Vec<String> {
    let [old, new] = comparison.sides.map(|side| evidence(side.shares));
    let unlike = (!comparison.has_like_evidence()).then(|| {
        format!(
            "the old stacks are {old}, and the new ones {new}. Inclusive costs may differ for that reason alone, so the gate ignores them; record both sides the same way"
        )
    });
    let renamed = comparison.renamed_units.iter().map(|(old, new)| {
        format!("module {new} is taken to be the old {old}, whose functions it has")
    });
    let waits = (comparison.waits_longer() && *comparison.event() != Event::wall()).then(|| {
        "elapsed time grew and processor time did not, so the new build waits longer, which these samples do not show".into()
    });
    let [old_exits, new_exits] = comparison.exits();
    let have_failed = old_exits == new_exits && old_exits.iter().any(|&it| it != Exit::Status(0));
    let failed =
        have_failed.then(|| "runs failed on both sides, so they may have done little".into());
    let approximate =
        comparison.approximate().map(|why| format!("the figures are approximate: {why}"));
    failed.into_iter().chain(approximate).chain(waits).chain(unlike).chain(renamed).collect()
}

/// Says so if the runs are intervals of `record --every`, and their costs differ because their lengths do.
fn unlike_intervals(runs: &[Run], sides: &Sides<Profile>, arguments: &Diff) -> Option<String> {
    let are_intervals = runs.iter().all(|run| intervals::start_of(&run.file.path).is_some());
    let lengths =
        sides.iter().flatten().flat_map(|profile| &profile.runs).filter_map(|run| run.elapsed);
    let (shortest, longest) = (lengths.clone().min()?, lengths.max()?);
    (are_intervals && !arguments.normalize && shortest < longest.mul_f64(0.8)).then(|| {
        format!(
            "each interval counts as one run, but they last from {} to {}; choose spans without the odd ones, or compare shares with --normalize",
            duration(shortest),
            duration(longest)
        )
    })
}

/// Says so if a snapshot's leak is not in the heap that is compared.
fn growth_outside_heap(sides: &[Vec<Profile>; 2]) -> Option<String> {
    const NOTABLE_BYTES: u64 = 1 << 20;
    let growth = |event: &Event| {
        let [old, new] = sides.each_ref().map(|runs| {
            let measures = runs.iter().flat_map(Profile::measures).filter(|it| it.event == *event);
            measures.map(Measure::total_weight).sum::<u64>() / runs.len() as u64
        });
        new.saturating_sub(old)
    };
    let shown = Some(sides[0][0].event()).filter(|&event| *event == Event::heap())?;
    // The collector's own room grows with the heap.
    let (event, _) = [(Event::bigarrays(), 1), (Event::resident(), 4)]
        .into_iter()
        .find(|(event, factor)| growth(event) > factor * growth(shown) + NOTABLE_BYTES)?;
    Some(format!(
        "memory outside the heap grew by {}; `--event {}` compares that",
        amount(growth(&event), Unit::Bytes),
        event.name
    ))
}

/// Says so if runs failed on one side in a way in which the other side's did not.
fn unlike_endings(comparison: &Comparison) -> Option<String> {
    let [old, new] = comparison.exits();
    let describe = |exits: &[Exit]| {
        let each = exits.iter().map(|exit| match exit {
            Exit::Status(status) => format!("status {status}"),
            Exit::Signal(signal) => format!("signal {signal}"),
        });
        each.reduce(|all, one| format!("{all} or {one}")).unwrap_or("no known status".into())
    };
    let has_failed = old.iter().chain(&new).any(|&exit| exit != Exit::Status(0));
    (has_failed && old != new).then(|| {
        format!(
            "the old runs ended with {}, and the new ones with {}",
            describe(&old),
            describe(&new)
        )
    })
}

fn read(
    arguments: &Diff,
    runs: &[Run],
    programs: [Vec<BinaryFile>; 2],
    messages: &Messages,
) -> Result<(Sides<Profile>, Sides<LinkedBinary>)> {
    ensure!(
        arguments.old != Path::new("-") || arguments.new != Path::new("-"),
        "only one side can be standard input; save the other in a file"
    );
    let shared = load::options(&arguments.reading)?;
    let given = [
        load::binaries("--old-binary", &arguments.old_binary)?,
        load::binaries("--new-binary", &arguments.new_binary)?,
    ];
    let options = [0, 1].map(|side| Options {
        binaries: [&given[side][..], &programs[side], &shared.binaries].concat(),
        ..shared.clone()
    });
    let results = messages
        .in_parallel(runs, |run, messages| read_run(arguments, run, &options[run.side], messages));
    let mut sides: [Vec<Profile>; 2] = Default::default();
    let mut emptied: [Option<anyhow::Error>; 2] = Default::default();
    let mut binaries: [Vec<LinkedBinary>; 2] = Default::default();
    let mut first = None;
    for (run, result) in runs.iter().zip(results) {
        let Some((Loaded { profile, binaries: linked, .. }, filtered)) = result? else { continue };
        binaries[run.side].extend(linked);
        let (path, event) = first.get_or_insert_with(|| (&run.file.path, profile.event().clone()));
        load::check_events(
            [(path, event), (&run.file.path, profile.event())],
            "compared",
            messages,
        )?;
        emptied[run.side] = emptied[run.side].take().or(filtered.err());
        sides[run.side].push(profile);
    }
    for (side, path) in [&arguments.old, &arguments.new].into_iter().enumerate() {
        if sides[side].iter().all(|run| run.total_weight() == 0) {
            let why =
                anyhow!("{} holds no recording; put one file in it for each run", path.display());
            return Err(emptied[side]
                .take()
                .unwrap_or(why)
                .context(format!("the {} side is empty", SIDES[side])));
        }
    }
    let units: Vec<Unit> = sides.iter().flatten().map(|run| run.event().unit).collect();
    for run in sides.iter_mut().flatten() {
        units.iter().for_each(|&unit| _ = run.convert_to(unit));
        ensure!(
            run.largest_total() <= MAX_TOTAL,
            "the weights are too large to compare with fractions; round those"
        );
    }
    Ok((sides, binaries))
}

/// The run's profile, and why the filters left nothing of it, which is a result like any other.
fn read_run(
    arguments: &Diff,
    run: &Run,
    options: &Options,
    messages: &Messages,
) -> Result<Option<(Loaded, Result<()>)>> {
    let reading = Reading { checks_sources: wants_page(arguments), ..arguments.reading.clone() };
    let Some(mut loaded) = load::one(&run.file, &reading, options, messages)? else {
        return Ok(None);
    };
    let profile = &mut loaded.profile;
    let name = load::display(&run.file.path);
    // Without names, every function would seem to be new or gone.
    if loaded.lacks_program
        && profile.function_ids().all(|id| profile.function(id).language != Language::Ocaml)
    {
        bail!(
            "{name}: the program that was recorded is gone; pass that build with --{}-binary. Next time, save the profile before you rebuild: `ocaml-callgraph export --format pprof -o FILE`",
            SIDES[run.side]
        );
    }
    let filtered = arguments.filters.apply(profile, messages).context(name);
    if filtered.is_err() {
        profile.samples_mut().clear();
    }
    // The margins of allocation depend on each sample's own weight, and the explorer shows the times.
    if !profile.event().is_allocation() && !wants_page(arguments) {
        profile.forget_times();
    }
    Ok(Some((loaded, filtered)))
}
