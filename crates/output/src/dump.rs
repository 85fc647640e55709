//! Every thread's state and stack, from a profile with one sample of each.

use std::io::{self, Write};

use indexmap::IndexMap;
use profile::{Frame, Helper, Language, Marker, Profile, Run, Sample, Wait};
use serde::Serialize;

use crate::report::json::kind;
use crate::text::{count, position, printable, role};

/// A group of threads with one stack lists at most so many of their ids.
const MAX_LISTED: usize = 12;
/// The column of names is at most this wide.
const MAX_NAME_WIDTH: usize = 50;

/// The samples by their threads' ids, with the runtime's helpers last.
fn in_order(profile: &Profile) -> Vec<&Sample> {
    let mut samples: Vec<&Sample> = profile.samples().iter().collect();
    samples.sort_by_key(|it| {
        (profile.thread(it.thread).helper.is_some(), profile.thread(it.thread).tid)
    });
    samples
}

/// Innermost first, without the marker of a wait.
fn frames<'a>(profile: &'a Profile, sample: &Sample) -> impl Iterator<Item = Frame> + use<'a> {
    let markers = usize::from(profile.wait_at(sample.stack).is_some());
    profile.tree.ancestry(sample.stack).skip(markers).map(|node| profile.frame_at(node))
}

/// Writes the threads for people. Those with the same stack share a listing.
pub fn write_text(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (samples, run) = (in_order(profile), Run::summary(&profile.runs));
    let pid = samples.first().and_then(|it| profile.thread(it.thread).pid).unwrap_or(0);
    let compiler = run.compiler.map_or(String::new(), |version| format!(" (OCaml {version})"));
    writeln!(
        out,
        "{}",
        printable(&format!("process {pid}: {}{compiler}", run.command_line.join(" ")))
    )?;
    let mut groups: IndexMap<_, Vec<&Sample>> = IndexMap::new();
    for sample in samples {
        let thread = profile.thread(sample.thread);
        groups.entry((sample.stack, &thread.command, role(thread))).or_default().push(sample);
    }
    let names = profile.shown_names();
    for ((stack, command, role), group) in groups {
        let ids = group.iter().filter_map(|sample| profile.thread(sample.thread).tid);
        let mut ids: Vec<String> = ids.take(MAX_LISTED).map(|id| id.to_string()).collect();
        ids.extend((group.len() > MAX_LISTED).then(|| "…".into()));
        let who = match group.len() {
            1 => format!("thread {}", ids[0]),
            many => format!("{} threads {}", count(many as u64), ids.join(", ")),
        };
        let what = role.map_or(command.clone(), |role| format!("{command}, {role}"));
        let is_idle = profile.is_idle_helper(group[0]);
        let state =
            if is_idle { "idle" } else { profile.wait_at(stack).map_or("running", Wait::name) };
        writeln!(out, "\n{who} ({}): {state}", printable(&what))?;
        if !is_idle {
            write_stack(profile, &names, &Vec::from_iter(frames(profile, group[0])), out)?;
        }
    }
    Ok(())
}

fn write_stack(
    profile: &Profile,
    names: &[String],
    frames: &[Frame],
    out: &mut dyn Write,
) -> io::Result<()> {
    let name = |frame: &Frame| printable(&names[frame.function.index()]);
    let width =
        frames.iter().map(|it| name(it).chars().count()).max().unwrap_or(0).min(MAX_NAME_WIDTH);
    if frames.is_empty() {
        writeln!(out, "    {}", Marker::NotOwn.name())?;
    }
    for repeats in frames.chunk_by(Frame::eq) {
        let (frame, function) = (&repeats[0], profile.function(repeats[0].function));
        let mut note = match function.file.is_empty() {
            true if function.language == Language::Ocaml => String::new(),
            true => function.library.clone(),
            false => position(&function.file, frame.line),
        };
        note += if frame.inlined { " (inlined)" } else { "" };
        if repeats.len() > 1 {
            note += &format!(" ({} times)", count(repeats.len() as u64));
        }
        writeln!(
            out,
            "{}",
            format!("    {:width$}  {}", name(frame), printable(&note)).trim_end()
        )?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    pid: Option<u32>,
    command_line: Vec<String>,
    compiler: Option<String>,
    threads: Vec<ThreadEntry<'a>>,
}

#[derive(Serialize)]
struct ThreadEntry<'a> {
    tid: Option<u32>,
    name: &'a str,
    domain: Option<u32>,
    runtime_thread: Option<&'static str>,
    state: &'static str,
    waits_for: Option<&'static str>,
    frames: Vec<FrameEntry<'a>>,
}

#[derive(Serialize)]
struct FrameEntry<'a> {
    function: &'a str,
    kind: &'static str,
    file: Option<&'a str>,
    line: Option<u32>,
    library: &'a str,
    inlined: bool,
}

/// Writes the threads for scripts. Fields are only ever added.
pub fn write_json(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let frame = |frame: Frame| {
        let function = profile.function(frame.function);
        FrameEntry {
            function: &function.name,
            kind: kind(function.language),
            file: Some(function.file.as_str()).filter(|file| !file.is_empty()),
            line: Some(frame.line).filter(|&line| line > 0),
            library: function.library_name(),
            inlined: frame.inlined,
        }
    };
    let entry = |sample: &Sample| {
        let (thread, wait) = (profile.thread(sample.thread), profile.wait_at(sample.stack));
        ThreadEntry {
            tid: thread.tid,
            name: &thread.command,
            domain: thread.domain,
            runtime_thread: thread.helper.map(Helper::name),
            state: match wait {
                _ if profile.is_idle_helper(sample) => "idle",
                Some(_) => "waiting",
                None => "running",
            },
            waits_for: wait.map(|wait| wait.name().trim_start_matches("waiting: ")),
            frames: frames(profile, sample).map(frame).collect(),
        }
    };
    let (samples, Run { command_line, compiler, .. }) =
        (in_order(profile), Run::summary(&profile.runs));
    let pid = samples.first().and_then(|sample| profile.thread(sample.thread).pid);
    let threads = samples.into_iter().map(entry).collect();
    serde_json::to_writer_pretty(
        &mut *out,
        &Document { schema: 1, pid, command_line, compiler, threads },
    )?;
    writeln!(out)
}
