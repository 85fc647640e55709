//! Taking the samples so far from a recording that goes on.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use stacks::Loaded;

use crate::ptrace::run::Samples;

/// A recording in progress, as a thread beside the tracer's sees it.
pub struct InProgress {
    requests: Sender<Request>,
    /// Nothing is sent on this. It closes when the recording is over.
    end: Receiver<()>,
}

/// The tracer's side of [`InProgress`], which it drops when the recording is over.
pub(crate) struct Requests {
    requests: Receiver<Request>,
    _end: Sender<()>,
}

/// What the tracer is asked to do. It never waits for the thread that asks.
pub(crate) enum Request {
    Take(Sender<Samples>),
    End,
}

impl Requests {
    pub(crate) fn next(&self) -> Option<Request> {
        self.requests.try_recv().ok()
    }
}

impl InProgress {
    pub(crate) fn new() -> (InProgress, Requests) {
        let ((requests, received), (_end, end)) = (mpsc::channel(), mpsc::channel());
        (InProgress { requests, end }, Requests { requests: received, _end })
    }

    /// The profile of the time since the last call, which may have no samples, or `None` once the
    /// recording is over.
    pub fn take(&self) -> Option<Loaded> {
        let (reply, samples) = mpsc::channel();
        self.requests.send(Request::Take(reply)).ok()?;
        Some(samples.recv().ok()?.into_interval())
    }

    /// Waits for the end of the recording, and says whether it came in time.
    pub fn ends_within(&self, timeout: Duration) -> bool {
        self.end.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout)
    }

    /// Ends the recording.
    pub fn end(&self) {
        let _if_over = self.requests.send(Request::End);
    }
}
