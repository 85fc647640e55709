//! Whether the tracer should spin instead of sleeping until the next stop.
//!
//! In the memory modes stops come in quick succession, and to wake the tracer takes as long as all
//! the rest of one. Spinning then saves a fifth of the cost. It saves too little in a time profile.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// How long after a stop we spin for the next.
const SPIN_FOR: Duration = Duration::from_millis(3);
/// A thread that stopped this lately counts as wanting a processor.
const ACTIVE_FOR: Duration = Duration::from_millis(50);

pub(crate) struct SpinWait {
    processors: usize,
    /// When an event last stopped each thread, by its id.
    stopped_at: FxHashMap<u32, Instant>,
}

impl SpinWait {
    pub(crate) fn new() -> SpinWait {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        SpinWait { processors, stopped_at: FxHashMap::default() }
    }

    /// Notes that a thread runs again after one of its events stopped it.
    pub(crate) fn note(&mut self, tid: u32, now: Instant) {
        self.stopped_at.insert(tid, now);
    }

    /// We spin only while a stop is likely and the program leaves us a processor.
    pub(crate) fn should_spin(&mut self, now: Instant) -> bool {
        self.stopped_at.retain(|_, &mut at| now - at < ACTIVE_FOR);
        self.stopped_at.len() < self.processors
            && self.stopped_at.values().any(|&at| now - at < SPIN_FOR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn we_spin_only_just_after_a_stop_and_on_a_spare_processor() {
        let start = Instant::now();
        let mut spin_wait = SpinWait { processors: 2, ..SpinWait::new() };
        assert!(!spin_wait.should_spin(start));
        spin_wait.note(1, start);
        assert!(spin_wait.should_spin(start));
        assert!(!spin_wait.should_spin(start + SPIN_FOR));
        spin_wait.note(2, start);
        assert!(!spin_wait.should_spin(start));
    }
}
