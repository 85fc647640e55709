//! Drawing boxes with inferno.
//!
//! inferno takes folded text and knows a frame only by its name. So each box goes in under a
//! number, and we put its name, details and fill into the SVG that comes out. It works on one
//! thread, so we give it the picture in parts.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::ops::Range;

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Direction, TextTruncateDirection};
use quick_xml::escape::escape;
use rayon::prelude::*;

use super::boxes::{Box, MAX_BOXES};
use super::page;
use super::palette::Fill;
use crate::text::printable;

/// inferno's width until its script fits the picture to the window, and a letter's at its font size.
pub(super) const WIDTH: f64 = 1200.0;
pub(super) const LETTER_WIDTH: f64 = 7.3;
/// The most boxes of a part. Eight parts share out evenly.
const PART: usize = MAX_BOXES.div_ceil(8);
/// Sorted numbers of this length keep the boxes in our order.
const DIGITS: usize = 4;
const _: () = assert!(MAX_BOXES < 10_usize.pow(DIGITS as u32));

pub(super) struct Look {
    pub(super) name: String,
    pub(super) details: String,
    pub(super) fill: Fill,
    pub(super) is_inlined: bool,
}

pub(super) struct Picture<'a> {
    pub(super) title: String,
    pub(super) subtitle: String,
    pub(super) is_inverted: bool,
    /// Each followed by its callees.
    pub(super) boxes: &'a [Box],
}

/// Some of the boxes, drawn.
pub(super) struct Part {
    pub(super) boxes: String,
    /// The rest of inferno's picture, which is the same for all parts.
    pub(super) surroundings: String,
    /// Each box's fill, and whether it is inlined.
    pub(super) styles: Vec<(Fill, bool)>,
}

fn unreadable() -> io::Error {
    io::Error::other("inferno drew a picture that we cannot read")
}

impl Picture<'_> {
    /// `look` takes the index of a box.
    pub(super) fn write(
        &self,
        look: impl Fn(usize) -> Look + Sync,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut parents = Vec::with_capacity(self.boxes.len());
        let mut path: Vec<usize> = Vec::new();
        for (index, shown) in self.boxes.iter().enumerate() {
            path.truncate(shown.depth);
            parents.push(path.last().copied());
            path.push(index);
        }
        let draw =
            |start: usize| self.draw(start..self.boxes.len().min(start + PART), &parents, &look);
        let parts = (0..self.boxes.len()).into_par_iter().step_by(PART).map(draw);
        page::write(&parts.collect::<io::Result<Vec<Part>>>()?, out)
    }

    fn draw(
        &self,
        range: Range<usize>,
        parents: &[Option<usize>],
        look: impl Fn(usize) -> Look,
    ) -> io::Result<Part> {
        let drawn = self.lay_out(&self.folded(range.clone(), parents))?;
        let start =
            drawn.find(r#"<svg id="frames""#).and_then(|at| Some(at + drawn[at..].find("<g>")?));
        let (before, mut rest) = drawn.split_at(start.ok_or_else(unreadable)?);
        let (mut boxes, mut styles) = (String::new(), Vec::new());
        while rest.starts_with("<g>") {
            let plain;
            (plain, rest) = PlainBox::split_off(rest).ok_or_else(unreadable)?;
            if range.contains(&plain.index) {
                let look = look(plain.index);
                let share = self.boxes[plain.index].weight as f64 / self.boxes[0].weight as f64;
                plain.write(&look, share, &mut boxes);
                styles.push((look.fill, look.is_inlined));
            }
        }
        Ok(Part { boxes, surroundings: [before, rest].concat(), styles })
    }

    fn lay_out(&self, folded: &str) -> io::Result<String> {
        let mut options = flamegraph::Options::default();
        options.title.clone_from(&self.title);
        options.subtitle = Some(self.subtitle.clone());
        options.direction =
            if self.is_inverted { Direction::Inverted } else { Direction::Straight };
        options.min_width = 0.0;
        options.name_type = String::new();
        options.text_truncate_direction = TextTruncateDirection::Left;
        options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
        let mut drawn = Vec::new();
        flamegraph::from_lines(&mut options, folded.lines(), &mut drawn)?;
        String::from_utf8(drawn).map_err(io::Error::other)
    }

    /// The boxes in the range, and as few others as it takes to put them in their places: those
    /// beside their callers, and the deepest, which sets the height.
    fn folded(&self, range: Range<usize>, parents: &[Option<usize>]) -> String {
        let mut is_open = vec![false; self.boxes.len()];
        is_open[range.clone()].fill(true);
        let deepest = (0..self.boxes.len()).max_by_key(|&index| self.boxes[index].depth);
        for inner in [Some(range.start), deepest] {
            std::iter::successors(inner, |&index| parents[index])
                .for_each(|index| is_open[index] = true);
        }
        let listed = || {
            (0..self.boxes.len()).filter_map(|index| {
                Some((index, parents[index].filter(|&parent| is_open[parent])?))
            })
        };
        let mut uncovered: Vec<u64> = self.boxes.iter().map(|shown| shown.weight).collect();
        listed().for_each(|(index, parent)| uncovered[parent] -= self.boxes[index].weight);
        let (mut path, mut lines) = (String::new(), String::new());
        for (index, _) in listed() {
            path.truncate((self.boxes[index].depth - 1) * (DIGITS + 1));
            let _ = write!(path, ";{index:0DIGITS$}");
            if uncovered[index] > 0 {
                let _ = writeln!(lines, "{} {}", &path[1..], uncovered[index]);
            }
        }
        lines
    }
}

/// What we keep of inferno's `<g><title>NUMBER (…)</title><rect … fill="rgb(…)" …/><text …>…</text></g>`.
struct PlainBox<'a> {
    index: usize,
    before_fill: &'a str,
    /// Up to the label.
    after_fill: &'a str,
}

impl PlainBox<'_> {
    fn split_off(drawn: &str) -> Option<(PlainBox<'_>, &str)> {
        let (title, rest) = drawn.strip_prefix("<g><title>")?.split_once('<')?;
        let (before_fill, rest) = rest.strip_prefix("/title>")?.split_once('(')?;
        let rest = rest.split_once('"')?.1;
        let (after_fill, rest) = rest.split_at(rest.match_indices('>').nth(1)?.0 + 1);
        // The root is called `all`.
        let index = title.get(..DIGITS)?.parse().unwrap_or(0);
        let plain = PlainBox { index, before_fill: before_fill.strip_suffix("rgb")?, after_fill };
        Some((plain, rest.split_once('<')?.1.strip_prefix("/text></g>")?))
    }

    /// `share` is its part of the whole width.
    fn write(&self, look: &Look, share: f64, out: &mut String) {
        let name = printable(&look.name);
        let label = fit(&name, ((share * (WIDTH - 20.0) - 3.0) / LETTER_WIDTH) as usize);
        // The script takes the last parenthesis off the title to get the label.
        let details = printable(&look.details).replace('(', "[").replace(')', "]");
        out.push_str(if look.is_inlined { r#"<g class="inlined">"# } else { "<g>" });
        out.extend(["<title>", &escape(&*name), " (", &escape(details), ")</title>"]);
        out.extend([self.before_fill, &look.fill.paint(), "\"", self.after_fill]);
        out.extend([&escape(label), "</text></g>"]);
    }
}

/// As much of the name's end as fits, since that is where OCaml names differ.
fn fit(name: &str, letters: usize) -> String {
    match name.chars().count() {
        length if length <= letters => name.to_owned(),
        _ if letters < 4 => String::new(),
        length => "..".chars().chain(name.chars().skip(length + 2 - letters)).collect(),
    }
}
