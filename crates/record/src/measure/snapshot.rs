//! One stack of each thread. Only those that run are stopped for it.

use std::time::Duration;

use profile::{Event, Unit};
use rustc_hash::FxHashSet;

use super::meter::{Cause, Measured, Meter};
use crate::asleep::{self, Found};
use crate::proc::SchedStat;
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::{Charge, Sampler};
use crate::warnings::Warnings;

const TICK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Snapshot {
    /// The threads that are still to be taken.
    left: FxHashSet<Thread>,
    has_begun: bool,
    warnings: Warnings,
}

impl Meter for Snapshot {
    fn events(&self) -> Vec<Event> {
        vec![Event { name: "threads".into(), unit: Unit::Samples }]
    }

    fn start(&mut self, thread: Thread, _: &mut Sampler) {
        if !self.has_begun {
            self.left.insert(thread);
        }
    }

    fn forget(&mut self, _: Thread) {}

    fn on_stop(&mut self, thread: Thread, _: Cause, registers: &Registers, sampler: &mut Sampler) {
        if self.left.contains(&thread)
            && let Some(stack) = sampler.stack(thread, registers)
        {
            stack.charge(Charge::Own, 1, 1);
            self.left.remove(&thread);
        }
    }

    fn stops_in_bursts(&self) -> bool {
        false
    }

    fn tick(&mut self, sampler: &mut Sampler) -> Duration {
        self.has_begun = true;
        self.left.retain(|&thread| {
            let schedstat = match SchedStat::open(thread) {
                Ok(schedstat) => schedstat,
                Err(error) => {
                    self.warnings.note_missing_schedstat(thread, &error);
                    return false;
                }
            };
            match asleep::look_at(thread, &schedstat, sampler) {
                Found::Asleep(it) => sampler.add_wait(0, thread, Some(&it.stack), Some(it.wait), 1),
                Found::Ended => {}
                Found::Running | Found::Unread(_) => {
                    if schedstat.is_runnable() {
                        thread.interrupt();
                    }
                    return true;
                }
            }
            false
        });
        TICK
    }

    fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    fn take_warnings(&mut self) -> Warnings {
        if !self.is_done() {
            self.warnings.note(
                "a running thread did not stop in time, so its stack is unknown; try again".into(),
            );
        }
        std::mem::take(&mut self.warnings)
    }

    fn finish(self: Box<Self>, sampler: &mut Sampler) -> Measured {
        self.left.iter().for_each(|&thread| sampler.add_wait(0, thread, None, None, 1));
        Measured { if_empty: "the process has ended", conclude: None }
    }
}
