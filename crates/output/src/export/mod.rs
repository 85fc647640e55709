//! Profiles for other tools.

pub mod callgrind;
pub mod dot;
pub mod folded;
pub mod perf_script;
pub mod speedscope;

use profile::Language;

/// What marks a frame as an estimate, in formats that have no other way.
fn estimate_suffix(language: Language, is_estimated: bool) -> &'static str {
    if is_estimated && language != Language::Marker { "_[e]" } else { "" }
}
