//! The flamegraph of a profile or of a comparison. We choose the boxes and their looks, and inferno
//! draws them.

mod boxes;
mod labels;
mod look;
mod palette;
mod stacks;
mod svg;

use std::io::{self, Write};

use look::{Look, looks};
use palette::Hue;
pub(crate) use palette::{category_colour, paints};
use profile::Profile;
use profile::compare::{Comparison, Verdict};
use serde::Serialize;
use stacks::Form;
use svg::Picture;

use crate::diff::{Scale, headline};
use crate::text::{amount, duration, evidence, measured, percent, printable, samples};

/// Writes the profile's flamegraph as SVG. An inverted one hangs each function's callers below it.
/// With a `title`, the usual one goes into the subtitle.
pub fn write(
    profile: &Profile,
    is_inverted: bool,
    title: Option<&str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let form = if is_inverted { Form::Inverted } else { Form::Plain };
    let ((boxes, notes), shares) =
        rayon::join(|| boxes::choose(profile, form), || profile.shares());
    let (total, unit) = (profile.total_weight(), profile.event().unit);
    let mut looks = looks(profile, &boxes);
    for (look, shown) in looks.iter_mut().zip(&boxes) {
        let mut cost =
            format!("{:.2}%, {}", percent(shown.weight, total), amount(shown.weight, unit));
        if look.hue != Hue::Neutral {
            cost += &format!(", self {:.2}%", percent(shown.own_weight, total));
        }
        look.details.insert(0, cost);
    }
    let command = profile.only_command().filter(|command| !command.is_empty());
    let command = command.map_or(String::new(), |command| format!("{command}, "));
    let (what, callers) =
        (format!("{command}{}", measured(profile)), format!("callers {}", evidence(shares)));
    let subtitle = subtitle([
        if title.is_some() { &what } else { "" },
        if is_inverted { "inverted: callers below" } else { "" },
        if profile.event().is_growth() { "growth, not what is resident now" } else { "" },
        &samples(profile.sample_count(), profile.event())
            .filter(|it| !what.ends_with(it))
            .unwrap_or_default(),
        &profile.coverage().map_or(String::new(), |it| format!("{} elapsed", duration(it.elapsed))),
        if profile.event().is_snapshot() {
            "each block is under its nearest root"
        } else {
            &callers
        },
        if profile.runs.iter().any(|run| run.approximate.is_some()) { "approximate" } else { "" },
        &notes.join(", "),
    ]);
    let title = title.map_or(what, String::from);
    Picture { title, subtitle, is_inverted, total: (total as f64, unit) }.write(&boxes, &looks, out)
}

/// Writes the comparison's flamegraph as SVG. A box is as wide as the mean of its costs before and
/// after, so that code which vanished is there as well as code which appeared.
pub fn write_difference(
    comparison: &Comparison,
    title: Option<&str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (boxes, looks, notes) = difference(comparison);
    let headline = headline(comparison);
    let subtitle = subtitle([
        if title.is_some() { &headline } else { "" },
        &match comparison.sides.map(|side| side.runs) {
            [1, 1] if comparison.event().is_snapshot() => String::new(),
            [1, 1] => "one run a side: ± is sampling error only".into(),
            [old, new] => format!("{old} old and {new} new runs"),
        },
        if comparison.compares_shares { "width: mean share" } else { "width: mean cost" },
        &notes.join(", "),
    ]);
    let title = title.map_or(headline, String::from);
    let total = ((comparison.whole.before + comparison.whole.after) / 2.0, comparison.event().unit);
    Picture { title, subtitle, is_inverted: false, total }.write(&boxes, &looks, out)
}

/// The boxes of a comparison, their looks, and notes on what was done to make them fit.
fn difference(comparison: &Comparison) -> (Vec<boxes::FrameBox>, Vec<Look>, Vec<&'static str>) {
    let overlay = comparison.overlay();
    let (boxes, notes) = boxes::choose(&overlay, Form::ByThread);
    let weights: Vec<&[u64]> = boxes.iter().map(|shown| &shown.by_thread[..]).collect();
    let mut looks = looks(&overlay, &boxes);
    for (look, change) in looks.iter_mut().zip(comparison.path_changes(&weights)) {
        // The smaller the change is beside the cost, the paler the box is.
        let paleness = 0.4 * (1.0 - change.delta().abs() / change.before.max(change.after));
        (look.hue, look.paleness) = match change.verdict() {
            Verdict::Noise => (Hue::Unchanged, 0.0),
            Verdict::Grew if change.before == 0.0 => (Hue::New, 0.0),
            Verdict::Grew => (Hue::Grew, paleness),
            Verdict::Shrank if change.after == 0.0 => (Hue::Vanished, 0.0),
            Verdict::Shrank => (Hue::Shrank, paleness),
        };
        look.details.insert(0, Scale::of(comparison).sentence(change));
    }
    (boxes, looks, notes)
}

/// A box as the explorer draws it.
#[derive(Serialize)]
pub(crate) struct PlainBox {
    name: String,
    parent: Option<usize>,
    weight: u64,
    colour: String,
    legend: String,
    details: String,
}

/// The boxes of a comparison, each after its parent.
pub(crate) fn difference_boxes(comparison: &Comparison) -> Vec<PlainBox> {
    let (boxes, looks, _) = difference(comparison);
    let plain = |(shown, look): (boxes::FrameBox, Look)| PlainBox {
        name: look.label(),
        parent: shown.parent,
        weight: shown.weight,
        colour: look.colour().to_string(),
        legend: look.hue.legend().into(),
        details: printable(&look.details.join(", ")).into(),
    };
    boxes.into_iter().zip(looks).map(plain).collect()
}

fn subtitle<const N: usize>(parts: [&str; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<&str>>().join(" | ")
}
