//! Building a profile of a live process, a sample at a time.

use std::borrow::Cow;
use std::sync::Arc;

use events::{Detail, Event, Registers, Sample, Summary};
use profile::{Estimated, Marker};

use crate::awaits::Awaits;
use crate::estimate::collect::{Collected, Collector, Tag};
use crate::naming::allocation::{allocating_site, with_tail_callers};
use crate::replay::address_space::AddressSpace;
use crate::replay::job::kernel_sites;
use crate::replay::state::Replay;
use crate::unwind::trace::{End, Frame, Site, Trace};
use crate::{Error, Loaded, Options, unwind};

use crate::builder::{Described, Sink, finish};

/// The path of [`load`](crate::load) for a live process, whose stacks are unwound while it is stopped or just after.
pub struct ProfileBuilder {
    options: Options,
    replay: Replay,
    unwinder: unwind::Unwinder,
    awaits: Option<Awaits>,
    sink: Sink,
}

/// A stack that has been unwound, and can be charged with any number of samples.
pub struct Unwound {
    trace: Trace,
    depth: usize,
    registers: Option<unwind::Registers>,
    space: Arc<AddressSpace>,
}

/// A sample that has been added, and whose stack and time can be charged again.
pub struct Added(Collected);

impl Unwound {
    /// Puts back each function that was called by name, and has left the stack by a tail call.
    pub fn add_tail_callers(&mut self) {
        self.trace.frames = with_tail_callers(&self.trace.frames, &*self.space);
    }

    /// The number of frames that were unwound.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Whether it has all its frames, and each is in code that was mapped.
    pub fn is_whole(&self) -> bool {
        let is_known =
            |frame: &Frame| !matches!(frame.site, Site::Unmapped | Site::Marker(Marker::Gap));
        self.trace.end == End::Whole && self.trace.frames.iter().all(is_known)
    }
}

impl Default for ProfileBuilder {
    fn default() -> ProfileBuilder {
        let options = Options { exact_only: true, ..Options::default() };
        ProfileBuilder {
            replay: Replay::new(&options),
            unwinder: unwind::Unwinder::new(&options),
            awaits: None,
            sink: Sink::new(Collector::bounded(&options)),
            options,
        }
    }
}

impl ProfileBuilder {
    /// From now on, [`unwind`](Self::unwind) reads the heap too, for what waits for Lwt's running callback.
    pub fn follow_awaits(&mut self) {
        self.awaits = Some(Awaits::default());
    }

    /// Whether [`follow_awaits`](Self::follow_awaits) has been called.
    pub fn follows_awaits(&self) -> bool {
        self.awaits.is_some()
    }

    /// Takes any event but a sample, which goes through [`unwind`](Self::unwind) and [`add`](Self::add).
    pub fn apply(&mut self, event: Event<'_>) {
        if let Event::ExecOrExit { pid } = event {
            self.sink.owners.forget(pid);
        }
        self.replay.apply(event);
    }

    /// Whether an event has said that the process has code at the address.
    pub fn has_code_at(&mut self, pid: u32, address: u64) -> bool {
        self.replay.processes.space(pid).overlaps(address, address.saturating_add(1))
    }

    /// Whether an event has said what memory the process has at the address.
    pub fn has_memory_at(&self, pid: u32, address: u64) -> bool {
        self.replay.pages.is_mapped(pid, address)
    }

    /// Notes that a process began with a copy of its parent's memory, unless its memory is known already.
    pub fn inherit_memory(&mut self, parent: u32, child: u32) {
        if !self.replay.pages.knows(child) {
            self.replay.pages.fork(parent, child);
        }
    }

    /// Notes a page fault, and says whether it is the page's first.
    pub fn touch(&mut self, pid: u32, address: u64) -> bool {
        self.replay.pages.touch(pid, address, false).is_some()
    }

    /// Follows a stack for at most `max_depth` frames. `memory` reads a word of the process.
    pub fn unwind(
        &mut self,
        pid: u32,
        registers: Registers<'_>,
        memory: impl Fn(u64) -> Option<u64>,
        max_depth: usize,
    ) -> Unwound {
        let (space, mut trace) = (self.replay.processes.space(pid), Trace::new());
        let registers = unwind::Registers::from_perf(registers);
        self.unwinder.max_frames = max_depth;
        match registers {
            Some(registers) => self.unwinder.unwind(&space, registers, &memory, &mut trace),
            None => trace.push(Site::Unmapped),
        }
        let depth = trace.frames.len();
        if let Some(awaits) = &mut self.awaits {
            awaits.apply(&mut trace.frames, &space, &memory);
        }
        // Stack addresses only serve estimates, and would keep equal stacks apart.
        trace.frames.iter_mut().for_each(|frame| frame.address = 0);
        Unwound { trace, depth, registers, space }
    }

    /// Adds a sample that has this stack in user space.
    pub fn add(&mut self, sample: Sample<'_>, stack: &Unwound) -> Option<Added> {
        let (tag, touch) = self.replay.accept(&sample)?;
        let mut frames = Cow::Borrowed(&stack.trace.frames[..]);
        if let Detail::Allocation(offset) = sample.detail {
            let (inner, site) = allocating_site(&frames, offset, &*stack.space);
            frames.to_mut().splice(..inner, site.map(Frame::from));
        }
        if let Some(kernel) = sample.kernel {
            frames.to_mut().splice(..0, kernel_sites(kernel).map(Frame::from));
        }
        let fault = touch.map(|touch| Box::new((touch, stack.registers, Arc::clone(&stack.space))));
        Some(Added(self.sink.add(tag, &fault, &frames, stack.trace.end, Estimated::NONE)))
    }

    /// Adds a sample that is like an earlier one, but for its measure and weight.
    pub fn add_again(&mut self, Added(sample): &Added, measure: u32, weight: u64) {
        let tag = Tag { event: measure, weight, count: 1, ..sample.tag };
        self.sink.collector.push(Collected { tag, ..*sample });
    }

    /// Takes the samples so far, as a builder that is only good for finishing. What is known of
    /// the threads that have ended goes with it.
    pub fn take(&mut self, is_running: impl Fn(u32) -> bool) -> ProfileBuilder {
        let mut taken = ProfileBuilder::default();
        std::mem::swap(&mut taken.sink.collector, &mut self.sink.collector);
        taken.replay.modules = self.replay.modules.clone();
        taken.replay.processes = self.replay.processes.take_threads(is_running);
        taken
    }

    /// Names the frames. Each sample's measure was an index into `measures`.
    pub fn finish(self, measures: Vec<profile::Event>, summary: Summary) -> Result<Loaded, Error> {
        let described = Described { measures, summary, named: None, printed: Vec::new() };
        finish(self.replay, self.sink.collector, described, &self.options)
    }
}
