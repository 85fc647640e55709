//! Letting a thread go on from its stop at exit, while the tracer is blocked in a system call.
//!
//! Only the tracer's own thread may resume a tracee. So another thread sends it a signal, whose
//! handler does that, and the kernel then restarts the call.

use std::ffi::{c_int, c_void};

use super::thread::Thread;

pub(super) struct ExitReleaser {
    tracer: libc::pid_t,
}

/// The kernel's `siginfo_t` for a queued signal, which the C libraries do not let us fill in.
#[repr(C)]
struct Queued {
    signal: c_int,
    error: c_int,
    code: c_int,
    sender: u64,
    tracee: u32,
    rest: [u8; 100],
}

fn signal() -> c_int {
    libc::SIGRTMIN() + 1
}

extern "C" fn resume(_: c_int, info: &Queued, _: *mut c_void) {
    Thread::first(info.tracee).resume(0, false);
}

impl ExitReleaser {
    pub(super) fn for_this_thread() -> ExitReleaser {
        // SAFETY: zeros are a valid `sigaction`, and the handler only makes one system call.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = resume as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal(), &action, std::ptr::null_mut());
        }
        ExitReleaser { tracer: nix::unistd::gettid().as_raw() }
    }

    pub(super) fn release(&self, tracee: u32) {
        let info = Queued {
            signal: signal(),
            error: 0,
            code: libc::SI_QUEUE,
            sender: 0,
            tracee,
            rest: [0; 100],
        };
        // SAFETY: `info` has the kernel's layout, and outlives the call.
        unsafe {
            libc::syscall(
                libc::SYS_rt_tgsigqueueinfo,
                std::process::id(),
                self.tracer,
                signal(),
                &info,
            )
        };
    }
}
