//! Giving up on `PTRACE_SEIZE`, which can wait for us.
//!
//! It waits while the thread's process is in an exec, and that waits until we have taken the ends of its
//! other threads. The kernel restarts the call after any signal, so our handler steps over it.

use nix::errno::Errno;
use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::time::TimeSpec;
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

use crate::thread::Thread;

const SIGNAL: Signal = Signal::SIGVTALRM;
/// Longer than the scheduler's tick, or setting the timer would take a call of the hypervisor.
const LIMIT: TimeSpec = TimeSpec::new(0, 12_000_000);
const SYSCALL: [u8; 2] = [0x0F, 0x05];

/// For the thread that makes it.
pub(crate) struct Patience(Timer);

impl Patience {
    pub(crate) fn new() -> nix::Result<Patience> {
        let action =
            SigAction::new(SigHandler::SigAction(step_over), SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler touches only the context that it is given.
        unsafe { sigaction(SIGNAL, &action) }?;
        SigSet::from(SIGNAL).thread_unblock()?;
        let thread_id = nix::unistd::gettid().as_raw();
        let notice = SigevNotify::SigevThreadId { signal: SIGNAL, thread_id, si_value: 0 };
        Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(notice)).map(Patience)
    }

    /// As [`Thread::seize`], but fails with `EINTR` where that would take long.
    pub(crate) fn seize(&mut self, thread: Thread) -> nix::Result<()> {
        self.0.set(Expiration::Interval(LIMIT), TimerSetTimeFlags::empty())?;
        let seized = thread.seize();
        let _ = self.0.set(Expiration::OneShot(TimeSpec::new(0, 0)), TimerSetTimeFlags::empty());
        seized
    }
}

extern "C" fn step_over(_: i32, _: *mut libc::siginfo_t, context: *mut libc::c_void) {
    // SAFETY: the kernel passes a `ucontext_t`.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let [rax, rdi, rip] = [libc::REG_RAX, libc::REG_RDI, libc::REG_RIP].map(|index| index as usize);
    let is_seizing =
        (registers[rax], registers[rdi]) == (libc::SYS_ptrace, libc::PTRACE_SEIZE as i64);
    // SAFETY: `rip` points at code, and with those registers at the C library's wrapper, which goes on.
    if is_seizing && unsafe { *(registers[rip] as *const [u8; 2]) } == SYSCALL {
        registers[rip] += SYSCALL.len() as i64;
        registers[rax] = -(Errno::EINTR as i64);
    }
}
