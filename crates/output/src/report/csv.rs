//! The report for spreadsheets.

use std::io::{self, Write};

use super::build::Report;
use super::request::Grouping;
use super::row::Row;
use crate::text::{percent, printable};

/// A spreadsheet would run a cell that starts like a formula.
fn cell(text: &str) -> String {
    format!("{}{}", if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" }, printable(text))
}

type Column = (&'static str, fn(&Row<'_>) -> u64);

/// Scripts know a report by its columns, so these come only in the reports that need them.
fn further_columns(report: &Report<'_>) -> Vec<Column> {
    match report.by {
        Grouping::Block => vec![
            ("count", |row| row.blocks.map_or(0, |(count, _)| count)),
            ("least_size", |row| row.blocks.map_or(0, |(_, [least, _])| least)),
            ("greatest_size", |row| row.blocks.map_or(0, |(_, [_, most])| most)),
        ],
        by if by.has_callees() && report.profile.has_fates() => vec![
            ("allocated", |row| row.fates.map_or(0, |fates| fates.allocated)),
            ("died_young", |row| row.fates.map_or(0, |fates| fates.died_young)),
            ("promoted", |row| row.fates.map_or(0, |fates| fates.promoted)),
            ("alive", |row| row.fates.map_or(0, |fates| fates.alive)),
        ],
        by if by == Grouping::Domain || report.rows.iter().any(|row| row.caused.waiting > 0) => {
            vec![("waiting", |row| row.caused.waiting)]
        }
        _ => Vec::new(),
    }
}

/// Writes the report as CSV. Callers and callees follow their function, with `relation` set.
pub fn write_csv(report: &Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    let share = |part: u64| format!("{:.4}", percent(part, report.profile.total_weight()));
    let mut csv = csv::Writer::from_writer(out);
    let mut write = |record: &[String]| {
        csv.write_record(record).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    let heading = "name,file,line,exclusive,inclusive,estimated,gc,runtime,exclusive_percent,inclusive_percent,relation,function";
    let further = further_columns(report);
    let mut write = |record: &[String], cell: &dyn Fn(&Column) -> String| {
        write(&[record, &Vec::from_iter(further.iter().map(cell))].concat())
    };
    write(&heading.split(',').map(String::from).collect::<Vec<String>>(), &|(name, _)| {
        name.to_string()
    })?;
    for row in &report.rows {
        let (function, file, line) = row
            .place
            .map_or(("", "", 0), |(_, function, line)| (&function.name, &function.file, line));
        let line = if line > 0 { line.to_string() } else { String::new() };
        let numbers = [
            row.cost.exclusive,
            row.cost.inclusive,
            row.cost.estimated,
            row.caused.gc,
            row.caused.runtime,
        ]
        .map(|n| n.to_string());
        let rest =
            [share(row.cost.exclusive), share(row.cost.inclusive), String::new(), cell(function)];
        write(&[&[cell(&row.name), cell(file), line][..], &numbers, &rest].concat(), &|(
            _,
            value,
        )| {
            value(row).to_string()
        })?;
        let calls = row
            .calls
            .iter()
            .flat_map(|calls| [("caller", &calls.callers), ("callee", &calls.callees)]);
        for (relation, neighbour) in
            calls.flat_map(|(relation, all)| all.iter().map(move |neighbour| (relation, neighbour)))
        {
            let (file, line) = neighbour
                .sites
                .first()
                .and_then(|(site, _)| site.rsplit_once(':'))
                .unwrap_or_default();
            let [weight, estimated] =
                [neighbour.weight, neighbour.estimated].map(|n| n.to_string());
            let none = String::new;
            write(
                &[
                    cell(&neighbour.name),
                    cell(file),
                    line.into(),
                    none(),
                    weight,
                    estimated,
                    none(),
                    none(),
                    none(),
                    share(neighbour.weight),
                    relation.into(),
                    cell(&row.name),
                ],
                &|_| none(),
            )?;
        }
    }
    csv.flush()
}
