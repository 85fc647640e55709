//! A table of rows, as aligned text.

use std::io::{self, Write};

use profile::Unit;
use unicode_width::UnicodeWidthStr;

use super::build::Report;
use super::fates;
use super::kinds::AMOUNTS;
use super::request::Grouping;
use super::row::{Neighbour, Row};
use super::style::Style;
use crate::text::{amount, blocks, count, origin, printable};

/// The column of names is at most this wide. A longer name moves only its own row's last column.
const MAX_NAME_WIDTH: usize = 60;
const MAX_SITES: usize = 3;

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

/// The main table alone.
pub(crate) fn table_lines(report: &Report<'_>, style: Style) -> Vec<String> {
    let (table, mut text) = (Table::new(report, style), Vec::new());
    let _to_memory = table.write(&report.rows, ("exclusive", report.by.name()), &mut text);
    String::from_utf8_lossy(&text).lines().map(String::from).collect()
}

pub(super) struct Table<'a> {
    report: &'a Report<'a>,
    /// Each function's name as it is shown.
    names: Vec<String>,
    style: Style,
}

impl<'r> Table<'r> {
    pub(super) fn new(report: &'r Report<'r>, style: Style) -> Table<'r> {
        Table { report, names: report.profile.shown_names(), style }
    }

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
    pub(super) fn write(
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
