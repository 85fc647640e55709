//! Leaving a thread untraced until its call with a timeout returns.
//!
//! Linux wakes a traced thread for a signal that it ignores, and the restarted call gets its whole
//! timeout again. If that could happen over and over, the call would never time out. An untraced
//! thread is not woken, so we detach at the restart, and attach again once the thread has run.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::errno::Errno;

use super::Tracer;
use crate::event;
use crate::proc::{self, Schedule, Usage};
use crate::thread::Thread;

/// How often we look at detached threads. They go unsampled for up to this long after waking.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_millis(1);
/// To restart a call takes far less processor time than this.
const MAX_RESTART_TIME: Duration = Duration::from_millis(1);
/// Less unsampled processor time than this is a sample or two, and gets no warning.
const NOTABLE_GAP: Duration = Duration::from_millis(5);

pub(super) struct Detached {
    pub(super) thread: Thread,
    /// `None` for a thread that is detached for the sake of another one's call.
    wait: Option<Wait>,
    /// When its process began, which tells that from a later one with the same id.
    started_at: Option<u64>,
    /// Its `/proc/PID/mem`, which reads as empty after an exec.
    memory: Option<File>,
    /// The children that it had when we detached. Any others began untraced.
    children: Vec<u32>,
    schedule: Option<Schedule>,
    /// As of our last look.
    usage: Option<Usage>,
    unsampled: Duration,
}

#[derive(Clone, Copy)]
struct Wait {
    call: i64,
    /// How often the thread had gone to sleep before it restarted the call.
    sleeps: u64,
}

impl Detached {
    /// Says whether the thread may have run since the last look.
    fn update_usage(&mut self) -> bool {
        let usage = self.schedule.as_ref().and_then(Schedule::usage);
        let before = std::mem::replace(&mut self.usage, usage);
        let Some((before, usage)) = before.zip(usage) else { return true };
        self.unsampled +=
            Duration::from_nanos(usage.nanoseconds.saturating_sub(before.nanoseconds));
        usage != before
    }

    /// The thread must run once to restart its call, which we take care not to mistake for its return.
    fn has_returned(&self, wait: Wait) -> bool {
        let Some(sleeps) = self.thread.sleeps().filter(|_| !self.thread.has_ended()) else {
            return true;
        };
        let is_in_other_call = || self.thread.sleeping_call().is_some_and(|call| call != wait.call);
        match sleeps.wrapping_sub(wait.sleeps) {
            _ if self.unsampled > MAX_RESTART_TIME => true,
            // Where the kernel keeps no account of its time, we take a running thread to have returned.
            0 => self.usage.is_none() && self.thread.is_runnable(),
            1 => self.thread.is_runnable() || is_in_other_call(),
            _ => true,
        }
    }

    /// A read at address 0 fails while the memory exists, and gives no bytes once it is gone.
    fn may_run_another_program(&self) -> bool {
        self.memory.as_ref().is_none_or(|memory| matches!(memory.read_at(&mut [0], 0), Ok(0)))
    }
}

impl Tracer<'_> {
    /// Whether a stopped thread must be detached for the sake of another. An ignored signal is meant for
    /// a process's first thread, or for the one that made the child. While that is traced and
    /// stopped, the kernel wakes another instead, whose call would fail if it is detached.
    pub(super) fn endangers_detached_call(&self, thread: Thread) -> bool {
        self.detached.values().any(|other| other.thread.pid == thread.pid && other.wait.is_some())
            && (thread.tid == thread.pid
                || !thread.children().is_empty() && thread.ignores(libc::SIGCHLD))
    }

    /// Lets a stopped thread go on untraced and take `signal`, unless that is 0. `call` is the one that
    /// it restarts. Says whether it did so, which it puts off while another signal is on its way.
    pub(super) fn detach(&mut self, thread: Thread, signal: i32, call: Option<i64>) -> bool {
        // The program must not get our signal, and we need to see any that it does not ignore.
        if thread.awaits_signal(event::SIGNAL) {
            return false;
        }
        self.stop_sampling(thread.tid);
        let schedule = Schedule::open(thread).ok();
        let detached = Detached {
            thread,
            wait: call.map(|call| Wait { call, sleeps: thread.sleeps().unwrap_or_default() }),
            started_at: Thread::first(thread.pid).start_time(),
            memory: File::open(thread.file("mem")).ok(),
            children: thread.children(),
            usage: schedule.as_ref().and_then(Schedule::usage),
            schedule,
            unsampled: Duration::ZERO,
        };
        self.detached.insert(thread.tid, detached);
        thread.detach(signal);
        true
    }

    /// Attaches again to the threads whose calls have returned, and to those detached for their sake.
    pub(super) fn look_at_detached(&mut self) {
        let mut active = Vec::new();
        for detached in self.detached.values_mut() {
            if detached.update_usage() {
                detached.wait = detached.wait.filter(|&wait| !detached.has_returned(wait));
                active.push((detached.thread, detached.children.clone()));
            }
        }
        let is_due = |detached: &&Detached| {
            detached.wait.is_none() && !self.endangers_detached_call(detached.thread)
        };
        let due: Vec<u32> =
            self.detached.values().filter(is_due).map(|detached| detached.thread.tid).collect();
        for tid in due {
            self.attach_again(tid);
        }
        for (thread, children) in active {
            self.attach_to_children(thread, &children);
        }
    }

    fn attach_again(&mut self, tid: u32) {
        let Some(detached) = self.detached.get(&tid) else { return };
        let (thread, first) = (detached.thread, Thread::first(detached.thread.pid));
        let is_same_process = first.start_time().is_some_and(|at| Some(at) == detached.started_at);
        // More ignored signals are likely, so among other threads it needs a guard, which takes a
        // stop. So does a fork that began untraced, since its child is not reported.
        let needs_guard = self.has_threads(thread.pid);
        let seize = || match thread.seize() {
            // A thread that execs takes the id of the first one.
            Err(Errno::ESRCH) => first.seize(),
            Ok(()) if needs_guard || thread.is_runnable() => {
                thread.interrupt();
                Ok(())
            }
            other => other,
        };
        // This comes first, so that no exec can follow the check below unseen.
        if is_same_process {
            let _ = self.despite_exec(thread.pid, seize);
        }
        let Some(detached) = self.detached.remove(&tid) else { return };
        self.unsampled += detached.unsampled;
        if !is_same_process || detached.may_run_another_program() {
            self.forget_process(thread.pid);
        }
        if is_same_process {
            self.attach_to_threads(thread.pid);
        }
        self.forget_process_if_empty(thread.pid);
        let Some(traced) = self.threads.get_mut(&tid) else { return };
        traced.earlier_children = Some(detached.children);
        if needs_guard {
            traced.guard();
        }
    }

    /// Traces what a thread has started untraced, with all that those have started.
    pub(super) fn attach_to_children(&mut self, thread: Thread, earlier: &[u32]) {
        let mut new = thread.children();
        new.retain(|child| !earlier.contains(child));
        while let Some(pid) = new.pop() {
            if !self.has_process(pid) {
                self.attach_to_threads(pid);
                new.extend(proc::threads_of(pid).into_iter().flat_map(Thread::children));
            }
        }
    }

    pub(super) fn warn_of_unsampled_time(&mut self) {
        let ongoing: Duration = self.detached.values().map(|detached| detached.unsampled).sum();
        let unsampled = self.unsampled + ongoing;
        if unsampled >= NOTABLE_GAP {
            self.warnings.note(format!(
                "about {} ms of processor time was not sampled: signals that the program ignores \
                 interrupted calls with a timeout, and threads went untraced so that those could end",
                unsampled.as_millis()
            ));
        }
    }
}
