//! When the tracer stays awake. Waking it takes as long as all the rest of a stop, so while a
//! processor is to spare, it spins through the moments at which a stop is likely.

use std::ops::Range;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// How long before and after it is due we await a regular stop. Spinning slows the program where
/// two processors share a core, so there is only time to wake and rehearse.
const EARLY: Duration = Duration::from_micros(120);
const LATE: Duration = Duration::from_micros(200);
/// We await so many periods in a row, since an event may pass over time in the kernel.
const PERIODS: u32 = 3;
/// How long after an irregular stop we await the next.
const GAP: Duration = Duration::from_millis(3);
/// A thread that stopped this lately counts as wanting a processor.
const ACTIVE_FOR: Duration = Duration::from_millis(50);

pub(crate) struct Vigil {
    processors: usize,
    /// Between the stops of a busy thread, if they are regular.
    period: Option<Duration>,
    /// By thread: when an event last stopped it.
    stopped_at: FxHashMap<u32, Instant>,
}

impl Vigil {
    pub(crate) fn new(period: Option<Duration>) -> Vigil {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        Vigil { processors, period, stopped_at: FxHashMap::default() }
    }

    /// For a thread that runs again after one of its events.
    pub(crate) fn note(&mut self, tid: u32, now: Instant) {
        self.stopped_at.insert(tid, now);
    }

    /// Whether we sleep between a stop and the span for the next.
    pub(crate) fn naps(&self) -> bool {
        self.period.is_some()
    }

    /// The present or next span to stay awake for.
    pub(crate) fn span(&mut self, now: Instant) -> Option<Range<Instant>> {
        self.stopped_at.retain(|_, &mut at| now - at < ACTIVE_FOR);
        let awaited = |&at: &Instant| match self.period {
            None => Some(at..at + GAP).filter(|span| now < span.end),
            Some(period) => (1..=PERIODS)
                .map(|turn| at + period * turn)
                .map(|due| due - EARLY.min(period)..due + LATE)
                .find(|span| now < span.end),
        };
        let is_spare = self.stopped_at.len() < self.processors;
        self.stopped_at
            .values()
            .filter(|_| is_spare)
            .filter_map(awaited)
            .min_by_key(|span| span.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn we_spin_only_around_a_due_stop_and_on_a_spare_processor() {
        let (start, period) = (Instant::now(), Duration::from_millis(2));
        let mut vigil = Vigil { processors: 2, ..Vigil::new(Some(period)) };
        assert_eq!(vigil.span(start), None);
        vigil.note(1, start);
        assert_eq!(vigil.span(start), Some(start + period - EARLY..start + period + LATE));
        assert_eq!(vigil.span(start + period * (PERIODS + 1)), None);
        vigil.note(2, start);
        assert_eq!(vigil.span(start), None);
    }
}
