//! The process that the user asked us to record. If we started it, the shell signals us in its
//! place, so we forward those signals.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use super::thread::Change;
use crate::signals::{PAUSING, Sent};
use crate::supervisor::Supervisor;

/// If the command gets a signal this close to our getting it, one sender sent both.
pub(crate) const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct RootProcess {
    pub(crate) pid: u32,
    /// Whether we started the process, rather than attached to it.
    pub(crate) is_command: bool,
    pub(crate) command_line: Vec<String>,
    pub(crate) status: Option<ExitStatus>,
    is_paused: bool,
    last_signal: Option<(i32, Instant)>,
    /// The signals that we got and the command has not, each with its time.
    to_pass_on: Vec<(Signal, Instant)>,
    asked_to_pause: Option<Instant>,
    has_paused_supervisor: bool,
}

impl RootProcess {
    pub(crate) fn new(pid: u32, is_command: bool, command_line: Vec<String>) -> RootProcess {
        RootProcess { pid, is_command, command_line, ..RootProcess::default() }
    }

    /// Notes a change of one of the process's threads. `signal` is one that the thread is about to
    /// get and that we did not send, or 0.
    pub(crate) fn on_change(&mut self, change: Change, signal: i32) {
        self.is_paused = change == Change::Paused;
        // Each signal that the command gets from elsewhere accounts for one of those that we got.
        match self.to_pass_on.iter().position(|&(sent, _)| sent as i32 == signal) {
            Some(at) => drop(self.to_pass_on.remove(at)),
            None if signal != 0 => self.last_signal = Some((signal, Instant::now())),
            None => {}
        }
    }

    pub(crate) fn on_own_signal(&mut self, sent: Sent, now: Instant) {
        let has_it = |&mut (signal, at): &mut (i32, Instant)| {
            signal == sent.signal as i32 && now - at < DUPLICATE_WINDOW
        };
        if sent.is_for_command() && self.last_signal.take_if(has_it).is_none() {
            self.to_pass_on.push((sent.signal, now));
        }
        self.asked_to_pause = self.asked_to_pause.or(sent.asks_to_pause().then_some(now));
        if sent.signal == Signal::SIGCONT && std::mem::take(&mut self.has_paused_supervisor) {
            let _ = signal::kill(Pid::from_raw(self.pid as i32), Signal::SIGCONT);
        }
    }

    /// Passes on what was sent to us alone, and pauses the supervisor with the command so that the
    /// shell goes on.
    pub(crate) fn forward_signals(&mut self, now: Instant, supervisor: Supervisor) {
        for (sent, _) in self.to_pass_on.extract_if(.., |&mut (_, at)| now - at >= DUPLICATE_WINDOW)
        {
            if self.status.is_none() {
                let _ = signal::kill(Pid::from_raw(self.pid as i32), sent);
            }
        }
        if self.is_paused && self.asked_to_pause.take().is_some() {
            // The command has paused, so it must not be sent the signal again once it continues.
            self.to_pass_on.retain(|&(sent, _)| !PAUSING.contains(&sent));
            self.has_paused_supervisor = true;
            supervisor.pause();
        }
    }
}
