//! Attaching to threads, and forgetting them when they end.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::attach_error::attach_error;
use super::exit_releaser::ExitReleaser;
use super::root_process::RootProcess;
use super::stop::Stopped;
use super::thread::{self, Change, Thread};
use super::tracer::{Traced, Tracer};
use crate::error::Error;
use crate::proc;

/// To attach takes microseconds, unless it has to wait for an exec.
const SLOW_SEIZE: Duration = Duration::from_millis(5);

impl Tracer<'_> {
    /// Traces our own child, which is sampled once it has begun its program.
    pub(crate) fn attach_to_child(
        &mut self,
        pid: u32,
        command_line: Vec<String>,
    ) -> Result<(), Error> {
        let thread = Thread::first(pid);
        thread.seize().map_err(|error| attach_error(pid, error, true))?;
        self.threads.insert(pid, Traced::new(thread));
        self.root = RootProcess::new(pid, true, command_line);
        Ok(())
    }

    /// A child that fails to exec is left for `spawn` to reap, which insists on that.
    pub(crate) fn await_exec(&mut self) {
        let pid = self.root.pid;
        while thread::will_stop(pid)
            && let Ok(Some(change)) = thread::take_change(pid)
        {
            self.on_change(pid, change);
            if change == Change::Exec {
                return raise_file_limit();
            }
        }
        self.threads.clear();
    }

    pub(crate) fn attach(&mut self, pid: u32) -> Result<(), Error> {
        let given = Thread::find(pid).ok_or(Error::NoProcess(pid))?;
        if given.pid == std::process::id() || self.supervisor.is(given.pid) {
            return Err(Error::Trace(pid, "it is the recorder itself; give another".into()));
        }
        self.root = RootProcess::new(given.pid, false, given.command_line());
        raise_file_limit();
        // The tables are read now, so that no thread has to wait for that.
        if self.meter.as_ref().is_some_and(|meter| !meter.events().is_empty()) {
            self.sampler.runtime(given);
        }
        given.seize().map_err(|error| attach_error(pid, error, false))?;
        self.attach_to_threads(given.pid);
        Ok(())
    }

    /// Traces and samples those threads of the process that are new to us.
    pub(super) fn attach_to_threads(&mut self, pid: u32) {
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for thread in proc::threads_of(pid) {
                if self.knows(thread.tid) {
                    continue;
                }
                match self.seize_without_deadlock(pid, || thread.seize()) {
                    Err(_) if thread.has_ended() => {}
                    Err(error) if !thread.is_traced_by_us() => self.warnings.note(format!(
                        "some threads were not sampled: {}",
                        attach_error(pid, error, false)
                    )),
                    _ => {
                        self.start(thread);
                        has_grown = true;
                    }
                }
            }
        }
    }

    /// Runs `seize`, which attaches to a thread of the process, without a deadlock. Attaching waits
    /// while the process is in an exec, and the exec waits until we reap the process's other
    /// threads, so a second thread of ours reaps them meanwhile, and has those let go that stop as they end.
    pub(super) fn seize_without_deadlock(
        &mut self,
        pid: u32,
        seize: impl FnOnce() -> nix::Result<()>,
    ) -> nix::Result<()> {
        let (finish, finished) = mpsc::channel::<()>();
        let tracer = ExitReleaser::for_this_thread();
        let held: Vec<u32> = self.held.iter().filter_map(Stopped::exiting).collect();
        let take_ends = move || {
            let mut ended = Vec::new();
            while finished.recv_timeout(SLOW_SEIZE) == Err(RecvTimeoutError::Timeout) {
                let threads = proc::threads_of(pid);
                let others = threads.iter().map(|other| other.tid);
                let is_exiting = |tid: &u32| {
                    held.contains(tid) || thread::peek_change_of(*tid) == Some(Change::Exiting)
                };
                others.clone().filter(is_exiting).for_each(|tid| tracer.release(tid));
                ended.extend(others.filter(|&tid| tid != pid && thread::take_if_ended(tid)));
            }
            ended
        };
        let helper = std::thread::Builder::new().spawn(take_ends).map_err(|_| Errno::EAGAIN)?;
        let seized = seize();
        drop(finish);
        for tid in helper.join().unwrap_or_default() {
            self.forget(tid);
        }
        seized
    }

    /// Begins to sample a thread that we trace.
    pub(super) fn start(&mut self, thread: Thread) {
        self.detached.remove(&thread.tid);
        self.threads.insert(thread.tid, Traced::new(thread));
        if let Some(meter) = &mut self.meter {
            meter.start(thread, &mut self.sampler);
        }
    }

    /// Adds what a traced thread has used since the last time to the run's total.
    pub(super) fn count_processor_time(&mut self, tid: u32) {
        if let Some(traced) = self.threads.get_mut(&tid)
            && let Some(now) = traced.thread.processor_time()
            && let Some(before) = traced.counted.replace(now)
        {
            *self.processor_time.get_or_insert_default() +=
                Duration::from_nanos(now.saturating_sub(before));
        }
    }

    /// Ends the sampling of a thread, and keeps what we know of its process.
    pub(super) fn stop_sampling(&mut self, tid: u32) -> Option<Thread> {
        self.count_processor_time(tid);
        let thread = self.threads.remove(&tid)?.thread;
        if let Some(meter) = &mut self.meter {
            meter.forget(thread);
        }
        self.sampler.forget(thread);
        Some(thread)
    }

    /// Forgets a thread that has ended.
    pub(super) fn forget(&mut self, tid: u32) {
        if let Some(thread) = self.stop_sampling(tid) {
            self.forget_process_if_empty(thread.pid);
        }
    }

    pub(super) fn forget_process_if_empty(&mut self, pid: u32) {
        if !self.has_process(pid) {
            self.forget_process(pid);
        }
    }

    /// Forgets a process that has ended, or runs another program.
    pub(super) fn forget_process(&mut self, pid: u32) {
        self.detached.retain(|_, detached| detached.thread.pid != pid);
        let left: Vec<Thread> = self.all_threads().filter(|thread| thread.pid == pid).collect();
        for thread in left {
            self.stop_sampling(thread.tid);
        }
        if let Some(meter) = &mut self.meter {
            meter.forget_process(pid, &mut self.sampler);
        }
        self.sampler.forget_process(pid);
    }

    /// Returns the threads that we trace, and those that we have detached from for a while.
    pub(super) fn all_threads(&self) -> impl Iterator<Item = Thread> {
        let traced = self.threads.values().map(|traced| traced.thread);
        traced.chain(self.detached.values().map(|detached| detached.thread))
    }

    pub(super) fn knows(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid) || self.detached.contains_key(&tid)
    }

    pub(super) fn has_process(&self, pid: u32) -> bool {
        self.knows(pid) || self.all_threads().any(|thread| thread.pid == pid)
    }
}

/// Each thread takes a few files. A command must have been forked by now, so that it keeps the old limit.
fn raise_file_limit() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}
