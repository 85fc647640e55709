//! What every form of a comparison shows: its causes, which functions are listed, and whether it passed.

use profile::compare::{Cause, Compared, Comparison, Inconclusive, MAX_RUNS, Regression};

use crate::text::count;

/// The order of a comparison's functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The largest change in exclusive cost comes first.
    Exclusive,
    /// The largest change in inclusive cost comes first.
    Inclusive,
    /// By name.
    Name,
}

/// What `--fail-above` found.
pub struct Gate {
    pub(super) limit: f64,
    pub(super) regressions: Vec<Regression>,
    /// Nothing was seen to grow, but a growth of the limit's size might not have been.
    pub(super) inconclusive: Option<Inconclusive>,
}

impl Gate {
    /// Judges the comparison by a percentage of the old total.
    pub fn new(comparison: &Comparison, limit: f64) -> Gate {
        let regressions = comparison.regressions(limit);
        let inconclusive = comparison.inconclusive(limit).filter(|_| regressions.is_empty());
        Gate { limit, regressions, inconclusive }
    }

    /// Whether something grew by more than the limit.
    pub fn has_failed(&self) -> bool {
        !self.regressions.is_empty()
    }
}

/// A comparison, ready to write in any form.
pub struct Diff<'a> {
    /// The two builds' costs.
    pub comparison: &'a Comparison,
    /// The user's functions that explain the change.
    pub causes: Vec<Cause<'a>>,
    /// The order of the functions.
    pub order: Order,
    /// How many functions to list.
    pub limit: Option<usize>,
    /// The verdict of `--fail-above`.
    pub gate: Option<Gate>,
    /// What the reader must know to trust the figures.
    pub caveats: Vec<String>,
}

impl Diff<'_> {
    pub(super) fn sorted(&self) -> impl Iterator<Item = &Compared> {
        let mut all: Vec<&Compared> = self.comparison.compared.iter().collect();
        let size = |function: &Compared| function.inclusive.delta().abs();
        match self.order {
            Order::Exclusive => {}
            Order::Inclusive => all.sort_by(|a, b| size(b).total_cmp(&size(a))),
            Order::Name => all.sort_by_cached_key(|it| self.comparison.functions.label(it.id)),
        }
        all.into_iter()
    }

    /// Says whether the comparison passed `--fail-above`, if that was given.
    pub fn gate_line(&self) -> Option<String> {
        const NAMED: usize = 4;
        let Gate { limit, regressions, inconclusive } = self.gate.as_ref()?;
        if let Some(Inconclusive { margin_percent, runs_needed }) = *inconclusive {
            let remedy = match runs_needed {
                Some(runs) => {
                    format!("about {runs} runs a side would do, or fewer and longer ones")
                }
                None => format!(
                    "even {} runs a side would not do, so raise the limit or make the runs longer",
                    count(MAX_RUNS as u64)
                ),
            };
            return Some(format!(
                "The gate is inconclusive: the margin is {margin_percent:.1}% of the old total, which is wider than the limit of {limit}%; {remedy}"
            ));
        }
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

pub(super) fn status(function: &Compared) -> Option<&'static str> {
    function.is_new().then_some("new").or(function.has_vanished().then_some("vanished"))
}
