//! How a box looks: its name, its colour and its tooltip.

use std::collections::BTreeSet;

use inferno::flamegraph::color::Color;
use profile::{Profile, Step, Work};

use super::boxes::Box;
use super::palette::Hue;
use super::stacks::{Form, function_of};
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
    estimated_percent: f64,
}

/// The look of each box, without its cost.
pub(super) fn looks(profile: &Profile, boxes: &[Box], form: Form) -> Vec<Look> {
    let work_of_functions = profile.work_of_functions();
    let mut work_of_boxes: Vec<Work> = Vec::new();
    let look = |shown: &Box| {
        let caller = shown.parent.filter(|_| form != Form::Inverted);
        let caller = caller.map_or(Work::UNKNOWN, |parent| work_of_boxes[parent]);
        let (name, hue, origin, work) = match function_of(shown.step) {
            Ok(id) => {
                let (function, work) =
                    (profile.function(id), work_of_functions[id.index()].under(caller));
                (profile.label(id), Hue::of(function, work.category()), origin(function), work)
            }
            Err(Step::Command(id)) => {
                (profile.thread(id).command.clone(), Hue::Neutral, String::new(), Work::UNKNOWN)
            }
            Err(_) => ("[frames left out]".into(), Hue::Neutral, String::new(), Work::UNKNOWN),
        };
        work_of_boxes.push(work);
        let is_inlined = matches!(shown.step, Step::Inlined(_));
        let estimated =
            if matches!(hue, Hue::Neutral | Hue::Unknown) { 0 } else { shown.estimated };
        let mut details = Vec::from_iter((!origin.is_empty()).then_some(origin));
        if is_inlined {
            details.push("inlined".into());
        }
        if estimated > 0 {
            details.push(format!("{} of it estimated", share(estimated, shown.weight)));
        }
        // A slight shade that depends on the name sets neighbours of one hue apart.
        let hash = name.bytes().fold(0_u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte));
        let paleness = 0.05 * f64::from(hash % 4);
        let estimated_percent = percent(estimated, shown.weight);
        Look { name, hue, paleness, details, is_inlined, estimated_percent }
    };
    boxes.iter().map(look).collect()
}

/// Explains the colours and marks that these boxes have.
pub(super) fn legend(looks: &[Look]) -> String {
    let hues: BTreeSet<Hue> = looks.iter().map(|look| look.hue).collect();
    let mut entries: Vec<&str> = hues.into_iter().filter_map(Hue::legend).collect();
    if looks.iter().any(|look| look.is_inlined) {
        entries.push("italic: inlined");
    }
    if looks.iter().any(Look::is_estimate) {
        entries.push("pale~: estimated");
    }
    entries.join(", ")
}

impl Look {
    fn is_estimate(&self) -> bool {
        self.estimated_percent >= MARKED_PERCENT
    }

    pub(super) fn label(&self) -> String {
        format!("{}{}", printable(&self.name), if self.is_estimate() { "~" } else { "" })
    }

    /// inferno's script labels a box with its tooltip less the last pair of parentheses, so the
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
