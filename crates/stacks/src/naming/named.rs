//! The frames of a source that has names and no mappings, each found in its binary where we have that.

use std::sync::Arc;

use events::{NamedFrames, NamedSamples};
use profile::{Function, NodeId, Thread};

use super::chains::Chains;
use super::{final_frames, symbols::Placed};
use crate::estimate::arcs::Arcs;
use crate::replay::modules::Modules;
use crate::shortfall::Shortfall;
use crate::unwind::chain::ChainChecker;
use crate::unwind::trace::{End, Site, Trace};
use crate::{Loaded, Options};

pub(crate) struct Named {
    samples: Arc<NamedSamples>,
    placed: Placing,
}

enum Placing {
    Chains(Chains),
    Symbols(Box<Arcs>),
    /// Final stacks are never looked up, so these choices of the user's apply to the finished profile.
    Final {
        exact_only: bool,
        no_inline: bool,
    },
}

impl Named {
    pub(crate) fn new(
        samples: Arc<NamedSamples>,
        modules: &mut Modules,
        options: &Options,
    ) -> Named {
        let placed = match &samples.frames {
            NamedFrames::Chains(_) => Placing::Chains(Chains::new(&samples, modules, options)),
            NamedFrames::Symbols(symbols, arcs) => {
                let placed = Placed::find(symbols, &samples, modules, options);
                Placing::Symbols(Box::new(Arcs::new(&samples, symbols, arcs, placed, options)))
            }
            NamedFrames::Final(_) => {
                Placing::Final { exact_only: options.exact_only, no_inline: options.no_inline }
            }
        };
        Named { samples, placed }
    }

    /// Final stacks need no estimates, and name no event to choose by.
    pub(crate) fn adapt(&self, options: &Options) -> Options {
        match self.placed {
            Placing::Final { .. } => Options { exact_only: true, event: None, ..options.clone() },
            _ => options.clone(),
        }
    }

    pub(crate) fn threads(&self) -> &[Thread] {
        &self.samples.threads
    }

    pub(crate) fn arcs(&self) -> Option<&Arcs> {
        if let Placing::Symbols(arcs) = &self.placed { Some(arcs) } else { None }
    }

    /// What each [`Site::Printed`] stands for: a function, and whether it is inlined.
    pub(crate) fn functions(&self, options: &Options) -> Vec<(Function, bool)> {
        match (&self.placed, &self.samples.frames) {
            (Placing::Chains(chains), _) => chains.functions(options),
            (Placing::Symbols(arcs), _) => arcs.placed.printed.clone(),
            (_, NamedFrames::Final(frames)) => final_frames::functions(frames, options),
            _ => Vec::new(),
        }
    }

    /// Appends the frames of a stack. `room` is for the indices of its frames.
    pub(crate) fn trace(
        &self,
        stack: NodeId,
        measure: u32,
        checker: &mut ChainChecker,
        room: &mut Vec<usize>,
        trace: &mut Trace,
    ) {
        if let Placing::Chains(chains) = &self.placed {
            return chains.trace(stack, measure, checker, room, trace);
        }
        let (paths, NamedFrames::Final(frames)) = (&self.samples.paths, &self.samples.frames)
        else {
            return;
        };
        for frame in paths.ancestry(stack).map(|node| paths.label(node)) {
            match frames[frame as usize].is_estimated {
                true => trace.push_estimate(Site::Printed(frame).into()),
                false => trace.push(Site::Printed(frame)),
            }
        }
        trace.end = End::Whole;
    }

    /// Makes the changes to a finished profile that only its kind of frames calls for.
    pub(crate) fn correct(&self, loaded: &mut Loaded) {
        if let NamedFrames::Symbols(_, arcs) = &self.samples.frames {
            // No caller was recorded, however whole the arcs make a stack, and arcs need no binary.
            loaded.shortfall =
                Shortfall { no_callers: loaded.profile.total_weight(), ..Shortfall::default() };
            loaded.lacks_program &= arcs.is_empty();
        }
        if let Placing::Final { exact_only, no_inline } = self.placed {
            if no_inline {
                loaded.profile.hide_inlined();
            }
            if exact_only {
                loaded.profile.remove_estimates();
            }
        }
    }
}
