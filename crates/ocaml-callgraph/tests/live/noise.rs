//! Repeating a measurement that a busy machine can spoil.

use std::panic::{AssertUnwindSafe, catch_unwind};

const ATTEMPTS: usize = 3;

/// Runs a check until it passes, and fails if every attempt does. A busy host makes perf lose samples, and
/// delays threads, for seconds at a time. An error in our own figures would fail each attempt.
pub(crate) fn with_repeats(check: impl Fn()) {
    if (1..ATTEMPTS).all(|_| catch_unwind(AssertUnwindSafe(&check)).is_err()) {
        check();
    }
}
