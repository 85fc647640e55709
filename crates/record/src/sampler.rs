//! From a stopped thread to a sample of the profile.

use std::ops::Range;
use std::time::{Duration, Instant};

use binary::Image;
use rustc_hash::FxHashMap;
use stacks::{Backing, Charge, LiveProfile};

use crate::memory::Snapshot;
use crate::thread::{Registers, Thread};

/// Every stack up to this depth is taken. Of those up to twice as deep every second one is, with
/// twice the weight, and so on: the mean pause stays short, and the shares stay true.
const ALWAYS_TAKEN_DEPTH: usize = 1 << 14;
/// Past half a million frames a stack is cut, and hangs under the unknown caller.
const MAX_DOUBLINGS: u32 = 5;
/// A thread may rename itself at any time.
const SAMPLES_A_NAME: u64 = 32;
/// How often a stack that is not whole makes us look for newly loaded code in vain.
const CODE_REFRESH: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Sampler {
    profile: LiveProfile,
    memory: Snapshot,
    threads: FxHashMap<u32, Sampled>,
    /// The charges for the stack that was unwound last, with their weights and counts.
    unfiled: Vec<(Thread, Charge, u64, u64)>,
    refreshed: Option<Instant>,
}

#[derive(Default)]
struct Sampled {
    named: profile::Thread,
    stops: u64,
}

/// A stack that was taken, and can be charged.
pub(crate) struct Stack<'a> {
    sampler: &'a mut Sampler,
    thread: Thread,
    /// How many stacks it stands for.
    factor: u64,
}

impl Stack<'_> {
    pub(crate) fn charge(&mut self, charge: Charge, weight: u64, count: u64) {
        if count > 0 {
            self.sampler.unfiled.push((self.thread, charge, weight * self.factor, count));
        }
    }
}

impl Sampler {
    fn read_code(&mut self, thread: Thread) {
        self.profile.set_code(thread.pid, &thread.code(), |mapping| thread.open_code(mapping));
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
        self.file();
        self.profile.map(pid, addresses, backing, true);
    }

    /// For page faults: learns what is at the address, if it was mapped before we looked.
    pub(crate) fn cover(&mut self, thread: Thread, address: u64) {
        if !self.profile.is_mapped(thread.pid, address) {
            for mapping in thread.mappings() {
                let backing = Backing::of(mapping.path.as_os_str().as_encoded_bytes());
                self.profile.map(thread.pid, mapping.addresses, backing, false);
            }
        }
    }

    /// Unwinds a stopped thread. `None` if it is not the turn of a stack as deep as this one.
    pub(crate) fn stack(&mut self, thread: Thread, registers: &Registers) -> Option<Stack<'_>> {
        self.file();
        let sampled = self.threads.entry(thread.tid).or_default();
        if sampled.stops.is_multiple_of(SAMPLES_A_NAME) {
            let command = thread.name().unwrap_or_else(|| sampled.named.command.clone());
            sampled.named =
                profile::Thread { command, pid: Some(thread.pid), tid: Some(thread.tid) };
        }
        sampled.stops += 1;
        let doublings = sampled.stops.trailing_zeros().min(MAX_DOUBLINGS);
        let max_depth = ALWAYS_TAKEN_DEPTH << doublings;
        let r = registers;
        let general = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15,
        ];
        let unwind = |sampler: &mut Sampler| {
            sampler.profile.unwind(
                thread.pid,
                (r.rip, general),
                sampler.memory.of(thread),
                max_depth,
            )
        };
        let has_code = self.profile.has_code(thread.pid);
        let mut reach = unwind(self);
        let may_refresh = !has_code || self.refreshed.is_none_or(|at| at.elapsed() > CODE_REFRESH);
        if !reach.is_whole && reach.depth <= max_depth && may_refresh {
            self.read_code(thread);
            reach = unwind(self);
            self.refreshed = (!reach.is_whole).then(Instant::now);
        }
        let factor =
            reach.depth.div_ceil(ALWAYS_TAKEN_DEPTH).next_power_of_two().min(1 << MAX_DOUBLINGS)
                as u64;
        (factor <= 1 << doublings).then_some(Stack { sampler: self, thread, factor })
    }

    /// Adds the last stack to the profile, which is best done once its thread runs again.
    pub(crate) fn file(&mut self) {
        for (thread, charge, weight, count) in self.unfiled.drain(..) {
            self.profile.add(&self.threads[&thread.tid].named, charge, weight, count);
        }
    }

    /// For a thread that has ended, or runs another program.
    pub(crate) fn forget(&mut self, thread: Thread) {
        self.file();
        self.threads.remove(&thread.tid);
        if thread.pid == thread.tid {
            self.profile.forget(thread.pid);
        }
    }

    pub(crate) fn into_profile(mut self) -> LiveProfile {
        self.file();
        self.profile
    }
}
