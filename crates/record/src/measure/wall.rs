//! Sampling every thread by the clock, beside its processor time.
//!
//! At each tick a sleeping thread is charged where it lies. A running one is not stopped for this:
//! its time goes to the next stack that its processor time gives us.

use std::time::{Duration, Instant};

use profile::{Event, Wait};
use rustc_hash::FxHashMap;

use super::meter::{Cause, Measured, Meter};
use super::time::Time;
use crate::asleep::{self, Asleep, Found};
use crate::clock;
use crate::proc::{SchedStat, SleepingCall, Usage};
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::{Charge, Sampler};
use crate::warnings::Warnings;

/// The index of `wall` among the meter's events.
const WALL: u32 = 1;
/// A thread that has slept for long is polled at intervals of this many nanoseconds for each thread
/// that there is, which bounds our work. With few threads that is still every tick.
const POLL_SPACING: u64 = 250_000;
/// The interval is also at most this part of how long the thread has slept.
const POLLS_PER_SLEEP: u64 = 16;
/// Running time without a sample is sampling error up to so many periods, and beyond that unknown.
const SAMPLING_ERROR: u64 = 4;
/// We keep time for at most this many calls of a thread whose stacks we have yet to read.
const MAX_UNREAD: usize = 64;

pub(super) struct Wall {
    time: Time,
    time_is_due: Instant,
    period: u64,
    ticked_at: Option<u64>,
    threads: FxHashMap<Thread, Watched>,
}

/// All times are in nanoseconds.
struct Watched {
    schedstat: SchedStat,
    usage: Option<Usage>,
    polled_at: u64,
    next_poll: u64,
    /// Its present wait, and when we first saw that.
    asleep: Option<(Box<Asleep>, u64)>,
    /// The time for which it was runnable, less what its samples have been charged.
    running: i64,
    /// The part of that time in which it waited for a processor.
    queued: u64,
    /// The time in waits that were too short to read. It goes to the next one that is alike.
    unread: Vec<(SleepingCall, u64)>,
}

impl Wall {
    pub(super) fn new(frequency: u32) -> Wall {
        Wall {
            time: Time::new(frequency),
            time_is_due: Instant::now(),
            period: 1_000_000_000 / u64::from(frequency),
            ticked_at: None,
            threads: FxHashMap::default(),
        }
    }
}

impl Meter for Wall {
    fn events(&self) -> Vec<Event> {
        [self.time.events(), vec![Event::wall()]].concat()
    }

    fn start(&mut self, thread: Thread, sampler: &mut Sampler) {
        self.time.start(thread, sampler);
        if !self.threads.contains_key(&thread)
            && let Ok(schedstat) = SchedStat::open(thread)
        {
            self.threads.insert(thread, Watched::new(schedstat));
        }
    }

    /// A thread that we detach from is asleep, so we go on polling it. Polls also find its end.
    fn forget(&mut self, thread: Thread) {
        self.time.forget(thread);
        self.threads.entry(thread).and_modify(|watched| watched.next_poll = 0);
    }

    fn forget_process(&mut self, pid: u32, sampler: &mut Sampler) {
        for (thread, watched) in self.threads.extract_if(|thread, _| thread.pid == pid) {
            watched.charge_rest(thread, self.period, sampler);
        }
    }

    fn on_stop(
        &mut self,
        thread: Thread,
        cause: Cause,
        registers: &Registers,
        sampler: &mut Sampler,
    ) {
        let sampled = self.time.sample(thread, cause, registers, sampler);
        let Some(watched) = self.threads.get_mut(&thread) else { return };
        watched.next_poll = 0;
        let Some((stack, [own, kernel])) = sampled else { return };
        // A skipped stack's own time is spent too, since the deep ones that are taken weigh more for it.
        let Some(stack) = stack else { return watched.running -= (own + kernel) as i64 };
        // Charging ahead leaves nothing over for a thread that ends before its next sample.
        let beyond = u64::try_from(watched.running).unwrap_or(0).saturating_sub(own + kernel);
        let queued = watched.queued.min(beyond);
        watched.queued -= queued;
        watched.running -= (own + kernel + beyond) as i64;
        // The rest has been kept for this stack alone.
        let [beyond, queued] = [beyond, queued].map(|time| time / stack.factor());
        let [own, kernel] =
            if own > 0 { [own + beyond - queued, kernel] } else { [0, kernel + beyond - queued] };
        let charges =
            [(Charge::Own, own), (Charge::Kernel, kernel), (Charge::Wait(Wait::Processor), queued)];
        for (charge, weight) in charges {
            stack.charge_to(WALL, charge, weight, weight.min(1));
        }
    }

    fn set_muted(&mut self, thread: Thread, is_muted: bool) {
        self.time.set_muted(thread, is_muted);
    }

    fn stops_in_bursts(&self) -> bool {
        false
    }

    fn tick(&mut self, sampler: &mut Sampler) -> Duration {
        let (now, period) = (clock::now(), self.period);
        if self.ticked_at.is_none() {
            // The time that attaching took is before the run.
            self.threads.values_mut().for_each(|watched| watched.polled_at = now);
        }
        let tick = now - self.ticked_at.replace(now).unwrap_or(now);
        let spacing = POLL_SPACING * self.threads.len() as u64;
        let has_ended = |&thread: &Thread, watched: &mut Watched| {
            now >= watched.next_poll && !watched.poll(thread, now, tick, spacing, sampler)
        };
        for (thread, watched) in Vec::from_iter(self.threads.extract_if(has_ended)) {
            watched.charge_rest(thread, period, sampler);
        }
        // Probes come after the polls, which would otherwise see threads that our interrupt woke.
        let now = Instant::now();
        if now >= self.time_is_due {
            self.time_is_due = (self.time_is_due + self.time.tick(sampler)).max(now);
        }
        let next = Duration::from_nanos(fastrand::u64(period / 2..=period * 3 / 2));
        next.min(self.time_is_due.saturating_duration_since(now))
    }

    fn take_warnings(&mut self) -> Warnings {
        self.time.take_warnings()
    }

    fn finish(mut self: Box<Self>, sampler: &mut Sampler) -> Measured {
        let now = clock::now();
        for (thread, mut watched) in self.threads.drain() {
            watched.poll(thread, now, now - self.ticked_at.unwrap_or(now), 0, sampler);
            watched.charge_rest(thread, self.period, sampler);
        }
        Box::new(self.time).finish(sampler)
    }
}

impl Watched {
    fn new(schedstat: SchedStat) -> Watched {
        Watched {
            usage: schedstat.usage(),
            schedstat,
            polled_at: clock::now(),
            next_poll: 0,
            asleep: None,
            running: 0,
            queued: 0,
            unread: Vec::new(),
        }
    }

    /// Charges the time since the last poll, and says whether the thread is still there.
    fn poll(
        &mut self,
        thread: Thread,
        now: u64,
        tick: u64,
        spacing: u64,
        sampler: &mut Sampler,
    ) -> bool {
        let mut elapsed = now.saturating_sub(std::mem::replace(&mut self.polled_at, now));
        let usage = self.schedstat.usage();
        let before = std::mem::replace(&mut self.usage, usage);
        if let Some((asleep, since)) = &self.asleep {
            // A wait that has ended may have done so at any of the ticks that we skipped.
            let is_same = usage == Some(asleep.usage);
            let weight = if is_same { elapsed } else { elapsed.saturating_sub(tick) / 2 };
            elapsed -= weight;
            sampler.add_wait(WALL, thread, Some(&asleep.stack), Some(asleep.wait), weight);
            if is_same {
                self.next_poll = now + spacing.min((now - since) / POLLS_PER_SLEEP);
                return true;
            }
        }
        // The wait for a processor at the end of a sleep has been charged to that sleep.
        if let (None, Some(before), Some(usage)) = (self.asleep.take(), before, usage) {
            self.queued += usage.queued.saturating_sub(before.queued);
        }
        match asleep::look_at(thread, &self.schedstat, sampler) {
            Found::Running => self.running += elapsed as i64,
            Found::Asleep(asleep) => {
                let unread = self.unread.extract_if(.., |(call, _)| call.is_like(&asleep.call));
                let weight = elapsed + unread.map(|(_, time)| time).sum::<u64>();
                sampler.add_wait(WALL, thread, Some(&asleep.stack), Some(asleep.wait), weight);
                self.asleep = Some((asleep, now));
            }
            Found::Unread(call) => match self.unread.iter().position(|(it, _)| it.is_like(&call)) {
                Some(index) => self.unread[index].1 += elapsed,
                None if self.unread.len() < MAX_UNREAD => self.unread.push((call, elapsed)),
                None => sampler.add_wait(WALL, thread, None, Some(call.wait()), elapsed),
            },
            Found::Ended => return false,
        }
        self.queued = self.queued.min(u64::try_from(self.running).unwrap_or(0));
        true
    }

    /// Charges the time that no stack was found for.
    fn charge_rest(self, thread: Thread, period: u64, sampler: &mut Sampler) {
        for (call, time) in self.unread {
            sampler.add_wait(WALL, thread, None, Some(call.wait()), time);
        }
        let running = u64::try_from(self.running).unwrap_or(0);
        if running > SAMPLING_ERROR * period {
            sampler.add_wait(WALL, thread, None, Some(Wait::Processor), self.queued.min(running));
            sampler.add_wait(WALL, thread, None, None, running.saturating_sub(self.queued));
        }
    }
}
