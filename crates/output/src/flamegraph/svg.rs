//! Drawing boxes with inferno.
//!
//! inferno takes folded text and knows a frame only by its name. So each box goes in under a
//! number, and we put its name, details and fill into the SVG that comes out.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::{self, BufRead, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Direction, TextTruncateDirection};
use quick_xml::escape::escape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

use super::boxes::{Box, MAX_BOXES};
use super::palette::{Fill, Hue};
use crate::text::printable;

/// inferno's width until its script fits the picture to the window, and a letter's at its font size.
const WIDTH: f64 = 1200.0;
const LETTER_WIDTH: f64 = 7.3;
const LEGEND_TOP: f64 = 54.0;
const LEGEND_HEIGHT: f64 = 24.0;
/// Sorted numbers of this length keep the boxes in our order.
const DIGITS: usize = 4;
const _: () = assert!(MAX_BOXES < 10_usize.pow(DIGITS as u32));

pub(super) struct Look {
    name: String,
    /// Escaped.
    title: String,
    fill: Fill,
    paint: String,
    is_inlined: bool,
}

impl Look {
    pub(super) fn new(name: &str, details: &str, fill: Fill, is_inlined: bool) -> Look {
        // The script takes the last parenthesis off the title to get the label.
        let title = format!("{name} ({})", details.replace('(', "[").replace(')', "]"));
        let title = escape(printable(&title)).into_owned();
        Look { name: printable(name).into_owned(), title, fill, paint: fill.paint(), is_inlined }
    }
}

pub(super) struct Picture<'a> {
    pub(super) title: String,
    pub(super) subtitle: String,
    pub(super) is_inverted: bool,
    /// Each followed by its callees.
    pub(super) boxes: &'a [Box],
}

impl Picture<'_> {
    /// `looks` gives one for each box, while inferno lays them out.
    pub(super) fn write(
        &self,
        looks: impl FnOnce() -> Vec<Look> + Send,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (drawn, looks) = rayon::join(|| self.lay_out(), looks);
        self.rewrite(&drawn?, &looks, &mut Writer::new(out)).map_err(|error| match error {
            quick_xml::Error::Io(error) => io::Error::new(error.kind(), error.to_string()),
            other => io::Error::other(other),
        })
    }

    fn lay_out(&self) -> io::Result<Vec<u8>> {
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
        flamegraph::from_lines(&mut options, self.folded().lines(), &mut drawn)?;
        Ok(drawn)
    }

    fn folded(&self) -> String {
        let mut uncovered: Vec<u64> = self.boxes.iter().map(|shown| shown.weight).collect();
        let mut open: Vec<usize> = Vec::new();
        for (index, shown) in self.boxes.iter().enumerate() {
            open.truncate(shown.depth);
            open.last().inspect(|&&parent| uncovered[parent] -= shown.weight);
            open.push(index);
        }
        let (mut path, mut lines) = (String::new(), String::new());
        for (index, shown) in self.boxes.iter().enumerate().skip(1) {
            path.truncate((shown.depth - 1) * (DIGITS + 1));
            let _ = write!(path, ";{index:0DIGITS$}");
            if uncovered[index] > 0 {
                let _ = writeln!(lines, "{} {}", &path[1..], uncovered[index]);
            }
        }
        lines
    }

    fn rewrite(
        &self,
        drawn: &[u8],
        looks: &[Look],
        writer: &mut Writer<&mut dyn Write>,
    ) -> quick_xml::Result<()> {
        let (mut reader, box_end) =
            (Reader::from_reader(drawn), memchr::memmem::Finder::new("</g>"));
        loop {
            match reader.read_event()? {
                Event::Eof => return Ok(writer.get_mut().write_all(b"\n")?),
                Event::Start(tag) if tag.name().as_ref() == b"g" => {
                    let rest = &drawn[reader.buffer_position() as usize..];
                    let inside = &rest[..box_end.find(rest).unwrap_or(0)];
                    self.rewrite_box(inside, looks, writer.get_mut())?;
                    reader.stream().consume(inside.len());
                    // Its end tag.
                    reader.read_event()?;
                }
                Event::Start(tag) if attribute(&tag, "id").as_deref() == Some("frames") => {
                    write_legend(looks, writer.get_mut())?;
                    writer.write_event(Event::Start(with(
                        &tag,
                        "y",
                        &LEGEND_HEIGHT.to_string(),
                    )))?;
                }
                Event::Start(tag) => writer.write_event(Event::Start(make_room_for_legend(tag)))?,
                Event::Empty(tag) => writer.write_event(Event::Empty(make_room_for_legend(tag)))?,
                other => writer.write_event(other)?,
            }
        }
    }

    /// Writes a box from `<title>NUMBER (…)</title><rect … fill="…" …/><text …>…</text>`.
    fn rewrite_box(&self, drawn: &[u8], looks: &[Look], out: &mut dyn Write) -> io::Result<()> {
        let parts = || {
            let (title, rest) =
                str::from_utf8(drawn).ok()?.strip_prefix("<title>")?.split_once('<')?;
            let (before_fill, rest) = rest.split_at(rest.find('(')?);
            let (after_fill, _) =
                rest.split_once('"')?.1.strip_suffix("</text>")?.rsplit_once('>')?;
            let index = title.get(..DIGITS).and_then(|digits| digits.parse().ok()).unwrap_or(0);
            Some((index, before_fill.strip_suffix("rgb")?, after_fill))
        };
        let (index, before_fill, after_fill): (usize, _, _) =
            parts().ok_or_else(|| io::Error::other("inferno drew a box that we cannot read"))?;
        let Look { name, title, paint, is_inlined, .. } = &looks[index];
        let share = self.boxes[index].weight as f64 / self.boxes[0].weight as f64;
        let label = escape(fit(name, ((share * (WIDTH - 20.0) - 3.0) / LETTER_WIDTH) as usize));
        let class = if *is_inlined { r#" class="inlined""# } else { "" };
        write!(
            out,
            r#"<g{class}><title>{title}<{before_fill}{paint}"{after_fill}>{label}</text></g>"#
        )
    }
}

fn write_legend(looks: &[Look], out: &mut dyn Write) -> io::Result<()> {
    let hues: BTreeSet<_> = looks.iter().map(|look| look.fill.hue).collect();
    let mut entries: Vec<(&str, String, &str)> = hues
        .iter()
        .filter_map(|&hue| Some((hue.meaning().0?, Fill::new(hue, "").paint(), "")))
        .collect();
    entries.extend(
        looks.iter().any(|look| look.is_inlined).then(|| ("inlined", "#fff".into(), "inlined")),
    );
    let mut fills: BTreeSet<Fill> = looks.iter().map(|look| look.fill).collect();
    if fills.iter().any(|fill| fill.stripes > 0) {
        let hue = if hues.contains(&Hue::Unchanged) { Hue::Unknown } else { Hue::Ocaml };
        let sample = Fill::new(hue, "").striped(75.0);
        fills.insert(sample);
        entries.push(("estimated (more stripes, more so)", sample.paint(), ""));
    }
    write!(
        out,
        "<defs>{}</defs>",
        fills.into_iter().filter_map(Fill::pattern).collect::<String>()
    )?;
    let style = "#frames rect{stroke:#fcfcfa;stroke-width:.3}.inlined text{font-style:italic}.inlined rect,#frames .inlined rect{stroke:#333;stroke-width:.6;stroke-dasharray:2 2}#search{opacity:.6}";
    write!(out, r#"<style>{style}</style><g id="legend">"#)?;
    let mut x = 10.0;
    for (label, fill, class) in entries {
        write!(
            out,
            r#"<g class="{class}"><rect x="{x:.0}" y="{LEGEND_TOP}" width="22" height="13" fill="{fill}"/>"#
        )?;
        write!(out, r#"<text x="{:.0}" y="{}">{label}</text></g>"#, x + 26.0, LEGEND_TOP + 11.0)?;
        x += 42.0 + LETTER_WIDTH * label.len() as f64;
    }
    write!(out, "</g>")
}

/// Grows the picture and its background, and moves the texts below the legend down.
fn make_room_for_legend(tag: BytesStart<'_>) -> BytesStart<'_> {
    let lowered =
        |name: &str| attribute(&tag, name)?.parse::<f64>().ok().map(|value| value + LEGEND_HEIGHT);
    match (lowered("height"), lowered("y"), attribute(&tag, "id").as_deref()) {
        (Some(height), _, _) if tag.name().as_ref() == b"svg" => with(
            &with(&tag, "height", &height.to_string()),
            "viewBox",
            &format!("0 0 {WIDTH} {height}"),
        ),
        (Some(height), _, _) => with(&tag, "height", &height.to_string()),
        (_, Some(y), Some("details" | "matched")) => with(&tag, "y", &y.to_string()),
        _ => tag,
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&tag.try_get_attribute(name).ok()??.value).into_owned())
}

/// The tag with one attribute set.
fn with(tag: &BytesStart<'_>, name: &str, value: &str) -> BytesStart<'static> {
    let mut changed = tag.to_owned();
    changed.clear_attributes();
    changed.extend_attributes(
        tag.attributes().flatten().filter(|other| other.key.as_ref() != name.as_bytes()),
    );
    changed.push_attribute((name, value));
    changed
}

/// As much of the name's end as fits, since that is where OCaml names differ.
fn fit(name: &str, letters: usize) -> String {
    match name.chars().count() {
        length if length <= letters => name.to_owned(),
        _ if letters < 4 => String::new(),
        length => "..".chars().chain(name.chars().skip(length + 2 - letters)).collect(),
    }
}
