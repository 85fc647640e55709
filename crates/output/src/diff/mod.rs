//! A comparison of two builds as a table.

mod json;
mod table;

pub use json::write_json;
use profile::compare::{Change, Compared, Comparison, Regression, Verdict};
pub use table::{write_markdown, write_text};

use crate::text::amount;

/// A comparison, ready to write in any form.
pub struct Diff<'a> {
    /// What it shows.
    pub comparison: &'a Comparison,
    /// The most functions to list, but for those that are new or have vanished.
    pub limit: Option<usize>,
    /// The gate's percentage, and what has grown past it.
    pub gate: Option<(f64, Vec<Regression>)>,
    /// What the reader must know to trust the figures.
    pub caveats: Vec<String>,
}

impl Diff<'_> {
    fn functions(&self) -> impl Iterator<Item = &Compared> {
        let all = self.comparison.compared.iter().enumerate();
        all.filter(|(place, function)| {
            self.limit.is_none_or(|limit| *place < limit) || status(function).is_some()
        })
        .map(|(_, function)| function)
    }

    /// One line on the gate, if there is one.
    pub fn gate_line(&self) -> Option<String> {
        const NAMED: usize = 4;
        let (limit, regressions) = self.gate.as_ref()?;
        let describe = |regression: &Regression| {
            let name = regression
                .function
                .map_or("the whole program".into(), |id| self.comparison.functions.label(id));
            format!("{name} (+{:.1}%)", regression.percent)
        };
        let mut named: Vec<String> = regressions.iter().take(NAMED).map(describe).collect();
        named.extend(
            (regressions.len() > NAMED).then(|| format!("and {} more", regressions.len() - NAMED)),
        );
        Some(match named.is_empty() {
            true => {
                format!("Passed: nothing grew beyond noise by more than {limit}% of the old total")
            }
            false => {
                format!("Failed: grew by more than {limit}% of the old total: {}", named.join(", "))
            }
        })
    }
}

fn status(function: &Compared) -> Option<&'static str> {
    function.is_new().then_some("new").or(function.has_vanished().then_some("vanished"))
}

fn verdict(change: Change) -> &'static str {
    match change.verdict() {
        Verdict::Grew => "grew",
        Verdict::Shrank => "shrank",
        Verdict::Noise => "noise",
    }
}

/// Writes the costs of one comparison.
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

    /// Such as `1.00 s → 1.20 s, +200.0 ms ± 30.0 ms, grew`.
    pub(crate) fn sentence(self, change: Change) -> String {
        let [before, after, margin] =
            [change.before, change.after, change.margin].map(|cost| self.cost(cost));
        format!("{before} → {after}, {} ± {margin}, {}", self.delta(change), verdict(change))
    }
}

/// The whole program's change.
pub(crate) fn headline(comparison: &Comparison) -> String {
    let (whole, event) = (comparison.whole, comparison.event());
    let measure = if event.name.is_empty() { event.unit.name() } else { event.plain_name() };
    format!(
        "Whole program {:+.1}%: {} ({measure} a run)",
        100.0 * whole.delta() / whole.before,
        Scale::Absolute(event.unit).sentence(whole)
    )
}

/// How many runs there are, and so what the intervals rest on.
pub(crate) fn basis(comparison: &Comparison) -> String {
    match comparison.sides.map(|side| side.runs) {
        [1, 1] => {
            "One run a side: the 95% intervals are sampling error, and cannot see a noisy machine"
                .into()
        }
        [old, new] => format!(
            "{old} old and {new} new runs: the 95% intervals are from the variation between runs"
        ),
    }
}
