//! What surrounds the boxes: inferno's title and script, with room made for our legend.

use std::collections::BTreeSet;
use std::io::{self, Write};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

use super::palette::{Fill, Hue};
use super::svg::{LETTER_WIDTH, Part, WIDTH};

const LEGEND_TOP: f64 = 54.0;
const LEGEND_HEIGHT: f64 = 24.0;

pub(super) fn write(parts: &[Part], out: &mut dyn Write) -> io::Result<()> {
    let (mut reader, mut writer) = (Reader::from_str(&parts[0].surroundings), Writer::new(out));
    loop {
        match reader.read_event().map_err(io::Error::other)? {
            Event::Eof => return writer.get_mut().write_all(b"\n"),
            Event::Start(tag) if attribute(&tag, "id").as_deref() == Some("frames") => {
                write_legend(
                    &parts.iter().flat_map(|part| &part.styles).copied().collect(),
                    writer.get_mut(),
                )?;
                writer.write_event(Event::Start(with(&tag, "y", &LEGEND_HEIGHT.to_string())))?;
                parts
                    .iter()
                    .try_for_each(|part| writer.get_mut().write_all(part.boxes.as_bytes()))?;
            }
            Event::Start(tag) => writer.write_event(Event::Start(make_room_for_legend(tag)))?,
            Event::Empty(tag) => writer.write_event(Event::Empty(make_room_for_legend(tag)))?,
            other => writer.write_event(other)?,
        }
    }
}

fn write_legend(styles: &BTreeSet<(Fill, bool)>, out: &mut dyn Write) -> io::Result<()> {
    let hues: BTreeSet<_> = styles.iter().map(|(fill, _)| fill.hue).collect();
    let mut entries: Vec<(&str, String, &str)> = hues
        .iter()
        .filter_map(|&hue| Some((hue.meaning().0?, Fill::new(hue, "").paint(), "")))
        .collect();
    entries.extend(
        styles
            .iter()
            .any(|(_, is_inlined)| *is_inlined)
            .then(|| ("inlined", "#fff".into(), "inlined")),
    );
    let mut fills: BTreeSet<Fill> = styles.iter().map(|(fill, _)| *fill).collect();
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
