//! The report for scripts. Fields are only ever added.

use std::io::{self, Write};

use profile::{Language, Profile};
use serde::Serialize;

use crate::text::percent;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    event: &'a str,
    unit: &'a str,
    total: u64,
    samples: u64,
    evidence: Evidence,
    functions: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Evidence {
    observed: u64,
    estimated: u64,
    unknown: u64,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: String,
    kind: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    exclusive: u64,
    inclusive: u64,
    estimated: u64,
    exclusive_percent: f64,
    inclusive_percent: f64,
}

/// Writes the whole report as JSON.
pub fn write_json(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let total = profile.total_weight();
    let rounded = |part| (percent(part, total) * 1e4).round() / 1e4;
    let entries = super::rows(profile).into_iter().map(|row| Entry {
        name: row.name,
        kind: match row.function.language {
            Language::Ocaml => "ocaml",
            Language::Native => "native",
            Language::Kernel => "kernel",
            Language::Marker => "marker",
        },
        file: Some(row.function.file.as_str()).filter(|file| !file.is_empty()),
        line: Some(row.function.line).filter(|&line| line > 0),
        exclusive: row.cost.exclusive,
        inclusive: row.cost.inclusive,
        estimated: row.cost.estimated,
        exclusive_percent: rounded(row.cost.exclusive),
        inclusive_percent: rounded(row.cost.inclusive),
    });
    let shares = profile.shares();
    let report = Report {
        schema: 1,
        event: &profile.event.name,
        unit: profile.event.unit.name(),
        total,
        samples: profile.sample_count(),
        evidence: Evidence {
            observed: shares.observed,
            estimated: shares.estimated,
            unknown: shares.unknown,
        },
        functions: entries.collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}
