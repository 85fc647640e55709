//! The `diff` command.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use binary::BinaryFile;
use output::text::{evidence, samples};
use profile::compare::Comparison;
use profile::{Language, MAX_TOTAL, Profile, Unit};
use stacks::{Loaded, Options};

use crate::arguments::{Diff, DiffFormat};
use crate::commands::style;
use crate::destination::Destination;
use crate::load;
use crate::messages::Messages;

const GATE_FAILED: u8 = 1;
const ROWS_FOR_PEOPLE: usize = 25;
const SIDES: [&str; 2] = ["old", "new"];

/// A file to read as one run.
struct Run {
    side: usize,
    path: PathBuf,
    /// It was found in a folder, and may be no recording at all.
    is_found: bool,
}

pub(crate) fn run(arguments: &Diff) -> Result<ExitCode> {
    arguments.reading.threads()?.install(|| compare(arguments))
}

fn compare(arguments: &Diff) -> Result<ExitCode> {
    let messages = Messages::new(arguments.reading.quiet);
    let (old, old_programs) = list(0, &arguments.old, &messages)?;
    let (new, new_programs) = list(1, &arguments.new, &messages)?;
    let runs: Vec<Run> = old.into_iter().chain(new).collect();
    let inputs: Vec<PathBuf> = runs.iter().map(|run| run.path.clone()).collect();
    let destination = Destination::prepare(arguments.output.as_deref(), &inputs)?;
    let sides = read(arguments, &runs, [old_programs, new_programs], &messages)?;
    messages.progress.finish();
    let comparison = Comparison::new(sides, arguments.normalize);
    let is_picture = arguments.output.as_deref().is_some_and(crate::destination::is_svg);
    let is_for_terminal = (is_picture || arguments.output.is_none()) && io::stdout().is_terminal();
    let is_shown = is_for_terminal && arguments.format == DiffFormat::Text;
    let default_limit =
        (is_shown || arguments.format == DiffFormat::Markdown).then_some(ROWS_FOR_PEOPLE);
    let diff = output::diff::Diff {
        comparison: &comparison,
        limit: arguments.limit.or(default_limit).filter(|&limit| limit > 0),
        gate: arguments.fail_above.map(|limit| (limit, comparison.regressions(limit))),
        caveats: caveats(&comparison),
    };
    let has_failed = diff.gate.as_ref().is_some_and(|(_, regressions)| !regressions.is_empty());
    let table = if is_picture {
        destination.write(|out| output::flamegraph::write_difference(&comparison, out))?;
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
        let samples = samples(side.samples, comparison.event().unit);
        format!("{}: {}", samples.as_deref().unwrap_or("stacks"), evidence(side.shares))
    });
    messages.note(&format!("old: {old}; new: {new}"));
    diff.gate_line().iter().for_each(|line| messages.note(line));
    Ok(if has_failed { ExitCode::from(GATE_FAILED) } else { ExitCode::SUCCESS })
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
    unlike.into_iter().chain(renamed).collect()
}

/// A side's runs, and the programs that its folder holds beside them.
fn list(side: usize, path: &Path, messages: &Messages) -> Result<(Vec<Run>, Vec<BinaryFile>)> {
    if !path.is_dir() {
        return Ok((vec![Run { side, path: path.into(), is_found: false }], Vec::new()));
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries
        .with_context(|| format!("cannot list {}; check its permissions", path.display()))?;
    files.retain(|file| {
        file.is_file()
            && !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    files.sort();
    let mut programs: Vec<BinaryFile> = files.iter().map(BinaryFile::from).collect();
    programs.retain(|file| file.image().is_ok());
    files.retain(|file| programs.iter().all(|program| program.path() != file));
    for leftover in
        files.extract_if(.., |file| file.extension().is_some_and(|extension| extension == "old"))
    {
        messages.warn(&format!(
            "skipped {}: perf left it from an earlier recording",
            leftover.display()
        ));
    }
    Ok((files.into_iter().map(|path| Run { side, path, is_found: true }).collect(), programs))
}

fn read(
    arguments: &Diff,
    runs: &[Run],
    programs: [Vec<BinaryFile>; 2],
    messages: &Messages,
) -> Result<[Vec<Profile>; 2]> {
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
    let mut first = None;
    for (run, result) in runs.iter().zip(results) {
        let Some((profile, filtered)) = result? else { continue };
        let (path, event) = first.get_or_insert_with(|| (&run.path, profile.event().clone()));
        load::check_events([(path, event), (&run.path, profile.event())], "compared", messages)?;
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
    Ok(sides)
}

/// The run's profile, and why the filters left nothing of it, which is a result like any other.
fn read_run(
    arguments: &Diff,
    run: &Run,
    options: &Options,
    messages: &Messages,
) -> Result<Option<(Profile, Result<()>)>> {
    let Loaded { mut profile, lacks_program, .. } =
        match load::one(&run.path, &arguments.reading, options, messages) {
            Err(error)
                if run.is_found
                    && matches!(error.downcast_ref(), Some(input::Error::Foreign { .. })) =>
            {
                messages.warn(&format!("skipped {}: it is no recording", run.path.display()));
                return Ok(None);
            }
            loaded => loaded?,
        };
    let name = load::display(&run.path);
    // Without names, every function would seem to be new or gone.
    if lacks_program
        && profile.function_ids().all(|id| profile.function(id).language != Language::Ocaml)
    {
        bail!(
            "{name}: the program that was recorded is gone; pass that build with --{}-binary. Next time, save the profile before you rebuild: `ocaml-callgraph export --format pprof -o FILE`",
            SIDES[run.side]
        );
    }
    let filtered = arguments.filters.apply(&mut profile, messages).context(name);
    if filtered.is_err() {
        profile.samples_mut().clear();
    }
    profile.forget_times();
    Ok(Some((profile, filtered)))
}
