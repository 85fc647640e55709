//! Following threads through their stops, and letting each go on as if it had not stopped.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use stacks::{LiveProfile, Loaded};

use crate::meter::{Cause, Measured, Meter};
use crate::sampler::Sampler;
use crate::signals::{Sent, Signals};
use crate::syscalls::{self, Followed};
use crate::thread::{self, Change, Registers, Thread};
use crate::{Error, event, proc};

/// If the command gets a signal this close to our getting it, one sender sent both.
const SAME_SENDING: Duration = Duration::from_millis(100);
/// How long the stops that are on their way may take to arrive, once we ask for no more.
const LAST_STOPS: Duration = Duration::from_millis(30);

pub(crate) struct Tracer<'a> {
    /// `None` once the recording is over.
    meter: Option<Box<dyn Meter>>,
    signals: &'a Signals,
    sampler: Sampler,
    threads: FxHashMap<u32, Traced>,
    root: Root,
}

struct Traced {
    thread: Thread,
    followed: Option<Followed>,
}

/// The process that was asked for.
#[derive(Default)]
struct Root {
    pid: u32,
    /// We started it, and so stand in for it towards the shell.
    is_command: bool,
    status: Option<ExitStatus>,
    is_paused: bool,
    last_signal: Option<(i32, Instant)>,
    /// What we were sent and it was not, and when.
    to_pass_on: Vec<(Signal, Instant)>,
    asked_to_pause: Option<Instant>,
}

pub(crate) struct Finished {
    pub(crate) status: Option<ExitStatus>,
    profile: LiveProfile,
    measured: Option<Measured>,
}

impl Finished {
    pub(crate) fn profile(self) -> Result<Loaded, Error> {
        let Measured { event, warnings, if_empty } = self.measured.ok_or(Errno::ESRCH)?;
        let why = warnings.first().map_or(if_empty, String::as_str).to_owned();
        self.profile.finish(event, warnings).map_err(|_| Error::NoSamples(why))
    }
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(meter: Box<dyn Meter>, signals: &'a Signals) -> Tracer<'a> {
        let (sampler, threads, root) = Default::default();
        Tracer { meter: Some(meter), signals, sampler, threads, root }
    }

    /// Traces our own child, which is sampled once it has begun its program.
    pub(crate) fn adopt(&mut self, pid: u32) -> Result<(), Error> {
        let thread = Thread { pid, tid: pid };
        thread.seize().map_err(|error| refusal(pid, error, true))?;
        self.threads.insert(pid, Traced { thread, followed: None });
        self.root = Root { pid, is_command: true, ..Root::default() };
        Ok(())
    }

    /// A child that fails to exec is left for `spawn` to reap, which insists on that.
    pub(crate) fn await_exec(&mut self) {
        let pid = self.root.pid;
        while thread::will_stop(pid)
            && let Ok(Some((_, change))) = thread::next_change(Some(pid))
        {
            self.on_change(pid, change);
            if change == Change::Exec {
                return;
            }
        }
        self.threads.clear();
    }

    pub(crate) fn attach(&mut self, pid: u32) -> Result<(), Error> {
        let given = Thread::find(pid).ok_or(Error::NoProcess(pid))?;
        self.root.pid = given.pid;
        // The tables are read now, so that no thread has to wait for that.
        self.sampler.runtime(given);
        given.seize().map_err(|error| refusal(pid, error, false))?;
        let mut new = vec![given];
        while !new.is_empty() {
            new.drain(..).for_each(|thread| self.start(thread));
            // One that fails is gone, or was made by a traced thread and will report itself.
            let unseen = proc::threads_of(given.pid)
                .into_iter()
                .filter(|t| !self.threads.contains_key(&t.tid));
            new.extend(unseen.filter(|thread| thread.seize().is_ok()));
        }
        Ok(())
    }

    fn start(&mut self, thread: Thread) {
        self.threads.insert(thread.tid, Traced { thread, followed: None });
        // Each thread takes a few files. By now the command has inherited the old limit.
        if self.threads.len() == 1
            && let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE)
        {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        self.meter.iter_mut().for_each(|meter| meter.start(thread, &mut self.sampler));
    }

    fn forget(&mut self, tid: u32) {
        if let Some(Traced { thread, .. }) = self.threads.remove(&tid) {
            self.meter.iter_mut().for_each(|meter| meter.forget(thread));
            self.sampler.forget(thread);
        }
    }

    pub(crate) fn run(mut self, duration: Option<Duration>) -> Finished {
        let mut end = duration.and_then(|duration| Instant::now().checked_add(duration));
        let (mut next_tick, mut measured) = (Instant::now(), None);
        while !self.threads.is_empty() && self.take_changes() {
            let now = Instant::now();
            if self.meter.is_some()
                && (self.root.status.is_some() || end.is_some_and(|end| now >= end))
            {
                measured = self.meter.take().map(|meter| meter.finish());
                end = Some(now + LAST_STOPS);
            }
            match &mut self.meter {
                Some(meter) if now >= next_tick => next_tick = (next_tick + meter.tick()).max(now),
                Some(_) => {}
                None if end.is_some_and(|end| now >= end) => break,
                None => next_tick = now + LAST_STOPS,
            }
            self.root.stand_in(now);
            let wake = end.map_or(next_tick, |end| end.min(next_tick)).min(now + SAME_SENDING);
            match self.signals.wait(Some(wake.saturating_duration_since(now))) {
                Ok(Some(sent)) if self.root.is_command => self.root.hear(sent, Instant::now()),
                Ok(Some(sent)) if sent.asks_to_end() && self.meter.is_some() => end = Some(now),
                _ => {}
            }
        }
        let measured = measured.or_else(|| self.meter.take().map(|meter| meter.finish()));
        Finished { status: self.root.status, profile: self.sampler.into_profile(), measured }
    }

    /// Deals with the threads that are waiting for us, and says whether any are left to trace.
    fn take_changes(&mut self) -> bool {
        // A bound, or busy threads would keep us from our own timers and signals.
        for _ in 0..=self.threads.len() {
            match thread::next_change(None) {
                Ok(Some((tid, change))) => self.on_change(tid, change),
                Ok(None) => break,
                Err(_) => return false,
            }
        }
        self.sampler.file();
        !self.threads.is_empty()
    }

    fn on_change(&mut self, tid: u32, change: Change) {
        if let Change::Ended(status) = change {
            self.root.status = self.root.status.or((tid == self.root.pid).then_some(status));
            return self.forget(tid);
        }
        let known = self.threads.get(&tid).map(|traced| traced.thread);
        let thread = known.or_else(|| Thread::find(tid)).unwrap_or(Thread { pid: tid, tid });
        if change == Change::Exec {
            thread.former_id().into_iter().chain([tid]).for_each(|tid| self.forget(tid));
        }
        if change == Change::Exec || known.is_none() {
            self.start(thread);
        }
        let is_event = change == Change::Signal(event::SIGNAL) && thread.is_signal_for_file();
        let signal = match change {
            Change::Signal(signal) if !is_event => signal,
            _ => 0,
        };
        if thread.pid == self.root.pid {
            self.root.observe(change, signal);
        }
        if change == Change::Paused {
            return thread.stay_paused();
        }
        let is_ordinary =
            matches!(change, Change::Signal(_) | Change::Interrupted | Change::Syscall);
        let Some(registers) = is_ordinary.then(|| thread.registers()).flatten() else {
            return thread.resume(signal, false);
        };
        let follows = self.on_stop(thread, change, is_event, registers);
        let is_also_its_own = is_event && syscalls::has_raised(thread, event::SIGNAL, &registers);
        thread.resume(if is_also_its_own { event::SIGNAL } else { signal }, follows);
    }

    /// Samples and mends. Says whether the thread is in a call that we follow.
    fn on_stop(
        &mut self,
        thread: Thread,
        change: Change,
        is_event: bool,
        registers: Registers,
    ) -> bool {
        let Some(traced) = self.threads.get_mut(&thread.tid) else { return false };
        let mut cause = is_event
            .then_some(Cause::Event)
            .or((change == Change::Interrupted).then_some(Cause::Interrupt));
        let was_muted = traced.followed == Some(Followed::Read);
        if change == Change::Syscall {
            traced.followed.take_if(|followed| followed.is_over(&registers));
        } else {
            syscalls::mend(thread, registers, cause.is_some(), &mut traced.followed);
        }
        let is_muted = traced.followed == Some(Followed::Read);
        if let Some(meter) = &mut self.meter {
            if is_muted != was_muted {
                meter.set_muted(thread, is_muted);
                cause = cause.or(Some(Cause::Unmuted));
            }
            cause
                .into_iter()
                .for_each(|cause| meter.on_stop(thread, cause, &registers, &mut self.sampler));
        }
        traced.followed.is_some()
    }
}

impl Root {
    fn observe(&mut self, change: Change, signal: i32) {
        self.is_paused = change == Change::Paused;
        if signal != 0 {
            self.last_signal = Some((signal, Instant::now()));
            self.to_pass_on.retain(|&(sent, _)| sent as i32 != signal);
        }
    }

    fn hear(&mut self, sent: Sent, now: Instant) {
        let has_it = |&(signal, at): &(i32, Instant)| {
            signal == sent.signal as i32 && now - at < SAME_SENDING
        };
        if !sent.is_from_terminal && !self.last_signal.as_ref().is_some_and(has_it) {
            self.to_pass_on.push((sent.signal, now));
        }
        self.asked_to_pause = self.asked_to_pause.or(sent.asks_to_pause().then_some(now));
    }

    /// Passes on what was sent to us alone, and pauses with the command so that the shell goes on.
    fn stand_in(&mut self, now: Instant) {
        for (sent, _) in self.to_pass_on.extract_if(.., |&mut (_, at)| now - at >= SAME_SENDING) {
            if self.status.is_none() {
                let _ = signal::kill(Pid::from_raw(self.pid as i32), sent);
            }
        }
        if self.is_paused && self.asked_to_pause.take().is_some() {
            let _ = signal::raise(Signal::SIGSTOP);
            let _ = signal::kill(Pid::from_raw(self.pid as i32), Signal::SIGCONT);
        }
    }
}

fn refusal(pid: u32, error: Errno, is_child: bool) -> Error {
    let tracer = proc::status(pid, "TracerPid").filter(|tracer| tracer != "0");
    let scope = proc::setting("yama/ptrace_scope").filter(|&scope| scope > i32::from(is_child));
    let is_ours = std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok();
    let has_ended = proc::status(pid, "State").is_none_or(|state| state.starts_with('Z'));
    let why = match (tracer, scope) {
        _ if has_ended => return Error::NoProcess(pid),
        _ if pid == std::process::id() => "it is the recorder itself; give another".into(),
        (Some(tracer), _) => {
            format!("process {tracer} traces it already; end that debugger or recorder first")
        }
        _ if !is_ours => "it is another user's; record as that user or as root".into(),
        (_, Some(scope)) => format!(
            "kernel.yama.ptrace_scope is {scope}; run `sudo sysctl kernel.yama.ptrace_scope=0`"
        ),
        _ => format!("{}; in a container, add `--cap-add SYS_PTRACE`", error.desc()),
    };
    Error::Trace(pid, why)
}
