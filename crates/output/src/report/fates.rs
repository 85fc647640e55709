//! What a report says of blocks that were followed.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use profile::{Fates, Following, Lifetime, Outcome, Profile, Run, Unit};

use super::style::Style;
use crate::text::{amount, duration, share};

pub(crate) const HEADINGS: &str = " allocated   young promoted   alive lifetime ";
const CHART_ROWS: u64 = 5;
const CHART_COLUMNS: usize = 60;
const LABEL_WIDTH: usize = 10;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The typical lifetime, such as `<10 ms`.
pub(crate) fn lifetime(fates: &Fates) -> Option<String> {
    fates.lifetime().map(describe)
}

pub(crate) fn describe(lifetime: Lifetime) -> String {
    let short = |time: Duration| match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        seconds => format!("{seconds} s"),
    };
    match lifetime {
        Lifetime::Under(time) => format!("<{}", short(time)),
        Lifetime::Over(time) => format!(">{}", short(time)),
        Lifetime::Alive => "alive".into(),
    }
}

/// The cells under [`HEADINGS`].
pub(crate) fn cells(fates: &Fates) -> String {
    if fates.allocated == 0 {
        return " ".repeat(HEADINGS.len());
    }
    // Of many live blocks only some are followed, so their estimate can pass the allocation's.
    let [young, promoted, alive] = [fates.died_young, fates.promoted, fates.alive].map(|part| {
        if part == 0 { "-".into() } else { share(part.min(fates.allocated), fates.allocated) }
    });
    let (allocated, lifetime) = (amount(fates.allocated, Unit::Bytes), lifetime(fates));
    format!(
        "{allocated:>10} {young:>7} {promoted:>8} {alive:>7} {:>8} ",
        lifetime.unwrap_or_default()
    )
}

/// How many processes have samples.
fn processes(profile: &Profile) -> usize {
    let samples = profile.measures().iter().flat_map(|measure| &measure.samples);
    BTreeSet::from_iter(samples.map(|sample| profile.thread(sample.thread).pid)).len()
}

/// What a reader must know of the blocks that are shown as alive.
pub(crate) fn caveats(profile: &Profile) -> Vec<String> {
    let all = || profile.runs.iter().filter_map(|run| run.following.as_ref());
    let lost = all().fold(0, |sum: u64, it| sum.saturating_add(it.lost));
    let processes = if all().count() == 1 { processes(profile) } else { 1 };
    let caveats = [
        (processes > 1).then(|| {
            format!(
                "This adds up {processes} processes, each at its own end or peak, even if it ended early; \
                 `--by process` parts them."
            )
        }),
        all().any(|it| it.is_attached).then(|| {
            "Blocks that are older than the recording have no site, and are not shown.".into()
        }),
        all().any(|it| it.may_have_garbage).then(|| {
            "Some of what is shown as alive may be garbage that the collector had yet to find."
                .into()
        }),
        (lost > 0).then(|| {
            let lost = amount(lost, Unit::Samples);
            format!("{lost} could not be followed through a collection, so more may be alive.")
        }),
    ];
    caveats.into_iter().flatten().collect()
}

/// Writes the live bytes over time, and the caveats.
pub(super) fn write_overview(
    profile: &Profile,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    if !profile.has_fates() {
        return Ok(());
    }
    if let [run @ Run { following: Some(following), .. }] = &profile.runs[..] {
        let whose = if processes(profile) > 1 { "largest" } else { "whole" };
        write_chart(run, following, whose, style, out)?;
        if let Some(bytes) = following.heap_at_end.map(|bytes| amount(bytes, Unit::Bytes)) {
            writeln!(out, "Counted block by block, the whole heap held {bytes} at the end.")?;
        }
    }
    caveats(profile).iter().try_for_each(|caveat| writeln!(out, "{caveat}"))?;
    if matches!(Outcome::of(profile.event()), Some(Outcome::Alive | Outcome::AliveAtPeak)) {
        let error = amount(profile.error_of_total() as u64, Unit::Bytes);
        writeln!(out, "± is a share's standard error, and the total's is about {error}.")?;
        writeln!(out, "`young`, `promoted` and `alive` are shares of `allocated`.")?;
    }
    writeln!(out)
}

fn write_chart(
    run: &Run,
    following: &Following,
    whose: &str,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let points = &following.live_bytes;
    let peak = points.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0);
    let (Some(start), Some(&(end, _)), 1..) = (run.clock_at_start, points.last(), peak) else {
        return Ok(());
    };
    let room = style.width.map_or(usize::MAX, |width| width.saturating_sub(LABEL_WIDTH + 2));
    let columns = CHART_COLUMNS.min(room).max(1);
    let step = end.saturating_sub(start) as f64 / columns as f64;
    let height = |column: usize| {
        let [from, to] =
            [column, column + 1].map(|it| start.saturating_add((it as f64 * step) as u64));
        let within = points.iter().filter(|(time, _)| (from..=to).contains(time));
        let bytes = within.map(|&(_, bytes)| bytes as f64).fold(at(points, start, to), f64::max);
        (bytes / peak as f64 * (8 * CHART_ROWS) as f64).round() as u64
    };
    let heights: Vec<u64> = (0..columns).map(height).collect();
    writeln!(
        out,
        "{}",
        style.paint("1", &format!("Live bytes of the {whose} process, over time"))
    )?;
    for row in (0..CHART_ROWS).rev() {
        let label = if row + 1 == CHART_ROWS { amount(peak, Unit::Bytes) } else { String::new() };
        let bar = |height: &u64| EIGHTHS[height.saturating_sub(8 * row).min(8) as usize];
        writeln!(
            out,
            "{label:>LABEL_WIDTH$} │{}",
            String::from_iter(heights.iter().map(bar)).trim_end()
        )?;
    }
    let length = duration(Duration::from_nanos(end.saturating_sub(start)));
    writeln!(out, "{:>LABEL_WIDTH$} └{:─>columns$}\n", 0, format!(" {length}"))
}

/// The bytes at a time, on the straight line between the points around it. There are none at `start`.
fn at(points: &[(u64, u64)], start: u64, time: u64) -> f64 {
    let next = points.partition_point(|point| point.0 < time).min(points.len() - 1);
    let (before, after) = (next.checked_sub(1).map_or((start, 0), |it| points[it]), points[next]);
    let part =
        time.saturating_sub(before.0) as f64 / after.0.saturating_sub(before.0).max(1) as f64;
    before.1 as f64 + (after.1 as f64 - before.1 as f64) * part.min(1.0)
}
