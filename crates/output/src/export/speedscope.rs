//! speedscope's JSON: one sampled profile for each thread, in the order of time.
//!
//! The format has no times. Its axis is the sum of the weights so far, on which a pause has no width.

use std::io::{self, Write};

use indexmap::IndexMap;
use profile::{Profile, Sample, ThreadId, Unit};
use serde_json::json;

use super::marks::estimate_suffix;

/// Writes the profile for speedscope. Each function has two frames: as observed, and as estimated.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let frames = profile.function_ids().flat_map(|id| {
        let function = profile.function(id);
        [false, true].map(|is_estimated| {
            let mut frame = json!({ "name": profile.label(id) + estimate_suffix(function.language, is_estimated) });
            if !function.file.is_empty() {
                (frame["file"], frame["line"]) = (json!(function.file), json!(function.line));
            }
            frame
        })
    });
    let frames: Vec<serde_json::Value> = frames.collect();
    let numbers: Vec<String> = (0..frames.len()).map(|number| format!("{number},")).collect();
    let unit = match profile.event().unit {
        Unit::Nanoseconds | Unit::Bytes => profile.event().unit.name(),
        _ => "none",
    };
    write!(
        out,
        r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"ocaml-callgraph","#
    )?;
    write!(out, r#""shared":{{"frames":{}}},"profiles":["#, json!(frames))?;
    let in_unit = |weight: u64| match profile.event().unit {
        Unit::Millionths => json!(weight as f64 / profile::MILLION as f64),
        _ => json!(weight),
    };
    let paths = profile.paths();
    let mut threads: IndexMap<ThreadId, Vec<(&Sample, profile::NodeId)>> = IndexMap::new();
    for (sample, &path) in profile.samples().iter().zip(&paths.of_sample) {
        threads.entry(sample.thread).or_default().push((sample, path));
    }
    threads.values_mut().for_each(|samples| samples.sort_by_key(|(sample, _)| sample.time));
    let (mut stack, mut text) = (Vec::new(), String::new());
    for (index, (&thread, samples)) in threads.iter().enumerate() {
        let weights = Vec::from_iter(samples.iter().map(|(sample, _)| in_unit(sample.weight)));
        let total = in_unit(samples.iter().map(|(sample, _)| sample.weight).sum());
        let name = json!(crate::text::thread_name(profile.thread(thread)));
        let comma = if index == 0 { "" } else { "," };
        write!(
            out,
            r#"{comma}{{"type":"sampled","name":{name},"unit":"{unit}","startValue":0,"endValue":{total},"samples":["#
        )?;
        for (index, (sample, path)) in samples.iter().enumerate() {
            stack.extend(paths.tree.ancestry(*path).enumerate().filter_map(|(distance, node)| {
                let id = paths.tree.label(node).function()?;
                Some(2 * id.index() + usize::from(sample.estimated.contains(distance)))
            }));
            text.clear();
            text.extend(stack.drain(..).rev().map(|frame| numbers[frame].as_str()));
            write!(out, "{}[{}]", if index == 0 { "" } else { "," }, text.trim_end_matches(','))?;
        }
        write!(out, r#"],"weights":{}}}"#, json!(weights))?;
    }
    writeln!(out, "]}}")
}
