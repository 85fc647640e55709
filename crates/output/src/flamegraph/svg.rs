//! Drawing boxes with inferno, which lays them out and adds the script that zooms and searches.
//!
//! inferno finds a box's colour and tooltip by its name, and cuts that name to fit. So each box is
//! given a number for a name, and its label is put in afterwards, as is the legend.

use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Direction, FuncFrameAttrsMap};
use profile::{MILLION, Unit};
use quick_xml::escape::escape;

use super::boxes::FrameBox;
use super::labels::fitted;
use super::look::{Look, legend};
use super::palette::Hue;
use crate::text::printable;

/// The width of the boxes in a viewer that runs no script.
const PIXELS: f64 = 1180.0;
/// inferno's outlines are a pixel wide, and would turn a row of boxes thinner than this into stripes.
const OUTLINED_PIXELS: f64 = 4.0;
const BACKGROUND: Color = Color { r: 252, g: 252, b: 250 };
/// It starts each number. No user's text has it, since `printable` escapes it.
const NUMBER_PREFIX: char = '\u{fffe}';
const DIGITS: usize = 4;
const SUBTITLE: usize = 9999;

pub(super) struct Picture {
    pub(super) title: String,
    pub(super) subtitle: String,
    pub(super) is_inverted: bool,
    /// The cost that the whole width stands for, which the root's tooltip gives.
    pub(super) total: (f64, Unit),
}

fn numbered(number: usize) -> String {
    format!("{NUMBER_PREFIX}{number:0DIGITS$}")
}

impl Picture {
    pub(super) fn write(
        self,
        boxes: &[FrameBox],
        looks: &[Look],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        // inferno sorts by name, so the numbers follow the labels' order.
        let mut order: Vec<usize> = (0..boxes.len()).collect();
        order.sort_by_cached_key(|&index| looks[index].label());
        let mut names = vec![String::new(); boxes.len()];
        order.iter().enumerate().for_each(|(number, &index)| names[index] = numbered(number));
        let width: u64 = boxes.iter().filter(|b| b.parent.is_none()).map(|b| b.weight).sum();
        let pixels = |index: usize| PIXELS * boxes[index].weight as f64 / width as f64;
        let drawn = self.draw(boxes, looks, &names, width, pixels)?;
        let drawn = String::from_utf8_lossy(&drawn);
        let drawn = drawn.strip_suffix("</svg>").unwrap_or(&drawn);
        let separator = format!(">{NUMBER_PREFIX}");
        let mut pieces = drawn.split(&separator);
        out.write_all(pieces.next().unwrap_or_default().as_bytes())?;
        for (number, rest) in pieces.filter_map(|piece| piece.split_at_checked(DIGITS)) {
            let Some(&index) = number.parse().ok().and_then(|number: usize| order.get(number))
            else {
                write!(out, ">{}{rest}", self.subtitle_and_legend(looks))?;
                continue;
            };
            let (label, shorter) = (looks[index].label(), looks[index].shorter_names());
            if !shorter.is_empty() {
                let starts: String = shorter.iter().map(|start| format!(" {start}")).collect();
                write!(out, r#" data-starts="0{starts}""#)?;
            }
            write!(out, ">{}{rest}", escape(fitted(&label, &shorter, pixels(index))))?;
        }
        writeln!(out, "<script><![CDATA[{}]]></script></svg>", include_str!("labels.js"))
    }

    fn draw(
        &self,
        boxes: &[FrameBox],
        looks: &[Look],
        names: &[String],
        width: u64,
        pixels: impl Fn(usize) -> f64,
    ) -> io::Result<Vec<u8>> {
        let (mut palette, mut attributes) = (PaletteMap::default(), String::new());
        palette.insert("", Hue::Neutral.colour(0.0));
        for (index, (name, look)) in names.iter().zip(looks).enumerate() {
            palette.insert(name, look.colour());
            let outline = if pixels(index) < OUTLINED_PIXELS { "0" } else { ".6" };
            let style = if look.is_inlined { " font-style=italic" } else { "" };
            let tooltip = look.tooltip();
            let _ = writeln!(
                attributes,
                "{name}\ttitle={tooltip}\tg_extra=stroke-opacity={outline}{style}"
            );
        }
        let mut options = flamegraph::Options::default();
        options.title = printable(&self.title).into();
        options.subtitle = Some(numbered(SUBTITLE));
        options.direction =
            if self.is_inverted { Direction::Inverted } else { Direction::Straight };
        let (total, unit) = self.total;
        options.factor =
            total / width as f64 / if unit == Unit::Millionths { MILLION as f64 } else { 1.0 };
        options.count_name = if unit.is_known() { unit.name() } else { "in all" }.into();
        options.name_type = String::new();
        // With letters of no width, every number fits in its box.
        (options.min_width, options.font_width) = (0.0, 0.0);
        options.bgcolors = Some(BackgroundColor::Flat(BACKGROUND));
        options.stroke_color = StrokeColor::Color(BACKGROUND);
        options.palette_map = Some(&mut palette);
        options.func_frameattrs = FuncFrameAttrsMap::from_reader(attributes.as_bytes())?;
        let mut drawn = Vec::new();
        flamegraph::from_lines(&mut options, folded(boxes, names).lines(), &mut drawn)?;
        Ok(drawn)
    }

    /// Two small lines, where inferno leaves room for one.
    fn subtitle_and_legend(&self, looks: &[Look]) -> String {
        let entry = |(hue, text): (Option<Hue>, String)| {
            let swatch = hue.map_or(String::new(), |hue| {
                let Color { r, g, b } = hue.colour(0.0);
                format!(r#"<tspan fill="rgb({r},{g},{b})" font-size="15">■</tspan>"#)
            });
            format!("{swatch}{}", escape(printable(&text)))
        };
        let legend: Vec<String> = legend(looks).into_iter().map(entry).collect();
        let line = |down: i32, text: &str| {
            format!(r#"<tspan x="50%" y="{down}" font-size="11">{text}</tspan>"#)
        };
        line(40, &escape(printable(&self.subtitle))) + " " + &line(55, &legend.join(" "))
    }
}

/// The boxes as folded stacks: a line for each box that its children do not cover completely.
fn folded(boxes: &[FrameBox], names: &[String]) -> String {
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
