//! Leaving the program so that no call of its fails.
//!
//! The end of the tracer's thread releases all tracees at once. But one that an ignored signal has
//! just woken would then return `EINTR`, so we first detach from those to which that could happen.

use std::time::{Duration, Instant};

use super::detach::POLL_INTERVAL;
use super::signal_race::may_be_in_timed_call;
use super::thread::{self, Thread};
use super::tracer::Tracer;

/// A running thread has to get a processor before it can stop.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// To interrupt one of these could cut it short.
const WRITES: [i64; 6] = [
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendfile,
    libc::SYS_splice,
];

impl Tracer<'_> {
    pub(super) fn leave(&mut self) {
        self.is_leaving = true;
        let give_up_at = Instant::now() + MAX_WAIT;
        while !self.threads.is_empty() && Instant::now() < give_up_at {
            self.take_changes_only();
            let mut is_done = true;
            for traced in self.threads.values_mut().filter(|traced| is_exposed(traced.thread)) {
                traced.syscall_stops_left = 0;
                traced.thread.interrupt();
                is_done = false;
            }
            if is_done && !matches!(thread::peek_change(), Ok(Some(_))) {
                return;
            }
            self.wait_until(Instant::now() + POLL_INTERVAL);
        }
    }
}

/// Whether a signal may have woken the thread, or the end of a child could fail the call that it is in.
fn is_exposed(thread: Thread) -> bool {
    let is_in_call_with_children = || {
        may_be_in_timed_call(thread)
            && !thread.children().is_empty()
            && thread.ignores(libc::SIGCHLD)
            && !thread.is_paused()
            && thread.sleeping_call().is_some_and(|call| !WRITES.contains(&call.number))
    };
    // The second test is last so that a thread which wakes meanwhile is not missed.
    is_in_call_with_children() || thread.is_runnable()
}
