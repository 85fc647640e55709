//! Letting a thread go loose, where that is safe and pays.

use std::collections::hash_map::Entry;
use std::time::Instant;

use super::{Host, Leash, Spell, Spells, time_of};
use crate::event::{Event, Scope, Trigger};
use crate::resident::{Enrolment, Outcome, Resident};
use crate::thread::{Registers, Thread};
use crate::tracer::Tracer;
use crate::{proc, signals};

impl Tracer<'_> {
    /// For a thread that its event has stopped in user space. It goes loose as it is resumed.
    pub(crate) fn consider_loosening(&mut self, thread: Thread, registers: Registers) -> Outcome {
        let is_steady = time_of(&mut self.meter).is_some_and(|time| time.is_steady(thread));
        let is_due = self.threads.get_mut(&thread.tid).is_some_and(|traced| {
            traced.leash == Leash::Held && traced.parole.note_stop() && traced.guarded_stops == 0
        });
        let mut outcome = Outcome::Stopped;
        if is_due && is_steady && !self.sampler.is_reading_tables() {
            let is_loose =
                self.may_go_loose(thread) && self.loosen(thread, registers, &mut outcome).is_some();
            self.threads.entry(thread.tid).and_modify(|traced| match is_loose {
                true => traced.leash = Leash::Probed,
                false => traced.parole.revoke(),
            });
            if !is_loose && let Some(time) = time_of(&mut self.meter) {
                time.tighten(thread);
            }
            if self.threads_with(thread.pid, &[Leash::Loose, Leash::Probed]).is_empty() {
                self.take_back(thread.pid);
            }
        }
        outcome
    }

    fn may_go_loose(&mut self, thread: Thread) -> bool {
        let mut ancestors =
            std::iter::successors(Some(thread.pid), |&pid| Thread::first(pid).parent());
        // Yama would not let us trace an orphan again.
        let is_in_reach = proc::setting("yama/ptrace_scope").is_none_or(|scope| scope == 0)
            || ancestors.any(|pid| pid == self.root.pid);
        is_in_reach
            && self.sampler.runtime(thread).is_some()
            && !self.sampler.has_poor_copies(thread)
            && !self.is_fragile(thread.pid)
    }

    /// Whether an ignored signal could wake one thread of the process or its parent from `epoll_wait`, and
    /// go to another. We can mend that only if all are traced, and if we choose when their children end.
    pub(super) fn is_fragile(&self, pid: u32) -> bool {
        let mut family = std::iter::once(pid).chain(Thread::first(pid).parent());
        family.any(|pid| self.one_of_several_threads(pid).is_some_and(Thread::has_epoll))
    }

    fn loosen(
        &mut self,
        thread: Thread,
        registers: Registers,
        outcome: &mut Outcome,
    ) -> Option<()> {
        let (pid, held) = (thread.pid, self.threads_with(thread.pid, &[Leash::Held]));
        self.spells = self.spells.take().or_else(Spells::new);
        let Spells { news, hosts, aftermath, .. } = self.spells.as_mut()?;
        let host = match hosts.entry(pid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (start_time, resident) =
                    (Thread::first(pid).start_time()?, Resident::new(thread)?);
                new.insert(Host { resident, start_time, spell: None, last_tries: 0 })
            }
        };
        let is_command = self.root.is_command && pid == self.root.pid;
        let enrolment = Enrolment {
            clock: time_of(&mut self.meter)?.loosen(thread)?,
            state: self.sampler.domain_state(thread),
            observed: if is_command { signals::passed_on() } else { Vec::new() },
        };
        let is_first = host.spell.is_none();
        if is_first {
            // A thread has only four breakpoints.
            aftermath.drop_breakpoints(pid);
            // These come first, so that no other thread changes what the enrolment has seen.
            let breakpoints = breakpoints(&held, host.resident.guarded_functions())?;
            let (news_sources, vetted_at) = (Vec::new(), Instant::now());
            host.spell = Some(Spell { breakpoints, news_sources, vetted_at });
        }
        let is_enrolled;
        (is_enrolled, *outcome) = host.resident.enrol(thread, registers, &enrolment);
        let spell = host.spell.as_mut().filter(|_| is_enrolled)?;
        let unguarded = host.resident.program_handler().filter(|_| is_first);
        spell.breakpoints.extend(breakpoints(&held, unguarded.as_slice())?);
        spell.news_sources.push((thread, news.subscribe(thread)?));
        Some(())
    }
}

fn breakpoints(threads: &[Thread], addresses: &[u64]) -> Option<Vec<Event>> {
    let wanted = threads.iter().flat_map(|&thread| addresses.iter().map(move |&at| (thread, at)));
    wanted
        .map(|(thread, at)| Event::open(thread, Trigger::Execute(at), Scope::User, 1).ok())
        .collect()
}
