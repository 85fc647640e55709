//! One sample on its way to a list of frames, whichever kind of stack it has.

use std::sync::Arc;

use events::{KernelStack, Stack};

use super::address_space::AddressSpace;
use super::faults::Touch;
use super::modules::Binaries;
use crate::Options;
use crate::estimate::collect::Tag;
use crate::naming::named::Named;
use crate::unwind::chain::{ChainChecker, Method};
use crate::unwind::trace::{End, Site, Trace};
use crate::unwind::{Registers, Unwinder};

/// A sample, with its process as it was then.
pub(crate) struct Job<'a> {
    pub(super) tag: Tag,
    pub(super) kernel: Option<KernelStack<'a>>,
    pub(super) stack: JobStack<'a>,
    pub(super) space: Arc<AddressSpace>,
    pub(super) touch: Option<Touch>,
}

pub(super) enum JobStack<'a> {
    Recorded(Stack<'a>),
    /// The sampled site, and then the callers that a call graph's arcs suggest.
    Spread(Vec<Site>, End),
}

/// For a page fault, this is the page that was touched, and the registers and the code at that time.
pub(crate) type Fault = Option<Box<(Touch, Option<Registers>, Arc<AddressSpace>)>>;

impl Job<'_> {
    /// The sampled instruction, if it is in user space.
    pub(super) fn instruction(&self) -> Option<u64> {
        match self.stack {
            JobStack::Recorded(Stack::Copy { sampled, .. }) => sampled,
            JobStack::Recorded(Stack::Chain(addresses)) => addresses.iter().next(),
            JobStack::Recorded(Stack::Instruction(address)) => Some(address),
            _ => None,
        }
    }
}

/// Innermost first. One byte before a return address is inside the call.
pub(crate) fn kernel_sites(kernel: KernelStack<'_>) -> impl Iterator<Item = Site> {
    let callers = kernel.callers.iter().map(|address| address.wrapping_sub(1));
    std::iter::once(kernel.address).chain(callers).map(Site::Kernel)
}

/// Each thread of ours has one, which remembers what it has worked out about the code.
pub(crate) struct StackTracer {
    unwinder: Unwinder,
    checker: ChainChecker,
    /// Room for the frames of a named stack.
    path: Vec<usize>,
}

impl StackTracer {
    pub(crate) fn new(options: &Options) -> StackTracer {
        StackTracer {
            unwinder: Unwinder::new(options),
            checker: ChainChecker::new(options),
            path: Vec::new(),
        }
    }

    /// Appends the sample's frames to the trace.
    pub(crate) fn trace(
        &mut self,
        job: Job<'_>,
        named: Option<&Named>,
        trace: &mut Trace,
    ) -> (Tag, Fault) {
        let Job { tag, kernel, stack, space, touch } = job;
        let first = trace.frames.len();
        kernel.into_iter().flat_map(kernel_sites).for_each(|site| trace.push(site));
        trace.end = End::NoCallers;
        let mut registers = None;
        match stack {
            JobStack::Recorded(Stack::Copy { registers: recorded, bytes, sampled }) => {
                registers = Registers::from_perf(recorded);
                if let Some(registers) = registers {
                    let base = registers.sp();
                    let memory = |address: u64| {
                        let rest =
                            bytes.get(usize::try_from(address.wrapping_sub(base)).ok()?..)?;
                        Some(u64::from_le_bytes(*rest.first_chunk()?))
                    };
                    self.unwinder.unwind(&space, registers, memory, trace);
                }
                if let Some(sampled) = sampled.filter(|&at| registers.is_none_or(|r| r.pc != at)) {
                    keep_sampled_function(space.site(sampled, false), &space, first, trace);
                }
            }
            JobStack::Recorded(Stack::Chain(addresses)) => {
                let sites =
                    addresses.iter().enumerate().map(|(depth, at)| space.site(at, depth > 0));
                self.checker.check(sites, Method::FramePointers, &*space, trace);
            }
            JobStack::Recorded(Stack::Instruction(address)) => {
                trace.push(space.site(address, false))
            }
            JobStack::Recorded(Stack::Named(path, _)) => {
                if let Some(named) = named {
                    named.trace(path, tag.event, &mut self.checker, &mut self.path, trace);
                }
            }
            JobStack::Recorded(Stack::Absent) => trace.end = End::Whole,
            JobStack::Recorded(Stack::Unknown) => {}
            JobStack::Spread(sites, end) => {
                trace.push(sites[0]);
                sites[1..].iter().for_each(|&caller| trace.push_estimate(caller.into()));
                trace.end = end;
            }
        }
        (tag, touch.map(|touch| Box::new((touch, registers, space))))
    }
}

/// With precise events, the registers can be a few instructions past the sample. If they are then in
/// another function, the frames from `first` on are not the sample's.
fn keep_sampled_function(sampled: Site, space: &AddressSpace, first: usize, trace: &mut Trace) {
    let function = |site| space.function_at(site).map(|(module, _, function)| (module, function));
    if trace.frames.get(first).is_none_or(|frame| function(frame.site) != function(sampled)) {
        trace.frames.truncate(first);
        trace.push(sampled);
        (trace.end, trace.estimated) = (End::Lost, None);
    }
}
