//! Call chains that are given as names and addresses, as sites in their binaries.

use std::sync::Arc;

use binary::Image;
use events::{ChainFrame, NamedFrames, NamedSamples};
use profile::{Function, NodeId};
use rayon::prelude::*;

use super::placement::{Placements, without_signature};
use super::printed;
use crate::Options;
use crate::replay::modules::{Binaries, Modules};
use crate::unwind::chain::{ChainChecker, Method};
use crate::unwind::trace::{End, ModuleId, Site, Trace};

/// How many samples of a text say how its chains were made.
const SAMPLES_CHECKED: usize = 20_000;
/// The outermost functions of stacks that never were in user space.
const KERNEL_ROOTS: [&str; 6] = [
    "ret_from_fork",
    "secondary_startup_64",
    "common_startup_64",
    "start_secondary",
    "x86_64_start_kernel",
    "kthread",
];

pub(crate) struct Chains {
    samples: Arc<NamedSamples>,
    modules: Modules,
    no_inline: bool,
    /// How the chains of each measure were made.
    methods: Vec<Method>,
    /// For each frame, its site as the innermost frame and as a caller.
    sites: Vec<(Site, Site)>,
    is_kernel: Vec<bool>,
    is_inlined: Vec<bool>,
    /// For each frame, whether its address is that of the call's last byte, and not the next one.
    is_inside_call: Vec<bool>,
}

fn frames_in(samples: &NamedSamples) -> &[ChainFrame] {
    if let NamedFrames::Chains(frames) = &samples.frames { frames } else { &[] }
}

impl Binaries for Chains {
    fn image(&self, module: ModuleId) -> Option<&Image> {
        self.modules.image(module)
    }

    fn printed(&self, frame: u32) -> &str {
        &frames_in(&self.samples)[frame as usize].symbol
    }
}

impl Chains {
    pub(super) fn new(
        samples: &Arc<NamedSamples>,
        modules: &mut Modules,
        options: &Options,
    ) -> Chains {
        let frames = frames_in(samples);
        let placements = Placements::find(frames, &samples.threads, modules, options);
        let place = |(index, frame): (usize, &ChainFrame)| {
            let printed = Site::Printed(index as u32);
            let placed = placements
                .of(index)
                .and_then(|(module, at)| Some((module, modules.get(module).image()?, at)));
            let Some((module, image, at)) = placed else {
                // Where no frame has a symbol or a binary, perf was not asked for them.
                let lacks_frame_pointers =
                    frame.symbol.is_empty() && frame.binary.is_empty() && placements.text_has_names;
                return (
                    (printed, if lacks_frame_pointers { Site::Unmapped } else { printed }),
                    false,
                );
            };
            let is_inside_call =
                image.call_before(at + 1).is_some() && image.call_before(at).is_none();
            (
                (
                    Site::Instruction(module, at),
                    Site::Return(module, at + u64::from(is_inside_call)),
                ),
                is_inside_call,
            )
        };
        let (sites, is_inside_call) = frames.par_iter().enumerate().map(place).unzip();
        let (is_kernel, is_inlined) =
            frames.par_iter().map(|frame| (frame.is_kernel, frame.is_inlined)).unzip();
        let (samples, modules, no_inline) =
            (Arc::clone(samples), modules.clone(), options.no_inline);
        let chains = Chains {
            samples,
            modules,
            no_inline,
            methods: Vec::new(),
            sites,
            is_kernel,
            is_inlined,
            is_inside_call,
        };
        Chains { methods: chains.vote_on_methods(), ..chains }
    }

    /// The function of each frame as the source names it, and whether it is inlined.
    pub(super) fn functions(&self, options: &Options) -> Vec<(Function, bool)> {
        let is_unplaced = |frame: usize| self.sites[frame].0.code().is_none();
        printed::functions(frames_in(&self.samples), &self.samples.paths, is_unplaced, options)
    }

    /// The frames of a stack, innermost first, without the inlined ones that we name ourselves.
    fn frames_of(&self, stack: NodeId, frames: &mut Vec<usize>) {
        let (all, paths) = (frames_in(&self.samples), &self.samples.paths);
        frames.clear();
        for frame in paths.ancestry(stack).map(|node| paths.label(node) as usize) {
            if let Some(inner) = frames.last().copied().filter(|&inner| self.is_inlined[inner]) {
                let is_ours = self.no_inline || self.sites[inner].0.code().is_some();
                let is_same_code = all[inner].address == all[frame].address;
                // A recursive function that perf names from its debug information repeats one line.
                if is_ours && is_same_code && inner != frame {
                    frames.pop();
                }
            }
            frames.push(frame);
            if without_signature(&all[frame]).is_some() && self.sites[frame].0.code().is_some() {
                break;
            }
        }
    }

    /// perf's unwinder prints return addresses less one, and the kernel's walk of frame pointers does not.
    fn vote_on_methods(&self) -> Vec<Method> {
        let NamedSamples { samples, measures, paths: stacks, .. } = &*self.samples;
        let mut votes = vec![0_i64; measures.len()];
        for sample in samples.iter().step_by(1 + samples.len() / SAMPLES_CHECKED) {
            let frames = stacks.ancestry(sample.stack).map(|node| stacks.label(node) as usize);
            for frame in frames.filter(|&frame| !self.is_kernel[frame]).skip(1).take(3) {
                if self.sites[frame].0.code().is_some() {
                    votes[sample.measure as usize] +=
                        if self.is_inside_call[frame] { 2 } else { -1 };
                }
            }
        }
        votes
            .into_iter()
            .map(|votes| if votes > 0 { Method::Unwinding } else { Method::FramePointers })
            .collect()
    }

    /// Appends the frames of a stack, as far as they can be true. `frames` is room for their indices.
    pub(super) fn trace(
        &self,
        stack: NodeId,
        measure: u32,
        checker: &mut ChainChecker,
        frames: &mut Vec<usize>,
        trace: &mut Trace,
    ) {
        self.frames_of(stack, frames);
        let method = self.methods[measure as usize];
        let (kernel, user) =
            frames.split_at(frames.iter().take_while(|&&frame| self.is_kernel[frame]).count());
        kernel.iter().for_each(|&frame| trace.push(self.sites[frame].0));
        let site = |(depth, &frame): (usize, &usize)| {
            if depth == 0 { self.sites[frame].0 } else { self.sites[frame].1 }
        };
        checker.check(user.iter().enumerate().map(site), method, self, trace);
        let is_root = |&frame: &usize| {
            KERNEL_ROOTS.iter().any(|root| self.printed(frame as u32).starts_with(root))
        };
        if user.is_empty() && kernel.last().is_some_and(is_root) {
            trace.end = End::Whole;
        } else if frames.is_empty() {
            trace.push(Site::Unmapped);
        }
    }
}
