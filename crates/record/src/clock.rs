//! The clock of the samples' times.

use std::time::Duration;

use nix::time::ClockId;

/// Nanoseconds on the monotonic clock, which `perf record -k mono` uses too.
pub(crate) fn now() -> u64 {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |time| Duration::from(time).as_nanos() as u64)
}
