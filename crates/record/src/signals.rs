//! The signals that are sent to the recorder.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::time::TimeSpec;
use nix::unistd::Pid;

const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
/// A paused recorder would hold up its tracees at their next stop, so it chooses when to pause.
pub(crate) const PAUSING: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];
const OTHERS: [Signal; 5] =
    [Signal::SIGCHLD, Signal::SIGCONT, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];
/// If the supervisor and its child get a signal this close together, one sender sent both.
const SAME_SENDER_WINDOW: Duration = Duration::from_secs(1);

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
    /// The recent signals that have come only directly, or only through the supervisor.
    unpaired: Mutex<Vec<(Signal, Route, Instant)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Direct,
    Relayed,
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

    /// Whether to pass it on. `SIGCONT` only tells us that the supervisor's pause is over.
    pub(crate) fn is_for_command(self) -> bool {
        !self.is_from_terminal && self.signal != Signal::SIGCONT
    }

    pub(crate) fn asks_to_pause(self) -> bool {
        PAUSING.contains(&self.signal)
    }
}

impl Signals {
    pub(crate) fn take_over() -> nix::Result<Signals> {
        let taken: SigSet = ENDING.into_iter().chain(PAUSING).chain(OTHERS).collect();
        let mut taken = *taken.as_ref();
        // SAFETY: the set is initialised, and stays so. nix cannot name a real-time signal.
        let taken = unsafe {
            libc::sigaddset(&mut taken, libc::SIGRTMIN());
            SigSet::from_sigset_t_unchecked(taken)
        };
        let blocked = taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the default action runs no code of ours. We need it because an ignored `SIGCHLD`
        // is never sent.
        let on_child = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Signals {
            taken,
            inherited: Inherited { blocked, on_child },
            unpaired: Mutex::default(),
        })
    }

    pub(crate) fn inherited(&self) -> Inherited {
        self.inherited
    }

    /// Returns when a signal comes, a child or tracee changes, or the time is up.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> nix::Result<Option<Sent>> {
        let Some(info) = self.take(timeout) else { return Ok(None) };
        let (number, route) = match info.si_signo == libc::SIGRTMIN() {
            // SAFETY: a real-time signal has this field.
            true => (unsafe { info.si_value() }.sival_ptr as i32, Route::Relayed),
            false => (info.si_signo, Route::Direct),
        };
        let is_from_terminal = info.si_code == libc::SI_KERNEL;
        let signal = Signal::try_from(number).ok().filter(|&signal| {
            signal != Signal::SIGCHLD && (is_from_terminal || !self.is_second_copy(signal, route))
        });
        Ok(signal.map(|signal| Sent { signal, is_from_terminal }))
    }

    /// Lets a signal end us once nothing is traced. Those of the first moment are ignored, since they
    /// may be copies of the one that ended the recording, which has yet to be saved.
    pub(crate) fn exit_when_asked(self) {
        let start = Instant::now();
        let _if_no_thread = std::thread::Builder::new().spawn(move || {
            while let Ok(sent) = self.wait(None) {
                let sent = sent.filter(|_| start.elapsed() > SAME_SENDER_WINDOW);
                if let Some(sent) = sent.filter(|sent| sent.asks_to_end()) {
                    std::process::exit(128 + sent.signal as i32);
                }
            }
        });
    }

    /// A signal for the process group reaches the supervisor's child by both routes.
    fn is_second_copy(&self, signal: Signal, route: Route) -> bool {
        let Ok(mut unpaired) = self.unpaired.lock() else { return false };
        unpaired.retain(|(.., at)| at.elapsed() < SAME_SENDER_WINDOW);
        let first = unpaired.iter().position(|other| other.0 == signal && other.1 != route);
        match first {
            Some(first) => drop(unpaired.remove(first)),
            None => unpaired.push((signal, route, Instant::now())),
        }
        first.is_some()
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

/// Passes a signal from the supervisor to its child, as the value of a real-time signal. Those are
/// queued, so it is never merged with one that the child got directly.
pub(crate) fn relay(sent: Sent, child: Pid) {
    if !sent.is_from_terminal {
        let value = libc::sigval { sival_ptr: sent.signal as usize as *mut _ };
        // SAFETY: the value is a number, which nobody takes for a pointer.
        unsafe { libc::sigqueue(child.as_raw(), libc::SIGRTMIN(), value) };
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
