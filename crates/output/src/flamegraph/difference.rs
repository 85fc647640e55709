//! The flamegraph of a comparison. A box is as wide as the mean of its costs before and after, so
//! that code which vanished is there as well as code which appeared.

use std::io::{self, Write};

use profile::compare::{Comparison, Verdict};

use super::boxes::{Boxes, Form};
use super::palette::{Fill, Hue};
use super::svg::Picture;
use crate::diff::{Scale, basis, headline};
use crate::text::printable;

/// Writes the comparison's flamegraph as SVG.
pub fn write_difference(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let overlay = comparison.overlay();
    let boxes = Boxes::new(&overlay, Form::ByThread);
    let scale = Scale::of(comparison);
    let changes = comparison.judge_paths(&boxes.by_thread);
    let look = |index: usize| {
        let (plain, change) = (super::Subject::of(&overlay, &boxes.all[index]), changes[index]);
        let hue = match change.verdict() {
            Verdict::Noise => Hue::Unchanged,
            Verdict::Grew if change.before == 0.0 => Hue::New,
            Verdict::Grew => Hue::Grew,
            Verdict::Shrank if change.after == 0.0 => Hue::Vanished,
            Verdict::Shrank => Hue::Shrank,
        };
        let strength =
            change.delta().abs() / change.before.max(change.after).max(f64::MIN_POSITIVE);
        plain.look(Fill::graded(hue, strength), vec![scale.sentence(change)])
    };
    let width = if comparison.compares_shares {
        "width is the mean share"
    } else {
        "width is the mean cost"
    };
    let subtitle = [&[basis(comparison).as_str(), width][..], &boxes.notes].concat().join("; ");
    let title = printable(&headline(comparison)).into_owned();
    Picture { title, subtitle, is_inverted: false, boxes: &boxes.all }.write(look, out)
}
