//! From a stopped thread to a sample of the profile.
//!
//! Where its stacks can be copied, it runs on at once, and waits neither for the unwinder nor for
//! its program's tables to be read.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use binary::Image;
use rustc_hash::FxHashMap;
use stacks::{Backing, Charge, LiveProfile, Reach};

use crate::excerpt::Excerpt;
use crate::memory::Snapshot;
use crate::stack_copy::Copier;
use crate::thread::{Registers, Thread, general};

/// Every stack up to this depth is taken. Of those up to twice as deep every second one is, with
/// twice the weight, and so on: the mean pause stays short, and the shares stay true.
const ALWAYS_TAKEN_DEPTH: usize = 1 << 14;
/// Past half a million frames a stack is cut, and hangs under the unknown caller.
const MAX_DOUBLINGS: u32 = 5;
const MAX_DEPTH: usize = ALWAYS_TAKEN_DEPTH << MAX_DOUBLINGS;
/// A thread may rename itself, or load another library in the place of one, at any time.
const THREAD_REFRESH: Duration = Duration::from_millis(100);
/// How often a stack that is not whole makes us look for newly loaded code in vain.
const CODE_REFRESH: Duration = Duration::from_millis(1);
/// The most copies that wait for tables.
const MAX_WAITING: usize = 256;
/// After a copy that lacked a part of its stack, a thread is unwound in place for so many stops.
const STOPS_WITHOUT_COPIES: u64 = 1000;

#[derive(Default)]
pub(crate) struct Sampler {
    profile: LiveProfile,
    memory: Snapshot,
    /// A copy that has been unwound, for the next one to overwrite.
    spare: Excerpt,
    threads: FxHashMap<u32, Sampled>,
    /// Oldest first. One that is not a copy is the stack that was unwound last.
    unfiled: VecDeque<Sample>,
    has_new_sample: bool,
    refreshed: Option<Instant>,
}

struct Sampled {
    named: profile::Thread,
    copier: Copier,
    stops: u64,
    refreshed_at: Instant,
    copies_from: u64,
}

/// A stack that was taken, and can be charged.
pub(crate) struct Sample {
    thread: Thread,
    copy: Option<(Registers, Excerpt)>,
    /// How many stacks it stands for.
    factor: u64,
    /// With their weights and counts.
    charges: Vec<(Charge, u64, u64)>,
}

impl Sample {
    pub(crate) fn charge(&mut self, charge: Charge, weight: u64, count: u64) {
        if count > 0 {
            self.charges.push((charge, weight * self.factor, count));
        }
    }
}

impl Sampled {
    fn new(thread: Thread) -> Sampled {
        let command = thread.name().unwrap_or_default();
        let named = profile::Thread { command, pid: Some(thread.pid), tid: Some(thread.tid) };
        Sampled {
            named,
            copier: Copier::new(thread),
            stops: 0,
            refreshed_at: Instant::now(),
            copies_from: 0,
        }
    }
}

impl Sampler {
    fn read_code(&mut self, thread: Thread) {
        self.profile.add_code(thread.pid, &thread.code(), |mapping| thread.open_code(mapping));
    }

    /// The binary that holds the OCaml runtime, and what to add to its addresses.
    pub(crate) fn runtime(&mut self, thread: Thread) -> Option<(&Image, u64)> {
        if !self.profile.has_code(thread.pid) {
            self.read_code(thread);
        }
        self.profile.runtime(thread.pid)
    }

    /// For page faults: notes a mapping that has just been made.
    pub(crate) fn mapped(&mut self, pid: u32, addresses: Range<u64>, backing: Backing) {
        self.file_all();
        self.profile.map(pid, addresses, backing, true);
    }

    /// For page faults: learns what is at the address, if it was mapped before we looked.
    pub(crate) fn cover(&mut self, thread: Thread, address: u64) {
        if !self.profile.is_mapped(thread.pid, address) {
            self.file_all();
            for mapping in thread.mappings() {
                let backing = Backing::of(mapping.path.as_os_str().as_encoded_bytes());
                self.profile.map(thread.pid, mapping.addresses, backing, false);
            }
        }
    }

    /// Takes the stack of a stopped thread. `None` if it is not the turn of one as deep as this.
    pub(crate) fn stack(&mut self, thread: Thread, registers: &Registers) -> Option<&mut Sample> {
        if !self.profile.has_code_at(thread.pid, registers.rip) {
            self.read_code(thread);
        }
        let sampled = self.threads.entry(thread.tid).or_insert_with(|| Sampled::new(thread));
        sampled.stops += 1;
        let doublings = sampled.stops.trailing_zeros().min(MAX_DOUBLINGS);
        let state = self.profile.domain_state(thread.pid);
        let is_copied = sampled.stops >= sampled.copies_from
            && sampled.copier.copy(&mut self.spare, registers, state);
        let copy = is_copied.then(|| std::mem::take(&mut self.spare));
        let factor = match copy {
            Some(_) => 1,
            None => {
                self.file_all();
                let reach = self.unwind(thread, registers, None, ALWAYS_TAKEN_DEPTH << doublings);
                reach.depth.div_ceil(ALWAYS_TAKEN_DEPTH).next_power_of_two().min(1 << MAX_DOUBLINGS)
            }
        };
        (factor <= 1 << doublings).then_some(())?;
        self.has_new_sample = true;
        let copy = copy.map(|copy| (*registers, copy));
        self.unfiled.push_back(Sample { thread, copy, factor: factor as u64, charges: Vec::new() });
        self.unfiled.back_mut()
    }

    /// Without a copy, the thread must be stopped.
    fn unwind(
        &mut self,
        thread: Thread,
        registers: &Registers,
        copy: Option<&Excerpt>,
        max_depth: usize,
    ) -> Reach {
        let start = (registers.rip, general(registers));
        let unwind = |Sampler { profile, memory, .. }: &mut Sampler| match copy {
            Some(copy) => profile.unwind(thread.pid, start, |at| copy.word(at), max_depth),
            None => profile.unwind(thread.pid, start, memory.of(thread), max_depth),
        };
        let mut reach = unwind(self);
        let may_refresh = self.refreshed.is_none_or(|at| at.elapsed() > CODE_REFRESH);
        if !reach.is_whole && reach.depth <= max_depth && may_refresh {
            self.read_code(thread);
            reach = unwind(self);
            self.refreshed = (!reach.is_whole).then(Instant::now);
        }
        reach
    }

    /// Adds the stacks to the profile unless they must wait for tables. This is best done once
    /// their threads run again.
    pub(crate) fn file(&mut self) {
        let is_new = std::mem::take(&mut self.has_new_sample);
        if self.unfiled.len() > MAX_WAITING || !self.profile.is_reading_tables() {
            self.file_all();
        } else if let Some(last) = self.unfiled.back().filter(|_| is_new) {
            // By its turn, its process may be gone, and with it the list of what it has loaded.
            self.read_code(last.thread);
        }
    }

    fn file_all(&mut self) {
        while let Some(Sample { thread, copy, charges, .. }) = self.unfiled.pop_front() {
            let falls_short = copy.is_some_and(|(registers, copy)| {
                let reach = self.unwind(thread, &registers, Some(&copy), MAX_DEPTH);
                self.spare = copy;
                !reach.is_whole && self.spare.has_missed()
            });
            let Some(sampled) = self.threads.get_mut(&thread.tid) else { continue };
            if falls_short {
                sampled.copies_from = sampled.stops + STOPS_WITHOUT_COPIES;
            }
            for (charge, weight, count) in charges {
                self.profile.add(&sampled.named, charge, weight, count);
            }
            if self.unfiled.is_empty() && sampled.refreshed_at.elapsed() > THREAD_REFRESH {
                sampled.refreshed_at = Instant::now();
                if let Some(name) = thread.name() {
                    sampled.named.command = name;
                }
                self.read_code(thread);
            }
        }
    }

    /// For a thread that we no longer sample.
    pub(crate) fn forget(&mut self, thread: Thread) {
        self.file_all();
        self.threads.remove(&thread.tid);
    }

    /// For a process that has ended, or runs another program.
    pub(crate) fn forget_process(&mut self, pid: u32) {
        self.file_all();
        self.profile.forget(pid);
    }

    pub(crate) fn into_profile(mut self) -> LiveProfile {
        self.file_all();
        self.profile
    }
}
