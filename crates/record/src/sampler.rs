//! Turning a stopped thread into a sample of the profile.
//!
//! If the thread's stacks can be copied, it runs on at once. It then waits neither for the unwinder
//! nor for its program's tables to be read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use binary::{DomainState, Image};
use events::{Detail, Event, KernelStack, ThreadRef};
use profile::Wait;
use rustc_hash::FxHashMap;
use stacks::{Added, ProfileBuilder, Unwound};

use crate::clock;
use crate::code::LoadedCode;
use crate::domain::{self, Pointer};
use crate::memory::ReadCache;
use crate::memory_copy::MemoryCopy;
use crate::proc::SleepingCall;
use crate::ptrace::registers::{GENERAL_MASK, Registers, SP_AND_PC_MASK};
use crate::ptrace::thread::Thread;
use crate::stack_copy::Copier;

/// Every stack up to this depth is taken. Of those up to twice as deep every second one is, with
/// twice the weight, and so on: the mean pause stays short, and the shares stay true.
const ALWAYS_TAKEN_DEPTH: usize = 1 << 14;
/// A thread that goes to sleep for good soon after its start gives few chances to read its domain.
const EAGER_DOMAIN_TRIES: u64 = 16;
/// Past half a million frames a stack is cut, and hangs under the unknown caller.
const MAX_DOUBLINGS: u32 = 5;
const MAX_DEPTH: usize = ALWAYS_TAKEN_DEPTH << MAX_DOUBLINGS;
/// A thread may rename itself, or load another library in the place of one, at any time.
const THREAD_REFRESH: Duration = Duration::from_millis(100);
/// An incomplete stack makes us look for newly loaded code. If that does not help, we wait this
/// long before we look again.
const CODE_REFRESH: Duration = Duration::from_millis(1);
/// At most this many copied stacks wait for their program's tables to be read.
const MAX_WAITING: usize = 256;
/// After a copy that lacked a part of its stack, a thread is unwound in place for so many stops.
const STOPS_WITHOUT_COPIES: u64 = 1000;

#[derive(Default)]
pub(crate) struct Sampler {
    profile: ProfileBuilder,
    code: LoadedCode,
    memory: ReadCache,
    /// A copy that has been unwound, for the next one to overwrite.
    spare: MemoryCopy,
    threads: FxHashMap<u32, Sampled>,
    /// The stacks that are not in the profile yet, oldest first.
    pending: VecDeque<Sample>,
    has_new_sample: bool,
    refreshed: Option<Instant>,
}

struct Sampled {
    copier: Copier,
    stops: u64,
    refreshed_at: Instant,
    copies_from: u64,
    /// How often we have had its stack while we did not know its domain.
    without_domain: Option<u64>,
}

/// What a stack is charged for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    /// The innermost frame did the work itself.
    Own,
    /// The kernel did the work for the stack.
    Kernel,
    /// The stack allocated a block. Where the compiler merged several allocations, it is the block
    /// that has the byte at this offset.
    Allocation(u64),
    /// The stack was the first to touch this address.
    Fault(u64),
    /// The stack waited.
    Wait(Wait),
}

/// A stack that was taken, and can be charged.
pub(crate) struct Sample {
    thread: Thread,
    time: u64,
    stack: Taken,
    /// How many stacks this one stands for, since only some of the deepest are taken.
    factor: u64,
    /// Each charge comes with its measure, its weight and its count of samples.
    charges: Vec<(Charge, u32, u64, u64)>,
    kept: Option<Kept>,
}

/// A sample that is to be charged again. It is filled in once that has been added to the profile.
pub(crate) type Kept = Arc<OnceLock<Added>>;

enum Taken {
    Copied(Registers, MemoryCopy),
    Unwound(Unwound),
}

impl Sample {
    pub(crate) fn keep(&mut self) -> Kept {
        Arc::clone(self.kept.get_or_insert_default())
    }

    /// How many stacks it stands for. Each charge is multiplied by that.
    pub(crate) fn factor(&self) -> u64 {
        self.factor
    }

    pub(crate) fn charge(&mut self, charge: Charge, weight: u64, count: u64) {
        self.charge_to(0, charge, weight, count);
    }

    pub(crate) fn charge_to(&mut self, measure: u32, charge: Charge, weight: u64, count: u64) {
        if count > 0 {
            self.charges.push((charge, measure, weight * self.factor, count));
        }
    }
}

impl Sampled {
    fn new(thread: Thread) -> Sampled {
        Sampled {
            copier: Copier::new(thread),
            stops: 0,
            refreshed_at: Instant::now(),
            copies_from: 0,
            without_domain: Some(0),
        }
    }
}

impl Sampler {
    pub(crate) fn new(follows_awaits: bool) -> Sampler {
        let mut sampler = Sampler::default();
        if follows_awaits {
            sampler.profile.follow_awaits();
        }
        sampler
    }

    fn read_code(&mut self, thread: Thread) {
        self.code.read(thread, &mut self.profile);
    }

    fn read_name(&mut self, thread: Thread) {
        if let Some(name) = thread.name() {
            self.profile.apply(Event::Name { tid: thread.tid, name: name.as_bytes() });
        }
    }

    /// The binary that holds the OCaml runtime, and what to add to its addresses.
    pub(crate) fn runtime(&mut self, thread: Thread) -> Option<(&Image, u64)> {
        if !self.code.has_read(thread.pid) {
            self.read_code(thread);
        }
        self.code.runtime(thread.pid)
    }

    /// Notes a mapping that has just been made, so that page faults in it can be named.
    pub(crate) fn mapped(&mut self, pid: u32, addresses: Range<u64>, name: &[u8]) {
        self.flush();
        self.profile.apply(Event::MapMemory { pid, addresses, name, is_new: true });
    }

    /// If the thread's process is a fork that runs its parent's program, notes that it has that memory.
    pub(crate) fn inherit_memory(&mut self, thread: Thread) {
        // An exec moves the stack.
        let is_copied = |&parent: &u32| Thread::first(parent).first_frame() == thread.first_frame();
        if let Some(parent) = thread.parent().filter(|_| thread.tid == thread.pid).filter(is_copied)
        {
            self.profile.inherit_memory(parent, thread.pid);
        }
    }

    /// Notes a page fault, and says whether it is the page's first.
    pub(crate) fn touch(&mut self, thread: Thread, address: u64) -> bool {
        if !self.profile.has_memory_at(thread.pid, address) {
            self.flush();
            for mapping in thread.mappings() {
                let (addresses, name) =
                    (mapping.addresses, mapping.path.as_os_str().as_encoded_bytes());
                self.profile.apply(Event::MapMemory {
                    pid: thread.pid,
                    addresses,
                    name,
                    is_new: false,
                });
            }
        }
        self.profile.touch(thread.pid, address)
    }

    /// Reads what we have yet to know of a thread that is at this instruction.
    fn prepare(&mut self, thread: Thread, pc: u64, pointer: Pointer) {
        if !self.profile.has_code_at(thread.pid, pc) {
            self.read_code(thread);
        }
        if !self.threads.contains_key(&thread.tid) {
            self.read_name(thread);
        }
        let sampled = self.threads.entry(thread.tid).or_insert_with(|| Sampled::new(thread));
        // A new thread has no domain yet, and one that runs only C never gets one.
        let Some(tries) = sampled.without_domain.as_mut().filter(|_| thread.tid != thread.pid)
        else {
            return;
        };
        *tries += 1;
        if (*tries <= EAGER_DOMAIN_TRIES || tries.is_power_of_two())
            && let DomainState::Local(slot) = self.code.domain_state(thread.pid)
            && let Some(domain) = domain::find(thread, pointer, slot, self.memory.of(thread))
        {
            // Until a domain runs, its record has the id of the last one that used it.
            sampled.without_domain = (!domain.is_running).then_some(0);
            if domain.is_running {
                self.profile.apply(Event::Domain { tid: thread.tid, domain: domain.id });
            }
        }
    }

    /// Unwinds a sleeping thread, unless that would mean waiting for its program's tables.
    pub(crate) fn sleeping_stack(
        &mut self,
        thread: Thread,
        call: &SleepingCall,
    ) -> Option<Unwound> {
        self.prepare(thread, call.pc, Pointer::Stack(call.sp));
        let values = [call.sp, call.pc].map(u64::to_le_bytes);
        let start = events::Registers { mask: SP_AND_PC_MASK, values: &values };
        (!self.code.is_reading_tables()).then(|| self.unwind_from(thread, start, None, MAX_DEPTH))
    }

    /// Charges a thread that we have not stopped. Without `stack`, its place is unknown.
    pub(crate) fn add_wait(
        &mut self,
        measure: u32,
        thread: Thread,
        stack: Option<&Unwound>,
        wait: Option<Wait>,
        weight: u64,
    ) {
        let (pid, detail) = (thread.pid, wait.map_or(Detail::None, Detail::Wait));
        let (thread, time) = (ThreadRef::Running { pid, tid: thread.tid }, clock::now());
        let sample =
            events::Sample { measure, thread, time, weight, count: 1, kernel: None, detail };
        match stack {
            _ if weight == 0 => {}
            Some(stack) => _ = self.profile.add(sample, stack),
            None => {
                let none = events::Registers { mask: 0, values: &[] };
                let unknown = self.profile.unwind(pid, none, |_| None, 1);
                self.profile.add(sample, &unknown);
            }
        }
    }

    /// Takes the stack of a stopped thread. Returns `None` for a very deep stack that is skipped
    /// this time.
    pub(crate) fn stack(&mut self, thread: Thread, registers: &Registers) -> Option<&mut Sample> {
        self.prepare(thread, registers.pc(), Pointer::Thread(registers.thread_pointer()));
        let time = clock::now();
        let sampled = self.threads.entry(thread.tid).or_insert_with(|| Sampled::new(thread));
        sampled.stops += 1;
        let doublings = sampled.stops.trailing_zeros().min(MAX_DOUBLINGS);
        let state = self.code.domain_state(thread.pid);
        // Promises are in the heap, which changes as soon as the thread runs on.
        let is_copied = !self.profile.follows_awaits()
            && sampled.stops >= sampled.copies_from
            && sampled.copier.copy(&mut self.spare, registers, state);
        let (stack, factor) = if is_copied {
            (Taken::Copied(*registers, std::mem::take(&mut self.spare)), 1)
        } else {
            let stack = self.unwind(thread, registers, None, ALWAYS_TAKEN_DEPTH << doublings);
            let factor = stack.depth().div_ceil(ALWAYS_TAKEN_DEPTH).next_power_of_two();
            (Taken::Unwound(stack), factor.min(1 << MAX_DOUBLINGS) as u64)
        };
        if factor > 1 << doublings {
            return None;
        }
        self.has_new_sample = true;
        self.pending.push_back(Sample {
            thread,
            time,
            stack,
            factor,
            charges: Vec::new(),
            kept: None,
        });
        self.pending.back_mut()
    }

    /// Unwinds the copy. Without one this reads the thread's memory, so the thread must be stopped.
    fn unwind(
        &mut self,
        thread: Thread,
        registers: &Registers,
        copy: Option<&MemoryCopy>,
        max_depth: usize,
    ) -> Unwound {
        let values = registers.general().map(u64::to_le_bytes);
        let start = events::Registers { mask: GENERAL_MASK, values: &values };
        self.unwind_from(thread, start, copy, max_depth)
    }

    fn unwind_from(
        &mut self,
        thread: Thread,
        start: events::Registers<'_>,
        copy: Option<&MemoryCopy>,
        max_depth: usize,
    ) -> Unwound {
        let unwind = |Sampler { profile, memory, .. }: &mut Sampler| match copy {
            Some(copy) => profile.unwind(thread.pid, start, |at| copy.word(at), max_depth),
            None => profile.unwind(thread.pid, start, memory.of(thread), max_depth),
        };
        let mut stack = unwind(self);
        let may_refresh = self.refreshed.is_none_or(|at| at.elapsed() > CODE_REFRESH);
        if may_refresh && stack.depth() <= max_depth && !stack.is_whole() {
            self.read_code(thread);
            stack = unwind(self);
            self.refreshed = (!stack.is_whole()).then(Instant::now);
        }
        stack
    }

    /// Adds the stacks to the profile unless they must wait for tables. This is best done once
    /// their threads run again.
    pub(crate) fn flush_if_ready(&mut self) {
        let is_new = std::mem::take(&mut self.has_new_sample);
        if self.pending.len() > MAX_WAITING || !self.code.is_reading_tables() {
            self.flush();
        } else if let Some(last) = self.pending.back().filter(|_| is_new) {
            // By the time that this stack is unwound, its process may be gone, and with it the list
            // of the code that it has loaded.
            self.read_code(last.thread);
        }
    }

    fn flush(&mut self) {
        while let Some(Sample { thread, time, stack, charges, kept, .. }) = self.pending.pop_front()
        {
            let (mut stack, falls_short) = match stack {
                Taken::Unwound(stack) => (stack, false),
                Taken::Copied(registers, copy) => {
                    let stack = self.unwind(thread, &registers, Some(&copy), MAX_DEPTH);
                    let falls_short = copy.has_missed() && !stack.is_whole();
                    self.spare = copy;
                    (stack, falls_short)
                }
            };
            if kept.is_some() {
                stack.add_tail_callers();
            }
            for (charge, measure, weight, count) in charges {
                let (kernel, detail) = match charge {
                    Charge::Own => (None, Detail::None),
                    Charge::Kernel => (Some(KernelStack::default()), Detail::None),
                    Charge::Allocation(offset) => (None, Detail::Allocation(offset)),
                    Charge::Wait(wait) => (None, Detail::Wait(wait)),
                    Charge::Fault(address) => (None, Detail::Fault { address, may_repeat: true }),
                };
                let thread = ThreadRef::Running { pid: thread.pid, tid: thread.tid };
                let sample =
                    events::Sample { measure, thread, time, weight, count, kernel, detail };
                if let Some((added, kept)) = self.profile.add(sample, &stack).zip(kept.as_ref()) {
                    kept.get_or_init(|| added);
                }
            }
            let Some(sampled) = self.threads.get_mut(&thread.tid) else { continue };
            if falls_short {
                sampled.copies_from = sampled.stops + STOPS_WITHOUT_COPIES;
            }
            if self.pending.is_empty() && sampled.refreshed_at.elapsed() > THREAD_REFRESH {
                sampled.refreshed_at = Instant::now();
                self.read_name(thread);
                self.read_code(thread);
            }
        }
    }

    /// Forgets a thread that we no longer sample.
    pub(crate) fn forget(&mut self, thread: Thread) {
        self.flush();
        self.threads.remove(&thread.tid);
    }

    /// Forgets a process that has ended, or runs another program.
    pub(crate) fn forget_process(&mut self, pid: u32) {
        self.flush();
        self.code.forget(pid);
        self.profile.apply(Event::ExecOrExit { pid });
    }

    /// The profile, with all the stacks so far.
    pub(crate) fn flushed(&mut self) -> &mut ProfileBuilder {
        self.flush();
        &mut self.profile
    }

    /// Takes the samples so far.
    pub(crate) fn take(&mut self) -> ProfileBuilder {
        self.flushed().take(|tid| Thread::first(tid).file("").exists())
    }
}
