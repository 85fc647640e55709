//! Sampling the blocks that are allocated straight in the major heap. We stop at each one, or at
//! one in a few while they come fast.

use binary::{MAX_SMALL_BYTES, MajorEntry, field_count};

use super::sample_rate::SampleRate;
use crate::memory;
use crate::perf_event::Event;
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;

/// A request for more words than this fails, and allocates nothing.
const MAX_WORDS: u64 = 1 << 40;

/// A thread's breakpoint on one of the runtime's functions.
pub(super) struct MajorBreakpoint {
    pub(super) entry: MajorEntry,
    event: Event,
    /// The event's count at its last stop.
    seen: u64,
    has_stopped: bool,
    last_bytes: u64,
}

impl MajorBreakpoint {
    pub(super) fn new(entry: MajorEntry, event: Event) -> MajorBreakpoint {
        MajorBreakpoint { entry, event, seen: 0, has_stopped: false, last_bytes: 0 }
    }

    /// Returns the bytes that this call of the function stands for. `young` is the minor heap's
    /// allocation pointer.
    pub(super) fn on_call(
        &mut self,
        thread: Thread,
        registers: &Registers,
        young: Option<u64>,
        rate: &mut SampleRate,
    ) -> Option<u64> {
        let is_young =
            young.is_some_and(|young| registers.arguments()[0].abs_diff(young) < MAX_SMALL_BYTES);
        let fields = match self.entry {
            MajorEntry::Fields(_) => Some(registers.arguments()[0]),
            MajorEntry::Block(_) => {
                Some(field_count(memory::word(thread, registers.arguments()[0].wrapping_sub(8))?))
            }
            MajorEntry::Sourced(_) => (registers.arguments()[3] as u32 <= 1 && !is_young)
                .then_some(registers.arguments()[1]),
            MajorEntry::Unmarshalled(_) => (registers.arguments()[1] > MAX_SMALL_BYTES / 8)
                .then(|| registers.arguments()[1] - 1),
        };
        let bytes =
            fields.filter(|&fields| fields < MAX_WORDS).map_or(0, |fields| 8 * (fields + 1));
        let before = std::mem::replace(&mut self.seen, self.event.count());
        let (weight, period) = rate.on_major(
            bytes,
            self.seen.saturating_sub(before),
            std::mem::replace(&mut self.last_bytes, bytes),
        );
        self.event.set_period(period);
        self.has_stopped = true;
        Some(weight)
    }

    /// Stops skipping blocks once they no longer come fast, since the next one may be very large.
    pub(super) fn tick(&mut self) {
        if !std::mem::take(&mut self.has_stopped) {
            self.event.set_period(1);
        }
    }
}
