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
    elapsed: Option<Elapsed>,
    gate: Option<Gate>,
    warnings: &'a [String],
    causes: Vec<Cause<'a>>,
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
    inconclusive: bool,
    runs_needed: Option<usize>,
}

#[derive(Serialize)]
struct Elapsed {
    before: f64,
    after: f64,
    change: f64,
    change_percent: f64,
}

#[derive(Serialize)]
struct Cause<'a> {
    #[serde(flatten)]
    function: Entry<'a>,
    explained_percent: f64,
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

fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

fn cost(change: Change, percent: f64) -> Cost {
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
        elapsed: comparison.elapsed().map(|change| Elapsed {
            before: rounded(change.before),
            after: rounded(change.after),
            change: rounded(change.delta()),
            change_percent: rounded(100.0 * change.delta() / change.before.max(1.0)),
        }),
        gate: diff.gate.as_ref().map(|gate| Gate {
            limit_percent: gate.limit,
            failed: gate.has_failed(),
            functions: (gate.regressions.iter())
                .filter_map(|grown| Some(comparison.functions.label(grown.function?)))
                .collect(),
            inconclusive: gate.inconclusive.is_some(),
            runs_needed: gate.inconclusive.and_then(|it| it.runs_needed),
        }),
        causes: (diff.causes.iter())
            .map(|it| Cause {
                function: entry(it.function),
                explained_percent: rounded(it.percent),
            })
            .collect(),
        warnings: &diff.caveats,
        functions: diff.sorted().take(diff.limit.unwrap_or(usize::MAX)).map(entry).collect(),
        categories: comparison
            .categories
            .iter()
            .map(|&(category, change)| Category { name: category.name(), exclusive: part(change) })
            .collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
