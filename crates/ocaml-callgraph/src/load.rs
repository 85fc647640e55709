//! From the inputs on the command line to one profile.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use binary::BinaryFile;
use binary::runtime_names::INTERPRETER;
use input::{FileWatch, Input, PerfScript, Unread};
use profile::{Event, Profile};
use project::Project;
use stacks::{Loaded, Options};

use crate::arguments::{Reading, SAVED_HEAP, SAVED_PROFILE};
use crate::folder::{self, Listed};
use crate::messages::Messages;

const DEFAULT_RECORDING: &str = "perf.data";
const BYTECODE: &str = "OCaml bytecode was running, and its functions do not show; build the \
    program natively (with dune, its .exe target) and record that";
const NO_ADDRESSES: &str = "these page faults have no addresses, so they are counted and not sorted \
    into kinds of memory; record with `perf record -e page-faults -c 1 -d --call-graph dwarf`, and read its perf.data";
const STDIN: &str = "-";

impl Reading {
    /// The threads to work on.
    pub(crate) fn threads(&self) -> Result<rayon::ThreadPool> {
        let threads = self.jobs.map_or(0, |jobs| jobs.get().into());
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .context("cannot start threads; lower --jobs")
    }
}

/// Reads one input, and passes its warnings on. A file in a folder is skipped if it is no recording.
pub(crate) fn one(
    Listed { path, is_found }: &Listed,
    reading: &Reading,
    options: &Options,
    messages: &Messages,
) -> Result<Option<Loaded>> {
    let mut loaded = match read(path, reading, options, messages) {
        Err(error)
            if *is_found && matches!(error.downcast_ref(), Some(input::Error::Foreign { .. })) =>
        {
            messages.warn(&format!("skipped {}: it is no recording", path.display()));
            return Ok(None);
        }
        // `record --keep` has removed it since we listed the folder.
        Err(_) if *is_found && !path.exists() => return Ok(None),
        loaded => loaded.with_context(|| display(path))?,
    };
    add_libraries(&mut loaded, reading.checks_sources);
    warnings(&loaded).for_each(|warning| messages.warn(&format!("{}: {warning}", display(path))));
    Ok(Some(loaded))
}

/// Finds out whose each function is, and if so asked, what its source is like.
pub(crate) fn add_libraries(loaded: &mut Loaded, checks_sources: bool) {
    KnownProject::default().add_libraries(loaded, checks_sources);
}

/// What the disk has said of a recording's binaries, and how many those were.
#[derive(Default)]
pub(crate) struct KnownProject(Option<(Project, usize)>);

impl KnownProject {
    /// Does [`add_libraries`], but looks at the disk again only when there is a new binary.
    pub(crate) fn add_libraries(&mut self, loaded: &mut Loaded, checks_sources: bool) {
        let Loaded { profile, binaries, .. } = loaded;
        self.0.take_if(|(_, known)| *known != binaries.len());
        let (project, _) =
            self.0.get_or_insert_with(|| (Project::new(profile, binaries), binaries.len()));
        project.assign_libraries(profile);
        if checks_sources {
            project.note_sources(profile);
        }
    }
}

pub(crate) fn warnings(loaded: &Loaded) -> impl Iterator<Item = &str> {
    let profile = &loaded.profile;
    let is_bytecode = profile.function_ids().any(|id| profile.function(id).name == INTERPRETER);
    let lacks_addresses = profile.event().is_page_fault() && !profile.event().is_growth();
    let ours = [is_bytecode.then_some(BYTECODE), lacks_addresses.then_some(NO_ADDRESSES)];
    loaded.warnings.iter().map(String::as_str).chain(ours.into_iter().flatten())
}

/// Refuses two inputs whose weights mean different things, and warns if only one counts the kernel.
pub(crate) fn check_events(
    inputs: [(&Path, &Event); 2],
    verb: &str,
    messages: &Messages,
) -> Result<()> {
    let [first, second] = inputs.map(|(path, event)| {
        format!("{} measures {:?} in {}", display(path), event.name, event.unit.name())
    });
    let remedy = match inputs.iter().any(|(_, event)| event.name.is_empty()) {
        true => "folded stacks name no event, so export the other input with `--format folded` too",
        false => "record them alike, or choose a shared event with --event",
    };
    ensure!(
        inputs[0].1.is_like(inputs[1].1),
        "{first} and {second}, which cannot be {verb}; {remedy}"
    );
    if !inputs[0].1.has_levels_of(inputs[1].1) {
        messages.warn(&format!(
            "{first} and {second}, so they do not count the same parts of the program; record them alike"
        ));
    }
    Ok(())
}

/// Reads and merges the inputs.
pub(crate) fn all(
    listed: &folder::Inputs,
    reading: &Reading,
    messages: &Messages,
) -> Result<Loaded> {
    let mut options = options(reading)?;
    options.binaries.extend_from_slice(&listed.programs);
    let mut merged: Option<(Loaded, &Path)> = None;
    let (mut dropped, mut total) = (BTreeSet::new(), 0_u64);
    // Only a few inputs are read at a time, so that memory does not grow with their number.
    for group in listed.files.chunks(rayon::current_num_threads()) {
        let results =
            messages.in_parallel(group, |file, messages| one(file, reading, &options, messages));
        for (Listed { path, .. }, loaded) in group.iter().zip(results) {
            let Some(mut loaded) = loaded? else { continue };
            let Some((all, first)) = &mut merged else {
                total = loaded.profile.largest_total();
                merged = Some((loaded, path));
                continue;
            };
            check_events(
                [(first, all.profile.event()), (path, loaded.profile.event())],
                "added",
                messages,
            )?;
            loaded.profile.convert_to(all.profile.event().unit);
            if all.profile.convert_to(loaded.profile.event().unit) {
                total = all.profile.largest_total();
            }
            total = total.saturating_add(loaded.profile.largest_total());
            ensure!(
                total <= profile::MAX_TOTAL,
                "with {} the weights add up to more than 2^60; leave out the input that is damaged",
                display(path)
            );
            dropped.extend(all.profile.merge(&loaded.profile).into_iter().map(|event| event.name));
            all.shortfall += loaded.shortfall;
            all.binaries.append(&mut loaded.binaries);
        }
    }
    for event in dropped {
        messages
            .warn(&format!("left out the measure {event:?}, which only some of the inputs have"));
    }
    let (loaded, first) =
        merged.context("the folder holds no recording; name one that does, or a file")?;
    check_samples(&loaded.profile).with_context(|| display(first))?;
    Ok(loaded)
}

/// One of several inputs may lack samples of the chosen measure, as an idle interval does, but not all.
pub(crate) fn check_samples(profile: &Profile) -> Result<()> {
    match profile.samples().is_empty() {
        true if profile.has_fates() => bail!(
            "none of the sampled blocks is in `{}`; --event allocation shows them all",
            profile.event().name
        ),
        true => Err(stacks::Error::NoSamples.into()),
        false => Ok(()),
    }
}

pub(crate) fn display(path: &Path) -> String {
    if path == Path::new(STDIN) { "standard input".into() } else { path.display().to_string() }
}

fn stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// What is read when no input is named.
pub(crate) fn default_input(reading: &Reading, messages: &Messages) -> Result<PathBuf> {
    // A terminal and /dev/null are character devices.
    if stdin()
        .and_then(|stdin| stdin.metadata())
        .is_ok_and(|stdin| !stdin.file_type().is_char_device())
    {
        return Ok(STDIN.into());
    }
    let recording = reading.perf_data.clone().unwrap_or(DEFAULT_RECORDING.into());
    let saved = reading.perf_data.is_none().then(|| PathBuf::from(SAVED_PROFILE));
    let modified = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    if modified(&recording).is_some_and(|time| Some(time) < saved.as_ref().and_then(modified)) {
        messages.note(&format!(
            "reading {DEFAULT_RECORDING}; name {SAVED_PROFILE}, which is newer, to read that"
        ));
    }
    let heap = saved.is_some().then(|| PathBuf::from(SAVED_HEAP));
    [recording.clone()].into_iter().chain(saved).chain(heap).find(|path| path.exists()).with_context(|| {
        format!(
            "nothing is piped in and there is no {} or {SAVED_PROFILE} here; record with `ocaml-callgraph record -- \
             ./program` or `perf record --call-graph dwarf ./program`, or name an input (see --help)",
            recording.display()
        )
    })
}

/// Reads the binaries that an option names, and refuses at once what is no native program.
pub(crate) fn binaries(option: &str, paths: &[PathBuf]) -> Result<Vec<BinaryFile>> {
    let files: Vec<BinaryFile> = paths.iter().map(BinaryFile::from).collect();
    for file in &files {
        file.image().map_err(|error| {
            anyhow!(
                "{option} {}: {error}; give the native program that was recorded",
                file.path().display()
            )
        })?;
    }
    Ok(files)
}

pub(crate) fn options(reading: &Reading) -> Result<Options> {
    let binaries = binaries("--binary", &reading.binary)?;
    if let Some(root) = reading.symfs.as_ref().filter(|root| !root.is_dir()) {
        bail!(
            "--symfs {}: no such directory; give one that holds the binaries under their recorded paths",
            root.display()
        );
    }
    let default_cache = || Some(std::env::home_dir()?.join(".debug"));
    Ok(Options {
        binaries,
        symfs: reading.symfs.clone(),
        build_id_cache: std::env::var_os("PERF_BUILDID_DIR")
            .map(PathBuf::from)
            .or_else(default_cache),
        event: reading.event.clone(),
        keeps_all_events: reading.keeps_all_events,
        exact_only: reading.exact_only,
        no_inline: reading.no_inline,
        raw_names: reading.raw_names,
    })
}

/// Opens an input and loads it with `load`, whose result counts only if the file has not changed meanwhile.
fn load_file(
    path: &Path,
    messages: &Messages,
    load: impl FnOnce(Input) -> Result<Loaded>,
) -> Result<Loaded> {
    let file = if path == Path::new(STDIN) { stdin() } else { File::open(path) };
    let file = file.map_err(explain)?;
    messages.progress.watch(&display(path), &file);
    let watch = FileWatch::start(&file).map_err(explain)?;
    let loaded = match Unread::from_file(file).and_then(Unread::read) {
        Ok(input) => load(input),
        Err(input::Error::Io(error)) => Err(explain(error)),
        Err(error) => Err(error.into()),
    };
    let warning = watch.check()?;
    let mut loaded = loaded?;
    loaded.warnings.extend(warning.map(String::from));
    Ok(loaded)
}

pub(crate) fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            anyhow!("no such file; check the path, or see --help for the commands")
        }
        io::ErrorKind::PermissionDenied => {
            anyhow!("permission denied; if perf ran as root, `sudo chown $USER` the file")
        }
        io::ErrorKind::IsADirectory => anyhow!("it is a directory; name the recording in it"),
        _ => anyhow!("cannot read it: {error}"),
    }
}

fn read(path: &Path, reading: &Reading, options: &Options, messages: &Messages) -> Result<Loaded> {
    load_file(path, messages, |input| {
        let input = match input {
            Input::Pprof(stream) => {
                let profile = saved::read(stream, options.event.as_deref(), options.raw_names)?;
                return Ok(Loaded::finished(profile, options));
            }
            Input::PerfScript(script) => {
                let script = Arc::new(script);
                if let Some(loaded) = with_recording(&script, reading, options, messages)? {
                    return Ok(loaded);
                }
                Input::PerfScript(Arc::into_inner(script).context("the text is still in use")?)
            }
            other => other,
        };
        Ok(stacks::load(&mut *input.into_source().context("it has no events")?, options)?)
    })
}

/// The text has no stack bytes, but the recording that it was printed from has.
fn with_recording(
    script: &Arc<PerfScript>,
    reading: &Reading,
    options: &Options,
    messages: &Messages,
) -> Result<Option<Loaded>> {
    let recording = reading.perf_data.as_deref().unwrap_or(Path::new(DEFAULT_RECORDING));
    let is_asked_for = reading.perf_data.is_some();
    if !reading.no_perf_data && (is_asked_for || recording.is_file()) {
        let name = recording.display();
        let load = |input| match input {
            _ if !script.has_times() => {
                bail!("the text has no times to find its samples by")
            }
            Input::PerfData(mut data) => {
                data.keep_samples_of(Arc::clone(script));
                Ok(stacks::load(&mut *data, options)?)
            }
            _ => bail!("it is not a perf.data file"),
        };
        match load_file(recording, messages, load) {
            Ok(loaded) => {
                messages.note(&format!(
                    "the text's samples are those of {name}, so their stacks come from there"
                ));
                return Ok(Some(loaded));
            }
            Err(error) if matches!(error.downcast_ref(), Some(stacks::Error::Event { .. })) => {
                return Err(error);
            }
            Err(error) if is_asked_for => bail!(
                "--perf-data {name}: {error}; name the file that the text was printed from, or leave the option out"
            ),
            Err(error) => messages.note(&format!("using the text alone and not {name}: {error}")),
        }
    }
    Ok(None)
}
