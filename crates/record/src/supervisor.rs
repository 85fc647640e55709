//! The process that the user started. It only passes signals to a child that does the recording.
//!
//! A tracer that is killed cannot restart a call that a signal has just interrupted, so that call
//! would fail. The child outlives a killed supervisor for long enough to detach safely.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::prctl::{set_name, set_pdeathsig};
use nix::sys::signal::{self, Signal};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid};

use crate::signals::{self, Signals};

/// Which of the two processes we are.
pub(crate) enum Role {
    /// The supervisor, whose child has ended like this.
    Supervisor(ExitStatus),
    Child(Supervisor),
}

/// The supervisor, as its child knows it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Supervisor(i32);

/// Returns in the child at once, and in the supervisor when the child has ended.
pub(crate) fn start(signals: &Signals) -> nix::Result<Role> {
    let supervisor = Supervisor(getpid().as_raw());
    // SAFETY: no other thread has been started.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => supervise(child, signals).map(Role::Supervisor),
        ForkResult::Child => {
            // Under a name of its own, the child survives `killall -9 ocaml-callgraph` too.
            set_name(c"ocg-tracer")?;
            Ok(Role::Child(supervisor))
        }
    }
}

fn supervise(child: Pid, signals: &Signals) -> nix::Result<ExitStatus> {
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. As a container's first process we reap orphans too.
        match nix::errno::Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) })? {
            0 => signals.wait(None)?.into_iter().for_each(|sent| signals::relay(sent, child)),
            ended if ended == child.as_raw() => return Ok(ExitStatus::from_raw(status)),
            _ => {}
        }
    }
}

impl Supervisor {
    pub(crate) fn is(self, pid: u32) -> bool {
        self.0 as u32 == pid
    }

    pub(crate) fn has_ended(self) -> bool {
        getppid().as_raw() != self.0
    }

    /// Stops it, so that a shell takes the job for paused.
    pub(crate) fn pause(self) {
        if !self.has_ended() {
            let _ = signal::kill(Pid::from_raw(self.0), Signal::SIGSTOP);
        }
    }

    /// Once nothing is traced, the child ends with the supervisor, and saves nothing.
    pub(crate) fn end_together(self) -> nix::Result<()> {
        set_pdeathsig(Signal::SIGKILL)?;
        if self.has_ended() { signal::raise(Signal::SIGKILL) } else { Ok(()) }
    }
}
