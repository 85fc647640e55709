//! The time of threads that sample themselves.
//!
//! A signal that a handler takes would end a call that is about to block, so their events fire only
//! in user space, and their time in the kernel is left to probes.

use std::os::fd::{AsFd, AsRawFd};

use stacks::Charge;

use super::{Clock, Coverage, SILENCES, Time};
use crate::excerpt::Excerpt;
use crate::sampler::Sampler;
use crate::thread::{Registers, Thread};

/// The shares of time in the kernel under which a thread may go loose, and stay so.
const KERNEL_TO_GO: f64 = 0.2;
const KERNEL_TO_STAY: f64 = 0.35;
const IDLE_TICKS: u64 = 64;

impl Time {
    /// Whether the thread would gain by going loose.
    pub(crate) fn is_steady(&self, thread: Thread) -> bool {
        self.may_loosen && self.keeps_within(thread, KERNEL_TO_GO)
    }

    pub(crate) fn may_stay_loose(&self, thread: Thread) -> bool {
        self.keeps_within(thread, KERNEL_TO_STAY) && self.threads[&thread].silences < SILENCES
    }

    fn keeps_within(&self, thread: Thread, kernel_share: f64) -> bool {
        let clock = self.threads.get(&thread);
        clock.is_some_and(|clock| {
            !matches!(clock.coverage, Coverage::None) && clock.habit.kernel_share() <= kernel_share
        })
    }

    pub(crate) fn is_idle(&self, thread: Thread) -> bool {
        self.threads.get(&thread).is_none_or(|clock| self.ticks - clock.active_at > IDLE_TICKS)
    }

    /// Whether the very thread that we started with still has its id.
    pub(crate) fn is_there(&self, thread: Thread) -> bool {
        self.threads.get(&thread).is_some_and(|clock| clock.schedule.usage().is_some())
    }

    /// For a thread that its event has just stopped. Gives the descriptor of the event from now on.
    pub(crate) fn loosen(&mut self, thread: Thread) -> Option<i32> {
        let clock = self.threads.get_mut(&thread)?;
        if matches!(clock.coverage, Coverage::All(..)) {
            (clock.coverage, clock.is_narrowed) = (Coverage::user(thread, self.period)?, true);
        }
        (clock.is_loose, clock.silences, clock.active_at) = (true, 0, self.ticks);
        let Coverage::User(event) = &clock.coverage else { return None };
        Some(event.as_fd().as_raw_fd())
    }

    /// For a thread that is traced again.
    pub(crate) fn tighten(&mut self, thread: Thread) {
        let Some(clock) = self.threads.get_mut(&thread) else { return };
        (clock.is_loose, clock.heard_at, clock.silences) = (false, self.ticks, 0);
    }

    /// For a stop that is no sample.
    pub(crate) fn cancel_probe(&mut self, thread: Thread) {
        self.threads.entry(thread).and_modify(|clock| clock.probe = None);
    }

    /// Without a copy of its stacks, the thread must be stopped.
    pub(crate) fn on_own_sample(
        &mut self,
        thread: Thread,
        registers: &Registers,
        stacks: Option<&mut Excerpt>,
        sampler: &mut Sampler,
    ) {
        let Some(clock) = self.threads.get_mut(&thread) else { return };
        clock.heard_at = self.ticks;
        clock.silences = 0;
        clock.sampled += self.period;
        clock.latest.in_user_space += 1.0;
        let stack = match stacks {
            Some(stacks) => sampler.copied_stack(thread, registers, stacks),
            None => sampler.stack(thread, registers),
        };
        stack.into_iter().for_each(|stack| stack.charge(Charge::Own, self.period, 1));
    }
}

impl Clock {
    /// Lets its event cover the kernel again if it is traced. That waits for a probe to be weighed,
    /// because only that one accounts for the time in the kernel since the one before.
    pub(super) fn widen(&mut self, thread: Thread, period: u64) {
        if !self.is_loose
            && std::mem::take(&mut self.is_narrowed)
            && matches!(self.coverage, Coverage::User(_))
            && let Some(all) = Coverage::all(thread, fastrand::u64(1..=period))
        {
            (self.coverage, self.has_fired) = (all, false);
        }
    }
}
