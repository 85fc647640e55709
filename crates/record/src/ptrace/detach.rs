//! Leaving a thread untraced until its call with a timeout returns.
//!
//! Linux wakes a traced thread for a signal that it ignores, and the restarted call gets its whole
//! timeout again. If that could happen over and over, the call would never time out. An untraced
//! thread is not woken, so we detach at the restart, and attach again once the thread has run.

use std::time::Duration;

use nix::errno::Errno;

use super::detached::Detached;
use super::thread::{EVENT_SIGNAL, Thread};
use super::tracer::Tracer;
use crate::proc;

/// We poll detached threads this often. One that has woken goes unsampled for up to two polls.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// Less unsampled processor time than this is a sample or two, and gets no warning.
const NOTABLE_GAP: Duration = Duration::from_millis(5);

impl Tracer<'_> {
    /// Whether a stopped thread must be detached for the sake of another. An ignored signal is meant for
    /// a process's first thread, or for the one that made the child. While that is traced and
    /// stopped, the kernel wakes another instead, whose call would fail if it is detached.
    pub(super) fn endangers_detached_call(&self, thread: Thread) -> bool {
        self.detached.values().any(|other| other.thread.pid == thread.pid && other.is_waiting())
            && (thread.tid == thread.pid
                || !thread.children().is_empty() && thread.ignores(libc::SIGCHLD))
    }

    /// Lets a stopped thread go on untraced and take `signal`, unless that is 0. `is_restarting` says that
    /// this is for a call of its own. Says whether it detached, which it puts off while a signal is on its way.
    pub(super) fn detach(&mut self, thread: Thread, signal: i32, is_restarting: bool) -> bool {
        // The program must not get our signal, and we need to see any that it does not ignore.
        if thread.awaits_signal(EVENT_SIGNAL) || thread.awaits_handled_signal() {
            return false;
        }
        self.stop_sampling(thread.tid);
        self.detached.insert(thread.tid, Detached::new(thread, is_restarting));
        thread.detach(signal);
        true
    }

    /// Attaches again to the threads whose calls have returned, and to those detached for their sake.
    pub(super) fn poll_detached(&mut self) {
        let not_waiting = self.detached.values().filter(|detached| !detached.is_waiting());
        let urgent: Vec<u32> = not_waiting.map(|detached| detached.thread.pid).collect();
        let mut active = Vec::new();
        for detached in self.detached.values_mut() {
            // A return that an earlier poll found is no longer recent.
            detached.wait.take_if(|wait| wait.has_returned);
            if let Some(time) = detached.take_new_time() {
                self.unsampled += time;
                *self.processor_time.get_or_insert_default() += time;
                detached.check_return(urgent.contains(&detached.thread.pid));
                active.push((detached.thread, detached.children.clone()));
            }
        }
        let is_due = |detached: &&Detached| {
            !detached.is_waiting() && !self.endangers_detached_call(detached.thread)
        };
        let due: Vec<u32> =
            self.detached.values().filter(is_due).map(|detached| detached.thread.tid).collect();
        for tid in due {
            self.attach_again(tid);
        }
        for (thread, children) in active {
            if self.detached.get(&thread.tid).is_some_and(|still| !still.may_run_another_program())
            {
                self.attach_to_threads(thread.pid);
            }
            self.attach_to_children(thread, &children);
        }
    }

    fn attach_again(&mut self, tid: u32) {
        let Some(detached) = self.detached.get(&tid) else { return };
        let (thread, first) = (detached.thread, Thread::first(detached.thread.pid));
        let is_same_process = first.start_time().is_some_and(|at| Some(at) == detached.started_at);
        // More ignored signals are likely to follow, so a thread that is not alone in its process
        // must stop at its system calls for a while.
        let returned_from = detached.wait.as_ref().and_then(|wait| Some(wait.call?.number));
        let needs_syscall_stops = returned_from.is_some() && self.has_threads(thread.pid);
        // We want a stop, because tracing of system calls begins at one, and only at one is a fork
        // that began untraced sure to be over. A thread that has just gone back into the same kind
        // of call loses no time by a restart.
        let may_stop = move || match thread.sleeping_call() {
            Some(call) => needs_syscall_stops && Some(call.number) == returned_from,
            None => thread.is_runnable(),
        };
        let seize = || match thread.seize() {
            // A thread that execs takes the id of the first one.
            Err(Errno::ESRCH) => first.seize(),
            Ok(()) if may_stop() => {
                thread.interrupt();
                Ok(())
            }
            other => other,
        };
        // We attach before we check for an exec, since any later one is then reported.
        if is_same_process {
            let _ = self.seize_without_deadlock(thread.pid, seize);
        }
        let Some(detached) = self.detached.remove(&tid) else { return };
        if !is_same_process || detached.may_run_another_program() {
            self.forget_process(thread.pid);
        }
        if is_same_process {
            self.attach_to_threads(thread.pid);
        }
        self.forget_process_if_empty(thread.pid);
        let Some(traced) = self.threads.get_mut(&tid) else { return };
        traced.earlier_children = Some(detached.children);
        if needs_syscall_stops {
            traced.trace_syscalls();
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
        if self.unsampled >= NOTABLE_GAP {
            self.warnings.note(format!(
                "about {} ms of processor time was not sampled: signals that the program ignores \
                 interrupted calls with a timeout, and threads went untraced so that those could end. \
                 If that is too much, record again, or use `perf record --call-graph dwarf`",
                self.unsampled.as_millis()
            ));
        }
    }
}
