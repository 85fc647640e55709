//! The tracer's main loop, and what it leaves when the recording is over.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant, SystemTime};

use events::Summary;
use nix::errno::Errno;
use profile::{Exit, Run};
use stacks::Loaded;

use super::detach;
use super::root_process::DUPLICATE_WINDOW;
use super::thread::Thread;
use super::tracer::Tracer;
use crate::clock;
use crate::error::Error;
use crate::measure::meter::Measured;
use crate::sampler::Sampler;
use crate::warnings::Warnings;

/// How long the stops that are on their way may take to arrive, once we ask for no more.
const LAST_STOPS: Duration = Duration::from_millis(30);

/// We spin for at most so long without a look at our own signals.
const MAX_SPIN: Duration = Duration::from_millis(20);

pub(crate) struct Finished {
    pub(crate) status: Option<ExitStatus>,
    pub(crate) survivors: Vec<(u32, String)>,
    pub(crate) samples: Samples,
}

/// The samples of a recording. Their frames get names only after the tracer has ended, so that the
/// program need not wait for that.
pub(crate) struct Samples {
    sampler: Sampler,
    measured: Option<Measured>,
    run: Run,
    warnings: Warnings,
}

impl Samples {
    pub(crate) fn into_profile(self) -> Result<Loaded, Error> {
        let Measured { event, warnings, if_empty } = self.measured.ok_or(Errno::ESRCH)?;
        let warnings = [self.warnings.0, warnings.0].concat();
        let why = if warnings.is_empty() { if_empty.into() } else { warnings.join("; ") };
        self.sampler
            .into_profile()
            .finish(vec![event], Summary { run: self.run, warnings, ..Summary::default() })
            .map_err(|_| Error::NoSamples(why))
    }
}

impl Tracer<'_> {
    pub(crate) fn run(mut self, duration: Option<Duration>) -> Finished {
        let (start, clock_at_start) = (SystemTime::now(), clock::now());
        let command_line = std::mem::take(&mut self.root.command_line);
        self.sample(duration.and_then(|duration| Instant::now().checked_add(duration)));
        let elapsed = Duration::from_nanos(clock::now() - clock_at_start);
        let tids: Vec<u32> = self.threads.keys().copied().collect();
        for tid in tids {
            self.count_processor_time(tid);
        }
        let processor_time = self.processor_time.map(|traced| traced + self.unsampled);
        let has_root_ended = !self.has_process(self.root.pid);
        let measured = self.meter.take().map(|meter| meter.finish());
        self.warn_of_unsampled_time();
        let end = Instant::now() + LAST_STOPS;
        while self.take_changes() && Instant::now() < end {
            self.wait_until(end);
        }
        let survivors = if has_root_ended { self.running_processes() } else { Vec::new() };
        // Nothing slow may follow this, since nobody restarts a call that is interrupted from now on.
        self.leave();
        let exit = self.root.status.and_then(|status| {
            status.code().map(Exit::Status).or(status.signal().map(Exit::Signal))
        });
        let run = Run {
            command_line,
            start: Some(start),
            clock_at_start: Some(clock_at_start),
            elapsed: Some(elapsed),
            processor_time,
            exit,
            ..Run::default()
        };
        let samples = Samples { sampler: self.sampler, measured, run, warnings: self.warnings };
        Finished { status: self.root.status, survivors, samples }
    }

    /// Returns when the root process has ended, the time is up, or we are told to stop.
    fn sample(&mut self, end: Option<Instant>) {
        let (mut next_tick, mut next_poll) = (Instant::now(), Instant::now());
        while self.take_changes() {
            let now = Instant::now();
            if now >= next_poll && !self.detached.is_empty() {
                self.poll_detached();
                next_poll = now + detach::POLL_INTERVAL;
            }
            if !self.has_process(self.root.pid) || end.is_some_and(|end| now >= end) {
                return;
            }
            if let Some(meter) = self.meter.as_mut().filter(|_| now >= next_tick) {
                next_tick = (next_tick + meter.tick()).max(now);
            }
            let next_poll = (!self.detached.is_empty()).then_some(next_poll);
            let wake = [end, next_poll].into_iter().flatten().fold(next_tick, Instant::min);
            let wake = self.spin(wake);
            if self.wait_until(wake) {
                return;
            }
        }
    }

    /// Sleeps until a tracee changes, a signal comes or it is time. Says whether we are told to stop.
    pub(super) fn wait_until(&mut self, wake: Instant) -> bool {
        let now = Instant::now();
        self.root.forward_signals(now, self.supervisor);
        let timeout = wake.saturating_duration_since(now).min(DUPLICATE_WINDOW);
        let Ok(Some(sent)) = self.signals.wait(Some(timeout)) else {
            return self.supervisor.has_ended();
        };
        if self.root.is_command {
            self.root.on_own_signal(sent, Instant::now());
        }
        !self.root.is_command && sent.asks_to_end()
    }

    /// Takes stops without sleeping for as long as that pays, and gives the time until which to sleep then.
    fn spin(&mut self, wake: Instant) -> Instant {
        let until = wake.min(Instant::now() + MAX_SPIN);
        loop {
            let now = Instant::now();
            if !self.spin_wait.as_mut().is_some_and(|spin_wait| spin_wait.should_spin(now)) {
                return wake;
            }
            if now >= until {
                return now;
            } else if self.take_change() {
                self.sampler.flush_if_ready();
            } else {
                std::thread::yield_now();
            }
        }
    }

    /// Deals with the threads that are waiting for us, and says whether any are left to follow.
    fn take_changes(&mut self) -> bool {
        self.take_changes_only();
        self.sampler.flush_if_ready();
        self.all_threads().next().is_some()
    }

    pub(super) fn take_changes_only(&mut self) {
        // With no thread to follow, the only change is that of a child which failed to exec.
        if self.all_threads().next().is_none() {
            return;
        }
        // Without a bound, busy threads would keep us from our own timers and signals.
        for _ in 0..=self.threads.len() {
            if !self.take_change() {
                break;
            }
        }
    }

    /// Returns the ids and names of the followed processes that still run, in the order of the ids.
    fn running_processes(&self) -> Vec<(u32, String)> {
        let running = self.all_threads().filter(|thread| !thread.has_ended());
        let pids: std::collections::BTreeSet<u32> = running.map(|thread| thread.pid).collect();
        pids.into_iter().filter_map(|pid| Some((pid, Thread::first(pid).name()?))).collect()
    }
}
