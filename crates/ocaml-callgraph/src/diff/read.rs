//! Reading the runs of both sides, and checking that they can be compared.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use binary::{BinaryFile, LinkedBinary};
use profile::{Language, MAX_TOTAL, Profile, Unit};
use stacks::{Loaded, Options};

use super::{Run, SIDES, Sides, wants_page};
use crate::arguments::{Diff, Reading};
use crate::load;
use crate::messages::Messages;

pub(super) fn read(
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
    for side in &mut sides {
        side.iter_mut().for_each(|run| units.iter().for_each(|&unit| _ = run.convert_to(unit)));
        ensure!(
            side.iter().map(Profile::largest_total).fold(0, u64::saturating_add) <= MAX_TOTAL,
            "the weights of one side add up to more than 2^60; round any fractions, or leave out a damaged run"
        );
    }
    Ok((sides, binaries))
}

/// The run's profile, and why it is empty if it is, which is a result like any other.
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
    let filtered = load::check_samples(profile)
        .and_then(|()| arguments.filters.apply(profile, messages))
        .context(name);
    if filtered.is_err() {
        profile.samples_mut().clear();
    }
    // The margins of allocation depend on each sample's own weight, and the explorer shows the times.
    if !profile.event().is_allocation() && !wants_page(arguments) {
        profile.forget_times();
    }
    Ok(Some((loaded, filtered)))
}
