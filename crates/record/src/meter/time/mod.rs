//! Sampling by processor time.
//!
//! A perf event ticks with the thread's own clock, and is used as far as the system allows. For
//! the rest we probe: on our own clock, we interrupt the threads that are running.

mod habit;
mod loose;

use std::time::Duration;

use habit::Habit;
use rustc_hash::FxHashMap;
use stacks::Charge;

use super::{Cause, Measured, Meter};
use crate::event::{Entry, Event, Log, SIGNAL, Scope, Trigger};
use crate::proc::{Schedule, Usage};
use crate::sampler::Sampler;
use crate::thread::{Registers, Thread, syscall};
use crate::{Settings, memory};

/// A thread that needs no probes, or has been idle for `IDLE_AFTER` ticks, is looked at once in this many.
const SLOW_TICKS: u64 = 8;
const IDLE_AFTER: u64 = 500;
/// Where probes only serve kernel time, the less of that there is, the fewer are made: down to one
/// in this many ticks. Each then weighs as much more.
const MAX_STRIDE: u64 = 4;
/// The same while a thread is loose, and probes are most of our cost.
const MAX_LOOSE_STRIDE: u64 = 32;
/// Nanoseconds. Stops that come further apart cost too little for a thread to go loose.
const LONGEST_LOOSE_PERIOD: u64 = 5_000_000;
/// Fewer probes may add this much to the variance of a profile.
const ADDED_VARIANCE: f64 = 0.25;
/// About so many nanoseconds of a thread's time in the kernel go into each of our stops.
const STOP_COST: f64 = 15_000.0;
/// So many spans in a row without a sample mean that our signal does not arrive.
const SILENCES: u32 = 2;
/// How often we ask whether a thread still blocks it.
const BLOCKED_TICKS: u64 = 64;
/// The processor sets this flag when an instruction faults, and when it breaks off a `rep`.
const RESUME_FLAG: u64 = 1 << 16;
const REP_PREFIX: u8 = 0xF3;

pub(crate) struct Time {
    /// Nanoseconds.
    period: u64,
    may_loosen: bool,
    threads: FxHashMap<Thread, Clock>,
    ticks: u64,
    /// The ticks from our last look at the threads to the next.
    stride: u64,
    /// Of all threads together.
    habit: Habit,
    failure: Option<std::io::Error>,
    probes: Vec<Thread>,
}

/// How much of a thread's time an event samples.
enum Coverage {
    All(Event, Log),
    User(Event),
    None,
}

impl Coverage {
    fn best(thread: Thread, period: u64) -> Coverage {
        // A first period of any length gives a short-lived thread its due chance.
        let first = fastrand::u64(1..=period);
        Coverage::all(thread, first)
            .or_else(|| Coverage::user(thread, first))
            .unwrap_or(Coverage::None)
    }

    fn all(thread: Thread, period: u64) -> Option<Coverage> {
        let event = Event::open(thread, Trigger::Clock, Scope::UserAndKernel, period).ok()?;
        event.log(1).ok().map(|log| Coverage::All(event, log))
    }

    fn user(thread: Thread, period: u64) -> Option<Coverage> {
        Event::open(thread, Trigger::Clock, Scope::User, period).ok().map(Coverage::User)
    }
}

struct Clock {
    coverage: Coverage,
    has_fired: bool,
    is_muted: bool,
    schedule: Schedule,
    /// Up to where its time is in the profile.
    sampled: u64,
    /// As of our last look.
    usage: Usage,
    was_runnable: bool,
    /// The last ticks at which it had run, and at which its event stopped it.
    active_at: u64,
    heard_at: u64,
    probe: Option<Probe>,
    habit: Habit,
    /// What is not yet part of that.
    latest: Habit,
    is_loose: bool,
    /// Its event left out the kernel only for it to go loose.
    is_narrowed: bool,
    /// It has no event because it blocks our signal.
    is_blocking: bool,
    /// How many spans in a row it has run without a sample, which our signal may be to blame for.
    silences: u32,
}

#[derive(Clone, Copy)]
struct Probe {
    tick: u64,
    /// How many ticks it stands for.
    stride: u64,
    /// It has slept lately, so it may be runnable without having run since.
    may_have_woken: bool,
}

impl Time {
    pub(super) fn new(settings: Settings) -> Time {
        let period = 1_000_000_000 / u64::from(settings.frequency);
        let may_loosen = settings.may_inject && period <= LONGEST_LOOSE_PERIOD;
        let (threads, habit, failure, probes) = Default::default();
        Time { period, may_loosen, threads, ticks: 0, stride: 1, habit, failure, probes }
    }

    fn next_stride(&self) -> u64 {
        let for_kernel = 1 + (ADDED_VARIANCE / self.habit.kernel_share()).round() as u64;
        let is_any_loose = self.threads.values().any(|clock| clock.is_loose);
        let needed = |clock: &Clock| match clock.coverage {
            Coverage::None => 1,
            _ if is_any_loose => for_kernel.clamp(1, MAX_LOOSE_STRIDE),
            Coverage::All(..) => SLOW_TICKS,
            Coverage::User(_) => for_kernel.clamp(1, MAX_STRIDE),
        };
        self.threads.values().map(needed).min().unwrap_or(SLOW_TICKS)
    }
}

impl Meter for Time {
    fn start(&mut self, thread: Thread, _: &mut Sampler) {
        let schedule = match Schedule::open(thread) {
            Ok(schedule) => schedule,
            Err(_) if !thread.file("stat").exists() => return,
            Err(error) => return self.failure = Some(error),
        };
        let usage = schedule.usage().unwrap_or_default();
        let clock = Clock {
            coverage: Coverage::best(thread, self.period),
            has_fired: false,
            is_muted: false,
            schedule,
            sampled: usage.nanoseconds,
            usage,
            was_runnable: true,
            active_at: self.ticks,
            heard_at: self.ticks,
            probe: None,
            habit: Habit::default(),
            latest: Habit::default(),
            is_loose: false,
            is_narrowed: false,
            is_blocking: false,
            silences: 0,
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
        let (period, now) = (self.period, self.ticks);
        if let Cause::Relieved(busy) = cause {
            let ticks = (busy.as_nanos() as u64 + fastrand::u64(..period)) / period;
            let stack = (ticks > 0).then(|| sampler.stack(thread, registers)).flatten();
            return stack
                .into_iter()
                .for_each(|stack| stack.charge(Charge::Kernel, ticks * period, ticks));
        }
        let Some(clock) = self.threads.get_mut(&thread) else { return };
        let probe = clock.probe.take();
        let mut charges =
            clock.fired(cause, registers, period).map(|ticks| (ticks * period, ticks));
        if cause == Cause::Event {
            (clock.heard_at, clock.silences) = (now, 0);
        }
        if cause != Cause::Event && !matches!(clock.coverage, Coverage::All(..)) {
            let probe = probe.or((cause == Cause::Unmuted).then_some(Probe {
                tick: 0,
                stride: 1,
                may_have_woken: false,
            }));
            let in_kernel = is_in_kernel(thread, registers);
            let weight =
                probe.map_or(0, |probe| clock.probed(probe, registers, in_kernel, period, now));
            charges[usize::from(in_kernel)] = (weight, weight.min(1));
            clock.widen(thread, period);
        }
        let weight = charges[0].0 + charges[1].0;
        clock.sampled += weight;
        clock.latest.used -= STOP_COST / period as f64;
        clock.latest.in_user_space += charges[0].0 as f64 / period as f64;
        if weight > 0
            && let Some(stack) = sampler.stack(thread, registers)
        {
            stack.charge(Charge::Own, charges[0].0, charges[0].1);
            stack.charge(Charge::Kernel, charges[1].0, charges[1].1);
        }
    }

    fn set_muted(&mut self, thread: Thread, is_muted: bool) {
        if let Some(clock) = self.threads.get_mut(&thread) {
            clock.is_muted = is_muted;
            if let Coverage::All(event, _) = &clock.coverage {
                event.set_muted(is_muted);
            }
        }
    }

    fn period(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.period))
    }

    fn tick(&mut self) -> Duration {
        let is_probed = |clock: &Clock| !matches!(clock.coverage, Coverage::All(..));
        self.ticks += self.stride;
        for (&thread, clock) in &mut self.threads {
            let is_slow_turn = (self.ticks + u64::from(thread.tid)) % SLOW_TICKS < self.stride;
            if !clock.is_muted
                && (is_slow_turn || is_probed(clock) && self.ticks - clock.active_at < IDLE_AFTER)
                && clock.look(thread, self.ticks, self.stride, self.period, &mut self.habit)
            {
                self.probes.push(thread);
            }
        }
        self.stride = self.next_stride();
        // The jitter keeps probes out of step with the program, and with its events.
        Duration::from_nanos(self.stride * fastrand::u64(self.period / 2..=self.period * 3 / 2))
    }

    fn take_probes(&mut self) -> Vec<Thread> {
        std::mem::take(&mut self.probes)
    }

    fn as_time(&mut self) -> Option<&mut Time> {
        Some(self)
    }

    fn finish(self: Box<Self>) -> Measured {
        let warning = self.failure.map(|error| {
            format!("some threads were not sampled: {error}; raise the limit on open files with `ulimit -n`")
        });
        Measured {
            event: profile::Event::new("cpu-clock", true),
            warnings: warning.into_iter().collect(),
            if_empty: "let the program work for longer, or raise the rate with -F",
        }
    }
}

impl Clock {
    /// How often its event has fired since the last stop, in user space and in the kernel.
    fn fired(&mut self, cause: Cause, registers: &Registers, period: u64) -> [u64; 2] {
        let mut ticks = [0; 2];
        let event = match (&self.coverage, cause) {
            (Coverage::All(event, log), Cause::Event | Cause::Unmuted) => {
                log.drain(|entry| match entry {
                    Entry::Fired { in_kernel } => ticks[usize::from(in_kernel)] += 1,
                    Entry::Lost(count) => ticks[1] += count,
                    _ => {}
                });
                event
            }
            (Coverage::User(event), Cause::Event) => {
                ticks[0] = 1;
                event
            }
            _ => return ticks,
        };
        if !std::mem::replace(&mut self.has_fired, true) {
            event.set_period(period);
            ticks = ticks.map(|count| count.min(1));
        }
        // The signal was blocked until this call, and those ticks were somewhere else.
        if syscall(registers).is_some() && std::mem::take(&mut ticks[0]) > 0 {
            self.habit = Habit::default();
        }
        ticks
    }

    /// The weight of a stop that we asked for.
    fn probed(
        &self,
        probe: Probe,
        registers: &Registers,
        in_kernel: bool,
        period: u64,
        now: u64,
    ) -> u64 {
        let Some(usage) = self.schedule.usage() else { return 0 };
        let has_waited = usage.turns != self.usage.turns;
        let arrears = usage.nanoseconds.saturating_sub(self.sampled);
        match self.coverage {
            // It stands where it slept, which is not where its time went.
            _ if probe.may_have_woken && has_waited && syscall(registers).is_some() => 0,
            Coverage::None if arrears >= period / 2 => arrears,
            // A long call takes several of our ticks to return.
            Coverage::User(_)
                if in_kernel
                    && usage.nanoseconds + max_arrears(probe.stride) * period > self.sampled =>
            {
                (period * (now - probe.tick)).min(arrears).max(period * probe.stride)
            }
            _ => 0,
        }
    }

    /// For a thread that has run. While it blocks our signal, probes take the place of its event.
    fn check_signal(&mut self, thread: Thread, usage: Usage, now: u64, period: u64) {
        let (unheard, has_event) = (now - self.heard_at, !matches!(self.coverage, Coverage::None));
        if has_event && unheard > SLOW_TICKS && usage.nanoseconds > self.sampled + 2 * period {
            self.heard_at = now;
            // Our handler blocks the signal too, and so does the C library for a moment.
            self.silences += u32::from(self.is_loose || thread.blocks(SIGNAL));
            if !self.is_loose && self.silences >= SILENCES {
                (self.coverage, self.is_blocking) = (Coverage::None, true);
            }
        } else if self.is_blocking && unheard > BLOCKED_TICKS {
            self.heard_at = now;
            if !thread.blocks(SIGNAL) {
                self.coverage = Coverage::best(thread, period);
                (self.is_blocking, self.has_fired, self.silences) = (false, false, 0);
            }
        }
    }

    fn note_use(&mut self, periods: f64, of_all: &mut Habit) {
        // A loose thread's samples are taken from its box only after the look.
        let (now, later) = if self.is_loose { (0.0, periods) } else { (periods, 0.0) };
        self.latest.used += now;
        let latest = std::mem::replace(&mut self.latest, Habit { used: later, in_user_space: 0.0 });
        self.habit.follow(latest);
        of_all.follow(latest);
    }

    /// Says whether to interrupt the thread.
    fn look(
        &mut self,
        thread: Thread,
        now: u64,
        stride: u64,
        period: u64,
        of_all: &mut Habit,
    ) -> bool {
        let Some(usage) = self.schedule.usage() else { return false };
        let before = self.usage;
        if usage.nanoseconds != before.nanoseconds {
            self.active_at = now;
            self.check_signal(thread, usage, now, period);
        }
        // Any stop cancels an interrupt, and not every stop comes to us.
        if let Some(probe) = self.probe {
            return now - probe.tick > 1;
        }
        self.usage = usage;
        self.note_use(
            usage.nanoseconds.saturating_sub(before.nanoseconds) as f64 / period as f64,
            of_all,
        );
        if !matches!(self.coverage, Coverage::None) {
            self.sampled =
                self.sampled.max(usage.nanoseconds.saturating_sub(max_arrears(stride) * period));
        }
        if !matches!(self.coverage, Coverage::All(..)) {
            let is_runnable = self.schedule.is_runnable();
            // Our own stops and looks account for so many turns.
            let our_turns = 2 + if self.is_loose { 0 } else { 2 * stride };
            let may_have_woken = !self.was_runnable || usage.turns > before.turns + our_turns;
            self.was_runnable = is_runnable;
            self.probe = is_runnable.then_some(Probe { tick: now, stride, may_have_woken });
        }
        self.probe.is_some()
    }
}

/// How many periods of unsampled time a thread carries along, where its event samples user space.
fn max_arrears(stride: u64) -> u64 {
    4 * stride.max(MAX_STRIDE)
}

/// Whether the thread was in a system call or a page fault when it was told to stop.
fn is_in_kernel(thread: Thread, registers: &Registers) -> bool {
    let is_repeating =
        || memory::word(thread, registers.rip).is_some_and(|code| code as u8 == REP_PREFIX);
    syscall(registers).is_some() || registers.eflags & RESUME_FLAG != 0 && !is_repeating()
}
