//! Keeping up with one process's collector.

use std::cell::Cell;

use binary::heap::{Collection, Collector};
use rustc_hash::FxHashMap;

use super::ledger::{Charges, Ledger};
use crate::clock;
use crate::measure::allocation::Seen;
use crate::memory::{self, ReadCache};
use crate::perf_event::{Event, Scope, Trigger};
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;

pub(super) struct Process {
    collector: Collector,
    pub(super) ledger: Ledger,
    /// Each thread's breakpoint, and the address that they all have.
    breakpoints: FxHashMap<Thread, Event>,
    stop: u64,
    /// The last of OCaml 5's cycles that we have dealt with.
    cycle: Option<u64>,
}

impl Process {
    pub(super) fn new(thread: Thread, collector: Collector) -> Process {
        let stop = collector.next_stop(false, false, None, &|at| memory::word(thread, at));
        let (ledger, breakpoints, cycle) = Default::default();
        Process { collector, ledger, breakpoints, stop, cycle }
    }

    pub(super) fn start(&mut self, thread: Thread) -> std::io::Result<()> {
        let breakpoint = Event::open(thread, Trigger::Execute(self.stop), Scope::User, 1)?;
        self.breakpoints.insert(thread, breakpoint);
        Ok(())
    }

    pub(super) fn forget(&mut self, thread: Thread) {
        self.breakpoints.remove(&thread);
    }

    /// Handles a stop. `elsewhere` is called if it is not in the collector, and says what was seen there.
    pub(super) fn on_stop(
        &mut self,
        thread: Thread,
        registers: &Registers,
        charges: &mut Charges,
        elsewhere: impl FnOnce() -> Seen,
    ) {
        let Process { collector, ledger, .. } = self;
        // A large minor heap has thousands of young blocks, and each asks for the same allocation pointer.
        let (last, now) = (Cell::new((0, None)), clock::now());
        let words = |at| {
            if last.get().0 != at {
                last.set((at, memory::word(thread, at)));
            }
            last.get().1
        };
        let at = collector.collection_at(registers.pc(), registers.arguments()[0], &words);
        let minor_bytes = |state| collector.minor_bytes(state, &words);
        ledger.settle_young(
            |it, state| collector.fate_of_young(it, state, at, &words),
            minor_bytes,
            now,
            charges,
        );
        let mut is_before_minor = false;
        let judge = |ledger: &mut Ledger, charges: &mut Charges| {
            let fates =
                ledger.old_blocks().into_iter().map(|it| collector.fate_of_old(it, at, &words));
            ledger.settle_old(fates.collect(), now, charges);
            ledger.end_marking();
        };
        match at {
            None => match elsewhere() {
                Seen::Nothing => {}
                Seen::MinorCollection => is_before_minor = true,
                Seen::Block(new) => ledger.add(new, minor_bytes, now),
                Seen::Lost => ledger.lost += 1,
            },
            Some(Collection::Minor(_)) => {}
            Some(Collection::CycleStart) => ledger.start_cycle(now),
            Some(Collection::MarkingEnd) => judge(ledger, charges),
            Some(Collection::NextCycle { number, .. }) => {
                if self.cycle.replace(number) != Some(number) {
                    judge(ledger, charges);
                    ledger.start_cycle(now);
                }
            }
            Some(Collection::Compaction) => {
                let (blocks, mut cache) = (ledger.old_blocks(), ReadCache::default());
                let fates = collector.fates_in_compaction(&blocks, &cache.of(thread));
                ledger.settle_old(fates, now, charges);
            }
        }
        let stop = collector.next_stop(ledger.has_young(), is_before_minor, at, &words);
        if std::mem::replace(&mut self.stop, stop) != stop {
            self.breakpoints.values_mut().for_each(|it| it.move_to(stop, true));
        }
    }
}
