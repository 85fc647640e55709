//! Following threads through their stops, and letting each go on as if it had not stopped.

mod summons;

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustc_hash::FxHashMap;
use stacks::{LiveProfile, Loaded};

use crate::meter::{Cause, Measured, Meter};
use crate::refusal::refusal;
use crate::root::{Root, SAME_SENDING};
use crate::sampler::Sampler;
use crate::signals::Signals;
use crate::syscalls::{self, Followed};
use crate::thread::{self, Change, Registers, Thread};
use crate::vigil::Vigil;
use crate::{Error, event, proc, promptness};

/// How long the stops that are on their way may take to arrive, once we ask for no more.
const LAST_STOPS: Duration = Duration::from_millis(30);

/// We spin for so long without a look at our signals.
const SPIN_SPELL: Duration = Duration::from_millis(20);

pub(crate) struct Tracer<'a> {
    vigil: Vigil,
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
    /// We have interrupted it because of a signal.
    is_summoned: bool,
    /// For so many more stops we follow all of its calls, because of a signal.
    guarded_stops: u32,
}

impl Traced {
    fn new(thread: Thread) -> Traced {
        Traced { thread, followed: None, is_summoned: false, guarded_stops: 0 }
    }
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
        Tracer {
            vigil: Vigil::new(meter.period()),
            meter: Some(meter),
            signals,
            sampler,
            threads,
            root,
        }
    }

    /// Traces our own child, which is sampled once it has begun its program.
    pub(crate) fn adopt(&mut self, pid: u32) -> Result<(), Error> {
        let thread = Thread { pid, tid: pid };
        thread.seize().map_err(|error| refusal(pid, error, true))?;
        self.threads.insert(pid, Traced::new(thread));
        self.root = Root::new(pid, true);
        Ok(())
    }

    /// A child that fails to exec is left for `spawn` to reap, which insists on that.
    pub(crate) fn await_exec(&mut self) {
        let pid = self.root.pid;
        while thread::will_stop(pid)
            && let Ok(Some(change)) = thread::next_change(pid)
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
        self.root = Root::new(given.pid, false);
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
        self.threads.insert(thread.tid, Traced::new(thread));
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
        promptness::request();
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
            let wake = self.spin(wake);
            match self.signals.wait(Some(wake.saturating_duration_since(Instant::now()))) {
                Ok(Some(sent)) if self.root.is_command => self.root.hear(sent, Instant::now()),
                Ok(Some(sent)) if sent.asks_to_end() && self.meter.is_some() => end = Some(now),
                _ => {}
            }
        }
        let measured = measured.or_else(|| self.meter.take().map(|meter| meter.finish()));
        Finished { status: self.root.status, profile: self.sampler.into_profile(), measured }
    }

    /// Takes stops while the vigil lasts, and says when to wake: for the next one, or at `wake`.
    fn spin(&mut self, wake: Instant) -> Instant {
        let until = wake.min(Instant::now() + SPIN_SPELL);
        loop {
            let now = Instant::now();
            let Some(span) = self.vigil.span(now) else { return wake };
            if now < span.start || now >= until {
                return wake.min(span.start);
            }
            match self.next_change() {
                Ok(Some((tid, change))) => {
                    self.on_change(tid, change);
                    self.sampler.file();
                }
                Ok(None) => {
                    if self.vigil.naps() {
                        self.sampler.rehearse();
                    }
                    std::thread::yield_now();
                }
                Err(_) => return now,
            }
        }
    }

    /// Deals with the threads that are waiting for us, and says whether any are left to trace.
    fn take_changes(&mut self) -> bool {
        // A bound, or busy threads would keep us from our own timers and signals.
        for _ in 0..=self.threads.len() {
            match self.next_change() {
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
        self.guard_after(thread, signal);
        if change == Change::Paused {
            return thread.stay_paused();
        }
        let is_ordinary =
            matches!(change, Change::Signal(_) | Change::Interrupted | Change::Syscall);
        let Some(registers) = is_ordinary.then(|| thread.registers()).flatten() else {
            return self.resume(thread, signal, false);
        };
        let follows = self.on_stop(thread, change, is_event, registers);
        let is_also_its_own = is_event && syscalls::has_raised(thread, event::SIGNAL, &registers);
        self.resume(thread, if is_also_its_own { event::SIGNAL } else { signal }, follows);
        if is_event {
            self.vigil.note(tid, Instant::now());
        }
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
        let was_muted = matches!(traced.followed, Some(Followed::Read { .. }));
        if change == Change::Syscall {
            traced.guarded_stops = traced.guarded_stops.saturating_sub(1);
            syscalls::follow(thread, &registers, &mut traced.followed);
        } else {
            syscalls::mend(thread, registers, &mut traced.followed);
        }
        let is_muted = matches!(traced.followed, Some(Followed::Read { .. }));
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
