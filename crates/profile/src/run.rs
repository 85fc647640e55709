//! What is known of a recorded run as a whole.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use crate::Following;

/// One run of a program. An input may leave any part unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// The program and its arguments; empty if unknown.
    pub command_line: Vec<String>,
    /// When the recording began.
    pub start: Option<SystemTime>,
    /// The start is worked out from when the recording's file was last written, which a copy changes.
    pub is_start_estimated: bool,
    /// That same moment on the clock of the samples' times, in nanoseconds.
    pub clock_at_start: Option<u64>,
    /// The time from the start of the recording to its end. When an input that does not state it
    /// is merged, the time from its first sample to its last takes this place.
    pub elapsed: Option<Duration>,
    /// The processor time that the recorded processes used meanwhile, as the kernel counts it.
    pub processor_time: Option<Duration>,
    /// How the program ended, if it did.
    pub exit: Option<Exit>,
    /// The version of OCaml that built it, such as `5.3.0`.
    pub compiler: Option<String>,
    /// Why a snapshot's figures are not exact, if they are not.
    pub approximate: Option<String>,
    /// What else is known, if the recording followed its blocks.
    pub following: Option<Following>,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// It exited with this status.
    Status(i32),
    /// The signal with this number ended it.
    Signal(i32),
}

impl Run {
    /// Several runs as one, with the earliest start and the sums of the times. A part is unknown if
    /// any run lacks it, and so is a command line, exit or compiler on which the runs differ.
    pub fn summary(runs: &[Run]) -> Run {
        fn shared<T: PartialEq + Default>(runs: &[Run], part: impl Fn(&Run) -> T) -> T {
            let first = runs.first().map(&part);
            first.filter(|first| runs.iter().all(|run| part(run) == *first)).unwrap_or_default()
        }
        let sum = |part: fn(&Run) -> Option<Duration>| {
            runs.iter().map(part).reduce(|sum, more| sum?.checked_add(more?)).flatten()
        };
        // `None` sorts first, so a run without a start leaves the summary without one.
        let earliest = runs.iter().min_by_key(|run| run.start).cloned().unwrap_or_default();
        Run {
            command_line: shared(runs, |run| run.command_line.clone()),
            elapsed: sum(|run| run.elapsed),
            processor_time: sum(|run| run.processor_time),
            exit: shared(runs, |run| run.exit),
            compiler: shared(runs, |run| run.compiler.clone()),
            approximate: runs.iter().find_map(|run| run.approximate.clone()),
            ..earliest
        }
    }

    /// The start in nanoseconds since 1970, unless it is unknown or does not fit pprof's 63 bits.
    pub fn start_nanoseconds(&self) -> Option<u64> {
        let since = self.start?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        i64::try_from(since.as_nanos()).ok().map(i64::cast_unsigned)
    }

    /// The run as if only this span of the samples' clock had been recorded. It is `None` if the
    /// run lies outside the span.
    pub(crate) fn within(self, span: &RangeInclusive<u64>) -> Option<Run> {
        let (from, to) = (Duration::from_nanos(*span.start()), Duration::from_nanos(*span.end()));
        let (command_line, compiler) = (self.command_line.clone(), self.compiler.clone());
        let mut following = self.following.clone();
        following.iter_mut().for_each(|it| it.live_bytes.retain(|(time, _)| span.contains(time)));
        let part = Run { command_line, compiler, following, ..Run::default() };
        let Some((clock, elapsed)) = self.clock_at_start.zip(self.elapsed) else {
            return Some(part);
        };
        let start = Duration::from_nanos(clock);
        let end = start.saturating_add(elapsed);
        if from <= start && end <= to {
            return Some(self);
        }
        Some(Run {
            start: self.start.and_then(|time| time.checked_add(from.saturating_sub(start))),
            is_start_estimated: self.is_start_estimated,
            clock_at_start: Some(clock.max(*span.start())),
            elapsed: Some(end.min(to).checked_sub(start.max(from))?),
            exit: self.exit.filter(|_| end <= to),
            ..part
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// A run of 10 s that starts so many seconds after 1970, and at 100 s on the samples' clock.
    fn run(start: u64) -> Run {
        Run {
            start: Some(SystemTime::UNIX_EPOCH + Duration::from_secs(start)),
            clock_at_start: Some(100 * SECOND),
            elapsed: Some(Duration::from_secs(10)),
            processor_time: Some(Duration::from_secs(4)),
            exit: Some(Exit::Status(0)),
            ..Run::default()
        }
    }

    #[test]
    fn a_summary_has_only_what_every_run_tells() {
        let both = Run::summary(&[run(70), Run { exit: Some(Exit::Signal(9)), ..run(50) }]);
        let (elapsed, processor_time) = (Duration::from_secs(20), Duration::from_secs(8));
        let (elapsed, processor_time) = (Some(elapsed), Some(processor_time));
        assert_eq!(both, Run { elapsed, processor_time, exit: None, ..run(50) });
        assert_eq!(Run::summary(&[run(70), Run::default()]), Run::default());
    }

    #[test]
    fn a_span_moves_the_start_and_forgets_what_was_of_the_whole_run() {
        let within = |from: u64, to: u64| run(50).within(&(from * SECOND..=to * SECOND));
        assert_eq!(within(0, 200), Some(run(50)));
        assert_eq!(within(111, 200), None);
        let (clock_at_start, elapsed) = (Some(102 * SECOND), Some(Duration::from_secs(3)));
        let expected = Run { clock_at_start, elapsed, processor_time: None, exit: None, ..run(52) };
        assert_eq!(within(102, 105), Some(expected));
    }
}
