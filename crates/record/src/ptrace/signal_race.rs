//! Making sure that a thread which an ignored signal woke comes to a stop, where we restart its
//! call.
//!
//! A signal for a whole process wakes one thread, but any thread on its way out of a stop may take
//! it first. The woken one then finds no signal, does not stop, and returns `EINTR`. So whenever
//! that could happen, we interrupt the process's running threads, of which the woken one is one.
//!
//! That leaves a signal from elsewhere that comes just after we have resumed a thread. It wakes the
//! first thread, which only a stop after each of its calls would catch. That is too slow to do
//! always, but such signals come in bursts, so we trace the thread's system calls for a while after
//! each.

use std::time::{Duration, Instant};

use super::restart_syscall::keeps_deadline;
use super::thread::{self, Change, Thread};
use super::tracer::{Traced, Tracer};

/// We trace 128 system calls, each of which stops the thread twice. That outlasts the gaps in a
/// burst of signals.
const SYSCALL_STOPS: u32 = 256;
/// A running thread stops within microseconds, unless it has to wait for a processor.
const MAX_WAIT_FOR_STOP: Duration = Duration::from_millis(20);

pub(super) fn may_be_in_timed_call(thread: Thread) -> bool {
    thread.sleeping_call().is_some_and(|call| call.number >= 0 && !keeps_deadline(call.number))
}

impl Traced {
    /// Makes the thread stop at its system calls for a while, from its next stop on.
    pub(super) fn trace_syscalls(&mut self) {
        self.syscall_stops_left = SYSCALL_STOPS;
    }

    /// A call that we follow ends in a stop anyway, and a sleeping thread has not been woken.
    fn interrupt_if_running(&mut self) {
        if self.followed.is_none() && self.thread.is_runnable() {
            self.is_interrupted_for_signal = true;
            self.thread.interrupt();
        }
    }
}

impl Tracer<'_> {
    /// Takes the end of a tracee, which sends `SIGCHLD` to the thread that made it.
    pub(super) fn take_end(&mut self, tid: u32) -> Option<Change> {
        // Another thread's exec may have taken this one away since, so the result can be `None`.
        let take = || thread::take_change(tid).ok().flatten();
        let is_process = self.threads.get(&tid).is_some_and(|traced| traced.thread.pid == tid);
        let Some(parent) = is_process.then(|| Thread::first(tid).parent()).flatten() else {
            return take();
        };
        if !self.has_threads(parent) {
            let may_be_woken =
                self.threads.contains_key(&parent) && may_be_in_timed_call(Thread::first(parent));
            let change = take();
            if may_be_woken {
                // Until we restart its call, our death would leave that to fail, so nothing else comes first.
                self.take_next_stop(Thread::first(parent), Instant::now() + MAX_WAIT_FOR_STOP);
            }
            return change;
        }
        let Some(creator) = self.creator_ignoring_end(parent, tid) else { return take() };
        if self.has_sibling_in_timed_call(creator) && self.detach_if_awake(creator) {
            // The kernel discards an ignored signal that is meant for an untraced thread.
            let change = take();
            self.poll_detached();
            return change;
        }
        // First we stop the threads that could take the signal, and afterwards the one that it woke.
        let is_in_process = |traced: &&mut Traced| traced.thread.pid == creator.pid;
        let others = self.threads.values_mut().filter(is_in_process);
        others.filter(|traced| traced.thread != creator).for_each(Traced::interrupt_if_running);
        let change = take();
        self.threads.values_mut().filter(is_in_process).for_each(Traced::interrupt_if_running);
        change
    }

    /// Whether another thread of the process may be in a call with a timeout. The kernel would wake
    /// that one if the signal came while we held `thread` in a stop.
    fn has_sibling_in_timed_call(&self, thread: Thread) -> bool {
        let mut siblings =
            self.all_threads().filter(|&other| other.pid == thread.pid && other != thread);
        siblings.any(may_be_in_timed_call)
    }

    /// Detaches from the thread unless it is asleep, and says whether it did. A sleeping thread
    /// gets the signal itself.
    pub(super) fn detach_if_awake(&mut self, thread: Thread) -> bool {
        let give_up_at = Instant::now() + MAX_WAIT_FOR_STOP;
        self.to_detach = Some(thread);
        while self.threads.contains_key(&thread.tid) {
            if thread.is_runnable() {
                thread.interrupt();
            }
            if !self.take_next_stop(thread, give_up_at) {
                break;
            }
        }
        self.to_detach = None;
        self.detached.contains_key(&thread.tid)
    }

    /// Waits for the thread's stop for as long as it is awake, deals with it, and says whether one came.
    fn take_next_stop(&mut self, thread: Thread, give_up_at: Instant) -> bool {
        while Instant::now() < give_up_at {
            let is_runnable = thread.is_runnable();
            match thread::peek_change_of(thread.tid) {
                None if is_runnable => std::thread::yield_now(),
                None | Some(Change::Ended(_)) => break,
                Some(waiting) => {
                    self.take(thread.tid, waiting);
                    return true;
                }
            }
        }
        false
    }

    /// Before a thread leaves its stop, makes sure that any thread whose signal it could take will stop.
    pub(super) fn prevent_signal_race(&mut self, thread: Thread) {
        // Without this exception, two threads could keep each other from ever taking the signal.
        let was_interrupted = (self.threads.get_mut(&thread.tid))
            .is_some_and(|traced| std::mem::take(&mut traced.is_interrupted_for_signal));
        if !was_interrupted
            && self.has_threads(thread.pid)
            && thread.has_shared_signal()
            && thread.would_take_ignored_signal()
        {
            let siblings = self.threads.values_mut().filter(|other| other.thread.pid == thread.pid);
            siblings.for_each(Traced::interrupt_if_running);
        }
    }

    /// Traces the first thread's system calls after an ignored signal from elsewhere. `signal` is
    /// what `thread` is about to get, or 0.
    pub(super) fn trace_syscalls_after(&mut self, thread: Thread, signal: i32) {
        // We see `SIGCHLD` coming, `SIGPIPE` goes to one thread, and `SIGCONT` comes alone.
        let is_from_elsewhere = ![0, libc::SIGCHLD, libc::SIGPIPE, libc::SIGCONT].contains(&signal);
        if is_from_elsewhere
            && self.has_threads(thread.pid)
            && thread.ignores(signal)
            && let Some(first) = self.threads.get_mut(&thread.pid)
        {
            if first.syscall_stops_left == 0 && first.thread != thread {
                first.interrupt_if_running();
            }
            first.trace_syscalls();
        }
    }

    pub(super) fn has_threads(&self, pid: u32) -> bool {
        self.all_threads().any(|thread| thread.pid == pid && thread.tid != pid)
    }

    /// The traced thread of a process that made this child, if it ignores `SIGCHLD`.
    fn creator_ignoring_end(&self, pid: u32, child: u32) -> Option<Thread> {
        let mut threads = self.threads.values().map(|traced| traced.thread);
        let creator =
            threads.find(|thread| thread.pid == pid && thread.children().contains(&child))?;
        (creator.ignores(libc::SIGCHLD) && !creator.blocks(libc::SIGCHLD)).then_some(creator)
    }
}
