//! The errors of a recording, each with its remedy.

use std::ffi::OsString;
use std::io;

/// Why nothing was recorded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command did not start.
    #[error("cannot run {}: {}; check its path and that it is executable", .0.display(), .1.to_string().split(" (").next().unwrap_or_default())]
    Start(OsString, io::Error),
    /// The process is not there.
    #[error("there is no process {0}; give --pid the id of a running one")]
    NoProcess(u32),
    /// The system does not let us trace the process, with the reason and the remedy.
    #[error("cannot trace process {0}: {1}")]
    Trace(u32, String),
    /// The measure needs perf events, which the system denies or lacks. The text is the remedy.
    #[error("cannot open a perf event: {0}. {1}")]
    PerfEvent(io::Error, &'static str),
    /// This option or command does not work on this machine, and what to use instead.
    #[error("{0} is not available on {1}; use {2}")]
    Unavailable(&'static str, &'static str, &'static str),
    /// Nothing was sampled, and why that may be.
    #[error("no samples were taken, so nothing was written; {0}")]
    NoSamples(&'static str),
    /// Nothing was sampled, and these are the recording's warnings.
    #[error("no samples were taken, so nothing was written; {}", .0.join("; "))]
    NotMeasured(Vec<String>),
    /// The process's heap cannot be read.
    #[error(transparent)]
    Heap(#[from] heap::Error),
    /// There was no moment at which to take a snapshot.
    #[error(
        "it ended, or we were told to stop, before the snapshot; for a short program, use `heap -- COMMAND`"
    )]
    NoSnapshot,
    /// Any other failure of the system.
    #[error("cannot record: {0}")]
    System(#[from] io::Error),
}

impl From<nix::Error> for Error {
    fn from(error: nix::Error) -> Error {
        Error::System(error.into())
    }
}
