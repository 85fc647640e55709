//! The report for people.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::build::Report;
use super::request::Grouping;
use super::row::{Neighbour, Row};
use super::run;
use super::style::Style;
use crate::text::{amount, blocks, count, measured, origin, printable, samples};

/// The column of names is at most this wide. A longer name moves only its own row's last column.
const MAX_NAME_WIDTH: usize = 60;
const MAX_SITES: usize = 3;

/// Writes the report as aligned text.
pub fn write_text(report: &Report<'_>, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let (profile, total) = (report.profile, report.profile.total_weight());
    let note = |row: &Row<'_>| match (report.by, row.place) {
        (Grouping::Line, Some((id, _, line @ 1..))) => {
            format!("{}  {}", profile.label(id), blocks(profile.blocks(id, line))).trim_end().into()
        }
        (_, Some((_, function, _))) => origin(function),
        _ => String::new(),
    };
    let width = report
        .rows
        .iter()
        .map(|row| printable(&row.name).width())
        .max()
        .unwrap_or(0)
        .clamp(8, MAX_NAME_WIDTH);
    let samples = samples(profile.sample_count(), profile.event().unit);
    writeln!(
        out,
        "{}{}",
        measured(profile),
        samples.map_or(String::new(), |it| format!(" in {it}"))
    )?;
    let facts = run::facts(profile);
    let indent = facts.iter().map(|(heading, _)| heading.len() + 2).max().unwrap_or(0);
    for (heading, text) in facts {
        let heading = format!("{heading}:");
        writeln!(out, "{heading:indent$}{}", style.shorten(indent, &text))?;
    }
    writeln!(out)?;
    write_growth(report, style, out)?;
    let numbers = if report.by.has_callees() {
        "exclusive inclusive estimated      gc runtime  "
    } else {
        "    share          amount  "
    };
    let note_heading = match report.by {
        Grouping::Function => "source",
        Grouping::Line => "function",
        _ => "",
    };
    let heading = Style { is_coloured: false, ..style }.tail(
        numbers.len(),
        report.by.name(),
        width,
        note_heading,
    );
    writeln!(out, "{}", style.paint("1", &format!("{numbers}{heading}")))?;
    for row in &report.rows {
        let exclusive = style.share(row.cost.exclusive, total, 9);
        if report.by.has_callees() {
            let plain = Style { is_coloured: false, ..style };
            let [inclusive, estimated] =
                [row.cost.inclusive, row.cost.estimated].map(|part| plain.share(part, total, 9));
            let [gc, runtime] =
                [row.caused.gc, row.caused.runtime].map(|part| style.share(part, total, 7));
            write!(out, "{exclusive} {inclusive} {estimated} {gc} {runtime}  ")?;
        } else {
            write!(out, "{exclusive} {:>15}  ", amount(row.cost.exclusive, profile.event().unit))?;
        }
        writeln!(out, "{}", style.tail(numbers.len(), &row.name, width, &note(row)))?;
        if let Some(calls) = &row.calls {
            write_neighbours("called by", &calls.callers, (row, total), style, out)?;
            write_neighbours("calls", &calls.callees, (row, total), style, out)?;
            writeln!(out)?;
        }
    }
    if report.omitted > 0 {
        writeln!(out, "… and {} more; --limit 0 shows all", count(report.omitted as u64))?;
    }
    Ok(())
}

/// For page faults: each kind of memory, and the functions that touched most of it.
fn write_growth(report: &Report<'_>, style: Style, out: &mut dyn Write) -> io::Result<()> {
    const CAUSES: usize = 5;
    const NUMBERS: &str = "    share          amount  ";
    let (profile, total) = (report.profile, report.profile.total_weight());
    if !profile.event().is_growth() {
        return Ok(());
    }
    writeln!(
        out,
        "This is growth, not what is resident now: memory that was freed since still counts.\n\
         A huge page is one fault: `record --faults` counts all of it, and perf's data only 4 kB.\n"
    )?;
    if report.by != Grouping::Function {
        return Ok(());
    }
    writeln!(out, "{}", style.paint("1", &format!("{NUMBERS}kind of memory, and who touched it")))?;
    let mut row = |bytes: u64, name: &str| {
        let name = style.tail(NUMBERS.len(), name, usize::MAX, "");
        writeln!(
            out,
            "{} {:>15}  {name}",
            style.share(bytes, total, 9),
            amount(bytes, profile.event().unit)
        )
    };
    for growth in profile.growth() {
        row(growth.bytes, growth.kind.name())?;
        let mut causes =
            growth.causes.iter().take(CAUSES).filter(|&&(_, bytes)| bytes >= total.div_ceil(1000));
        causes.try_for_each(|&(id, bytes)| row(bytes, &format!("  {}", profile.label(id))))?;
    }
    writeln!(out)
}

fn write_neighbours(
    heading: &str,
    neighbours: &[Neighbour],
    (row, total): (&Row<'_>, u64),
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    const NUMBERS: &str = "    of it    of all estimated  ";
    if !neighbours.is_empty() {
        writeln!(out, "\n{}", style.paint("1", &format!("{NUMBERS}{heading}")))?;
    }
    let width = neighbours
        .iter()
        .map(|neighbour| printable(&neighbour.name).width())
        .max()
        .unwrap_or(0)
        .min(MAX_NAME_WIDTH);
    for Neighbour { name, weight, estimated, sites } in neighbours {
        let mut shown: Vec<&str> =
            sites.iter().take(MAX_SITES).map(|(site, _)| site.as_str()).collect();
        shown.extend((sites.len() > MAX_SITES).then_some("…"));
        let plain = Style { is_coloured: false, ..style };
        let (of_it, of_all, estimated) = (
            style.share(*weight, row.cost.inclusive, 9),
            plain.share(*weight, total, 9),
            plain.share(*estimated, total, 9),
        );
        writeln!(
            out,
            "{of_it} {of_all} {estimated}  {}",
            style.tail(NUMBERS.len(), name, width, &shown.join(", "))
        )?;
    }
    Ok(())
}
