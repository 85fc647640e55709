//! What every form of a comparison shows: which functions are listed, and whether it passed.

use profile::compare::{Compared, Comparison, Regression};

/// A comparison, ready to write in any form.
pub struct Diff<'a> {
    /// The two builds' costs.
    pub comparison: &'a Comparison,
    /// How many functions to list. Those that are new or have vanished are always listed.
    pub limit: Option<usize>,
    /// The percentage given to `--fail-above`, and what has grown by more than that.
    pub gate: Option<(f64, Vec<Regression>)>,
    /// What the reader must know to trust the figures.
    pub caveats: Vec<String>,
}

impl Diff<'_> {
    pub(super) fn functions(&self) -> impl Iterator<Item = &Compared> {
        let all = self.comparison.compared.iter().enumerate();
        all.filter(|(place, function)| {
            self.limit.is_none_or(|limit| *place < limit) || status(function).is_some()
        })
        .map(|(_, function)| function)
    }

    /// Says whether the comparison passed `--fail-above`, if that was given.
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

pub(super) fn status(function: &Compared) -> Option<&'static str> {
    function.is_new().then_some("new").or(function.has_vanished().then_some("vanished"))
}
