//! Reading a thread that is off the processor where it lies, without waking it.

use profile::Wait;
use stacks::Unwound;

use crate::proc::{SchedStat, SleepingCall, Usage};
use crate::ptrace::registers;
use crate::ptrace::thread::{Thread, peek_change_of};
use crate::sampler::Sampler;

/// A thread's wait, which lasts until the scheduler's account of the thread changes.
pub(crate) struct Asleep {
    pub(crate) stack: Unwound,
    pub(crate) wait: Wait,
    pub(crate) usage: Usage,
    pub(crate) call: SleepingCall,
}

pub(crate) enum Found {
    /// It is on a processor, waits for one, or has stopped for us.
    Running,
    Asleep(Box<Asleep>),
    /// It slept in this call, but we could not read its stack before it woke.
    Unread(SleepingCall),
    Ended,
}

pub(crate) fn look_at(thread: Thread, schedstat: &SchedStat, sampler: &mut Sampler) -> Found {
    let call = thread.sleeping_call();
    let Some(usage) = schedstat.usage() else { return Found::Ended };
    let Some(call) = call else { return Found::Running };
    let wait = match schedstat.state() {
        Some(b'Z' | b'X') | None => return Found::Ended,
        // A stop for us has a report that we have yet to take.
        Some(b't' | b'T') if peek_change_of(thread.tid).is_none() => Wait::Paused,
        Some(b't' | b'T') => return Found::Running,
        // It is on its way back from a stop of ours, which would pass for a wait in a page fault or for a child.
        Some(b'R') if matches!(call.number, ..0 | libc::SYS_clone | libc::SYS_clone3) => {
            return Found::Running;
        }
        _ => call.wait(),
    };
    let stack = sampler.sleeping_stack(thread, &call);
    let has_not_run = thread.sleeping_call() == Some(call) && schedstat.usage() == Some(usage);
    match stack.filter(|_| has_not_run) {
        Some(stack) => Found::Asleep(Box::new(Asleep { stack, wait, usage, call })),
        None => Found::Unread(call),
    }
}

impl SleepingCall {
    /// What the call waits for. The stack may tell more.
    pub(crate) fn wait(&self) -> Wait {
        let [first, second, ..] = self.arguments.map(|argument| argument as u32);
        match self.number {
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Wait::Sleep,
            // These have no files to wait for.
            registers::SYS_SELECT | libc::SYS_pselect6 if first == 0 => Wait::Sleep,
            registers::SYS_POLL | libc::SYS_ppoll if second == 0 => Wait::Sleep,
            libc::SYS_futex
            | libc::SYS_futex_waitv
            | libc::SYS_flock
            | libc::SYS_fcntl
            | libc::SYS_semop
            | libc::SYS_semtimedop => Wait::Lock,
            libc::SYS_wait4
            | libc::SYS_waitid
            | registers::SYS_VFORK
            | libc::SYS_clone
            | libc::SYS_clone3 => Wait::Child,
            libc::SYS_restart_syscall
            | registers::SYS_PAUSE
            | libc::SYS_rt_sigsuspend
            | libc::SYS_rt_sigtimedwait
            | libc::SYS_exit
            | libc::SYS_exit_group
            | libc::SYS_execve
            | libc::SYS_mmap
            | libc::SYS_munmap
            | libc::SYS_mprotect
            | libc::SYS_brk
            | libc::SYS_madvise
            | libc::SYS_sched_yield => Wait::Other,
            // Whatever else can block is about a file or a socket, and so is a page fault.
            _ => Wait::Io,
        }
    }
}
