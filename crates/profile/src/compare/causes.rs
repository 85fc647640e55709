//! Which of the user's functions explain a change.

use super::{Compared, Comparison, Verdict};
use crate::Language;

/// A function is considered if its inclusive change is at least this part of the whole.
const LEAST_PART: f64 = 0.1;
/// Causes are listed until they explain this part of it.
const ENOUGH: f64 = 0.8;

/// A function that explains a part of the change.
#[derive(Clone, Copy, Debug)]
pub struct Cause<'a> {
    /// The function, and its change.
    pub function: &'a Compared,
    /// The percentage of the change that is under it, and under no other cause further in.
    pub percent: f64,
}

impl Comparison {
    /// The innermost functions of the user's whose inclusive changes, each beyond noise, explain the
    /// whole program's. If that is noise, they explain the largest change of any such function.
    pub fn causes(&self) -> Vec<Cause<'_>> {
        let changed = self.compared.iter().filter(|compared| {
            let function = self.functions.function(compared.id);
            // In a heap the cause is a root, whoever's that is.
            (if self.event().is_snapshot() {
                function.language != Language::Data
            } else {
                function.is_own()
            }) && compared.inclusive.verdict() != Verdict::Noise
                && self.has_like_evidence()
        });
        let deltas = changed.clone().map(|compared| compared.inclusive.delta());
        let (grown, shrunk) = (deltas.clone().fold(0.0, f64::max), deltas.fold(0.0, f64::min));
        let whole = match self.whole.verdict() != Verdict::Noise && !self.compares_shares {
            true => self.whole.delta(),
            // One share shrinks because another grows, so growth comes first.
            false if grown > 0.0 => grown,
            false => shrunk,
        };
        let candidates =
            changed.filter(|compared| compared.inclusive.delta() / whole >= LEAST_PART);
        let count = self.functions.function_ids().len();
        let (mut is_candidate, mut parts) = (vec![false; count], vec![0.0; count]);
        candidates.clone().for_each(|compared| is_candidate[compared.id.index()] = true);
        for (index, (run, ids)) in self.runs.iter().enumerate() {
            let is_flagged: Vec<bool> = ids.iter().map(|id| is_candidate[id.index()]).collect();
            let sign = if index < self.sides[0].runs { -1.0 } else { 1.0 };
            for (id, weight) in ids.iter().zip(run.weights_of_nearest(&is_flagged)) {
                parts[id.index()] += sign * self.noise.scale(index) * weight as f64 / whole;
            }
        }
        let cause = |function: &'_ Compared| 100.0 * parts[function.id.index()];
        let mut causes: Vec<Cause<'_>> =
            candidates.map(|function| Cause { function, percent: cause(function) }).collect();
        causes.sort_by(|a, b| b.percent.total_cmp(&a.percent));
        let mut explained = 0.0;
        causes.retain(|cause| {
            let is_needed = explained < 100.0 * ENOUGH && cause.percent >= 50.0 * LEAST_PART;
            explained += cause.percent;
            is_needed
        });
        causes
    }
}
