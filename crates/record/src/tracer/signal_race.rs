//! Making sure that a thread which an ignored signal woke comes to a stop, where we restart its call.
//!
//! A signal for a whole process wakes one thread, but any thread on its way out of a stop may take
//! it first. The woken one then finds no signal, does not stop, and returns `EINTR`. So whenever
//! that could happen, we interrupt the process's running threads, of which the woken one is one.
//!
//! That leaves a signal from elsewhere that comes just after we have resumed a thread. It wakes the
//! first thread, which only a stop after each of its calls would catch. That is too slow for all
//! times, but such signals come in bursts, so we guard the thread in that way for a while after each.

use super::{Traced, Tracer};
use crate::thread::{self, Change, Thread};

/// There are two for each call.
const GUARDED_STOPS: u32 = 256;

impl Traced {
    /// This takes effect at the thread's next stop.
    pub(super) fn guard(&mut self) {
        self.guarded_stops = GUARDED_STOPS;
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
    /// Takes the end of a tracee, which sends `SIGCHLD` to its parent.
    pub(super) fn take_end(&mut self, tid: u32) -> Option<Change> {
        let parent = self.parent_ignoring_end(tid);
        let is_in_parent = |traced: &&mut Traced| Some(traced.thread.pid) == parent;
        // First we stop the threads that could take the signal. The one that made the child is left
        // to run, because while it is stopped the kernel would wake another in its place.
        for traced in self.threads.values_mut().filter(is_in_parent) {
            if traced.thread.is_runnable() && !traced.thread.children().contains(&tid) {
                traced.interrupt_if_running();
            }
        }
        // Another thread's exec may have taken this one away since.
        let change = thread::take_change(tid).ok().flatten();
        self.threads.values_mut().filter(is_in_parent).for_each(Traced::interrupt_if_running);
        change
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

    /// For a signal that the thread is about to get, or 0.
    pub(super) fn guard_after(&mut self, thread: Thread, signal: i32) {
        // We see the first of these coming, the second goes to one thread, and the third comes alone.
        let is_from_elsewhere = ![0, libc::SIGCHLD, libc::SIGPIPE, libc::SIGCONT].contains(&signal);
        if is_from_elsewhere
            && self.has_threads(thread.pid)
            && thread.ignores(signal)
            && let Some(first) = self.threads.get_mut(&thread.pid)
        {
            if first.guarded_stops == 0 && first.thread != thread {
                first.interrupt_if_running();
            }
            first.guard();
        }
    }

    pub(super) fn has_threads(&self, pid: u32) -> bool {
        self.all_threads().any(|thread| thread.pid == pid && thread.tid != pid)
    }

    /// The parent of an ended process, if that has several threads and ignores `SIGCHLD`.
    fn parent_ignoring_end(&self, tid: u32) -> Option<u32> {
        self.threads.get(&tid).filter(|traced| traced.thread.pid == tid)?;
        let pid = Thread::first(tid).parent()?;
        let second = self.all_threads().filter(|thread| thread.pid == pid).nth(1)?;
        second.ignores(libc::SIGCHLD).then_some(pid)
    }
}
