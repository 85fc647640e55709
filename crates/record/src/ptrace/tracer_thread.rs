//! The thread on which the tracer runs. Its end releases every tracee without waking any, which
//! `PTRACE_DETACH` cannot do.
//!
//! If this process itself is killed, as when memory runs out, its last thread frees the memory and closes the files before it
//! releases its tracees, which takes milliseconds. A call that a signal interrupted meanwhile would
//! fail, with nobody to restart it. So an idle process shares our memory and files and ends just
//! after the tracer's thread, and that work falls to it.

use std::ffi::{c_int, c_void};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid, getppid, pause};

const STACK_SIZE: usize = 64 << 10;

/// Runs `trace` on a new thread and `meanwhile` on this one. No process is traced once it returns.
pub(crate) fn run<T: Send, M>(
    trace: impl FnOnce() -> T + Send,
    meanwhile: impl FnOnce() -> M,
) -> (T, M) {
    std::thread::scope(|scope| {
        let tracing = scope.spawn(|| (start_idle_process(), trace()));
        let other = meanwhile();
        let (idle, traced) =
            tracing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        // If the thread ended before the process could ask to be told, nothing else would end it.
        if let Some(idle) = idle
            && waitpid(idle, Some(WaitPidFlag::__WALL | WaitPidFlag::WNOHANG))
                == Ok(WaitStatus::StillAlive)
        {
            let _ =
                kill(idle, Signal::SIGKILL).and_then(|()| waitpid(idle, Some(WaitPidFlag::__WALL)));
        }
        (traced, other)
    })
}

/// If the system refuses it, a killed recorder only releases its tracees a little later.
fn start_idle_process() -> Option<Pid> {
    extern "C" fn idle(recorder: *mut c_void) -> c_int {
        // The kernel sends this signal once the thread that made us has released its tracees.
        if set_pdeathsig(Signal::SIGKILL).is_ok() && getppid().as_raw() == recorder as i32 {
            pause();
        }
        0
    }
    let stack = vec![0_u128; STACK_SIZE / size_of::<u128>()].leak().as_mut_ptr_range();
    let (flags, recorder) = (libc::CLONE_VM | libc::CLONE_FILES, getpid().as_raw());
    // SAFETY: the new process has a stack of its own for good, and only makes system calls.
    let pid = unsafe { libc::clone(idle, stack.end.cast(), flags, recorder as *mut c_void) };
    (pid > 0).then(|| Pid::from_raw(pid))
}
