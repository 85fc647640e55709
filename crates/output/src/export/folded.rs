//! Folded stacks: `command;outermost;...;innermost WEIGHT`.

use std::io::{self, Write};

use indexmap::IndexMap;
use profile::{Estimated, Language, NodeId, Profile, Step, Unit};
use rustc_hash::FxBuildHasher;

use super::marks::estimate_suffix;
use crate::text::{decimal, printable};

/// Writes one line for each distinct stack, in the order of their first samples.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let field = |text: &str| printable(text).replace(';', ":");
    let names: Vec<String> = profile.function_ids().map(|id| field(&profile.label(id))).collect();
    let paths = profile.paths();
    let mut weights: IndexMap<(NodeId, Estimated), u64, FxBuildHasher> = IndexMap::default();
    for (sample, &path) in profile.samples().iter().zip(&paths.of_sample) {
        *weights.entry((path, sample.estimated)).or_default() += sample.weight;
    }
    let (mut steps, mut line) = (Vec::new(), String::new());
    for ((path, estimated), weight) in weights {
        steps.extend(paths.tree.ancestry(path).map(|node| paths.tree.label(node)).enumerate());
        line.clear();
        for (distance, step) in steps.drain(..).rev() {
            match step {
                Step::All | Step::Omitted => {}
                Step::Command(thread) => line.push_str(&field(&profile.thread(thread).command)),
                Step::Call(function) | Step::Inlined(function) => {
                    let language = profile.function(function).language;
                    line.push_str(&names[function.index()]);
                    line.extend((language == Language::Kernel).then_some("_[k]"));
                    line.extend(matches!(step, Step::Inlined(_)).then_some("_[i]"));
                    line.push_str(estimate_suffix(language, estimated.contains(distance)));
                }
            }
            line.push(if distance == 0 { ' ' } else { ';' });
        }
        match profile.event().unit {
            Unit::Millionths => writeln!(out, "{line}{}", decimal(weight))?,
            _ => writeln!(out, "{line}{weight}")?,
        }
    }
    Ok(())
}
