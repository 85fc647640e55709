//! Drawing boxes with inferno, which lays them out and adds the script that zooms and searches.

use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Direction, FuncFrameAttrsMap};
use profile::{MILLION, Unit};
use rustc_hash::FxHashMap;

use super::boxes::Box;
use super::look::Look;
use super::palette::Hue;

/// The subtitle has one line. At inferno's first width, this many letters of font size 1 fit in it.
const SUBTITLE_LETTERS: usize = 1970;
/// inferno's outlines are a pixel wide, so opaque ones would hide thin boxes.
const OUTLINE: &str = "stroke-opacity=.35";
const BACKGROUND: Color = Color { r: 252, g: 252, b: 250 };
/// These two characters have no width, and serve as binary digits.
const INVISIBLE_DIGITS: [char; 2] = ['\u{200b}', '\u{200c}'];

pub(super) struct Picture {
    pub(super) title: String,
    pub(super) subtitle: String,
    pub(super) is_inverted: bool,
    /// The cost that the whole width stands for, which the root's tooltip gives.
    pub(super) total: (f64, Unit),
}

impl Picture {
    pub(super) fn write(
        self,
        boxes: &[Box],
        looks: &[Look],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let names = unique_names(looks);
        let (mut palette, mut attributes) = (PaletteMap::default(), String::new());
        palette.insert("", Hue::Neutral.colour(0.0));
        for (name, look) in names.iter().zip(looks) {
            palette.insert(name, look.colour());
            let style = if look.is_inlined { " font-style=italic" } else { "" };
            let _ =
                writeln!(attributes, "{name}\ttitle={}\tg_extra={OUTLINE}{style}", look.tooltip());
        }
        let width: u64 = boxes.iter().filter(|b| b.parent.is_none()).map(|b| b.weight).sum();
        let mut options = flamegraph::Options::default();
        options.font_size = (SUBTITLE_LETTERS / self.subtitle.len().max(1)).clamp(9, 12);
        options.title = self.title;
        options.subtitle = Some(self.subtitle);
        options.direction =
            if self.is_inverted { Direction::Inverted } else { Direction::Straight };
        let (total, unit) = self.total;
        options.factor =
            total / width as f64 / if unit == Unit::Millionths { MILLION as f64 } else { 1.0 };
        options.count_name = if unit.is_known() { unit.name() } else { "in all" }.into();
        options.name_type = String::new();
        options.min_width = 0.0;
        options.bgcolors = Some(BackgroundColor::Flat(BACKGROUND));
        options.stroke_color = StrokeColor::Color(BACKGROUND);
        options.palette_map = Some(&mut palette);
        options.func_frameattrs = FuncFrameAttrsMap::from_reader(attributes.as_bytes())?;
        flamegraph::from_lines(&mut options, folded(boxes, &names).lines(), &mut *out)?;
        writeln!(out)
    }
}

/// inferno finds a box's colour and tooltip by its name, and viewers that run no script show that
/// name. So each name is the box's label, with an invisible number that tells equal labels apart.
fn unique_names(looks: &[Look]) -> Vec<String> {
    let mut counts: FxHashMap<String, usize> = FxHashMap::default();
    let name = |look: &Look| {
        // In folded text, `;` separates frames, and a line that starts with `#` is a comment.
        let label = look.label().replace(INVISIBLE_DIGITS, "").replace(';', ":");
        let mut name = label.trim_start_matches(|c: char| c == '#' || c.is_whitespace()).to_owned();
        let count = counts.entry(name.clone()).or_default();
        name.extend(format!("{count:b}").bytes().map(|bit| INVISIBLE_DIGITS[usize::from(bit & 1)]));
        *count += 1;
        name
    };
    looks.iter().map(name).collect()
}

/// The boxes as folded stacks: a line for each box that its children do not cover completely.
fn folded(boxes: &[Box], names: &[String]) -> String {
    let mut uncovered: Vec<u64> = boxes.iter().map(|shown| shown.weight).collect();
    for shown in boxes {
        if let Some(parent) = shown.parent {
            uncovered[parent] -= shown.weight;
        }
    }
    let mut text = String::new();
    for (index, weight) in uncovered.into_iter().enumerate().filter(|&(_, weight)| weight > 0) {
        let outward = std::iter::successors(Some(index), |&inner| boxes[inner].parent);
        let mut path: Vec<&str> = outward.map(|index| names[index].as_str()).collect();
        path.reverse();
        let _ = writeln!(text, "{} {weight}", path.join(";"));
    }
    text
}
