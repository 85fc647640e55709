//! Walking a stack from its registers and memory.
//!
//! A return address with a descriptor is stepped over with the frame tables. Any other address
//! gets a plan. Every caller of OCaml code must have a descriptor, so a wrong step shows at once.

mod abi;
mod allocation;
pub(crate) mod chain;
pub(crate) mod edges;
#[cfg(test)]
pub(crate) mod fixture;
mod frame_run;
mod markers;
mod plan;
mod registers;
mod search;
mod step;
mod stop;
#[cfg(test)]
mod tests;
pub(crate) mod trace;
mod walk;

use frame_run::FrameSizes;
pub(crate) use registers::{Memory, Registers};
use stop::{Stop, log_stop};
use walk::{Caches, Step, Walk};

use crate::Options;
use crate::replay::address_space::AddressSpace;
use crate::unwind::trace::{Frame, Site, Trace};

/// Damaged data could make a cycle of stacks.
const MAX_FRAMES: usize = 4_000_000;

/// Each thread of ours has its own, which remembers what it has worked out about the code.
pub(crate) struct Unwinder {
    /// A walk gives up once it has more frames than this.
    pub(crate) max_frames: usize,
    estimates: bool,
    caches: Caches,
    frame_sizes: FrameSizes,
}

impl Unwinder {
    pub(crate) fn new(options: &Options) -> Unwinder {
        let (caches, frame_sizes) = (Caches::default(), FrameSizes::default());
        Unwinder { max_frames: MAX_FRAMES, estimates: !options.exact_only, caches, frame_sizes }
    }

    /// Appends the frames from `registers` outwards, and says why they end.
    pub(crate) fn unwind(
        &mut self,
        space: &AddressSpace,
        mut registers: Registers,
        memory: impl Memory,
        trace: &mut Trace,
    ) {
        let limit = trace.frames.len() + self.max_frames;
        let (caches, callback) = (&mut self.caches, Some(registers.sp()));
        let mut walk = Walk { caches, space, memory, recent: None, callback };
        let mut callee = Site::Unmapped;
        // Registers are large, so these two change places by reference.
        let (mut own_registers, mut callee_registers) = (&mut None, &mut None);
        let stop = loop {
            if !registers.has_callee_saved() {
                let (sizes, frames) = (&mut self.frame_sizes, &mut trace.frames);
                callee = walk.take_run(&mut registers, sizes, frames, limit).unwrap_or(callee);
            }
            let mut frame = Frame::from(walk.site(&registers));
            if self.estimates && registers.has_callee_saved() {
                *own_registers = Some(registers);
            } else {
                *own_registers = None;
            }
            let mut step = walk.step(&mut registers, &mut frame, callee);
            if step == Step::Stuck {
                frame.address = 0;
                step = walk.search(&mut registers, frame.site);
            }
            trace.frames.push(frame);
            callee = frame.site;
            match step {
                _ if trace.frames.len() > limit => break Stop::TooDeep,
                Step::Caller => {}
                Step::AfterGap => trace.push(Site::Marker(profile::Marker::Gap)),
                Step::Done(Stop::OnCStack) => {
                    if let Some(callee) = &*callee_registers
                        && let Some(allocation) = walk.allocation_site(callee, frame)
                    {
                        trace.push_estimate(allocation);
                    }
                    break Stop::OnCStack;
                }
                Step::Done(stop) => break stop,
                Step::Stuck => break Stop::NoCallerFound,
            }
            std::mem::swap(&mut own_registers, &mut callee_registers);
        };
        trace.end = stop.end();
        log_stop(trace.end, callee, space, stop.reason());
    }
}
