//! Watching an untraced thread through `/proc`, to tell when its system call has returned.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::thread::Thread;
use crate::proc::{SchedStat, SleepingCall, Usage};

/// To restart a call takes far less processor time than this.
const MAX_RESTART_TIME: Duration = Duration::from_millis(1);

pub(super) struct Detached {
    pub(super) thread: Thread,
    /// This is `None` for a thread that is detached for the sake of another one's call.
    pub(super) wait: Option<Wait>,
    /// When its process began, which tells that from a later one with the same id.
    pub(super) started_at: Option<u64>,
    /// Its `/proc/PID/mem`, which reads as empty after an exec.
    memory: Option<File>,
    /// The children that it had when we detached. Any others began untraced.
    pub(super) children: Vec<u32>,
    schedstat: Option<SchedStat>,
    /// The scheduler's account of the thread at our last poll.
    usage: Option<Usage>,
    /// Its processor time since we detached.
    unsampled: Duration,
}

/// The call that a thread has restarted.
pub(super) struct Wait {
    pub(super) call: Option<SleepingCall>,
    /// How often the thread had gone to sleep before the restart.
    sleeps: u64,
    /// If the thread was running at our last poll, this is how often it had gone to sleep by then.
    running_after: Option<u64>,
    pub(super) has_returned: bool,
}

impl Detached {
    /// `is_restarting` says that the stopped thread is detached for a call of its own.
    pub(super) fn new(thread: Thread, is_restarting: bool) -> Detached {
        let schedstat = SchedStat::open(thread).ok();
        Detached {
            thread,
            wait: is_restarting.then(|| Wait {
                call: thread.sleeping_call().filter(|call| call.number >= 0),
                sleeps: thread.sleeps().unwrap_or_default(),
                running_after: None,
                has_returned: false,
            }),
            started_at: Thread::first(thread.pid).start_time(),
            memory: File::open(thread.file("mem")).ok(),
            children: thread.children(),
            usage: schedstat.as_ref().and_then(SchedStat::usage),
            schedstat,
            unsampled: Duration::ZERO,
        }
    }

    /// Returns the processor time that the thread has used since the last poll, if it may have run
    /// at all.
    pub(super) fn take_new_time(&mut self) -> Option<Duration> {
        let usage = self.schedstat.as_ref().and_then(SchedStat::usage);
        let before = std::mem::replace(&mut self.usage, usage);
        let Some((before, usage)) = before.zip(usage) else { return Some(Duration::ZERO) };
        let time = Duration::from_nanos(usage.nanoseconds.saturating_sub(before.nanoseconds));
        self.unsampled += time;
        let was_running = self.wait.as_ref().is_some_and(|wait| wait.running_after.is_some());
        (usage != before || was_running).then_some(time)
    }

    /// A thread runs briefly inside its call too: to restart it, and whenever another thread takes the
    /// event that woke it. So a return shows only in longer work, or in another call. `is_urgent` says that
    /// other threads go unsampled meanwhile, and then any second sleep counts as a return.
    pub(super) fn check_return(&mut self, is_urgent: bool) {
        let (thread, Some(wait)) = (self.thread, &mut self.wait) else { return };
        let Some(sleeps) = thread.sleeps().filter(|_| !thread.has_ended()) else {
            return wait.has_returned = true;
        };
        let sleeps = sleeps.wrapping_sub(wait.sleeps);
        // Before its first sleep it may still be waiting for a processor, which only its time would show.
        let is_running = thread.is_runnable() && (sleeps > 0 || self.usage.is_none());
        let was_running = std::mem::replace(&mut wait.running_after, is_running.then_some(sleeps));
        // On arm64 a stopped thread does not show its call, so we take the first in which it sleeps.
        let call = thread.sleeping_call();
        wait.call = wait.call.or(call.filter(|call| call.number >= 0));
        wait.has_returned = self.unsampled > MAX_RESTART_TIME
            || (is_running && was_running == Some(sleeps))
            || thread.is_paused()
            || (is_urgent && sleeps > 1)
            || call.is_some_and(|call| call.number >= 0 && Some(call) != wait.call);
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| !wait.has_returned)
    }

    /// A read at address 0 fails while the memory exists, and gives no bytes once it is gone.
    pub(super) fn may_run_another_program(&self) -> bool {
        self.memory.as_ref().is_none_or(|memory| matches!(memory.read_at(&mut [0], 0), Ok(0)))
    }
}
