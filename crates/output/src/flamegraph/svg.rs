//! Drawing boxes with inferno.
//!
//! inferno takes folded text and knows a frame only by its name. So each box goes in under a
//! number, and we put its name, details and fill into the SVG that comes out.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Direction, TextTruncateDirection};
use quick_xml::events::{BytesStart, BytesText, Event};
use quick_xml::{Reader, Writer};

use super::boxes::Box;
use super::palette::{Fill, Hue};
use crate::text::printable;

/// inferno's width until its script fits the picture to the window, and a letter's at its font size.
const WIDTH: f64 = 1200.0;
const LETTER_WIDTH: f64 = 7.3;
const LEGEND_TOP: f64 = 54.0;
const LEGEND_HEIGHT: f64 = 24.0;
/// Sorted numbers of this length keep the boxes in our order.
const DIGITS: usize = 5;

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
    /// For each box.
    pub(super) looks: Vec<Look>,
}

impl Picture<'_> {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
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
        self.rewrite(&drawn, &mut Writer::new(out)).map_err(|error| match error {
            quick_xml::Error::Io(error) => io::Error::new(error.kind(), error.to_string()),
            other => io::Error::other(other),
        })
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

    fn rewrite(&self, drawn: &[u8], writer: &mut Writer<&mut dyn Write>) -> quick_xml::Result<()> {
        let mut reader = Reader::from_reader(drawn);
        loop {
            match reader.read_event()? {
                Event::Eof => return Ok(writer.get_mut().write_all(b"\n")?),
                Event::Start(tag) if tag.name().as_ref() == b"g" => {
                    self.rewrite_box(&mut reader, writer)?
                }
                Event::Start(tag) if attribute(&tag, "id").as_deref() == Some("frames") => {
                    self.write_legend(writer)?;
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

    /// Rewrites the rest of `<g><title>NUMBER (…)</title><rect/><text>…</text></g>`.
    fn rewrite_box(
        &self,
        reader: &mut Reader<&[u8]>,
        writer: &mut Writer<&mut dyn Write>,
    ) -> quick_xml::Result<()> {
        let (mut index, mut letters) = (None, 0);
        loop {
            match (reader.read_event()?, index) {
                (Event::Text(title), None) => {
                    let number = title
                        .get(..DIGITS)
                        .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
                    let look: &Look = &self.looks[*index.insert(number.unwrap_or(0))];
                    let class = look.is_inlined.then_some(("class", "inlined"));
                    writer
                        .write_event(Event::Start(BytesStart::new("g").with_attributes(class)))?;
                    // The script takes the last parenthesis off the title to get the label.
                    let title = format!(
                        "{} ({})",
                        look.name,
                        look.details.replace('(', "[").replace(')', "]")
                    );
                    writer
                        .create_element("title")
                        .write_text_content(BytesText::new(&printable(&title)))?;
                }
                (Event::Empty(rect), Some(index)) => {
                    let percent = attribute(&rect, "width")
                        .and_then(|w| w.trim_end_matches('%').parse::<f64>().ok());
                    letters = ((percent.unwrap_or(0.0) / 100.0 * (WIDTH - 20.0) - 3.0)
                        / LETTER_WIDTH) as usize;
                    writer.write_event(Event::Empty(with(
                        &rect,
                        "fill",
                        &self.looks[index].fill.paint(),
                    )))?;
                }
                (Event::Start(text), Some(index)) => {
                    let label = fit(&printable(&self.looks[index].name), letters);
                    writer.write_event(Event::Start(text.borrow()))?;
                    writer.write_event(Event::Text(BytesText::new(&label)))?;
                    writer.write_event(Event::End(text.to_end()))?;
                }
                (Event::End(end), _) if end.name().as_ref() == b"g" => {
                    return Ok(writer.write_event(Event::End(end))?);
                }
                (Event::Eof, _) => return Ok(()),
                _ => {}
            }
        }
    }

    fn write_legend(&self, writer: &mut Writer<&mut dyn Write>) -> io::Result<()> {
        let hues: BTreeSet<_> = self.looks.iter().map(|look| look.fill.hue).collect();
        let mut entries: Vec<(&str, String, &str)> = hues
            .iter()
            .filter_map(|&hue| Some((hue.meaning().0?, Fill::new(hue, "").paint(), "")))
            .collect();
        entries.extend(
            self.looks
                .iter()
                .any(|look| look.is_inlined)
                .then(|| ("inlined", "#fff".into(), "inlined")),
        );
        let mut fills: BTreeSet<Fill> = self.looks.iter().map(|look| look.fill).collect();
        if fills.iter().any(|fill| fill.stripes > 0) {
            let hue = if hues.contains(&Hue::Unchanged) { Hue::Unknown } else { Hue::Ocaml };
            let sample = Fill::new(hue, "").striped(75.0);
            fills.insert(sample);
            entries.push(("estimated (more stripes, more so)", sample.paint(), ""));
        }
        let out = writer.get_mut();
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
            write!(
                out,
                r#"<text x="{:.0}" y="{}">{label}</text></g>"#,
                x + 26.0,
                LEGEND_TOP + 11.0
            )?;
            x += 42.0 + LETTER_WIDTH * label.len() as f64;
        }
        write!(out, "</g>")
    }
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
