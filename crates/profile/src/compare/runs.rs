//! What the runs say as a whole: how they ended, and how long they took.

use std::time::Duration;

use super::{Change, Comparison, Verdict, alpha};
use crate::{Exit, Run, Unit};

/// Elapsed time counts as grown if it did so by this part, and by so many nanoseconds. A single run
/// has no margin, and starting a short one varies by more than a tenth.
const NOTABLE_PART: f64 = 0.1;
const NOTABLE_NANOSECONDS: f64 = 50e6;

impl Comparison {
    /// The distinct ways in which each side's runs ended, as far as they are known.
    pub fn exits(&self) -> [Vec<Exit>; 2] {
        let (old, new) = self.runs.split_at(self.sides[0].runs);
        [old, new].map(|side| {
            let runs = side.iter().flat_map(|(profile, _)| &profile.runs);
            let mut exits: Vec<Exit> = runs.filter_map(|run| run.exit).collect();
            exits.sort();
            exits.dedup();
            exits
        })
    }

    /// The change in a run's elapsed nanoseconds, if every run has them. With one run a side its
    /// margin is 0.
    pub fn elapsed(&self) -> Option<Change> {
        self.change_in(|run| run.elapsed)
    }

    /// Whether elapsed time grew, and processor time by less than half as much.
    pub fn waits_longer(&self) -> bool {
        let sampled = (self.event().unit == Unit::Nanoseconds).then_some(self.whole);
        let processor = self.change_in(|run| run.processor_time).or(sampled);
        self.elapsed().zip(processor).is_some_and(|(elapsed, processor)| {
            elapsed.verdict() == Verdict::Grew
                && elapsed.delta() > (NOTABLE_PART * elapsed.before).max(NOTABLE_NANOSECONDS)
                && processor.delta() < elapsed.delta() / 2.0
        })
    }

    fn change_in(&self, time: fn(Run) -> Option<Duration>) -> Option<Change> {
        let times = self.runs.iter().map(|(profile, _)| time(Run::summary(&profile.runs)));
        let times: Vec<f64> =
            times.map(|time| Some(time?.as_nanos() as f64)).collect::<Option<_>>()?;
        Some(self.noise.between_runs(&times, alpha::WHOLE))
    }
}
