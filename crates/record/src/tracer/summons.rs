//! Making sure that a thread which an ignored signal woke comes to a stop, where its call is mended.
//!
//! A signal for a whole process wakes one thread, but any thread on its way out of a stop may take
//! it first. The woken one then finds no signal, does not stop, and returns `EINTR`. So whenever
//! that could happen, we interrupt the process's running threads, of which the woken one is one.
//! That leaves only a signal from elsewhere that comes after we have resumed a thread.

use super::Tracer;
use crate::proc::{self, Schedule};
use crate::thread::{self, Change, Thread};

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
        let was_summoned = self
            .threads
            .get_mut(&thread.tid)
            .is_some_and(|traced| std::mem::take(&mut traced.is_summoned));
        if !was_summoned
            && self.threads.len() > 1
            && thread.has_shared_signal()
            && thread.would_take_ignored_signal()
        {
            self.summon(thread.pid);
        }
        thread.resume(signal, stops_at_syscalls);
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
            if traced.thread.pid == pid
                && traced.followed.is_none()
                && Schedule::open(traced.thread).is_ok_and(|schedule| schedule.is_runnable())
            {
                traced.is_summoned = true;
                traced.thread.interrupt();
            }
        }
    }
}
