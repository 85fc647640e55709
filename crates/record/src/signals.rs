//! The signals that are sent to the recorder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::time::TimeSpec;

const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
/// A paused recorder would hold up its tracees at their next stop, so it chooses when to pause.
pub(crate) const PAUSING: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];
const OTHERS: [Signal; 3] = [Signal::SIGCHLD, Signal::SIGUSR1, Signal::SIGUSR2];

static WAS_PIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust sets `SIGPIPE` to be ignored before `main`, so we look at it earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_PIPE: extern "C" fn() = {
    extern "C" fn note_pipe() {
        // SAFETY: to ignore a signal runs no code of ours.
        let before = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        WAS_PIPE_IGNORED.store(before == libc::SIG_IGN, Ordering::Relaxed);
    }
    note_pipe
};

pub(crate) struct Signals {
    taken: SigSet,
    inherited: Inherited,
}

/// What we changed of the state that a command would have inherited.
#[derive(Clone, Copy)]
pub(crate) struct Inherited {
    blocked: SigSet,
    on_child: SigHandler,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    pub(crate) signal: Signal,
    /// A signal from the terminal goes to the whole foreground process group, so the command got it
    /// too.
    pub(crate) is_from_terminal: bool,
}

impl Sent {
    pub(crate) fn asks_to_end(self) -> bool {
        ENDING.contains(&self.signal)
    }

    pub(crate) fn asks_to_pause(self) -> bool {
        PAUSING.contains(&self.signal)
    }
}

impl Signals {
    pub(crate) fn take_over() -> nix::Result<Signals> {
        let taken: SigSet = ENDING.into_iter().chain(PAUSING).chain(OTHERS).collect();
        let blocked = taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the default action runs no code of ours. We need it because an ignored `SIGCHLD`
        // is never sent.
        let on_child = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Signals { taken, inherited: Inherited { blocked, on_child } })
    }

    pub(crate) fn inherited(&self) -> Inherited {
        self.inherited
    }

    /// Returns when a signal comes, a child or tracee changes, or the time is up.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> nix::Result<Option<Sent>> {
        let Some(info) = self.take(timeout) else { return Ok(None) };
        let signal = Signal::try_from(info.si_signo)?;
        let is_from_terminal = info.si_code == libc::SI_KERNEL;
        Ok((signal != Signal::SIGCHLD).then_some(Sent { signal, is_from_terminal }))
    }

    fn take(&self, timeout: Option<Duration>) -> Option<libc::siginfo_t> {
        let timeout = timeout.map(TimeSpec::from);
        let timeout = timeout.as_ref().map_or(std::ptr::null(), |timeout| timeout.as_ref());
        // SAFETY: zeros are a valid `siginfo_t`, and all three arguments outlive the call.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            (libc::sigtimedwait(self.taken.as_ref(), &mut info, timeout) > 0).then_some(info)
        }
    }
}

impl Inherited {
    pub(crate) fn restore(&self) -> nix::Result<()> {
        let is_pipe_ignored = WAS_PIPE_IGNORED.load(Ordering::Relaxed);
        let on_pipe = if is_pipe_ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
        for (signal, action) in [(Signal::SIGCHLD, self.on_child), (Signal::SIGPIPE, on_pipe)] {
            // SAFETY: we were started with it, so it is the default action or none.
            unsafe { signal::signal(signal, action) }?;
        }
        self.blocked.thread_set_mask()
    }
}
