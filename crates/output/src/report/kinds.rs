//! The kinds of memory or of wait that head a report.

use std::io::{self, Write};

use profile::Marker;

use super::build::Report;
use super::request::Grouping;
use super::style::Style;
use crate::text::amount;

/// The headings of a share and its amount.
pub(super) const AMOUNTS: &str = "    share          amount  ";

/// Each kind of memory or of wait, and the functions that have most of it.
pub(super) fn write(report: &Report<'_>, style: Style, out: &mut dyn Write) -> io::Result<()> {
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
