//! The report for scripts. Fields are only ever added.

use std::io::{self, Write};

use profile::{Exit, Function, Held, KindCost, Language, Measure, Run, Shares};
use serde::Serialize;

use super::build::Report;
use super::request::Grouping;
use super::row::{Neighbour, Row};
use super::{fates, run};
use crate::text::percent;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    event: &'a str,
    unit: &'a str,
    total: u64,
    samples: u64,
    evidence: Evidence,
    runs: Vec<RunEntry<'a>>,
    measures: Vec<MeasureEntry<'a>>,
    by: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    memory: Vec<Kind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resident: Vec<Part<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    roots: Vec<Root<'a>>,
    functions: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Part<'a> {
    part: &'a str,
    bytes: u64,
}

#[derive(Serialize)]
struct Root<'a> {
    name: String,
    file: Option<&'a str>,
    line: Option<u32>,
    bytes: u64,
    blocks: u64,
    retained: u64,
    bigarrays: u64,
}

#[derive(Serialize)]
struct RunEntry<'a> {
    command_line: Option<&'a [String]>,
    start: Option<String>,
    start_is_estimated: bool,
    elapsed_nanoseconds: Option<u64>,
    processor_nanoseconds: Option<u64>,
    exit_status: Option<i32>,
    exit_signal: Option<i32>,
    compiler: Option<&'a str>,
    approximate: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    following: Option<FollowingEntry<'a>>,
}

#[derive(Serialize)]
struct FollowingEntry<'a> {
    live_bytes: &'a [(u64, u64)],
    heap_at_end: Option<u64>,
    lost_samples: u64,
    is_attached: bool,
    may_have_garbage: bool,
}

#[derive(Serialize)]
struct FatesEntry {
    allocated: u64,
    died_young: u64,
    promoted: u64,
    alive: u64,
    lifetime: Option<String>,
    standard_error_percent: f64,
}

impl<'a> From<&'a Run> for RunEntry<'a> {
    fn from(run: &'a Run) -> RunEntry<'a> {
        let (exit_status, exit_signal) = match run.exit {
            Some(Exit::Status(status)) => (Some(status), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        RunEntry {
            command_line: Some(&run.command_line[..]).filter(|words| !words.is_empty()),
            start: run::start(run),
            start_is_estimated: run.is_start_estimated,
            elapsed_nanoseconds: run::nanoseconds(run.elapsed),
            processor_nanoseconds: run::nanoseconds(run.processor_time),
            exit_status,
            exit_signal,
            compiler: run.compiler.as_deref(),
            approximate: run.approximate.as_deref(),
            following: run.following.as_ref().map(|it| FollowingEntry {
                live_bytes: &it.live_bytes,
                heap_at_end: it.heap_at_end,
                lost_samples: it.lost,
                is_attached: it.is_attached,
                may_have_garbage: it.may_have_garbage,
            }),
        }
    }
}

#[derive(Serialize)]
struct MeasureEntry<'a> {
    event: &'a str,
    unit: &'a str,
    total: u64,
    samples: u64,
}

impl<'a> From<&'a Measure> for MeasureEntry<'a> {
    fn from(measure: &'a Measure) -> MeasureEntry<'a> {
        let (event, unit) = (measure.event.name.as_str(), measure.event.unit.name());
        MeasureEntry { event, unit, total: measure.total_weight(), samples: measure.sample_count() }
    }
}

#[derive(Serialize)]
struct Kind {
    kind: &'static str,
    bytes: u64,
    functions: Vec<Cause>,
}

#[derive(Serialize)]
struct Cause {
    name: String,
    bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Evidence {
    observed: u64,
    estimated: u64,
    unknown: u64,
    whole_observed: u64,
    whole_estimated: u64,
    missing_frames: u64,
    fiber: u64,
    unknown_caller: u64,
}

impl From<Shares> for Evidence {
    fn from(shares: Shares) -> Evidence {
        let [observed, estimated, unknown] = shares.by_root;
        Evidence {
            observed,
            estimated,
            unknown,
            whole_observed: shares.observed,
            whole_estimated: shares.estimated,
            missing_frames: shares.missing_frames,
            fiber: shares.fiber,
            unknown_caller: shares.unknown,
        }
    }
}

pub(crate) fn kind(language: Language) -> &'static str {
    match language {
        Language::Ocaml => "ocaml",
        Language::Native => "native",
        Language::Kernel => "kernel",
        Language::Marker => "marker",
        Language::Data => "data",
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    function: Option<String>,
    kind: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    library: Option<&'a str>,
    whose: Option<&'static str>,
    exclusive: u64,
    inclusive: u64,
    estimated: u64,
    gc: u64,
    runtime: u64,
    waiting: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    running: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    collecting: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sizes: Option<[u64; 2]>,
    #[serde(flatten)]
    fates: Option<FatesEntry>,
    exclusive_percent: f64,
    inclusive_percent: f64,
    #[serde(skip_serializing_if = "<[u32]>::is_empty")]
    blocks: &'a [u32],
    #[serde(skip_serializing_if = "Option::is_none")]
    callers: Option<Vec<Call<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callees: Option<Vec<Call<'a>>>,
}

#[derive(Serialize)]
struct Call<'a> {
    name: &'a str,
    weight: u64,
    estimated: u64,
    sites: Vec<Site<'a>>,
}

#[derive(Serialize)]
struct Site<'a> {
    position: &'a str,
    weight: u64,
}

fn calls(neighbours: &[Neighbour]) -> Vec<Call<'_>> {
    let all = neighbours.iter().map(|Neighbour { name, weight, estimated, sites, .. }| {
        let sites =
            sites.iter().map(|(position, weight)| Site { position, weight: *weight }).collect();
        Call { name, weight: *weight, estimated: *estimated, sites }
    });
    all.collect()
}

fn entry<'a>(row: &'a Row<'_>, report: &Report<'a>, total: u64) -> Entry<'a> {
    let rounded = |part| (percent(part, total) * 1e4).round() / 1e4;
    let function = row.place.map(|(_, function, _)| function);
    let activities = (report.by == Grouping::Domain).then(|| row.activities());
    Entry {
        name: &row.name,
        function: row.place.map(|(id, ..)| report.profile.label(id)),
        kind: function.map(|function| kind(function.language)),
        file: function.map(|function| function.file.as_str()).filter(|file| !file.is_empty()),
        line: row.place.map(|(.., line)| line).filter(|&line| line > 0),
        library: function.map(|function| function.library_name()),
        whose: row.whose.or(function.and_then(super::rows::whose)),
        exclusive: row.cost.exclusive,
        inclusive: row.cost.inclusive,
        estimated: row.cost.estimated,
        gc: row.caused.gc,
        runtime: row.caused.runtime,
        waiting: row.caused.waiting,
        running: activities.map(|[running, ..]| running),
        collecting: activities.map(|[_, collecting, _]| collecting),
        count: row.blocks.map(|(count, _)| count),
        sizes: row.blocks.map(|(_, sizes)| sizes),
        fates: row.fates.map(|it| FatesEntry {
            allocated: it.allocated,
            died_young: it.died_young,
            promoted: it.promoted,
            alive: it.alive,
            lifetime: fates::lifetime(&it),
            standard_error_percent: (it.error * 1e4).round() / 1e4,
        }),
        exclusive_percent: rounded(row.cost.exclusive),
        inclusive_percent: rounded(row.cost.inclusive),
        blocks: row
            .place
            .filter(|_| report.by == Grouping::Line)
            .map_or(&[], |(id, _, line)| report.profile.blocks(id, line)),
        callers: row.calls.as_ref().map(|found| calls(&found.callers)),
        callees: row.calls.as_ref().map(|found| calls(&found.callees)),
    }
}

/// Writes the report as JSON.
pub fn write_json(report: &Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (profile, shares) = (report.profile, report.profile.shares());
    let total = profile.total_weight();
    let kind = |KindCost { kind, weight: bytes, causes, .. }| {
        let functions =
            causes.into_iter().map(|(id, bytes)| Cause { name: profile.label(id), bytes });
        Kind { kind: kind.name(), bytes, functions: functions.collect() }
    };
    let root = |(id, Held { bytes, blocks, retained, bigarrays })| {
        let Function { file, line, .. } = profile.function(id);
        let (file, line) =
            (Some(file.as_str()).filter(|it| !it.is_empty()), Some(*line).filter(|&it| it > 0));
        Root { name: profile.label(id), file, line, bytes, blocks, retained, bigarrays }
    };
    let document = Document {
        schema: 1,
        event: &profile.event().name,
        unit: profile.event().unit.name(),
        total,
        samples: profile.sample_count(),
        evidence: shares.into(),
        runs: profile.runs.iter().map(RunEntry::from).collect(),
        measures: profile.measures().iter().map(MeasureEntry::from).collect(),
        by: report.by.name(),
        memory: profile
            .event()
            .is_growth()
            .then(|| profile.kind_costs())
            .into_iter()
            .flatten()
            .map(kind)
            .collect(),
        resident: profile
            .resident_parts()
            .into_iter()
            .map(|(part, bytes)| Part { part, bytes })
            .collect(),
        roots: profile.held_by_roots().into_iter().map(root).collect(),
        functions: report.rows.iter().map(|row| entry(row, report, total)).collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
