//! Starting the command so that it is traced from its first instruction, and ending as it does.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::unistd::Pid;

use crate::error::Error;
use crate::ptrace::thread::{self, Change};
use crate::signals::Signals;
use crate::supervisor::Supervisor;

/// A command whose process, once forked, waits for the [`Handshake`] before it runs the program.
pub(crate) struct Launch(Command);

/// The pipes through which the forked process tells its id, and then waits until it is traced.
pub(crate) struct Handshake {
    pid: PipeReader,
    go: PipeWriter,
}

pub(crate) fn prepare(
    program: &OsStr,
    arguments: &[OsString],
    signals: &Signals,
) -> io::Result<(Launch, Handshake)> {
    let ((pid, mut tell_pid), (mut await_go, go)) = (io::pipe()?, io::pipe()?);
    let (our_end, inherited) = (go.as_raw_fd(), signals.inherited());
    let wait_for_tracer = move || {
        // Left open here, the pipe would never say that the tracer has given up.
        nix::unistd::close(our_end)?;
        tell_pid.write_all(&std::process::id().to_ne_bytes())?;
        await_go.read_exact(&mut [0])?;
        Ok(inherited.restore()?)
    };
    let mut command = Command::new(program);
    // SAFETY: the closure makes system calls only, and neither allocates nor locks.
    unsafe { command.args(arguments).pre_exec(wait_for_tracer) };
    Ok((Launch(command), Handshake { pid, go }))
}

impl Launch {
    /// Returns once the program runs, with its process id.
    pub(crate) fn spawn(mut self) -> io::Result<u32> {
        self.0.spawn().map(|child| child.id())
    }
}

impl Handshake {
    pub(crate) fn release_after(
        mut self,
        trace: impl FnOnce(u32) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut pid = [0; 4];
        self.pid.read_exact(&mut pid)?;
        trace(u32::from_ne_bytes(pid))?;
        Ok(self.go.write_all(&[1])?)
    }
}

/// The command that we started, once it is no longer traced.
pub struct Running {
    pid: u32,
    status: Option<ExitStatus>,
    signals: Signals,
    supervisor: Supervisor,
}

impl Running {
    pub(crate) fn new(
        pid: u32,
        status: Option<ExitStatus>,
        signals: Signals,
        supervisor: Supervisor,
    ) -> Running {
        Running { pid, status, signals, supervisor }
    }

    /// Whether it had ended when the recording did.
    pub fn has_ended(&self) -> bool {
        self.status.is_some()
    }

    /// Waits for its end, and passes on the signals that are meant for it.
    pub fn wait(mut self) -> Result<ExitStatus, Error> {
        loop {
            if let Some(status) = self.status {
                return Ok(status);
            }
            match thread::take_change(self.pid)? {
                Some(Change::Ended(status)) => self.status = Some(status),
                Some(_) => {}
                None => match self.signals.wait(None)? {
                    Some(sent) if sent.asks_to_pause() => self.supervisor.pause(),
                    Some(sent) if sent.is_for_command() => {
                        signal::kill(Pid::from_raw(self.pid as i32), sent.signal)?
                    }
                    _ => {}
                },
            }
        }
    }
}

/// The exit code of a child. If a signal killed the child, it kills us too, as a shell expects.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal().and_then(|number| Signal::try_from(number).ok()) {
        // Our core would take the place of the child's.
        let _ = nix::sys::prctl::set_dumpable(false);
        // SAFETY: the default action runs no code of ours.
        let _ = unsafe { signal::signal(signal, SigHandler::SigDfl) };
        let _ = signal::raise(signal).and_then(|()| SigSet::from(signal).thread_unblock());
    }
    ExitCode::from(status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(2) as u8)
}

/// The status as a run states it.
pub fn exit_of(status: ExitStatus) -> Option<profile::Exit> {
    status.code().map(profile::Exit::Status).or(status.signal().map(profile::Exit::Signal))
}
