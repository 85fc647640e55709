//! Taking the stacks of page faults.
//!
//! The kernel logs every fault. While they are few, each also stops its thread. Otherwise they are cut
//! into runs of random length, and the last of a run stands for it. The first fault after a new mapping
//! always has its own stack, since that is where `malloc` writes the header that says whose the block is.

use std::time::Duration;

use binary::PAGE;
use profile::Unit;
use rustc_hash::FxHashMap;

use super::meter::{Cause, Measured, Meter};
use crate::perf_event::{Entry, Event, LoggedEvent, Scope, Trigger};
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::{Charge, Sampler};
use crate::warnings::Warnings;

const TICK: Duration = Duration::from_millis(100);
const LOG_PAGES: usize = 4;
/// A full log has more faults than this.
const MAY_HAVE_OVERFLOWED: usize = 256;
/// A thread that blocks signals only for a moment has fewer faults than this without a stop.
const MAX_UNSEEN: usize = 1000;

const MAX_RUN: usize = 32;
/// So many faults can each have a stop before runs begin, and so many more after each tick.
const SINGLE_STOPS: usize = 4096;
const SINGLE_STOPS_PER_TICK: usize = 50;

#[derive(Default)]
pub(super) struct Faults {
    threads: FxHashMap<Thread, Watched>,
    single_stops: usize,
    warnings: Warnings,
}

struct Watched {
    /// This logs every minor fault, and never stops the thread.
    log: LoggedEvent,
    /// Major faults go into the same ring buffer, and are slow enough for each to stop the thread.
    major: Event,
    /// How many faults of the two we have accounted for.
    counted: u64,
    /// This stops the thread at the minor fault that is to be sampled.
    trigger: Event,
    mappings: LoggedEvent,
    /// The address and bytes of each fault since its last stop.
    faults: Vec<(u64, u64)>,
    /// How many faults the present run has yet to get, and the bytes that it has so far.
    run: (usize, u64),
    is_after_mapping: bool,
}

impl Watched {
    fn open(thread: Thread, scope: Scope) -> std::io::Result<Watched> {
        let open = |trigger| Event::open(thread, trigger, scope, 1);
        let (log, major) = (open(Trigger::MinorFault)?, open(Trigger::MajorFault)?);
        log.set_muted(true);
        let log = log.logged(LOG_PAGES)?;
        major.log_into(&log)?;
        Ok(Watched {
            log,
            major,
            trigger: open(Trigger::MinorFault)?,
            mappings: open(Trigger::Mapping)?.logged(2)?,
            counted: 0,
            faults: Vec::new(),
            run: (1, 0),
            is_after_mapping: false,
        })
    }

    fn drain_log(&mut self) {
        let before = self.faults.len();
        self.log.drain(|entry| {
            if let Entry::Fault { address, bytes } = entry {
                self.faults.push((address, bytes));
            }
        });
        let logged = self.faults.len() - before;
        self.counted += logged as u64;
        // Only one long system call can fill the ring buffer, and its faults are all in one mapping, so the
        // lost ones join the last that we saw. The kernel's own notice of them would come a stop too late.
        if logged >= MAY_HAVE_OVERFLOWED
            && let Some((_, bytes)) = self.faults.last_mut()
        {
            let lost = (self.log.occurrences() + self.major.count()).saturating_sub(self.counted);
            (*bytes, self.counted) = (*bytes + lost * PAGE, self.counted + lost);
        }
    }

    /// Takes the faults since the last stop, and gives the addresses and bytes to charge to this one.
    /// `is_first` says whether a fault is its page's first.
    fn take_due(&mut self, mut is_first: impl FnMut(u64) -> bool) -> Vec<(u64, u64)> {
        let (mut due, (left, carried)) = (Vec::new(), &mut self.run);
        for (address, bytes) in self.faults.drain(..) {
            let bytes = if is_first(address) { bytes } else { 0 };
            if std::mem::take(&mut self.is_after_mapping) {
                due.push((address, bytes));
            } else if *left > 1 {
                (*left, *carried) = (*left - 1, *carried + bytes);
            } else {
                *left = 0;
                due.push((address, bytes + std::mem::take(carried)));
            }
        }
        due.retain(|&(_, bytes)| bytes > 0);
        due
    }
}

impl Meter for Faults {
    fn events(&self) -> Vec<profile::Event> {
        vec![profile::Event { name: "page-faults".into(), unit: Unit::Bytes }]
    }

    fn start(&mut self, thread: Thread, sampler: &mut Sampler) {
        sampler.inherit_memory(thread);
        let watched = Watched::open(thread, Scope::UserAndKernel).or_else(|_| {
            self.warnings.note(
                "pages that a system call such as read touches first are not counted; for those, \
                 run `sudo sysctl kernel.perf_event_paranoid=1`"
                    .into(),
            );
            Watched::open(thread, Scope::User)
        });
        match watched {
            Ok(watched) => drop(self.threads.insert(thread, watched)),
            Err(error) => self.warnings.note_failure(thread, &error),
        }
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
        let mut has_mapped = false;
        // One thread can touch what another has mapped.
        for (&other, watched) in self.threads.iter_mut().filter(|(it, _)| it.pid == thread.pid) {
            watched.mappings.drain(|entry| {
                if let Entry::Mapped(addresses, name) = entry {
                    sampler.mapped(thread.pid, addresses, name);
                    has_mapped |= other == thread;
                }
            });
        }
        let Some(watched) = self.threads.get_mut(&thread) else { return };
        watched.drain_log();
        if cause == Cause::Interrupt {
            return;
        }
        // A huge page weighs too much to be charged to another fault's stack.
        if watched.faults.iter().any(|&(_, bytes)| bytes > PAGE) {
            self.single_stops = 0;
        }
        let due = watched.take_due(|address| sampler.touch(thread, address));
        if let Some(stack) = (!due.is_empty()).then(|| sampler.stack(thread, registers)).flatten() {
            due.into_iter()
                .for_each(|(address, bytes)| stack.charge(Charge::Fault(address), bytes, 1));
        }
        if watched.run.0 == 0 {
            let is_single = self.single_stops < SINGLE_STOPS;
            self.single_stops += usize::from(is_single);
            watched.run.0 = if is_single { 1 } else { fastrand::usize(1..=MAX_RUN) };
        }
        watched.is_after_mapping |= has_mapped;
        watched.trigger.set_period(if watched.is_after_mapping { 1 } else { watched.run.0 as u64 });
    }

    fn set_muted(&mut self, thread: Thread, is_muted: bool) {
        if let Some(watched) = self.threads.get(&thread) {
            watched.trigger.set_muted(is_muted);
            watched.major.set_muted(is_muted);
            watched.mappings.set_muted(is_muted);
        }
    }

    fn tick(&mut self, _: &mut Sampler) -> Duration {
        for (&thread, _) in
            self.threads.iter().filter(|(_, watched)| watched.faults.len() > MAX_UNSEEN)
        {
            self.warnings.check_signal(thread);
        }
        self.single_stops = self.single_stops.saturating_sub(SINGLE_STOPS_PER_TICK);
        TICK
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }

    fn finish(self: Box<Self>, _: &mut Sampler) -> Measured {
        Measured {
            if_empty: "the process touched no new page; record it while it grows",
            conclude: None,
        }
    }
}
