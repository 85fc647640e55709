//! A traced thread: `ptrace` and `waitpid`.
//!
//! A thread can be killed at any moment, so most failures here only mean that it is gone, which
//! `waitpid` then reports. nix's own wrappers cannot name real-time signals.

use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

/// Our perf events stop a thread with this signal, which the tracer discards. Its default action is none,
/// so one that is still on its way when the recorder is killed does no harm, as perf's own `SIGTRAP` would.
pub(crate) const EVENT_SIGNAL: i32 = libc::SIGURG;

const OPTIONS: Options = Options::PTRACE_O_TRACECLONE
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACESYSGOOD);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Thread {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

/// What `waitpid` says of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Ended(ExitStatus),
    /// It is about to get this signal.
    Signal(i32),
    /// Its process was stopped, as by Ctrl-Z.
    Paused,
    /// We interrupted it, it is new, or it goes on after a pause.
    Interrupted,
    /// It has made a thread or a process.
    Spawned,
    Exec,
    /// It is about to end, as we asked to be told.
    Exiting,
    /// It enters or leaves a system call, as we asked to be told.
    Syscall,
}

/// A change of any child or tracee, if one is waiting. It stays waiting.
pub(crate) fn peek_change() -> nix::Result<Option<(u32, Change)>> {
    peek(libc::P_ALL, 0)
}

/// Returns the change of one thread, if one is waiting. It stays waiting.
pub(crate) fn peek_change_of(tid: u32) -> Option<Change> {
    Some(peek(libc::P_PID, tid).ok()??.1)
}

fn peek(kind: libc::idtype_t, id: u32) -> nix::Result<Option<(u32, Change)>> {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: zeros are a valid `siginfo_t`, with the id 0 that `waitid` leaves if nothing waits.
    let (tid, code, detail) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(kind, id, &mut info, flags))?;
        (info.si_pid(), info.si_code, info.si_status())
    };
    let status = match code {
        libc::CLD_EXITED => libc::W_EXITCODE(detail, 0),
        libc::CLD_KILLED | libc::CLD_DUMPED => libc::W_EXITCODE(0, detail),
        _ => libc::W_STOPCODE(detail),
    };
    Ok((tid > 0).then(|| (tid as u32, Change::of(status))))
}

/// Takes the change of that thread, if one is waiting.
pub(crate) fn take_change(tid: u32) -> nix::Result<Option<Change>> {
    let (mut status, flags) = (0, libc::WNOHANG | libc::__WALL);
    // SAFETY: `status` outlives the call.
    let changed = Errno::result(unsafe { libc::waitpid(tid as i32, &mut status, flags) })?;
    Ok((changed > 0).then(|| Change::of(status)))
}

/// Takes the end of that thread, and says whether it had ended. A stop stays waiting.
pub(crate) fn take_if_ended(tid: u32) -> bool {
    matches!(peek_change_of(tid), Some(Change::Ended(_))) && take_change(tid).is_ok()
}

impl Change {
    fn of(status: i32) -> Change {
        match (status >> 16, libc::WSTOPSIG(status)) {
            _ if !libc::WIFSTOPPED(status) => Change::Ended(ExitStatus::from_raw(status)),
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Change::Syscall,
            (0, signal) => Change::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Change::Interrupted,
            (libc::PTRACE_EVENT_STOP, _) => Change::Paused,
            (libc::PTRACE_EVENT_EXEC, _) => Change::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Change::Exiting,
            _ => Change::Spawned,
        }
    }
}

/// Waits for the tracee's next change, without taking it, and says whether that is not its end.
pub(crate) fn will_stop(pid: u32) -> bool {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT;
    !matches!(
        waitid(Id::Pid(Pid::from_raw(pid as i32)), flags),
        Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) | Err(Errno::ECHILD)
    )
}

impl Thread {
    /// The thread with which a process began.
    pub(crate) fn first(pid: u32) -> Thread {
        Thread { pid, tid: pid }
    }

    pub(crate) fn id(self) -> Pid {
        Pid::from_raw(self.tid as i32)
    }

    /// Starts to trace it, and all that it makes, without stopping it.
    pub(crate) fn seize(self) -> nix::Result<()> {
        ptrace::seize(self.id(), OPTIONS)
    }

    /// Makes a stopped thread, and all that it makes from now on, stop as it ends.
    pub(crate) fn stop_at_exit(self) {
        let _ = ptrace::setoptions(self.id(), OPTIONS | Options::PTRACE_O_TRACEEXIT);
    }

    pub(crate) fn interrupt(self) {
        let _ = ptrace::interrupt(self.id());
    }

    /// Lets it run on and take `signal`, unless that is 0.
    pub(crate) fn resume(self, signal: i32, stops_at_syscalls: bool) {
        self.request(
            if stops_at_syscalls { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT },
            signal,
        );
    }

    /// Lets it run on untraced and take `signal`, unless that is 0.
    pub(crate) fn detach(self, signal: i32) {
        self.request(libc::PTRACE_DETACH, signal);
    }

    /// Leaves it paused until it gets `SIGCONT`.
    pub(crate) fn stay_paused(self) {
        self.request(libc::PTRACE_LISTEN, 0);
    }

    fn request(self, request: libc::c_uint, signal: i32) {
        // SAFETY: these requests take no pointers.
        unsafe { libc::ptrace(request as _, self.tid, 0_usize, signal as usize) };
    }

    /// Whether the signal that it is about to get was sent for a file, as our events send theirs.
    pub(crate) fn is_signal_for_file(self) -> bool {
        const POLL_CODES: std::ops::RangeInclusive<i32> = 1..=6;
        ptrace::getsiginfo(self.id()).is_ok_and(|info| POLL_CODES.contains(&info.si_code))
    }

    /// Whether we ourselves sent the signal that it is about to get.
    pub(crate) fn is_signal_from_us(self) -> bool {
        // SAFETY: a signal that `kill` sent has this field.
        let sender = |info: libc::siginfo_t| unsafe { info.si_pid() } as u32;
        ptrace::getsiginfo(self.id())
            .is_ok_and(|info| info.si_code == libc::SI_USER && sender(info) == std::process::id())
    }

    /// The id of the thread or process that it has just made.
    pub(crate) fn spawned(self) -> Option<u32> {
        ptrace::getevent(self.id()).ok().map(|tid| tid as u32)
    }

    /// Whether a signal is waiting for any thread of its process. This is far quicker than `/proc`.
    pub(crate) fn has_shared_signal(self) -> bool {
        /// The kernel's `ptrace_peeksiginfo_args`, which not every C library declares.
        #[repr(C)]
        struct Wanted {
            skipped: u64,
            is_shared: u32,
            count: i32,
        }
        let wanted = Wanted { skipped: 0, is_shared: 1, count: 1 };
        let mut first = MaybeUninit::<libc::siginfo_t>::uninit();
        // SAFETY: the kernel reads `wanted`, and writes at most the one entry that it asks for.
        unsafe { libc::ptrace(libc::PTRACE_PEEKSIGINFO, self.tid, &wanted, first.as_mut_ptr()) > 0 }
    }
}
