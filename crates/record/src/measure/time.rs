//! Sampling by processor time.
//!
//! A perf event ticks with the thread's own clock, and is used as far as the system allows. For
//! the rest we probe: on our own clock, we interrupt the threads that are running.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::meter::{Cause, Measured, Meter};
use crate::perf_event::{Entry, Event, LoggedEvent, Scope, Trigger};
use crate::proc::{SchedStat, Usage};
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::{EVENT_SIGNAL, Thread};
use crate::sampler::{Charge, Sample, Sampler};
use crate::warnings::Warnings;

/// A thread that needs no probes, or is idle, is polled once in this many ticks.
const SLOW_TICKS: u64 = 8;
/// A thread counts as idle after this many ticks without running.
const IDLE_AFTER: u64 = 500;
/// For each so many threads, idle ones are polled that much less often, and count as idle sooner.
const MANY_THREADS: u64 = 64;
/// Where a thread's event samples only user space, at most this many periods of its unsampled time
/// are kept for later probes to account for.
const MAX_UNSAMPLED_PERIODS: u64 = 16;
/// Where probes measure only kernel time, we make fewer of them when there is little of it, down to
/// one in this many ticks. Each probe then weighs as much more.
const MAX_STRIDE: u64 = 4;
/// A thread loses its event if this many checks in a row find it without samples and blocking our
/// signal. One is not enough, because the C library blocks all signals for a moment in `fork` and
/// `pthread_create`.
const MAX_TIMES_BLOCKED: u32 = 2;
/// The ticks between two checks of whether such a thread still blocks the signal.
const BLOCKED_TICKS: u64 = 64;

pub(super) struct Time {
    /// The nanoseconds of processor time between two samples of a thread.
    period: u64,
    threads: FxHashMap<Thread, Clock>,
    ticks: u64,
    /// The ticks from our last poll of the threads to the next.
    stride: u64,
    /// The time that the threads have used, and how much of it was sampled in user space.
    used: u64,
    in_user_space: u64,
    warnings: Warnings,
}

/// How much of a thread's time an event samples.
enum Coverage {
    All(LoggedEvent),
    User(Event),
    None,
}

impl Coverage {
    fn best(thread: Thread, period: u64) -> Coverage {
        // A first period of any length gives a short-lived thread its due chance.
        let open = |scope| Event::open(thread, Trigger::Clock, scope, fastrand::u64(1..=period));
        open(Scope::UserAndKernel)
            .and_then(|event| event.logged(1).map(Coverage::All))
            .or_else(|_| open(Scope::User).map(Coverage::User))
            .unwrap_or(Coverage::None)
    }

    fn set_period(&self, period: u64) {
        match self {
            Coverage::All(event) => event.set_period(period),
            Coverage::User(event) => event.set_period(period),
            Coverage::None => {}
        }
    }
}

struct Clock {
    coverage: Coverage,
    has_fired: bool,
    is_muted: bool,
    schedstat: SchedStat,
    /// The thread's processor time up to which the profile accounts for it.
    sampled: u64,
    /// The scheduler's account of the thread at our last poll.
    usage: Usage,
    was_runnable: bool,
    /// The last ticks at which it had run, and at which its event stopped it.
    active_at: u64,
    signalled_at: u64,
    probe: Option<Probe>,
    /// How many checks in a row have found it running without samples and blocking our signal.
    times_blocked: u32,
}

#[derive(Clone, Copy)]
struct Probe {
    tick: u64,
    /// How many ticks it stands for.
    stride: u64,
    /// The thread has slept lately, so it may be runnable without having run since.
    may_have_woken: bool,
}

impl Time {
    pub(super) fn new(frequency: u32) -> Time {
        let period = 1_000_000_000 / u64::from(frequency);
        let threads = FxHashMap::default();
        Time {
            period,
            threads,
            ticks: 0,
            stride: 1,
            used: 0,
            in_user_space: 0,
            warnings: Warnings::default(),
        }
    }

    /// Takes and charges the stack of a stopped thread, if a sample is due. Gives it, unless it is
    /// a very deep one that is skipped, with its nanoseconds in user space and in the kernel.
    pub(super) fn sample<'a>(
        &mut self,
        thread: Thread,
        cause: Cause,
        registers: &Registers,
        sampler: &'a mut Sampler,
    ) -> Option<(Option<&'a mut Sample>, [u64; 2])> {
        let (period, now) = (self.period, self.ticks);
        let clock = self.threads.get_mut(&thread)?;
        let probe = clock.probe.take();
        let mut charges =
            clock.fired(cause, registers, period).map(|ticks| (ticks * period, ticks));
        if cause == Cause::Event {
            (clock.signalled_at, clock.times_blocked) = (now, 0);
        }
        if cause != Cause::Event && !matches!(clock.coverage, Coverage::All(_)) {
            // Where no probe was sent, tick 0 lets this stop stand for all the unsampled time.
            let probe = probe.or((cause == Cause::MutingChanged).then_some(Probe {
                tick: 0,
                stride: 1,
                may_have_woken: false,
            }));
            let in_kernel = is_in_kernel(thread, registers);
            let weight =
                probe.map_or(0, |probe| clock.probed(probe, registers, in_kernel, period, now));

            charges[usize::from(in_kernel)] = (weight, weight.min(1));
        }
        let weight = charges[0].0 + charges[1].0;
        clock.sampled += weight;
        self.in_user_space += charges[0].0;
        let mut stack = (weight > 0).then(|| sampler.stack(thread, registers))?;
        if let Some(stack) = &mut stack {
            stack.charge(Charge::Own, charges[0].0, charges[0].1);
            stack.charge(Charge::Kernel, charges[1].0, charges[1].1);
        }
        Some((stack, charges.map(|(weight, _)| weight)))
    }

    fn next_stride(&self) -> u64 {
        let in_kernel = self.used.saturating_sub(self.in_user_space).max(1);
        // This root gives the whole profile the least variance for its number of stops.
        let for_kernel = (self.used as f64 / in_kernel as f64).sqrt().round() as u64;
        let needed = |clock: &Clock| match clock.coverage {
            Coverage::All(_) => SLOW_TICKS,
            Coverage::User(_) => for_kernel.clamp(1, MAX_STRIDE),
            Coverage::None => 1,
        };
        self.threads.values().map(needed).min().unwrap_or(SLOW_TICKS)
    }
}

impl Meter for Time {
    fn events(&self) -> Vec<profile::Event> {
        vec![profile::Event::new("cpu-clock", true)]
    }

    fn start(&mut self, thread: Thread, _: &mut Sampler) {
        let schedstat = match SchedStat::open(thread) {
            Ok(schedstat) => schedstat,
            Err(error) => return self.warnings.note_missing_schedstat(thread, &error),
        };
        let usage = schedstat.usage().unwrap_or_default();
        let clock = Clock {
            coverage: Coverage::best(thread, self.period),
            has_fired: false,
            is_muted: false,
            schedstat,
            sampled: usage.nanoseconds,
            usage,
            was_runnable: true,
            active_at: self.ticks,
            signalled_at: self.ticks,
            probe: None,
            times_blocked: 0,
        };
        self.threads.insert(thread, clock);
    }

    fn forget(&mut self, thread: Thread) {
        self.threads.remove(&thread);
    }

    fn on_stop(
        &mut self,
        thread: Thread,
        cause: Cause,
        registers: &Registers,
        sampler: &mut Sampler,
    ) {
        self.sample(thread, cause, registers, sampler);
    }

    fn set_muted(&mut self, thread: Thread, is_muted: bool) {
        if let Some(clock) = self.threads.get_mut(&thread) {
            clock.is_muted = is_muted;
            if let Coverage::All(event) = &clock.coverage {
                event.set_muted(is_muted);
            }
        }
    }

    fn stops_in_bursts(&self) -> bool {
        false
    }

    fn tick(&mut self, _: &mut Sampler) -> Duration {
        let is_probed = |clock: &Clock| !matches!(clock.coverage, Coverage::All(_));
        self.ticks += self.stride;
        let crowding = 1 + self.threads.len() as u64 / MANY_THREADS;
        let idle_after = (IDLE_AFTER / (crowding * crowding)).max(2 * MAX_STRIDE);
        for (&thread, clock) in &mut self.threads {
            let is_active = self.ticks - clock.active_at < idle_after;
            let slow_ticks = if is_active { SLOW_TICKS } else { SLOW_TICKS * crowding };
            let is_slow_turn = (self.ticks + u64::from(thread.tid)) % slow_ticks < self.stride;
            if !clock.is_muted && (is_slow_turn || is_probed(clock) && is_active) {
                let before = clock.usage.nanoseconds;
                clock.poll(thread, self.ticks, self.stride, self.period);
                self.used += clock.usage.nanoseconds.saturating_sub(before);
            }
        }
        self.stride = self.next_stride();
        // The jitter keeps probes out of step with the program, and with its events.
        Duration::from_nanos(self.stride * fastrand::u64(self.period / 2..=self.period * 3 / 2))
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }

    fn finish(self: Box<Self>, _: &mut Sampler) -> Measured {
        Measured {
            if_empty: "let the program work for longer, or raise the rate with -F",
            conclude: None,
        }
    }
}

impl Clock {
    /// How often its event has fired since the last stop, in user space and in the kernel.
    fn fired(&mut self, cause: Cause, registers: &Registers, period: u64) -> [u64; 2] {
        let mut ticks = [0; 2];
        match (&mut self.coverage, cause) {
            (Coverage::All(event), Cause::Event | Cause::MutingChanged) => {
                event.drain(|entry| match entry {
                    Entry::Fired { in_kernel } => ticks[usize::from(in_kernel)] += 1,
                    Entry::Lost(count) => ticks[1] += count,
                    _ => {}
                });
            }
            (Coverage::User(_), Cause::Event) => ticks[0] = 1,
            _ => return ticks,
        }
        if !std::mem::replace(&mut self.has_fired, true) {
            self.coverage.set_period(period);
            ticks = ticks.map(|count| count.min(1));
        }
        // Our signal was blocked until this system call, so the ticks in user space belong to other
        // stacks.
        if registers.syscall().is_some() {
            ticks[0] = 0;
        }
        ticks
    }

    /// Returns the nanoseconds that a probe's stop stands for.
    fn probed(
        &self,
        probe: Probe,
        registers: &Registers,
        in_kernel: bool,
        period: u64,
        now: u64,
    ) -> u64 {
        let Some(usage) = self.schedstat.usage() else { return 0 };
        let has_waited = usage.timeslices != self.usage.timeslices;
        let unsampled = usage.nanoseconds.saturating_sub(self.sampled);
        match self.coverage {
            // The thread is still in the call in which it slept, which is not where its time went.
            _ if probe.may_have_woken && has_waited && registers.syscall().is_some() => 0,
            Coverage::None if unsampled >= period / 2 => unsampled,
            // A long call takes several of our ticks to return.
            Coverage::User(_)
                if in_kernel
                    && usage.nanoseconds + MAX_UNSAMPLED_PERIODS * period > self.sampled =>
            {
                (period * (now - probe.tick)).min(unsampled).max(period * probe.stride)
            }
            _ => 0,
        }
    }

    /// Checks whether a thread that has run blocks our signal. While it does, probes take the place
    /// of its event.
    fn check_signal(&mut self, thread: Thread, usage: Usage, now: u64, period: u64) {
        let (since_signal, has_event) =
            (now - self.signalled_at, !matches!(self.coverage, Coverage::None));
        if has_event && since_signal > SLOW_TICKS && usage.nanoseconds > self.sampled + 2 * period {
            self.signalled_at = now;
            self.times_blocked += u32::from(thread.blocks(EVENT_SIGNAL));
            if self.times_blocked >= MAX_TIMES_BLOCKED {
                self.coverage = Coverage::None;
            }
        } else if self.times_blocked >= MAX_TIMES_BLOCKED && since_signal > BLOCKED_TICKS {
            self.signalled_at = now;
            if !thread.blocks(EVENT_SIGNAL) {
                self.coverage = Coverage::best(thread, period);
                (self.has_fired, self.times_blocked) = (false, 0);
            }
        }
    }

    fn poll(&mut self, thread: Thread, now: u64, stride: u64, period: u64) {
        let Some(usage) = self.schedstat.usage() else { return };
        let before = self.usage;
        if usage.nanoseconds != before.nanoseconds {
            self.active_at = now;
            self.check_signal(thread, usage, now, period);
        }
        // Any stop cancels an interrupt, and not every stop comes to us.
        if let Some(probe) = self.probe {
            if now - probe.tick > 1 && self.schedstat.is_runnable() {
                thread.interrupt();
            }
            return;
        }
        self.usage = usage;
        if !matches!(self.coverage, Coverage::None) {
            self.sampled =
                self.sampled.max(usage.nanoseconds.saturating_sub(MAX_UNSAMPLED_PERIODS * period));
        }
        if !matches!(self.coverage, Coverage::All(_)) {
            let is_runnable = self.schedstat.is_runnable();
            // Our stop and our poll can each cost the thread a timeslice, which makes two a tick.
            // More timeslices show that it slept.
            let may_have_woken =
                !self.was_runnable || usage.timeslices > before.timeslices + 2 + 2 * stride;
            // A thread that has been woken and has yet to run is still inside the call in which it slept.
            let has_run = self.was_runnable || usage.timeslices > before.timeslices;
            self.was_runnable = is_runnable && has_run;
            if is_runnable && has_run {
                self.probe = Some(Probe { tick: now, stride, may_have_woken });
                thread.interrupt();
            }
        }
    }
}

/// Whether the thread was in a system call or a page fault when it was told to stop.
fn is_in_kernel(thread: Thread, registers: &Registers) -> bool {
    registers.syscall().is_some() || registers.has_faulted(thread)
}
