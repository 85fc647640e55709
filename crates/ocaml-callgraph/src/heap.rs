//! The `heap` command.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use heap::Snapshot;
use stacks::{Loaded, Options};

use crate::arguments::Heap;
use crate::messages::Messages;
use crate::outputs::Outputs;
use crate::{commands, load};

pub(crate) fn run(arguments: &Heap) -> Result<ExitCode> {
    let messages = Messages::new(arguments.quiet);
    let inputs = arguments.command.iter().take(1).map(Into::into).chain(arguments.core.clone());
    let outputs = Outputs::prepare(&arguments.output, &Vec::from_iter(inputs), true)?;
    let finish = |snapshot: Snapshot| {
        let what =
            arguments.core.as_deref().map_or(format!("process {}", snapshot.pid), load::display);
        save(&snapshot, outputs, arguments, &messages).context(what)
    };
    match &arguments.core {
        Some(path) => finish(read_core(path, arguments, &messages)?).map(|()| ExitCode::SUCCESS),
        None => crate::live::take_heap(arguments, &messages, finish),
    }
}

fn read_core(path: &Path, arguments: &Heap, messages: &Messages) -> Result<Snapshot> {
    let binaries = load::binaries("--binary", &arguments.binary)?;
    let read = || {
        let file = File::open(path).map_err(load::explain)?;
        messages.progress.watch(&load::display(path), &file);
        anyhow::Ok(heap::read_core(&file, &binaries)?)
    };
    read().with_context(|| load::display(path))
}

fn save(
    snapshot: &Snapshot,
    outputs: Outputs<'_>,
    arguments: &Heap,
    messages: &Messages,
) -> Result<()> {
    let profile = heap::analyse(snapshot, &|step| messages.progress.step(step))?;
    messages.progress.finish();
    let binaries = snapshot.binaries.iter().filter_map(|binary| binary.image.linked()).collect();
    let mut loaded = Loaded { binaries, ..Loaded::finished(profile, &Options::default()) };
    let narrowed = Outputs::narrow(&mut loaded, &arguments.own, messages);
    let shown = narrowed.as_ref().unwrap_or(&loaded.profile);
    let (notes, written) =
        outputs.write(&loaded, shown, arguments.title.as_deref(), &arguments.embedding, messages);
    // A command's standard output is its own.
    let (out, is_terminal): (&mut dyn Write, bool) = match arguments.command.is_empty() {
        true => (&mut io::stdout(), io::stdout().is_terminal()),
        false => (&mut io::stderr(), io::stderr().is_terminal()),
    };
    if !arguments.quiet {
        // The profile is saved whether or not anyone reads on.
        let _ = output::report::write_heap_summary(
            &loaded.profile,
            commands::style(is_terminal),
            &mut io::LineWriter::new(out),
        );
    }
    let roots = loaded.profile.held_by_roots();
    let is_unnamed = |&(id, _): &(_, _)| loaded.profile.function(id).name.contains(".(field ");
    if roots
        .first()
        .is_some_and(|first| is_unnamed(first) && loaded.profile.function(first.0).line == 0)
    {
        messages.note(
            "a root without a name is shown by its module and index; names need a build with -g",
        );
    }
    loaded
        .profile
        .runs
        .iter()
        .flat_map(|run| &run.approximate)
        .for_each(|why| messages.warn(&format!("the figures are approximate: {why}")));
    notes.iter().for_each(|note| messages.note(note));
    written
}
