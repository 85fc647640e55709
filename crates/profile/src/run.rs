//! What is known of a recorded run as a whole.

use std::time::{Duration, SystemTime};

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
    /// From the start of the recording to its end.
    pub elapsed: Option<Duration>,
    /// What the recorded processes used meanwhile, by the kernel's account.
    pub processor_time: Option<Duration>,
    /// How the program ended, if it did.
    pub exit: Option<Exit>,
    /// The version of OCaml that built it, such as `5.3.0`.
    pub compiler: Option<String>,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// By itself, with this status.
    Status(i32),
    /// By the signal with this number.
    Signal(i32),
}
