//! How exports say what is not known for a fact.

use profile::{Language, Profile, Unit};

use crate::text::{amount, count, samples};

/// What marks a frame as an estimate, in formats that have no other way.
pub(super) fn estimate_suffix(language: Language, is_estimated: bool) -> &'static str {
    if is_estimated && language != Language::Marker { profile::ESTIMATE_SUFFIX } else { "" }
}

/// For a format whose viewer has a timeline: why that timeline cannot be taken as it stands.
pub fn time_warning(profile: &Profile) -> Option<String> {
    match (profile.untimed_count(), profile.time_resolution) {
        _ if profile.event().is_snapshot() => {
            Some("a heap is of one moment, so the viewer's timeline means nothing".into())
        }
        (0, 0) => None,
        (0, resolution) => Some(format!(
            "times are only kept to within {}, so the viewer's timeline says nothing finer than that",
            amount(resolution, Unit::Nanoseconds)
        )),
        (untimed, _) => Some(format!(
            "{} have no time, so their place in the viewer's timeline means nothing; \
             the shares are right. For a timeline, export the perf.data, or record again",
            samples(profile.sample_count(), profile.event())
                .map_or("the stacks".into(), |all| format!("{} of {all}", count(untimed)))
        )),
    }
}
