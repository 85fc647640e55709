//! Profiles for other tools.

pub mod callgrind;
pub mod dot;
pub mod folded;
pub mod perf_script;
pub mod saved;
pub mod speedscope;

use indexmap::IndexMap;
use profile::{Estimated, Language, NodeId, Profile, ThreadId};
use rustc_hash::FxBuildHasher;

/// The weight and count of each distinct stack, in the order of their first samples.
fn distinct(
    profile: &Profile,
    stacks: impl Iterator<Item = NodeId>,
) -> IndexMap<(NodeId, Estimated, ThreadId), (u64, u64), FxBuildHasher> {
    let mut sums: IndexMap<_, (u64, u64), FxBuildHasher> = IndexMap::default();
    for (sample, stack) in profile.samples.iter().zip(stacks) {
        let (weight, count) = sums.entry((stack, sample.estimated, sample.thread)).or_default();
        (*weight, *count) = (*weight + sample.weight, *count + sample.count);
    }
    sums
}

/// What marks a frame as an estimate, in formats that have no other way.
fn estimate_suffix(language: Language, is_estimated: bool) -> &'static str {
    if is_estimated && language != Language::Marker { "_[e]" } else { "" }
}
