//! The tracer's main loop, and what it leaves when the recording is over.

use std::process::ExitStatus;
use std::time::{Duration, Instant, SystemTime};

use events::Summary;
use profile::{Event, Profile, Run};
use stacks::{Loaded, Options, ProfileBuilder};

use super::detach;
use super::root_process::DUPLICATE_WINDOW;
use super::thread::Thread;
use super::tracer::Tracer;
use crate::clock;
use crate::command::exit_of;
use crate::error::Error;
use crate::measure::meter::{Conclusion, Measured};
use crate::progress::{Request, Requests};

/// How long the stops that are on their way may take to arrive, once we ask for no more.
const LAST_STOPS: Duration = Duration::from_millis(30);

/// The time that a meter has to prepare a last pause, and to find safe points for it.
const MAX_WIND_DOWN: Duration = Duration::from_secs(10);

/// A run that gives no sample is not called idle unless it is longer than this.
const SHORT_RUN: Duration = Duration::from_millis(20);

/// We spin for at most so long without a look at our own signals.
const MAX_SPIN: Duration = Duration::from_millis(20);

pub(crate) struct Finished {
    pub(crate) status: Option<ExitStatus>,
    pub(crate) has_root_ended: bool,
    pub(crate) survivors: Vec<(u32, String)>,
    pub(crate) samples: Samples,
}

/// The samples of a recording. Their frames get names only after the tracer has ended, so that the
/// program need not wait for that.
pub(crate) struct Samples {
    profile: ProfileBuilder,
    events: Vec<Event>,
    run: Run,
    warnings: Vec<String>,
    /// What to say if there are no samples and no warnings.
    if_empty: &'static str,
    conclude: Option<Conclusion>,
}

impl Samples {
    pub(crate) fn into_profile(self) -> Result<Loaded, Error> {
        let Samples { mut profile, events, mut run, warnings, if_empty, conclude } = self;
        if let Some(conclude) = conclude {
            conclude(&mut profile, &mut run);
        }
        let is_idle = events.iter().all(Event::is_processor_clock)
            && run.elapsed > Some(SHORT_RUN)
            && run.processor_time.map(|used| 2 * used) < run.elapsed;
        let error = match warnings.is_empty() {
            true if is_idle => {
                Error::NoSamples("the program was idle, and `record --wall` shows where it waits")
            }
            true => Error::NoSamples(if_empty),
            false => Error::NotMeasured(warnings.clone()),
        };
        let summary = Summary { run, warnings, ..Summary::default() };
        profile.finish(events, summary).map_err(|_| error)
    }

    /// For one of many intervals. Without samples it is a run that cost nothing, and not an error.
    pub(crate) fn into_interval(self) -> Loaded {
        let mut idle = Profile::new(self.events.first().cloned().unwrap_or_default());
        idle.runs.push(self.run.clone());
        let warnings = self.warnings.clone();
        let idle = |_| Loaded { warnings, ..Loaded::finished(idle, &Options::default()) };
        self.into_profile().unwrap_or_else(idle)
    }
}

impl Tracer<'_> {
    pub(crate) fn run(mut self, duration: Option<Duration>, requests: Requests) -> Finished {
        let mut start = (SystemTime::now(), clock::now());
        let end = duration.and_then(|duration| Instant::now().checked_add(duration));
        while let Some(Request::Take(reply)) = self.sample(end, &requests) {
            let (run, events) = (self.take_run(&mut start), self.events());
            let (profile, warnings) = (self.sampler.take(), self.take_warnings());
            let _if_gone = reply.send(Samples {
                profile,
                events,
                run,
                warnings,
                if_empty: "",
                conclude: None,
            });
        }
        let (run, events) = (self.take_run(&mut start), self.events());
        if self.has_process(self.root.pid)
            && !self.supervisor.has_ended()
            && self.meter.as_mut().is_some_and(|meter| meter.wind_down())
        {
            self.sample(Some(Instant::now() + MAX_WIND_DOWN), &requests);
        }
        drop(requests);
        let has_root_ended = !self.has_process(self.root.pid);
        let mut warnings = self.take_warnings();
        let measured = self.meter.take().map(|meter| meter.finish(&mut self.sampler));
        self.release_held();
        self.warn_of_unsampled_time();
        let end = Instant::now() + LAST_STOPS;
        while self.take_changes() && Instant::now() < end {
            self.wait_until(end);
        }
        let survivors = if has_root_ended { self.running_processes() } else { Vec::new() };
        // Nothing slow may follow this, since nobody restarts a call that is interrupted from now on.
        self.leave();
        let exit = self.root.status.and_then(exit_of);
        let Measured { if_empty, conclude } = measured.unwrap_or_default();
        let run = Run { exit, ..run };
        warnings.extend(self.take_warnings());
        let samples =
            Samples { profile: self.sampler.take(), events, run, warnings, if_empty, conclude };
        Finished { status: self.root.status, has_root_ended, survivors, samples }
    }

    fn take_warnings(&mut self) -> Vec<String> {
        let of_meter = self.meter.iter_mut().flat_map(|meter| meter.take_warnings().0);
        self.warnings.0.drain(..).chain(of_meter).collect()
    }

    fn events(&self) -> Vec<Event> {
        self.meter.iter().flat_map(|meter| meter.events()).collect()
    }

    /// The run from `start` until now, which becomes the start of the next one.
    fn take_run(&mut self, start: &mut (SystemTime, u64)) -> Run {
        let (time, clock) = std::mem::replace(start, (SystemTime::now(), clock::now()));
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            self.count_processor_time(tid);
        }
        Run {
            command_line: self.root.command_line.clone(),
            start: Some(time),
            clock_at_start: Some(clock),
            elapsed: Some(Duration::from_nanos(start.1 - clock)),
            processor_time: self.processor_time.take(),
            ..Run::default()
        }
    }

    /// Returns when the root process has ended, the time is up, we are told to stop, or a request comes.
    fn sample(&mut self, end: Option<Instant>, requests: &Requests) -> Option<Request> {
        let (mut next_tick, mut next_poll) = (Instant::now(), Instant::now());
        while self.take_changes() {
            let now = Instant::now();
            if now >= next_poll && !self.detached.is_empty() {
                self.poll_detached();
                next_poll = now + detach::POLL_INTERVAL;
            }
            if !self.has_process(self.root.pid) || end.is_some_and(|end| now >= end) {
                break;
            }
            if let Some(meter) = self.meter.as_mut().filter(|_| now >= next_tick) {
                next_tick = (next_tick + meter.tick(&mut self.sampler)).max(now);
                if meter.is_done() {
                    break;
                }
                self.release_held();
            }
            if let Some(request) = requests.next() {
                return Some(request);
            }
            let next_poll = (!self.detached.is_empty()).then_some(next_poll);
            let wake = [end, next_poll].into_iter().flatten().fold(next_tick, Instant::min);
            let wake = self.spin(wake);
            if self.wait_until(wake) {
                break;
            }
        }
        None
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
