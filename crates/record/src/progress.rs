//! Taking the samples so far from a recording that goes on.

use std::sync::mpsc::{self, Receiver, Sender};

use stacks::Loaded;

use crate::error::Error;
use crate::ptrace::run::Samples;

/// A recording in progress, as a thread beside the tracer's sees it.
pub struct InProgress {
    requests: Sender<Request>,
}

/// What the tracer is asked to do. It never waits for the thread that asks.
pub(crate) enum Request {
    Take(Sender<Samples>),
    End,
    /// This only shows whether the tracer is still there.
    Nothing,
}

impl InProgress {
    pub(crate) fn new() -> (InProgress, Receiver<Request>) {
        let (requests, receiver) = mpsc::channel();
        (InProgress { requests }, receiver)
    }

    /// The profile of the time since the last call, or `None` once the recording is over.
    pub fn take(&self) -> Option<Result<Loaded, Error>> {
        let (reply, samples) = mpsc::channel();
        self.requests.send(Request::Take(reply)).ok()?;
        Some(samples.recv().ok()?.into_profile())
    }

    /// Whether the recording is over.
    pub fn is_over(&self) -> bool {
        self.requests.send(Request::Nothing).is_err()
    }

    /// Ends the recording.
    pub fn end(&self) {
        let _if_over = self.requests.send(Request::End);
    }
}
