//! The comparison for people: in a terminal, or in a pull request.

use std::io::{self, Write};

use profile::compare::{Change, Compared, Verdict};

use super::summary::{Diff, status};
use super::wording::{Scale, basis, cause, elapsed, headline, verdict};
use crate::report::Style;
use crate::text::{count, printable};

const COLUMNS: [&str; 5] = ["before", "after", "change", "±", "verdict"];
/// A narrower terminal does not show the inclusive costs before and after, to leave room for names.
const WIDTH_FOR_ALL_COLUMNS: usize = 130;

struct Row {
    name: String,
    /// If this is `new` or `vanished`, it is shown in place of `grew` or `shrank`.
    status: Option<&'static str>,
    changes: Vec<Change>,
}

struct Table {
    subject: &'static str,
    /// The heading over each of a row's changes, such as `exclusive`.
    measures: &'static [&'static str],
    rows: Vec<Row>,
    omitted: usize,
}

fn tables(diff: &Diff<'_>) -> Vec<Table> {
    let comparison = diff.comparison;
    // A snapshot's figures are exact, so there is nothing to say of a row that has not changed.
    let is_snapshot = comparison.event().is_snapshot();
    let is_listed =
        |it: &&Compared| !is_snapshot || it.inclusive.delta() != 0.0 || it.exclusive.delta() != 0.0;
    let functions =
        diff.sorted().filter(is_listed).take(diff.limit.unwrap_or(usize::MAX)).map(|function| {
            Row {
                name: comparison.functions.label(function.id),
                status: status(function),
                changes: vec![function.exclusive, function.inclusive],
            }
        });
    let functions: Vec<Row> = functions.collect();
    let categories = comparison.categories.iter().map(|&(category, change)| Row {
        name: category.name().into(),
        status: None,
        changes: vec![change],
    });
    let omitted = comparison.compared.iter().filter(is_listed).count() - functions.len();
    let mut tables = vec![
        Table {
            subject: if is_snapshot { "root or block" } else { "function" },
            measures: &["exclusive", "inclusive"],
            rows: functions,
            omitted,
        },
        Table {
            subject: "category",
            measures: &["exclusive"],
            rows: categories.collect(),
            omitted: 0,
        },
    ];
    tables.truncate(if is_snapshot { 1 } else { 2 });
    tables
}

fn cells(scale: Scale, change: Change, status: Option<&str>) -> [String; 5] {
    if change.before + change.after == 0.0 {
        return ["-", "-", "", "", ""].map(String::from);
    }
    let verdict = status.filter(|_| change.verdict() != Verdict::Noise).unwrap_or(verdict(change));
    [
        scale.cost(change.before),
        scale.cost(change.after),
        scale.delta(change),
        scale.cost(change.margin),
        verdict.into(),
    ]
}

fn preamble(diff: &Diff<'_>) -> Vec<String> {
    let shares = diff.comparison.compares_shares.then(|| "The rows are shares of a run".to_owned());
    elapsed(diff.comparison).into_iter().chain([basis(diff.comparison)]).chain(shares).collect()
}

/// Writes the comparison as aligned text.
pub fn write_text(diff: &Diff<'_>, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let colour = |change: Change, text: &str| match change.verdict() {
        Verdict::Grew => style.paint("31", text),
        Verdict::Shrank => style.paint("32", text),
        Verdict::Noise => text.to_owned(),
    };
    writeln!(out, "{}", colour(diff.comparison.whole, &printable(&headline(diff.comparison))))?;
    preamble(diff).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    for (index, it) in diff.causes.iter().enumerate() {
        let line = style.paint("1", &printable(&cause(diff.comparison, it)));
        writeln!(out, "{}{line}", if index == 0 { "\n" } else { "" })?;
    }
    let scale = Scale::of(diff.comparison);
    let is_narrow = style.width.is_some_and(|width| width < WIDTH_FOR_ALL_COLUMNS);
    for table in tables(diff) {
        let rows = table.rows.iter().map(|row| {
            row.changes.iter().map(|&change| cells(scale, change, row.status)).collect()
        });
        let heading = vec![COLUMNS.map(String::from); table.measures.len()];
        let lines: Vec<Vec<[String; 5]>> = [heading].into_iter().chain(rows).collect();
        let width = |measure: usize, column: usize| {
            lines.iter().map(|line| line[measure][column].chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<[usize; 5]> = (0..table.measures.len())
            .map(|measure| std::array::from_fn(|column| width(measure, column)))
            .collect();
        let block = |measure: usize, cells: &[String; 5]| -> String {
            let shown = cells.iter().zip(widths[measure]).skip(if is_narrow && measure > 0 {
                2
            } else {
                0
            });
            shown.map(|(cell, width)| format!("{cell:>width$} ")).chain([" ".into()]).collect()
        };
        let spans: Vec<usize> = lines[0]
            .iter()
            .enumerate()
            .map(|(measure, cells)| block(measure, cells).chars().count())
            .collect();
        let titles: String = table
            .measures
            .iter()
            .zip(&spans)
            .map(|(title, span)| format!("{:─^1$}  ", format!(" {title} "), span - 2))
            .collect();
        let columns: String =
            lines[0].iter().enumerate().map(|(measure, cells)| block(measure, cells)).collect();
        writeln!(
            out,
            "\n{}\n{}",
            titles.trim_end(),
            style.paint("1", &format!("{columns}{}", table.subject))
        )?;
        for (row, line) in table.rows.iter().zip(&lines[1..]) {
            let blocks = row
                .changes
                .iter()
                .zip(line)
                .enumerate()
                .map(|(measure, (&change, cells))| colour(change, &block(measure, cells)));
            writeln!(
                out,
                "{}{}",
                blocks.collect::<String>(),
                style.name_and_note(spans.iter().sum(), &row.name, usize::MAX, "")
            )?;
        }
        if table.omitted > 0 {
            writeln!(out, "… and {} more; --limit 0 shows all", count(table.omitted as u64))?;
        }
    }
    Ok(())
}

/// Writes the comparison as GitHub's Markdown.
pub fn write_markdown(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "**{}**", escaped(&headline(diff.comparison)))?;
    let caveats = diff.caveats.iter().map(|caveat| format!("Warning: {caveat}"));
    let causes = diff.causes.iter().map(|it| cause(diff.comparison, it));
    for line in diff.gate_line().into_iter().chain(causes).chain(preamble(diff)).chain(caveats) {
        writeln!(out, "\n{}.", escaped(&line))?;
    }
    let scale = Scale::of(diff.comparison);
    for table in tables(diff) {
        let columns = table
            .measures
            .iter()
            .map(|measure| format!(" {measure} before | after | change | verdict |"));
        writeln!(out, "\n| {} |{}", table.subject, columns.collect::<String>())?;
        writeln!(out, "|---|{}", "--:|--:|--:|---|".repeat(table.measures.len()))?;
        for row in &table.rows {
            write!(out, "| {} |", escaped(&row.name))?;
            for &change in &row.changes {
                let [before, after, delta, margin, verdict] = cells(scale, change, row.status);
                let bold = if change.verdict() == Verdict::Noise { "" } else { "**" };
                let delta = if delta.is_empty() { delta } else { format!("{delta} ± {margin}") };
                write!(out, " {before} | {after} | {delta} | {bold}{verdict}{bold} |")?;
            }
            writeln!(out)?;
        }
        if table.omitted > 0 {
            writeln!(out, "\n{} more functions are left out.", count(table.omitted as u64))?;
        }
    }
    Ok(())
}

/// Escapes Markdown's special characters, which are common in the names of OCaml's operators.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' | '!' => format!("\\{c}"),
        _ => c.to_string(),
    };
    printable(text).chars().map(escape).collect()
}
