//! The report for people.

use std::io::{self, Write};

use profile::{Event, Marker, Profile, Unit};
use unicode_width::UnicodeWidthStr;

use super::build::Report;
use super::request::Grouping;
use super::row::{Neighbour, Row};
use super::style::Style;
use super::{fates, heap, run};
use crate::text::{amount, blocks, count, measured, origin, printable, samples};

/// The column of names is at most this wide. A longer name moves only its own row's last column.
const MAX_NAME_WIDTH: usize = 60;
const MAX_SITES: usize = 3;
/// The headings of a share and its amount.
pub(super) const AMOUNTS: &str = "    share          amount  ";

/// A column of shares: its heading, its width, whether large shares are coloured, and a row's weight.
type Column = (&'static str, usize, bool, fn(&Row<'_>) -> u64);

/// The first two are always shown, and the others only if some row has a weight in them.
const COLUMNS: [Column; 6] = [
    ("exclusive", 9, true, |row| row.cost.exclusive),
    ("inclusive", 9, false, |row| row.cost.inclusive),
    ("estimated", 9, false, |row| row.cost.estimated),
    ("gc", 7, true, |row| row.caused.gc),
    ("runtime", 7, true, |row| row.caused.runtime),
    ("waiting", 7, true, |row| row.caused.waiting),
];

/// Writes the report as aligned text.
pub fn write_text(report: &Report<'_>, style: Style, out: &mut dyn Write) -> io::Result<()> {
    write_run(report.profile, style, out)?;
    write_kinds(report, style, out)?;
    fates::write_overview(report.profile, style, out)?;
    if *report.profile.event() == Event::heap() && report.by == Grouping::Function {
        heap::write_holders(report.profile, style, out)?;
    }
    let table = Table { report, names: report.profile.shown_names(), style };
    let write_own = |before: &str, after: &str, out: &mut dyn Write| {
        let heading = "Your own code, charged with all other code that it calls (--only-own):";
        writeln!(out, "{before}{}", style.shorten(0, heading))?;
        table.write(&report.own, ("charged", "function"), out)?;
        write!(out, "{after}")
    };
    // What stays alive is mostly allocated by a library, on the user's behalf.
    let is_own_first = report.profile.has_fates();
    if is_own_first && !report.own.is_empty() {
        write_own("", "\nAll code:\n", out)?;
    }
    table.write(&report.rows, ("exclusive", report.by.name()), out)?;
    if report.omitted > 0 {
        writeln!(out, "… and {} more; --limit 0 shows all", count(report.omitted as u64))?;
    }
    if !is_own_first && !report.own.is_empty() {
        write_own("\n", "", out)?;
    }
    Ok(())
}

/// The main table alone.
pub(crate) fn table_lines(report: &Report<'_>, style: Style) -> Vec<String> {
    let (table, mut text) =
        (Table { report, names: report.profile.shown_names(), style }, Vec::new());
    let _to_memory = table.write(&report.rows, ("exclusive", report.by.name()), &mut text);
    String::from_utf8_lossy(&text).lines().map(String::from).collect()
}

/// Writes what was measured, and what is known of the run.
pub(super) fn write_run(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let measured = measured(profile);
    let samples =
        samples(profile.sample_count(), profile.event()).filter(|it| !measured.ends_with(it));
    writeln!(out, "{measured}{}", samples.map_or(String::new(), |it| format!(" in {it}")))?;
    let facts = run::facts(profile);
    let indent = facts.iter().map(|(heading, _)| heading.len() + 2).max().unwrap_or(0);
    for (heading, text) in facts {
        let heading = format!("{heading}:");
        writeln!(out, "{heading:indent$}{}", style.shorten(indent, &text))?;
    }
    writeln!(out)
}

struct Table<'a> {
    report: &'a Report<'a>,
    /// Each function's name as it is shown.
    names: Vec<String>,
    style: Style,
}

impl Table<'_> {
    fn name<'a>(&'a self, row: &'a Row<'_>) -> &'a str {
        match row.place {
            Some((id, _, line)) if self.report.by == Grouping::Function || line == 0 => {
                &self.names[id.index()]
            }
            _ => &row.name,
        }
    }

    fn note(&self, row: &Row<'_>) -> String {
        match (self.report.by, row.place) {
            (Grouping::Line, Some((id, _, line @ 1..))) => {
                let sizes = blocks(self.report.profile.blocks(id, line));
                format!("{}  {sizes}", self.names[id.index()]).trim_end().into()
            }
            (_, Some((_, function, _))) => origin(function),
            _ => row.whose.unwrap_or_default().into(),
        }
    }

    /// `first` is the heading of the first column, and `subject` that of the names.
    fn write(
        &self,
        rows: &[Row<'_>],
        (first, subject): (&str, &str),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Table { report: &Report { profile, by, .. }, style, .. } = *self;
        let (total, plain) = (profile.total_weight(), Style { is_coloured: false, ..style });
        let widths = rows.iter().map(|row| printable(self.name(row)).width());
        let width = widths.max().unwrap_or(0).clamp(8, MAX_NAME_WIDTH);
        let optional =
            COLUMNS[2..].iter().filter(|column| rows.iter().any(|row| column.3(row) > 0));
        let columns: Vec<&Column> = COLUMNS[..2].iter().chain(optional).collect();
        let others = columns[1..].iter().map(|(heading, width, ..)| format!("{heading:>width$} "));
        let numbers = match by.has_callees() {
            true if profile.has_fates() => {
                format!("{first:>9}      ± {}{} ", others.collect::<String>(), fates::HEADINGS)
            }
            true => format!("{first:>9} {} ", others.collect::<String>()),
            false if by == Grouping::Domain => format!("{AMOUNTS} running collecting  waiting  "),
            false if by == Grouping::Block => format!("{AMOUNTS}      count  bytes of each  "),
            false => AMOUNTS.into(),
        };
        let note_heading = match by {
            _ if rows.iter().all(|row| self.note(row).is_empty()) => "",
            Grouping::Line => "function",
            Grouping::Library => "whose",
            _ => "source",
        };
        let heading = plain.name_and_note(numbers.len(), subject, width, note_heading);
        writeln!(out, "{}", style.paint("1", &format!("{numbers}{heading}")))?;
        for row in rows {
            let shown = columns.iter().take(if by.has_callees() { COLUMNS.len() } else { 1 });
            for (index, &&(_, width, is_hot, weight)) in shown.enumerate() {
                write!(
                    out,
                    "{} ",
                    if is_hot { style } else { plain }.share(weight(row), total, width)
                )?;
                match row.fates.filter(|_| index == 0) {
                    Some(fates) if row.cost.exclusive > 0 => write!(out, "{:>6.2} ", fates.error)?,
                    Some(_) => write!(out, "{:7}", "")?,
                    None => {}
                }
            }
            write!(out, "{}", row.fates.as_ref().map(fates::cells).unwrap_or_default())?;
            if !by.has_callees() {
                write!(out, "{:>15} ", amount(row.cost.exclusive, profile.event().unit))?;
            }
            for (weight, width) in
                row.activities().into_iter().zip([9, 10, 8]).filter(|_| by == Grouping::Domain)
            {
                write!(out, "{} ", plain.share(weight, row.cost.exclusive, width))?;
            }
            if let Some((number, [least, most])) = row.blocks {
                let size = if least == most {
                    count(most)
                } else {
                    format!("up to {}", amount(most, Unit::Bytes))
                };
                write!(out, "{:>12} {size:>14} ", count(number))?;
            }
            writeln!(
                out,
                " {}",
                style.name_and_note(numbers.len(), self.name(row), width, &self.note(row))
            )?;
            if let Some(calls) = &row.calls {
                self.write_neighbours("called by", &calls.callers, row, out)?;
                self.write_neighbours("calls", &calls.callees, row, out)?;
                writeln!(out)?;
            }
        }
        Ok(())
    }

    fn write_neighbours(
        &self,
        heading: &str,
        neighbours: &[Neighbour],
        row: &Row<'_>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (style, total) = (self.style, self.report.profile.total_weight());
        let has_estimates = neighbours.iter().any(|neighbour| neighbour.estimated > 0);
        let numbers =
            format!("    of it    of all {} ", if has_estimates { "estimated " } else { "" });
        if !neighbours.is_empty() {
            writeln!(out, "\n{}", style.paint("1", &format!("{numbers}{heading}")))?;
        }
        let widths = neighbours.iter().map(|it| printable(&self.names[it.id.index()]).width());
        let width = widths.max().unwrap_or(0).min(MAX_NAME_WIDTH);
        for Neighbour { id, weight, estimated, sites, .. } in neighbours {
            let mut shown: Vec<&str> =
                sites.iter().take(MAX_SITES).map(|(site, _)| site.as_str()).collect();
            shown.extend((sites.len() > MAX_SITES).then_some("…"));
            let plain = Style { is_coloured: false, ..style };
            write!(
                out,
                "{} {} ",
                style.share(*weight, row.cost.inclusive, 9),
                plain.share(*weight, total, 9)
            )?;
            if has_estimates {
                write!(out, "{} ", plain.share(*estimated, total, 9))?;
            }
            writeln!(
                out,
                " {}",
                style.name_and_note(
                    numbers.len(),
                    &self.names[id.index()],
                    width,
                    &shown.join(", ")
                )
            )?;
        }
        Ok(())
    }
}

/// Each kind of memory or of wait, and the functions that have most of it.
fn write_kinds(report: &Report<'_>, style: Style, out: &mut dyn Write) -> io::Result<()> {
    const CAUSES: usize = 5;
    let (profile, total) = (report.profile, report.profile.total_weight());
    let mut heading = "kind of wait, and who waited";
    if profile.event().is_growth() {
        heading = "kind of memory, and who touched it";
        writeln!(
            out,
            "This is growth, not what is resident now: memory that was freed since still counts.\n\
             A huge page is one fault: `record --faults` counts all of it, and perf's data only 4 kB.\n"
        )?;
    }
    let kinds = if report.by == Grouping::Function { profile.kind_costs() } else { Vec::new() };
    if kinds.is_empty() {
        return Ok(());
    }
    writeln!(out, "{}", style.paint("1", &format!("{AMOUNTS}{heading}")))?;
    let mut causes = kinds.iter().flat_map(|kind| &kind.causes);
    let has_promotion = causes.any(|&(id, _)| profile.function(id).is(Marker::Promotion));
    let mut row = |weight: u64, name: &str| {
        let (name, amount) = (
            style.name_and_note(AMOUNTS.len(), name, usize::MAX, ""),
            amount(weight, profile.event().unit),
        );
        writeln!(out, "{} {amount:>15}  {name}", style.share(weight, total, 9))
    };
    for kind in kinds {
        row(kind.weight, kind.kind.name())?;
        let is_notable = |weight: u64| weight >= total.div_ceil(1000);
        for &(id, weight) in
            kind.causes.iter().take(CAUSES).filter(|&&(_, weight)| is_notable(weight))
        {
            let mark = if kind.estimated.contains(&id) { " (estimated)" } else { "" };
            row(weight, &format!("  {}{mark}", profile.label(id)))?;
        }
        let rest = kind.weight - kind.causes.iter().map(|(_, weight)| weight).sum::<u64>();
        if is_notable(rest) && !profile.event().is_growth() {
            row(rest, "  no known OCaml caller")?;
        }
    }
    if has_promotion {
        writeln!(
            out,
            "\n[promotion] is what survived minor collections; `record --live` shows who made it."
        )?;
    }
    writeln!(out)
}
