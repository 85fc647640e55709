//! Making sure that a thread which an ignored signal woke comes to a stop, where its call is mended.
//!
//! A signal for a whole process wakes one thread, but any thread on its way out of a stop may take
//! it first. The woken one then finds no signal, does not stop, and returns `EINTR`. So whenever
//! that could happen, we interrupt the process's running threads, of which the woken one is one.
//!
//! That leaves a signal from elsewhere that comes just after we have resumed a thread. It wakes the
//! first thread, which only a stop after each of its calls would catch. That is too slow for all
//! times, but such signals come in bursts, so we do it for a while after each.

use super::Tracer;
use crate::proc;
use crate::thread::{self, Change, Thread};

/// Two for each call.
const GUARDED_STOPS: u32 = 256;

impl Tracer<'_> {
    /// A change of any tracee, if one is waiting.
    pub(super) fn next_change(&mut self) -> nix::Result<Option<(u32, Change)>> {
        let Some((tid, has_ended)) = thread::peek_change()? else { return Ok(None) };
        // Taking the end of a process sends `SIGCHLD` to its parent. Before that, we stop the
        // threads that could take the signal, and after it, the one that it woke.
        let parent = has_ended.then(|| self.parent_ignoring_end(tid)).flatten();
        parent.into_iter().for_each(|pid| self.summon(pid));
        // Another thread's exec may have taken this one away since.
        let change = thread::next_change(tid).ok().flatten();
        parent.into_iter().for_each(|pid| self.summon(pid));
        Ok(change.map(|change| (tid, change)))
    }

    /// As [`Thread::resume`], once any thread that it could rob of a signal is sure to stop.
    pub(super) fn resume(&mut self, thread: Thread, signal: i32, stops_at_syscalls: bool) {
        // Or two threads could keep each other from ever taking the signal.
        let (was_summoned, is_guarded) =
            self.threads.get_mut(&thread.tid).map_or((false, false), |traced| {
                (std::mem::take(&mut traced.is_summoned), traced.guarded_stops > 0)
            });
        if !was_summoned
            && self.has_threads(thread.pid)
            && thread.has_shared_signal()
            && thread.would_take_ignored_signal()
        {
            self.summon(thread.pid);
        }
        thread.resume(signal, stops_at_syscalls || is_guarded);
    }

    /// For a signal that the thread is about to get, or 0.
    pub(super) fn guard_after(&mut self, thread: Thread, signal: i32) {
        // We see the first of these coming, the second goes to one thread, and the third comes alone.
        let is_from_elsewhere = ![0, libc::SIGCHLD, libc::SIGPIPE, libc::SIGCONT].contains(&signal);
        if is_from_elsewhere
            && self.has_threads(thread.pid)
            && thread.ignores(signal)
            && let Some(first) = self.threads.get_mut(&thread.pid)
            && std::mem::replace(&mut first.guarded_stops, GUARDED_STOPS) == 0
            && first.thread != thread
        {
            // It is followed only from its next stop.
            first.thread.interrupt();
        }
    }

    fn has_threads(&self, pid: u32) -> bool {
        self.threads.values().any(|traced| traced.thread.pid == pid && traced.thread.tid != pid)
    }

    fn parent_ignoring_end(&self, tid: u32) -> Option<u32> {
        self.threads.get(&tid).filter(|traced| traced.thread.pid == tid)?;
        let pid = proc::status(tid, "PPid")?.parse().ok()?;
        let second = self.threads.values().filter(|traced| traced.thread.pid == pid).nth(1)?;
        second.thread.ignores(libc::SIGCHLD).then_some(pid)
    }

    fn summon(&mut self, pid: u32) {
        for traced in self.threads.values_mut() {
            // A call that we follow ends in a stop anyway.
            if traced.thread.pid == pid && traced.followed.is_none() && traced.thread.is_runnable()
            {
                traced.is_summoned = true;
                traced.thread.interrupt();
            }
        }
    }
}
