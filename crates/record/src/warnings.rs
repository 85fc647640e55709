//! What a recording lacks, each time with its true cause and its remedy.

use std::io;

use crate::memory;
use crate::ptrace::thread::{EVENT_SIGNAL, Thread};

const NO_SCHEDSTAT: &str = "this system has no /proc/PID/schedstat, without which `record` cannot tell \
    a thread's processor time. gVisor lacks it, and so does Linux without CONFIG_SCHED_INFO; record \
    outside that sandbox, or with `perf record --call-graph dwarf`";

/// The warnings of a recording, without repeats.
#[derive(Default)]
pub(crate) struct Warnings(pub(crate) Vec<String>);

impl Warnings {
    pub(crate) fn note(&mut self, warning: String) {
        if !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    /// Warns that a thread's perf event or file in `/proc` could not be opened.
    pub(crate) fn note_failure(&mut self, thread: Thread, error: &io::Error) {
        let remedy = match error.raw_os_error() {
            Some(libc::ESRCH) => return,
            _ if thread.has_ended() => return,
            Some(libc::EMFILE | libc::ENFILE) => "raise the limit on open files with `ulimit -n`",
            Some(libc::EPERM | libc::ENOMEM) => "raise the limit on locked memory with `ulimit -l`",
            Some(libc::ENOSPC) => "their hardware breakpoints are in use, so end the other tool",
            Some(libc::EACCES) => "their process is protected, so record as root",
            _ => "this system cannot sample them, so use `perf record --call-graph dwarf`",
        };
        self.note(format!("some threads were not sampled: {error}; {remedy}"));
    }

    /// Warns that the scheduler's account of a thread could not be opened.
    pub(crate) fn note_missing_schedstat(&mut self, thread: Thread, error: &io::Error) {
        match error.kind() {
            io::ErrorKind::NotFound if !thread.has_ended() => self.note(NO_SCHEDSTAT.into()),
            _ => self.note_failure(thread, error),
        }
    }

    /// Warns if a thread whose events fire without stopping it blocks their signal.
    pub(crate) fn check_signal(&mut self, thread: Thread) {
        if thread.blocks(EVENT_SIGNAL) {
            self.note(
                "a thread that blocks SIGURG was not measured; leave that signal unblocked".into(),
            );
        }
    }

    /// Warns if we may not read a stopped thread's memory. The address must be mapped.
    pub(crate) fn check_memory(&mut self, thread: Thread, address: u64) {
        if let Some(denial) = memory::denial(thread, address) {
            self.note(format!(
                "the memory of {} cannot be read, by process_vm_readv or through /proc/PID/mem \
                 ({denial}), so its stacks are unknown. If it has changed its user or made itself \
                 undumpable, record as root; in a container, add `--cap-add SYS_PTRACE`",
                thread.name().unwrap_or_default()
            ));
        }
    }
}
