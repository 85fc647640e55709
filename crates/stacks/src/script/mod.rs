//! From `perf script` text alone to a profile.

mod placement;
mod printed;

use binary::Image;
use input::perf_script::{Frame, PerfScript, Sample};
use placement::Placements;
use profile::NodeId;
use rayon::prelude::*;

use crate::estimate::collect::{Collector, Tag};
use crate::naming::sites::Sources;
use crate::replay::batch::{Traces, Workers};
use crate::replay::modules::{Binaries, ModuleId, Modules};
use crate::unwind::chain::{ChainChecker, Method};
use crate::unwind::trace::{End, Site, Trace};
use crate::{Error, Loaded, Options, events, naming::symbolize, pipeline};

/// Samples to a piece of parallel work, whose frames then fit in a processor's cache.
const BATCH: usize = 128;
/// How many samples of a text say how its chains were made.
const VOTERS: usize = 20_000;
/// The outermost functions of stacks that never were in user space.
const KERNEL_ROOTS: [&str; 6] = [
    "ret_from_fork",
    "secondary_startup_64",
    "common_startup_64",
    "start_secondary",
    "x86_64_start_kernel",
    "kthread",
];

struct Text<'a> {
    script: &'a PerfScript,
    modules: &'a Modules,
    /// For each frame, its site as the innermost frame and as a caller.
    sites: Vec<(Site, Site)>,
    is_kernel: Vec<bool>,
    is_inlined: Vec<bool>,
    /// For each frame, whether its address is that of the call's last byte, and not the next one.
    is_inside_call: Vec<bool>,
}

impl Binaries for Text<'_> {
    fn image(&self, module: ModuleId) -> Option<&Image> {
        self.modules.image(module)
    }

    fn printed(&self, frame: u32) -> &str {
        &self.script.frames[frame as usize].symbol
    }
}

/// The profile of a text, with names and lines from the binaries that it mentions.
pub(crate) fn from_perf_script(script: &PerfScript, options: &Options) -> Result<Loaded, Error> {
    let mut modules = Modules::new(options);
    let placements = Placements::find(script, &mut modules, options);
    let text = Text::new(script, &modules, &placements);
    let methods = text.methods();
    let workers = Workers::new(|| (ChainChecker::new(options), Vec::new()));
    let trace =
        |(checker, frames): &mut (ChainChecker, Vec<usize>), sample: &Sample, trace: &mut Trace| {
            text.frames_of(sample.stack, options, frames);
            text.trace(frames, methods[sample.event as usize], checker, trace);
            let Sample { thread, event, time, period, .. } = *sample;
            (Tag { thread, event, time, weight: period, count: 1, memory: None }, ())
        };
    let is_wanted = |sample: &&Sample| {
        !events::is_unwanted(&script.events[sample.event as usize], options.event.as_deref())
    };
    let trace = |batch: &[Sample]| workers.trace(batch.iter().filter(is_wanted), trace);
    let mut collector = Collector::new(options);
    let collect = |traced: Traces<()>| {
        for (tag, (), frames, end, estimated) in traced.iter() {
            collector.add(tag, frames, end, estimated);
        }
    };
    let (printed, ()) = rayon::join(
        || printed::functions(script, |frame| placements.of(frame).is_none(), options),
        || pipeline::run_chunks(&script.samples, BATCH, trace, collect),
    );
    drop(workers);
    let (event, other_events) =
        events::choose(&script.events, options.event.as_deref(), &mut collector)?;
    let sources =
        Sources { modules: &modules, kernel: None, printed: &printed, threads: &script.threads };
    let profile = symbolize::to_profile(&mut collector, &script.events, event, &sources, options);
    let warnings =
        script.warnings.iter().cloned().chain(other_events).chain(modules.warnings()).collect();
    let (shortfall, lacks_program) = (collector.shortfall(), modules.lacks_program());
    crate::drop_aside((collector, modules, printed));
    Ok(Loaded { profile, shortfall, lacks_program, warnings })
}

impl<'a> Text<'a> {
    fn new(script: &'a PerfScript, modules: &'a Modules, placements: &Placements) -> Text<'a> {
        let place = |(index, frame): (usize, &Frame)| {
            let printed = Site::Printed(index as u32);
            let placed = placements
                .of(index)
                .and_then(|(module, at)| Some((module, modules.get(module).image()?, at)));
            let Some((module, image, at)) = placed else {
                // Where no frame has a symbol or a binary, perf was not asked for them.
                let is_junk =
                    frame.symbol.is_empty() && frame.binary.is_empty() && placements.text_has_names;
                return ((printed, if is_junk { Site::Unmapped } else { printed }), false);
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
        let (sites, is_inside_call) = script.frames.par_iter().enumerate().map(place).unzip();
        let (is_kernel, is_inlined) =
            script.frames.par_iter().map(|frame| (frame.is_kernel(), frame.is_inlined)).unzip();
        Text { script, modules, sites, is_kernel, is_inlined, is_inside_call }
    }

    /// The frames of a stack, innermost first, without the inlined ones that we name ourselves.
    fn frames_of(&self, stack: NodeId, options: &Options, frames: &mut Vec<usize>) {
        frames.clear();
        for frame in
            self.script.stacks.ancestry(stack).map(|node| self.script.stacks.label(node) as usize)
        {
            if let Some(inner) = frames.last().copied().filter(|&inner| self.is_inlined[inner]) {
                let is_ours = options.no_inline || self.sites[inner].0.code().is_some();
                let is_same_code =
                    self.script.frames[inner].address == self.script.frames[frame].address;
                // A recursive function that perf names from its debug information repeats one line.
                if is_ours && is_same_code && inner != frame {
                    frames.pop();
                }
            }
            frames.push(frame);
        }
    }

    /// How each event's chains were made. perf's unwinder prints return addresses less one.
    fn methods(&self) -> Vec<Method> {
        let mut votes = vec![0_i64; self.script.events.len()];
        for sample in self.script.samples.iter().step_by(1 + self.script.samples.len() / VOTERS) {
            let stacks = &self.script.stacks;
            let frames = stacks.ancestry(sample.stack).map(|node| stacks.label(node) as usize);
            for frame in frames.filter(|&frame| !self.is_kernel[frame]).skip(1).take(3) {
                if self.sites[frame].0.code().is_some() {
                    votes[sample.event as usize] += if self.is_inside_call[frame] { 2 } else { -1 };
                }
            }
        }
        votes
            .into_iter()
            .map(|votes| if votes > 0 { Method::Unwinding } else { Method::FramePointers })
            .collect()
    }

    fn trace(
        &self,
        frames: &[usize],
        method: Method,
        checker: &mut ChainChecker,
        trace: &mut Trace,
    ) {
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
