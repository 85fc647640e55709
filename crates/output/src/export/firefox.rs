//! The Firefox Profiler's own format.
//!
//! fxprof-processed-profile 0.8 has no source positions, and only weights of 32 bits. It is therefore
//! given the indices of our frames and samples as labels and weights, and we fill in those columns.

use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fxprof, CategoryColor, CpuDelta, FrameFlags, FrameInfo, ReferenceTimestamp,
    SamplingInterval, ThreadHandle, Timestamp, WeightType,
};
use indexmap::IndexSet;
use profile::{Category, FunctionId, Profile, Sample, ThreadId, Unit};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::estimate_suffix;

/// A function, whether its frame is an estimate, and the line in it.
type Frames = IndexSet<(FunctionId, bool, u32), FxBuildHasher>;

/// Writes the shown measure, with a track for each thread. A sample without a time is put at 0.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (start, origin) = time_origin(profile);
    let is_time = profile.event().unit == Unit::Nanoseconds;
    let period = (profile.total_weight() / profile.sample_count().max(1)).max(1);
    // The viewer needs an interval, which only a clock has. It takes a millisecond for perf's text too.
    let interval = SamplingInterval::from_nanos(if is_time { period } else { 1_000_000 });
    let start = ReferenceTimestamp::from_millis_since_unix_epoch(start as f64 / 1e6);
    let product =
        profile.only_command().filter(|name| !name.is_empty()).unwrap_or("ocaml-callgraph");
    let mut document = fxprof::Profile::new(product, start, interval);
    // Otherwise the viewer would ask a symbol server for names.
    document.set_symbolicated(true);
    let (weight_type, divisor) = match profile.event().unit {
        Unit::Nanoseconds => (WeightType::TracingMs, 1e6),
        Unit::Bytes => (WeightType::Bytes, 1.0),
        Unit::Millionths => (WeightType::Samples, profile::MILLION as f64),
        _ => (WeightType::Samples, period as f64),
    };
    let threads = add_threads(profile, weight_type, &mut document);
    let frames = add_samples(profile, &threads, origin, &mut document);
    let mut document = serde_json::to_value(&document)?;
    let has_processor_times = profile.event().is_processor_clock() && profile.untimed_count() == 0;
    for thread in document["threads"].as_array_mut().into_iter().flatten() {
        fill_in_frames(profile, &frames, thread)?;
        let samples = &mut thread["samples"];
        let weight = |index: usize| profile.samples()[index].weight as f64 / divisor;
        samples["weight"] = Vec::deserialize(&samples["weight"])?.into_iter().map(weight).collect();
        if !has_processor_times && let Some(columns) = samples.as_object_mut() {
            columns.remove("threadCPUDelta");
        }
    }
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}

/// The moment that times count from, in nanoseconds since 1970 and on the samples' clock. The first
/// is 0, for which the viewer shows no date, unless there is one run and its start is certain.
fn time_origin(profile: &Profile) -> (u64, u64) {
    let first = profile.time_span().map_or(0, |(first, _)| first);
    if let [run] = &profile.runs[..]
        && let (Some(start), Some(clock)) = (run.start_nanoseconds(), run.clock_at_start)
        && !run.is_start_estimated
        && clock <= first
    {
        return (start, clock);
    }
    (0, first)
}

fn add_threads(
    profile: &Profile,
    weight_type: WeightType,
    document: &mut fxprof::Profile,
) -> FxHashMap<ThreadId, ThreadHandle> {
    let (mut processes, mut threads) = (FxHashMap::default(), FxHashMap::default());
    let start = Timestamp::from_nanos_since_reference(0);
    for sample in profile.samples() {
        threads.entry(sample.thread).or_insert_with(|| {
            let thread = profile.thread(sample.thread);
            let tid = thread.tid.or(thread.pid).unwrap_or(0);
            let pid = thread.pid.unwrap_or(tid);
            // The viewer names a main thread after its process, so each name that a main thread
            // had, as before and after an exec, gets a process of its own.
            let process = match processes.get(&pid) {
                Some(&process) if pid != tid => process,
                _ => document.add_process(&thread.command, pid, start),
            };
            processes.insert(pid, process);
            let handle = document.add_thread(process, tid, start, pid == tid);
            document.set_thread_name(handle, &thread.command);
            document.set_thread_samples_weight_type(handle, weight_type.clone());
            handle
        });
    }
    threads
}

fn add_samples(
    profile: &Profile,
    threads: &FxHashMap<ThreadId, ThreadHandle>,
    origin: u64,
    document: &mut fxprof::Profile,
) -> Frames {
    let categories = profile.categories();
    let (mut frames, mut category_handles) = (Frames::default(), FxHashMap::default());
    let (mut frame_handles, mut stacks) = (FxHashMap::default(), FxHashMap::default());
    for (&Sample { stack, estimated, thread, weight, time, .. }, index) in
        profile.samples().iter().zip(0..)
    {
        let track = threads[&thread];
        let stack = *stacks.entry((thread, stack, estimated)).or_insert_with(|| {
            let nodes: Vec<_> = profile.tree.ancestry(stack).collect();
            let mut caller = None;
            for (distance, &node) in nodes.iter().enumerate().rev() {
                let (frame, category) = (profile.frame_at(node), categories[node.index()]);
                let language = profile.function(frame.function).language;
                let is_marked = !estimate_suffix(language, estimated.contains(distance)).is_empty();
                let (label, _) = frames.insert_full((frame.function, is_marked, frame.line));
                let frame = *frame_handles.entry((thread, label, category)).or_insert_with(|| {
                    let category = *(category_handles.entry(category)).or_insert_with(|| {
                        document.add_category(category.name(), colour(category))
                    });
                    let frame = fxprof::Frame::Label(document.intern_string(&label.to_string()));
                    let (category_pair, flags) = (category.into(), FrameFlags::empty());
                    document.intern_frame(track, FrameInfo { frame, category_pair, flags })
                });
                caller = Some(document.intern_stack(track, caller, frame));
            }
            caller
        });
        let time = Timestamp::from_nanos_since_reference(time.saturating_sub(origin));
        document.add_sample(track, time, stack, CpuDelta::from_nanos(weight), index);
    }
    frames
}

/// Replaces the labels in a thread's tables with the functions and lines that they stand for.
fn fill_in_frames(profile: &Profile, frames: &Frames, thread: &mut Value) -> io::Result<()> {
    let labels = Vec::<String>::deserialize(&thread["stringArray"])?;
    let names = Vec::<usize>::deserialize(&thread["funcTable"]["name"])?;
    let known = |line: u32| (line > 0).then_some(line);
    let mut functions: IndexSet<(FunctionId, bool), FxBuildHasher> = IndexSet::default();
    let (mut function_column, mut line_column) = (Vec::new(), Vec::new());
    for function in Vec::<usize>::deserialize(&thread["frameTable"]["func"])? {
        let label: usize = labels[names[function]].parse().map_err(io::Error::other)?;
        let (function, is_estimated, line) = frames[label];
        function_column.push(functions.insert_full((function, is_estimated)).0);
        line_column.push(known(line));
    }
    let mut strings: IndexSet<String, FxBuildHasher> = IndexSet::default();
    let (mut names, mut files, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    for &(id, is_estimated) in &functions {
        let function = profile.function(id);
        let name = profile.label(id) + estimate_suffix(function.language, is_estimated);
        names.push(strings.insert_full(name).0);
        files.push(
            (!function.file.is_empty()).then(|| strings.insert_full(function.file.clone()).0),
        );
        lines.push(known(function.line));
    }
    let all = |value: Value| vec![value; functions.len()];
    thread["funcTable"] = json!({
        "length": functions.len(), "name": names, "fileName": files, "lineNumber": lines,
        "columnNumber": all(Value::Null), "resource": all(json!(-1)),
        "isJS": all(json!(false)), "relevantForJS": all(json!(false)),
    });
    thread["frameTable"]["func"] = json!(function_column);
    thread["frameTable"]["line"] = json!(line_column);
    thread["stringArray"] = strings.into_iter().collect();
    Ok(())
}

fn colour(category: Category) -> CategoryColor {
    match category {
        Category::Ocaml => CategoryColor::Yellow,
        Category::MinorGc => CategoryColor::LightBlue,
        Category::MajorGc => CategoryColor::Blue,
        Category::WriteBarrier => CategoryColor::Purple,
        Category::CompareAndHash => CategoryColor::Magenta,
        Category::Stubs => CategoryColor::Brown,
        Category::Synchronisation | Category::Wait(_) => CategoryColor::DarkGray,
        Category::OtherC => CategoryColor::Green,
        Category::Kernel => CategoryColor::Orange,
        Category::Memory(_) => CategoryColor::Red,
    }
}
