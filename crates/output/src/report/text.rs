//! The parts of the report for people, in their order.

use std::io::{self, Write};

use profile::{Event, Profile};

use super::build::Report;
use super::heap::write_holders;
use super::request::{Grouping, Request};
use super::run::facts;
use super::style::Style;
use super::table::{Table, table_lines};
use super::{fates, kinds};
use crate::text::{count, measured, samples};

/// The summary of a snapshot lists this many kinds of block.
const KINDS: usize = 10;

/// Writes the report as aligned text.
pub fn write_text(report: &Report<'_>, style: Style, out: &mut dyn Write) -> io::Result<()> {
    write_run(report.profile, style, out)?;
    kinds::write(report, style, out)?;
    fates::write_overview(report.profile, style, out)?;
    if *report.profile.event() == Event::heap() && report.by == Grouping::Function {
        write_holders(report.profile, style, out)?;
    }
    let table = Table::new(report, style);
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
    let in_rows: u64 = report.rows.iter().map(|row| row.cost.exclusive).sum();
    if report.by == Grouping::Domain
        && report.omitted == 0
        && (1..report.profile.total_weight()).contains(&in_rows)
    {
        let rest =
            "The rest of the total is waits during which a backup thread worked for the domain.";
        writeln!(out, "{}", style.shorten(0, rest))?;
    }
    if !is_own_first && !report.own.is_empty() {
        write_own("\n", "", out)?;
    }
    Ok(())
}

/// Writes the whole summary.
pub fn write_heap_summary(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    write_run(profile, style, out)?;
    write_holders(profile, style, out)?;
    let request = Request { by: Grouping::Block, limit: Some(KINDS), ..Request::default() };
    table_lines(&Report::new(profile, &request), style)
        .iter()
        .try_for_each(|line| writeln!(out, "{line}"))
}

/// Writes what was measured, and what is known of the run.
pub(super) fn write_run(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let measured = measured(profile);
    let samples =
        samples(profile.sample_count(), profile.event()).filter(|it| !measured.ends_with(it));
    writeln!(out, "{measured}{}", samples.map_or(String::new(), |it| format!(" in {it}")))?;
    let facts = facts(profile);
    let indent = facts.iter().map(|(heading, _)| heading.len() + 2).max().unwrap_or(0);
    for (heading, text) in facts {
        let heading = format!("{heading}:");
        writeln!(out, "{heading:indent$}{}", style.shorten(indent, &text))?;
    }
    writeln!(out)
}
