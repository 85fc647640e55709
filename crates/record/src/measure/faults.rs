//! Taking the stack of each page fault.

use std::time::Duration;

use binary::PAGE;
use profile::Unit;
use rustc_hash::FxHashMap;

use super::meter::{Cause, Measured, Meter};
use crate::perf_event::{Entry, Event, LoggedEvent, Scope, Trigger};
use crate::ptrace::thread::{Registers, Thread};
use crate::sampler::{Charge, Sampler};
use crate::warnings::Warnings;

const TICK: Duration = Duration::from_millis(100);
const LOG_PAGES: usize = 4;
/// A thread that blocks signals only for a moment has fewer faults than this without a stop.
const MAX_UNSEEN: usize = 1000;

#[derive(Default)]
pub(super) struct Faults {
    threads: FxHashMap<Thread, Watched>,
    warnings: Warnings,
}

struct Watched {
    /// Both events log into the ring buffer of the first.
    minor: LoggedEvent,
    major: Event,
    /// The address and bytes of each fault since its last stop.
    faults: Vec<(u64, u64)>,
}

impl Watched {
    fn open(thread: Thread, scope: Scope) -> std::io::Result<Watched> {
        let open = |trigger| Event::open(thread, trigger, scope, 1);
        let (minor, major) = (open(Trigger::MinorFault)?, open(Trigger::MajorFault)?);
        let minor = minor.logged(LOG_PAGES)?;
        major.log_into(&minor)?;
        Ok(Watched { minor, major, faults: Vec::new() })
    }
}

impl Meter for Faults {
    fn events(&self) -> Vec<profile::Event> {
        vec![profile::Event { name: "page-faults".into(), unit: Unit::Bytes }]
    }

    fn start(&mut self, thread: Thread, _: &mut Sampler) {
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
        // One thread can touch what another has mapped.
        for (_, Watched { minor, faults, .. }) in
            self.threads.iter_mut().filter(|(other, _)| other.pid == thread.pid)
        {
            minor.drain(|entry| match entry {
                Entry::Fault { address, bytes } => faults.push((address, bytes)),
                Entry::Mapped(addresses, name) => sampler.mapped(thread.pid, addresses, name),
                // Only one long system call can fill the ring buffer, and its faults are all in one
                // mapping, so the lost ones join the last that we saw.
                Entry::Lost(count) => {
                    if let Some((_, bytes)) = faults.last_mut() {
                        *bytes += count * PAGE;
                    }
                }
                Entry::Fired { .. } => {}
            });
        }
        let Some(watched) = self.threads.get_mut(&thread).filter(|_| cause != Cause::Interrupt)
        else {
            return;
        };
        watched.faults.iter().for_each(|&(address, _)| sampler.find_mapping(thread, address));
        let faults = std::mem::take(&mut watched.faults);
        if let Some(stack) = sampler.stack(thread, registers) {
            for (address, bytes) in faults {
                stack.charge(Charge::Fault(address), bytes, 1);
            }
        }
    }

    fn set_muted(&mut self, thread: Thread, is_muted: bool) {
        if let Some(watched) = self.threads.get(&thread) {
            watched.minor.set_muted(is_muted);
            watched.major.set_muted(is_muted);
        }
    }

    fn tick(&mut self, _: &mut Sampler) -> Duration {
        for (&thread, _) in
            self.threads.iter().filter(|(_, watched)| watched.faults.len() > MAX_UNSEEN)
        {
            self.warnings.check_signal(thread);
        }
        TICK
    }

    fn finish(self: Box<Self>, _: &mut Sampler) -> Measured {
        Measured {
            warnings: self.warnings,
            if_empty: "the process touched no new page; record it while it grows",
            conclude: None,
        }
    }
}
