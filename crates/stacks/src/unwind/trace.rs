//! One sample's stack, as addresses.

use std::ops::Range;

use profile::{Estimated, Marker};

/// A binary, as an index into the recording's modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ModuleId(pub(crate) u32);

/// A place in code, whichever process it ran in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    /// The instruction that was about to run. The address is the link-time one.
    Instruction(ModuleId, u64),
    /// The address that a call returns to.
    Return(ModuleId, u64),
    /// One of the blocks of the allocation that has this return address.
    Block(ModuleId, u64, u8),
    /// The start of a continuation that waits for a promise.
    Awaiting(ModuleId, u64),
    /// Somewhere in a binary that we do not have.
    Opaque(ModuleId),
    /// A frame of a text that we know only by what was printed, as an index into its frames.
    Printed(u32),
    /// An address inside a kernel instruction.
    Kernel(u64),
    /// An address that nothing was mapped at.
    Unmapped,
    Marker(Marker),
}

impl Site {
    /// Its address, or 0 if it has none.
    pub(crate) fn address(self) -> u64 {
        match self {
            Site::Instruction(_, address)
            | Site::Return(_, address)
            | Site::Block(_, address, _)
            | Site::Awaiting(_, address)
            | Site::Kernel(address) => address,
            _ => 0,
        }
    }

    /// The binary, and an address inside the instruction. A return address would not do, since it
    /// lies beyond a function that ends with a call.
    pub(crate) fn code(self) -> Option<(ModuleId, u64)> {
        match self {
            Site::Instruction(module, address) | Site::Awaiting(module, address) => {
                Some((module, address))
            }
            Site::Return(module, address) | Site::Block(module, address, _) => {
                Some((module, address.wrapping_sub(1)))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) site: Site,
    /// The caller's stack pointer before it called this function; 0 if unknown.
    pub(crate) address: u64,
}

impl From<Site> for Frame {
    fn from(site: Site) -> Frame {
        Frame { site, address: 0 }
    }
}

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// The stack has all its frames.
    Whole,
    /// The copy of the stack, or the recorded chain, ran out.
    Cut,
    /// These are C frames of OCaml 5, and their OCaml callers are on another stack.
    OnCStack,
    /// This is all of a fiber, and its parent is on another stack.
    Fiber,
    /// Nothing was recorded of the callers, or nothing true.
    NoCallers,
    /// There was more, but we could not follow it.
    Lost,
}

#[derive(Clone, Debug)]
pub(crate) struct Trace {
    /// Each sample's frames, innermost first.
    pub(crate) frames: Vec<Frame>,
    pub(crate) end: End,
    /// Which of the last sample's frames are estimates, as indices into `frames`.
    pub(crate) estimated: Option<Range<usize>>,
}

impl Trace {
    pub(crate) fn new() -> Trace {
        Trace { frames: Vec::new(), end: End::NoCallers, estimated: None }
    }

    pub(crate) fn push(&mut self, site: Site) {
        self.frames.push(site.into());
    }

    /// A sample has one run of estimates, so any frames since an earlier estimate become estimates too.
    pub(crate) fn push_estimate(&mut self, frame: Frame) {
        let at = self.frames.len();
        self.estimated = Some(self.estimated.as_ref().map_or(at, |earlier| earlier.start)..at + 1);
        self.frames.push(frame);
    }

    /// The estimates of the sample whose frames start at `first`.
    pub(crate) fn take_estimated(&mut self, first: usize) -> Estimated {
        let distance = |index: usize| (index - first) as u32;
        self.estimated.take().map_or(Estimated::NONE, |run| Estimated {
            start: distance(run.start),
            end: distance(run.end),
        })
    }
}
