//! Taking the samples of loose threads, and answering those that wait for us.

use std::time::{Duration, Instant};

use super::{Host, Leash, Spells, time_of};
use crate::thread::{Registers, Thread};
use crate::tracer::Tracer;

/// How often we look for what has made a process fragile during a spell.
const VETTING: Duration = Duration::from_millis(250);

impl Tracer<'_> {
    /// For each time that we wake.
    pub(crate) fn tend(&mut self) {
        let Some(spells) = &mut self.spells else { return };
        let traced = |thread: Thread| self.threads.get(&thread.tid);
        spells
            .aftermath
            .expire(|thread| traced(thread).is_some_and(|traced| traced.may_be_forking));
        self.hear_news();
        for pid in self.host_ids() {
            // After long work the scheduler would let us wait, and with us the thread that we probe.
            if self.threads_with(pid, &[Leash::Probed]).is_empty() {
                self.collect(pid);
            }
            let Some(host) = self.host(pid) else { continue };
            let parked: Vec<Thread> = host.resident.parked().collect();
            if host.spell.is_none() || !parked.is_empty() || !self.may_stay_loose(pid) {
                self.take_back(pid);
            }
            let waiting = parked.iter().filter_map(|thread| self.threads.get(&thread.tid));
            waiting.filter(|traced| !traced.is_paused).for_each(|traced| traced.thread.interrupt());
            self.seek_last_stop(pid);
        }
        self.notice_ends();
    }

    /// Adds the samples that the process's threads have taken of themselves.
    pub(super) fn collect(&mut self, pid: u32) {
        let Some(Spells { hosts, stacks, .. }) = &mut self.spells else { return };
        let (Some(host), Some(time)) = (hosts.get(&pid), time_of(&mut self.meter)) else { return };
        for thread in host.resident.owners() {
            host.resident.take_samples(thread, stacks, |registers, stacks| {
                time.on_own_sample(thread, registers, Some(stacks), &mut self.sampler);
                self.sampler.file();
                self.threads.entry(thread.tid).and_modify(|traced| traced.parole.note_own_sample());
            });
        }
    }

    fn may_stay_loose(&mut self, pid: u32) -> bool {
        let spell = self.host(pid).and_then(|host| host.spell.as_mut());
        if let Some(spell) = spell.filter(|spell| spell.vetted_at.elapsed() > VETTING) {
            spell.vetted_at = Instant::now();
            if self.is_fragile(pid) {
                return false;
            }
        }
        let threads = self.threads_with(pid, &[Leash::Loose, Leash::Probed]);
        let Some(time) = time_of(&mut self.meter) else { return false };
        let is_fit =
            |&thread: &Thread| time.may_stay_loose(thread) && !self.sampler.has_poor_copies(thread);
        threads.iter().all(is_fit) && !threads.iter().all(|&thread| time.is_idle(thread))
    }

    /// Only a parent or a tracer is told that a process has ended.
    fn notice_ends(&mut self) {
        let gone = self.threads.values().filter(|traced| traced.leash == Leash::Gone);
        for thread in gone.map(|traced| traced.thread).collect::<Vec<Thread>>() {
            let is_root = thread.pid == self.root.pid;
            let is_last = self.one_of_several_threads(thread.pid).is_none();
            if is_last && !(is_root && self.root.is_command) && thread.has_ended() {
                self.root.status = self.root.status.or(is_root.then(Default::default));
                self.forget(thread.tid);
            }
        }
    }

    /// Deals with a stop in our handler or at one of our breakpoints, and says whether it was one.
    pub(crate) fn on_spell_stop(
        &mut self,
        thread: Thread,
        is_event: bool,
        stopped: &Registers,
    ) -> bool {
        let Some(Host { resident, .. }) = self.host(thread.pid) else { return false };
        let is_in_handler = resident.is_our_code(stopped.rip);
        let signalled = match is_in_handler {
            true => resident.unpark(thread).map(|at| Registers { fs_base: stopped.fs_base, ..at }),
            false => is_event.then_some(*stopped),
        };
        let caught = signalled.filter(|at| resident.program_handler() == Some(at.rip));
        let hit = caught.or(signalled.filter(|at| resident.guarded_functions().contains(&at.rip)));
        if let Some(at) = caught {
            self.root.observe_signal(at.rdi as i32);
        }
        if !is_in_handler && hit.is_none() {
            return false;
        }
        if let Some(time) = time_of(&mut self.meter) {
            time.cancel_probe(thread);
            // Its stacks did not fit into its box, or it could not tell which they were.
            if let Some(registers) = signalled.filter(|_| hit.is_none()) {
                time.on_own_sample(thread, &registers, None, &mut self.sampler);
            }
        }
        if signalled.is_some() {
            self.take_back(thread.pid);
        }
        true
    }
}
