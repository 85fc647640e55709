//! Tracing loose threads again, for a moment or for good, and withdrawing the handler.

use nix::errno::Errno;

use super::{Host, Leash, time_of};
use crate::resident::Outcome;
use crate::thread::{Registers, Thread};
use crate::tracer::Tracer;

/// At the end, we interrupt a process so many times in the hope of a stop at which to withdraw.
const LAST_TRIES: u32 = 4;

impl Tracer<'_> {
    /// Traces the thread at least until its next stop, and says whether that could be done.
    pub(crate) fn regain(&mut self, thread: Thread) -> bool {
        let Some(traced) = self.threads.get_mut(&thread.tid) else { return false };
        let (Leash::Loose, Some(spells)) = (traced.leash, &mut self.spells) else {
            return traced.leash != Leash::Gone;
        };
        // Its id could be a stranger's by now.
        let is_there = time_of(&mut self.meter).is_some_and(|time| time.is_there(thread));
        let seized = if is_there { spells.patience.seize(thread) } else { Err(Errno::ESRCH) };
        match seized {
            Ok(()) => traced.leash = Leash::Probed,
            Err(Errno::EINTR) => {}
            Err(error) => {
                self.note_refusal(thread, error);
                self.give_up_on(thread);
            }
        }
        seized.is_ok()
    }

    pub(super) fn note_refusal(&mut self, thread: Thread, error: Errno) {
        let warning = "some threads could not be traced again, and were sampled only in part; \
            end any debugger or other recorder, or record with --no-inject";
        let is_refused = error == Errno::EPERM && !thread.is_ending() && !thread.is_traced_by_us();
        if is_refused {
            self.warn(warning);
        }
    }

    /// Ends the spell of a process, if it has one, without stopping any thread.
    pub(crate) fn take_back(&mut self, pid: u32) {
        let Some(spells) = &mut self.spells else { return };
        let Some(host) = spells.hosts.get_mut(&pid) else { return };
        spells.aftermath.add(pid, host.spell.take());
        for thread in self.threads_with(pid, &[Leash::Loose, Leash::Probed]) {
            self.threads.entry(thread.tid).and_modify(|traced| traced.may_be_forking = true);
            if self.regain(thread) {
                self.collect(pid);
                self.threads.entry(thread.tid).and_modify(|traced| {
                    traced.leash = Leash::Held;
                    traced.parole.revoke();
                });
                time_of(&mut self.meter).into_iter().for_each(|time| time.tighten(thread));
            }
        }
    }

    pub(crate) fn take_all_back(&mut self) {
        self.host_ids().into_iter().for_each(|pid| self.take_back(pid));
    }

    /// For an untraced thread that has ended, or is out of our reach.
    pub(super) fn give_up_on(&mut self, thread: Thread) {
        if thread.tid != thread.pid {
            return self.forget(thread.tid);
        }
        self.close_box(thread);
        self.meter.iter_mut().for_each(|meter| meter.forget(thread));
        self.threads.entry(thread.tid).and_modify(|traced| traced.leash = Leash::Gone);
    }

    /// For a thread that is being forgotten.
    pub(crate) fn retire(&mut self, thread: Thread) {
        let pid = thread.pid;
        self.close_box(thread);
        if let Some(spells) = self.spells.as_mut().filter(|_| thread.tid == pid) {
            spells.aftermath.add(pid, spells.hosts.remove(&pid).and_then(|host| host.spell));
            // In its next program, they would pass for samples.
            spells.aftermath.drop_breakpoints(pid);
        }
    }

    fn close_box(&mut self, thread: Thread) {
        self.collect(thread.pid);
        self.host(thread.pid).into_iter().for_each(|host| host.resident.free_box(thread));
    }

    /// For a thread that may run errands.
    pub(crate) fn consider_withdrawing(&mut self, thread: Thread, registers: Registers) -> Outcome {
        let is_unused = |host: &mut Host| host.resident.can_withdraw() && host.spell.is_none();
        let is_due = self.host(thread.pid).is_some_and(is_unused)
            && self.threads_with(thread.pid, &[Leash::Loose]).is_empty();
        let host = self.host(thread.pid).filter(|_| is_due);
        host.map_or(Outcome::Stopped, |host| host.resident.withdraw(thread, registers))
    }

    /// Once the recording is over, no event brings a stop at which to withdraw.
    pub(super) fn seek_last_stop(&mut self, pid: u32) {
        let is_over = self.meter.is_none();
        let Some(host) = self.host(pid).filter(|_| is_over) else { return };
        if host.resident.can_withdraw() && host.last_tries < LAST_TRIES {
            host.last_tries += 1;
            host.resident
                .owners()
                .filter(|thread| thread.is_runnable())
                .for_each(Thread::interrupt);
        }
    }
}
