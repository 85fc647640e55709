//! Taking up the threads and processes that we were not tracing when they began.

use super::Leash;
use crate::event::Entry;
use crate::proc;
use crate::thread::Thread;
use crate::tracer::Tracer;

impl Tracer<'_> {
    /// Traces those threads of the process that are new to us.
    pub(crate) fn adopt_threads(&mut self, pid: u32) {
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            proc::threads_of(pid)
                .into_iter()
                .for_each(|thread| has_grown |= self.adopt_thread(thread));
        }
    }

    /// Most that fail are gone, or were made by a traced thread and will report themselves.
    fn adopt_thread(&mut self, thread: Thread) -> bool {
        let is_adopted = !self.threads.contains_key(&thread.tid) && self.seize(thread);
        if is_adopted {
            self.start(thread);
        }
        is_adopted
    }

    fn seize(&mut self, thread: Thread) -> bool {
        let has_siblings = self.threads_in(thread.pid).next().is_some();
        let seized = match &mut self.spells {
            Some(spells) if has_siblings => spells.patience.seize(thread),
            Some(_) => thread.seize(),
            None => return thread.seize().is_ok(),
        };
        seized.inspect_err(|&error| self.note_refusal(thread, error)).is_ok()
    }

    /// This must come before each stop is taken, or one after an exec would get the old program's code.
    pub(crate) fn hear_news(&mut self) {
        let entries = self.spells.as_ref().map(|spells| spells.news.take()).unwrap_or_default();
        let ended = |entry: &Entry| if let Entry::Ended(tid) = *entry { Some(tid) } else { None };
        let ended: Vec<u32> = entries.iter().filter_map(ended).collect();
        let is_complete = !entries.iter().any(|entry| matches!(entry, Entry::Lost(_)));
        let has_new_code = entries.iter().any(|entry| matches!(entry, Entry::Mapped(..)));
        for tid in &ended {
            if let Some(traced) =
                self.threads.get(tid).filter(|traced| traced.leash == Leash::Loose)
            {
                self.give_up_on(traced.thread);
            }
        }
        for entry in entries {
            match entry {
                Entry::Spawned(thread, parent) if is_complete && self.meter.is_some() => {
                    // By now the id of one that has ended may be a stranger's.
                    if !ended.contains(&thread.tid) {
                        self.adopt_thread(thread);
                    }
                    self.take_back(parent);
                }
                Entry::Exec(pid) => self.restart(pid),
                _ => {}
            }
        }
        if has_new_code {
            // By the time that we take its samples, a process may be gone, and its list of code too.
            let loose = self.threads.values().filter(|traced| traced.leash == Leash::Loose);
            loose.for_each(|traced| self.sampler.read_code(traced.thread));
        }
        if !is_complete {
            self.recover();
        }
    }

    /// For a process that runs another program, in the one thread that it has left.
    fn restart(&mut self, pid: u32) {
        let Some(start_time) = self.host(pid).map(|host| host.start_time) else { return };
        let thread = Thread::first(pid);
        let others = self.threads_in(pid).map(|traced| traced.thread.tid).filter(|&tid| tid != pid);
        others.chain([pid]).collect::<Vec<u32>>().into_iter().for_each(|tid| self.forget(tid));
        let is_there = thread.start_time() == Some(start_time);
        let is_traced = is_there && (thread.is_traced_by_us() || self.seize(thread));
        self.start(thread);
        match is_traced {
            // It may have made threads in the meantime.
            true => self.adopt_threads(pid),
            false => self.give_up_on(thread),
        }
    }

    fn recover(&mut self) {
        self.warn(
            "the recorder fell behind, and may have missed new processes; record with --no-inject",
        );
        for pid in self.host_ids() {
            self.take_back(pid);
            if self.threads.get(&pid).is_some_and(|first| first.leash == Leash::Held) {
                self.sampler.forget(Thread::first(pid));
                self.adopt_threads(pid);
            }
        }
    }
}
