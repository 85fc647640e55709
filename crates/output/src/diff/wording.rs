//! Costs and their changes as people read them.

use profile::compare::{Cause, Change, Comparison, Verdict};

use super::Diff;
use crate::text::{amount, origin};

pub(crate) fn verdict(change: Change) -> &'static str {
    match change.verdict() {
        Verdict::Grew => "grew",
        Verdict::Shrank => "shrank",
        Verdict::Noise => "noise",
    }
}

/// Whether a comparison's costs are written with their unit or as percentages.
#[derive(Clone, Copy)]
pub(crate) enum Scale {
    Absolute(profile::Unit),
    Shares,
}

impl Scale {
    pub(crate) fn of(comparison: &Comparison) -> Scale {
        if comparison.compares_shares {
            Scale::Shares
        } else {
            Scale::Absolute(comparison.event().unit)
        }
    }

    pub(crate) fn cost(self, cost: f64) -> String {
        match self {
            _ if cost == 0.0 => "0".into(),
            Scale::Shares => format!("{cost:.2}%"),
            Scale::Absolute(unit @ (profile::Unit::Nanoseconds | profile::Unit::Bytes)) => {
                amount(cost.round() as u64, unit)
            }
            Scale::Absolute(profile::Unit::Millionths) => crate::text::decimal(cost.round() as u64),
            Scale::Absolute(_) if cost < 100.0 && cost.fract() != 0.0 => format!("{cost:.1}"),
            Scale::Absolute(_) => crate::text::count(cost.round() as u64),
        }
    }

    pub(crate) fn delta(self, change: Change) -> String {
        let sign = if change.delta() > 0.0 {
            "+"
        } else if change.delta() < 0.0 {
            "-"
        } else {
            ""
        };
        format!("{sign}{}", self.cost(change.delta().abs()))
    }

    /// Describes a change, as in `1.00 s → 1.20 s, +200.0 ms ± 30.0 ms, grew`.
    pub(crate) fn sentence(self, change: Change) -> String {
        let [before, after, margin] =
            [change.before, change.after, change.margin].map(|cost| self.cost(cost));
        let margin = if change.margin > 0.0 { format!(" ± {margin}") } else { String::new() };
        format!("{before} → {after}, {}{margin}, {}", self.delta(change), verdict(change))
    }
}

/// Describes the whole program's change.
pub(crate) fn headline(comparison: &Comparison) -> String {
    let (whole, event) = (comparison.whole, comparison.event());
    let unnamed = if event.unit.is_known() { event.unit.name() } else { "weight" };
    let measure = if event.name.is_empty() { unnamed } else { event.plain_name() };
    format!(
        "Whole program {:+.1}%: {} ({measure}{})",
        100.0 * whole.delta() / whole.before,
        Scale::Absolute(event.unit).sentence(whole),
        if event.is_snapshot() { "" } else { " a run" }
    )
}

/// The headline, the elapsed time, the causes, the gate's verdict and the basis.
pub(crate) fn sentences(diff: &Diff<'_>) -> Vec<String> {
    let comparison = diff.comparison;
    let causes = diff.causes.iter().map(|it| cause(comparison, it));
    let all = [headline(comparison)].into_iter().chain(elapsed(comparison)).chain(causes);
    all.chain(diff.gate_line()).chain([basis(comparison)]).collect()
}

/// Describes the change in elapsed time, if that is known. One run a side gives no margin.
pub(super) fn elapsed(comparison: &Comparison) -> Option<String> {
    let (change, scale) = (comparison.elapsed()?, Scale::Absolute(profile::Unit::Nanoseconds));
    let costs = match comparison.sides.map(|side| side.runs) {
        [1, 1] => format!("{} → {}", scale.cost(change.before), scale.cost(change.after)),
        _ => scale.sentence(change),
    };
    Some(format!("Elapsed time {:+.1}%: {costs}", 100.0 * change.delta() / change.before.max(1.0)))
}

/// Describes a cause, as in `Cause: Parse.route (parse.ml:3), +1.20 s ± 0.1 s inclusive, 98% of the change`.
pub(super) fn cause(comparison: &Comparison, cause: &Cause<'_>) -> String {
    let (id, change, scale) = (cause.function.id, cause.function.inclusive, Scale::of(comparison));
    let place = Some(origin(comparison.functions.function(id))).filter(|place| !place.is_empty());
    format!(
        "Cause: {}{}, {}{} inclusive, {:.0}% of the change",
        comparison.functions.label(id),
        place.map_or(String::new(), |place| format!(" ({place})")),
        scale.delta(change),
        if change.margin > 0.0 {
            format!(" ± {}", scale.cost(change.margin))
        } else {
            String::new()
        },
        cause.percent
    )
}

/// Says how many runs there are, and so which kind of noise the intervals cover.
pub(super) fn basis(comparison: &Comparison) -> String {
    match comparison.sides.map(|side| side.runs) {
        [1, 1] if comparison.event().is_snapshot() => {
            "One snapshot a side: every block is counted".into()
        }
        [1, 1] => {
            "One run a side: the 95% intervals are sampling error, and cannot see a noisy machine"
                .into()
        }
        [old, new] => format!(
            "{old} old and {new} new runs: the 95% intervals are from the variation between runs"
        ),
    }
}
