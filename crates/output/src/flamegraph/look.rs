//! How a box looks: its name, its colour and its tooltip.

use std::collections::BTreeSet;

use inferno::flamegraph::color::Color;
use profile::{Language, Profile, Step};

use super::boxes::FrameBox;
use super::labels::shorter_names;
use super::palette::{Hue, hues};
use super::stacks::function_of;
use crate::text::{origin, percent, printable, share};

/// A box is marked as an estimate if it is one in at least this percentage of its weight.
const MARKED_PERCENT: f64 = 1.0;

pub(super) struct Look {
    name: String,
    pub(super) hue: Hue,
    /// How much white is mixed into the hue, from 0 to 1. An estimate gets more.
    pub(super) paleness: f64,
    /// What the tooltip says after the name.
    pub(super) details: Vec<String>,
    pub(super) is_inlined: bool,
    is_ocaml: bool,
    estimated_percent: f64,
}

/// The look of each box, without its cost.
pub(super) fn looks(profile: &Profile, boxes: &[FrameBox]) -> Vec<Look> {
    let (names, hues) = rayon::join(|| profile.shown_names(), || hues(profile));
    let look = |shown: &FrameBox| {
        let (name, hue) = match function_of(shown.step) {
            Ok(id) => (names[id.index()].clone(), hues[id.index()].clone()),
            Err(Step::Command(id)) => (profile.thread(id).command.clone(), Hue::Neutral),
            Err(_) => ("[frames left out]".into(), Hue::Neutral),
        };
        let function = function_of(shown.step).ok().map(|id| profile.function(id));
        let ocaml = function.filter(|function| function.language == Language::Ocaml);
        let is_inlined = matches!(shown.step, Step::Inlined(_));
        let estimated =
            if matches!(hue, Hue::Neutral | Hue::Unknown) { 0 } else { shown.estimated };
        let library =
            ocaml.filter(|function| !function.file.is_empty()).map(|it| it.library.clone());
        let mut details: Vec<String> = function.map(origin).into_iter().chain(library).collect();
        details.retain(|detail| !detail.is_empty());
        if is_inlined {
            details.push("inlined".into());
        }
        if estimated > 0 {
            details.push(format!("{} of it estimated", share(estimated, shown.weight)));
        }
        // A slight shade that depends on the name sets neighbours of one hue apart.
        let hash = name.bytes().fold(0_u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte));
        let paleness = 0.04 * f64::from(hash % 4);
        let estimated_percent = percent(estimated, shown.weight);
        Look {
            name,
            hue,
            paleness,
            details,
            is_inlined,
            is_ocaml: ocaml.is_some(),
            estimated_percent,
        }
    };
    boxes.iter().map(look).collect()
}

/// Explains the colours and marks that these boxes have.
pub(super) fn legend(looks: &[Look]) -> Vec<(Option<Hue>, String)> {
    let hues: BTreeSet<&Hue> = looks.iter().map(|look| &look.hue).collect();
    let mut entries = Vec::new();
    let mut previous = None;
    for hue in hues.into_iter().filter(|hue| !hue.legend().is_empty()) {
        let heading = match hue {
            Hue::Own(_, name) if !name.is_empty() => "yours:",
            Hue::ThirdParty(..) => "| libraries:",
            _ => "|",
        };
        if previous.replace(heading).map_or(heading != "|", |previous| previous != heading) {
            let heading =
                if entries.is_empty() { heading.trim_start_matches("| ") } else { heading };
            entries.push((None, heading.into()));
        }
        entries.push((Some(hue.clone()), hue.legend().into()));
    }
    if looks.iter().any(|look| look.is_inlined) {
        entries.push((None, "| italic: inlined".into()));
    }
    if looks.iter().any(Look::is_estimate) {
        entries.push((None, "| pale~: estimated".into()));
    }
    entries
}

impl Look {
    fn is_estimate(&self) -> bool {
        self.estimated_percent >= MARKED_PERCENT
    }

    pub(super) fn label(&self) -> String {
        format!("{}{}", printable(&self.name), if self.is_estimate() { "~" } else { "" })
    }

    pub(super) fn shorter_names(&self) -> Vec<usize> {
        if self.is_ocaml { shorter_names(&self.label()) } else { Vec::new() }
    }

    /// The script labels a box with its tooltip less the last pair of parentheses, so the
    /// details must hold none.
    pub(super) fn tooltip(&self) -> String {
        let details = printable(&self.details.join(", ")).replace('(', "[").replace(')', "]");
        format!("{} ({details})", self.label())
    }

    pub(super) fn colour(&self) -> Color {
        let faded = if self.is_estimate() { 0.35 + 0.0035 * self.estimated_percent } else { 0.0 };
        self.hue.colour(self.paleness + (1.0 - self.paleness) * faded)
    }
}
