//! The comparison for scripts. Fields are only ever added.

use std::io::{self, Write};

use profile::compare::{Change, Compared, Side};
use serde::Serialize;

use super::summary::{Diff, status};
use super::wording::verdict;
use crate::report::json::{Evidence, kind};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    event: &'a str,
    unit: &'a str,
    normalized: bool,
    old: Runs,
    new: Runs,
    total: Cost,
    gate: Option<Gate>,
    warnings: &'a [String],
    functions: Vec<Entry<'a>>,
    categories: Vec<Category>,
}

#[derive(Serialize)]
struct Runs {
    runs: usize,
    samples: u64,
    evidence: Evidence,
}

#[derive(Serialize)]
struct Cost {
    before: f64,
    after: f64,
    change: f64,
    change_percent: f64,
    interval: [f64; 2],
    verdict: &'static str,
}

#[derive(Serialize)]
struct Gate {
    limit_percent: f64,
    failed: bool,
    functions: Vec<String>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: String,
    old_name: Option<&'a str>,
    kind: &'static str,
    file: Option<&'a str>,
    line: Option<u32>,
    status: Option<&'static str>,
    exclusive: Cost,
    inclusive: Cost,
}

#[derive(Serialize)]
struct Category {
    name: &'static str,
    exclusive: Cost,
}

fn cost(change: Change, percent: f64) -> Cost {
    let rounded = |value: f64| (value * 1e4).round() / 1e4;
    Cost {
        before: rounded(change.before),
        after: rounded(change.after),
        change: rounded(change.delta()),
        change_percent: rounded(percent),
        interval: [change.delta() - change.margin, change.delta() + change.margin].map(rounded),
        verdict: verdict(change),
    }
}

/// Writes the comparison as JSON.
pub fn write_json<'a>(diff: &'a Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let comparison = diff.comparison;
    let part = |change: Change| cost(change, comparison.percent_of_old(change.delta()));
    let entry = |compared: &'a Compared| {
        let function = comparison.functions.function(compared.id);
        Entry {
            name: comparison.functions.label(compared.id),
            old_name: compared.old_name.as_deref(),
            kind: kind(function.language),
            file: Some(function.file.as_str()).filter(|file| !file.is_empty()),
            line: Some(function.line).filter(|&line| line > 0),
            status: status(compared),
            exclusive: part(compared.exclusive),
            inclusive: part(compared.inclusive),
        }
    };
    let [old, new] = comparison.sides.map(|Side { runs, samples, shares }| Runs {
        runs,
        samples,
        evidence: shares.into(),
    });
    let whole = comparison.whole;
    let document = Document {
        schema: 1,
        event: &comparison.event().name,
        unit: comparison.event().unit.name(),
        normalized: comparison.compares_shares,
        old,
        new,
        total: cost(whole, 100.0 * whole.delta() / whole.before),
        gate: diff.gate.as_ref().map(|(limit, regressions)| Gate {
            limit_percent: *limit,
            failed: !regressions.is_empty(),
            functions: regressions
                .iter()
                .filter_map(|grown| Some(comparison.functions.label(grown.function?)))
                .collect(),
        }),
        warnings: &diff.caveats,
        functions: diff.functions().map(entry).collect(),
        categories: comparison
            .categories
            .iter()
            .map(|&(category, change)| Category { name: category.name(), exclusive: part(change) })
            .collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
