//! The report for people.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::calls::Neighbour;
use super::{Grouping, Report, Row};
use crate::text::{amount, blocks, count, measured, origin, percent, printable};

/// Without a terminal, longer names push their own row's last column out, and not everyone's.
const MAX_NAME_WIDTH: usize = 60;
const MAX_SITES: usize = 3;
/// The share from which a number stands out.
const HOT_PERCENT: f64 = 5.0;

/// What the text is shown on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// The terminal's columns, which no line passes.
    pub width: Option<usize>,
    /// Whether to colour it.
    pub is_coloured: bool,
}

impl Style {
    pub(crate) fn paint(self, code: &str, text: &str) -> String {
        if self.is_coloured && !text.trim().is_empty() {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    /// A share, right-aligned. Nothing at all is a dash.
    pub(crate) fn share(self, part: u64, total: u64, width: usize) -> String {
        match percent(part, total) {
            _ if part == 0 => format!("{:>width$}", "-"),
            value if value >= HOT_PERCENT => {
                self.paint("31", &format!("{value:>0$.2}%", width - 1))
            }
            value => format!("{value:>0$.2}%", width - 1),
        }
    }

    /// A name and a note after numbers that take `used` columns. A terminal cuts their starts.
    pub(crate) fn tail(self, used: usize, name: &str, name_width: usize, note: &str) -> String {
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(used).max(12));
        let name_width = name_width.min(if note.is_empty() { room } else { room / 3 * 2 });
        let name =
            keep_end(&printable(name), if self.width.is_some() { name_width } else { usize::MAX });
        if note.is_empty() {
            return name;
        }
        let padding = " ".repeat(name_width.saturating_sub(name.width()) + 2);
        let note = keep_end(&printable(note), room.saturating_sub(name_width + 2));
        format!("{name}{padding}{}", self.paint("2", &note))
    }
}

fn keep_end(text: &str, columns: usize) -> String {
    let mut left = columns.saturating_sub(1);
    let fits =
        |c: &char| left.checked_sub(c.width().unwrap_or(0)).map(|rest| left = rest).is_some();
    match text.width() <= columns {
        true => text.into(),
        false => text
            .chars()
            .rev()
            .take_while(fits)
            .chain(['…'])
            .collect::<Vec<char>>()
            .into_iter()
            .rev()
            .collect(),
    }
}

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
    writeln!(out, "{} in {} samples\n", measured(profile), count(profile.sample_count()))?;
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
            growth.causes.iter().take(CAUSES).filter(|&&(_, bytes)| bytes * 1000 >= total);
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
