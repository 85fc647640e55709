//! What the user can choose about a recording.

use std::ffi::OsString;
use std::time::Duration;

/// What to record.
#[derive(Clone, Debug)]
pub enum Target {
    /// A program to run, with its arguments.
    Command(OsString, Vec<OsString>),
    /// A running process.
    Process(u32),
}

/// What to weigh stacks by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Processor time.
    Time,
    /// The time of every thread, running or not, and processor time beside it.
    Wall,
    /// One sample of each thread, after which the recording ends.
    Threads,
    /// Bytes allocated in OCaml's heaps.
    Allocation,
    /// The same, and what becomes of them.
    Live,
    /// Bytes first touched.
    Faults,
}

/// How to record.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// What to weigh stacks by.
    pub measure: Measure,
    /// Samples a second.
    pub frequency: u32,
    /// When to stop, if the target runs that long.
    pub duration: Option<Duration>,
    /// Whether to follow the promises that wait for Lwt's running callback.
    pub follows_awaits: bool,
}
