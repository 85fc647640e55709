//! From a perf.data to a profile.

use std::sync::Arc;
use std::time::SystemTime;

use binary::PAGE;
use input::perf_data::{Batch, Header, Mapping, PerfData, Record, Sample, Stacks};
use input::perf_script::PerfScript;
use profile::{Event, Unit};
use rayon::prelude::*;

use crate::estimate::collect::{Collector, Tag};
use crate::naming::kernel::{Kernel, LazySymbols};
use crate::naming::sites::Sources;
use crate::replay::address_space::AddressSpace;
use crate::replay::batch::{Traces, Workers};
use crate::replay::faults::{Backing, Owners, Pages, Touch};
use crate::replay::modules::{self, Binaries, Identity, Modules};
use crate::replay::processes::Processes;
use crate::selection::Selection;
use crate::unwind::chain::{ChainChecker, Method};
use crate::unwind::trace::{End, Site, Trace};
use crate::unwind::{Registers, Unwinder};
use crate::{Error, Loaded, Options, events, naming::symbolize, pipeline};

const KERNEL: &[u8] = b"[kernel.kallsyms]";

/// The profile of all samples of a recording.
pub(crate) fn from_perf_data(data: &mut PerfData, options: &Options) -> Result<Loaded, Error> {
    read(data, None, options)
}

/// The profile of the samples that the text has, with their stacks from the recording.
pub fn from_perf_script_and_data(
    script: &PerfScript,
    data: &mut PerfData,
    options: &Options,
) -> Result<Loaded, Error> {
    let mut loaded = read(data, Some((Selection::new(script), script.samples.len())), options)?;
    loaded.warnings.splice(0..0, script.warnings.iter().cloned());
    Ok(loaded)
}

fn read(
    data: &mut PerfData,
    selection: Option<(Selection<'_>, usize)>,
    options: &Options,
) -> Result<Loaded, Error> {
    let (selection, total) = selection.unzip();
    let mut replay = Replay {
        options,
        selection,
        recorded_at: data.modified,
        modules: Modules::new(options),
        processes: Processes::default(),
        kernel: Kernel::default(),
        kernel_symbols: None,
        pages: None,
        in_bytes: Vec::new(),
        is_done: false,
    };
    let mut collector = collect(data, &mut replay)?;
    if let Some((missing, total)) =
        replay.selection.map(|s| s.missing()).zip(total).filter(|&(missing, _)| missing > 0)
    {
        return Err(Error::OtherRecording { missing, total });
    }
    let mut events = data.header.events();
    replay.in_bytes.iter().for_each(|&event| events[event].unit = Unit::Bytes);
    let (event, other_events) = events::choose(&events, options.event.as_deref(), &mut collector)?;
    replay.modules.disprove(collector.forest.sites.iter().copied());
    let threads: Vec<profile::Thread> =
        std::mem::take(&mut replay.processes).threads.into_iter().collect();
    let sources = Sources {
        modules: &replay.modules,
        kernel: replay.kernel_symbols.as_deref(),
        printed: &[],
        threads: &threads,
    };
    let profile = symbolize::to_profile(&mut collector, &events, event, &sources, options);
    let warnings =
        data.warnings().into_iter().chain(other_events).chain(replay.modules.warnings()).collect();
    let (shortfall, lacks_program) = (collector.shortfall(), replay.modules.lacks_program());
    crate::drop_aside((collector, replay.modules, replay.pages, replay.kernel_symbols));
    Ok(Loaded { profile, shortfall, lacks_program, warnings })
}

/// Replays the recording, and unwinds its samples.
fn collect<'a, 'b>(data: &'a mut PerfData, replay: &'a mut Replay<'b>) -> Result<Collector, Error> {
    let options = replay.options;
    let workers = Workers::new(|| Worker::new(options));
    let trace = |(data, replay): (&'a mut PerfData, &'a mut Replay<'b>), pass_on: &dyn Fn(_)| {
        let Some(batch) = data.next_batch()? else { return Ok(None) };
        let jobs = replay.jobs(&batch, &data.header)?;
        prepare_images(&jobs, options);
        if !replay.is_done {
            pass_on((data, replay));
        }
        Ok(Some(workers.trace(jobs, Worker::tag_and_trace)))
    };
    let (mut collector, mut owners) = (Collector::new(options), Owners::default());
    let mut outcome = Ok(());
    pipeline::run((data, replay), trace, |traced: Result<Option<Traces<Fault>>, Error>| {
        let traced = traced.unwrap_or_else(|error| {
            outcome = Err(error);
            None
        });
        for (tag, fault, frames, end, estimated) in traced.iter().flat_map(Traces::iter) {
            let memory = fault.as_deref().map(|(touch, registers, space)| {
                owners.kind(touch, frames, registers.as_ref(), space)
            });
            collector.add(Tag { memory, ..tag }, frames, end, estimated);
        }
    });
    outcome.map(|()| collector)
}

/// Loads the binaries that these samples are the first in. Left to the first thread that needs
/// one, that would hold up all the others.
fn prepare_images(jobs: &[Job<'_>], options: &Options) {
    let mut new: Vec<_> =
        jobs.iter().filter_map(|job| job.space.unloaded(job.sample.address)).collect();
    new.sort_unstable_by_key(|module| module.id);
    new.dedup_by_key(|module| module.id);
    let images = new.into_par_iter().filter_map(|module| module.image());
    // Chains seldom need callers from the code.
    let needs_callers =
        !options.exact_only && jobs.iter().any(|job| !matches!(job.stacks, Stacks::Chain(_)));
    images.for_each(|image| modules::prepare(image, needs_callers));
}

/// For a page fault: what was touched, and the registers and the code then.
type Fault = Option<Box<(Touch, Option<Registers>, Arc<AddressSpace>)>>;

/// The state of the recorded machine, brought forward record by record.
struct Replay<'a> {
    options: &'a Options,
    selection: Option<Selection<'a>>,
    recorded_at: Option<SystemTime>,
    modules: Modules,
    processes: Processes,
    kernel: Kernel,
    /// Asked for at the first sample in the kernel.
    kernel_symbols: Option<Arc<LazySymbols>>,
    /// Kept only if some event is a page fault.
    pages: Option<Pages>,
    /// The events whose samples are touches of pages.
    in_bytes: Vec<usize>,
    is_done: bool,
}

/// A sample, with its process as it was then.
struct Job<'a> {
    sample: Sample<'a>,
    stacks: Stacks,
    space: Arc<AddressSpace>,
    thread: u32,
    touch: Option<Touch>,
}

impl Replay<'_> {
    fn jobs<'a>(&mut self, batch: &'a Batch, header: &Header) -> Result<Vec<Job<'a>>, Error> {
        let events: Vec<Event> = header.events();
        if events.iter().any(Event::is_page_fault) {
            self.pages.get_or_insert_default();
        }
        let mut jobs = Vec::new();
        for record in batch.records() {
            match record? {
                Record::Sample(sample) => {
                    let event = &events[sample.event];
                    self.is_done |=
                        self.selection.as_ref().is_some_and(|s| s.ends_before(sample.time));
                    if self
                        .selection
                        .as_mut()
                        .is_none_or(|selection| selection.take(&sample, event))
                        && !events::is_unwanted(event, self.options.event.as_deref())
                    {
                        jobs.extend(self.job(sample, event, batch.stacks(sample.event)));
                    }
                }
                Record::Map(mapping) => self.map(&mapping, header),
                Record::Name { pid, tid, name, is_exec } => {
                    self.pages.iter_mut().filter(|_| is_exec).for_each(|pages| pages.forget(pid));
                    self.processes.rename(pid, tid, name, is_exec)
                }
                Record::Fork { pid, tid, parent_pid, parent_tid } => {
                    if let Some((pages, parent)) =
                        self.pages.as_mut().zip(parent_pid.filter(|&parent| parent != pid))
                    {
                        pages.fork(parent, pid);
                    }
                    self.processes.fork(pid, tid, parent_pid, parent_tid)
                }
                Record::Exit => {}
            }
        }
        if self.kernel_symbols.is_none() && jobs.iter().any(|job| !job.sample.is_user) {
            let build_id = header.build_ids.get(KERNEL).or(self.kernel.build_id.as_ref()).cloned();
            let kernel = Kernel { build_id, ..self.kernel.clone() };
            self.kernel_symbols = Some(kernel.start_reading(self.options));
        }
        Ok(jobs)
    }

    /// `None` for a fault on a page that was touched before.
    fn job<'a>(
        &mut self,
        mut sample: Sample<'a>,
        event: &Event,
        stacks: Stacks,
    ) -> Option<Job<'a>> {
        let mut touch = None;
        if let Some((pages, address)) =
            self.pages.as_mut().zip(sample.data_address).filter(|_| event.is_page_fault())
        {
            if !self.in_bytes.contains(&sample.event) {
                self.in_bytes.push(sample.event);
            }
            // Where only some faults are sampled, a repeat stands for others that were not.
            touch = Some(pages.touch(sample.pid, address, sample.period > 1)?);
            sample.period = sample.period.min(u32::MAX.into()) * PAGE;
        }
        let thread = self.processes.thread(sample.pid, sample.tid);
        Some(Job { sample, stacks, space: self.processes.space(sample.pid), thread, touch })
    }

    fn map(&mut self, mapping: &Mapping<'_>, header: &Header) {
        let build_id = mapping
            .build_id
            .map(<[u8]>::to_vec)
            .or_else(|| header.build_ids.get(mapping.path).cloned());
        if let Some(pid) = mapping.pid {
            if let Some(pages) = &mut self.pages {
                pages.map(pid, mapping.start..mapping.end, Backing::of(mapping.path), true);
            }
            let mapped = mapping.offset..mapping.offset.saturating_add(mapping.end - mapping.start);
            let identity = Identity { build_id, mapped, recorded_at: self.recorded_at };
            self.processes.map(pid, mapping, identity, &mut self.modules);
        } else if let Some(symbol) = mapping.path.strip_prefix(KERNEL) {
            let anchor = Some((String::from_utf8_lossy(symbol).into_owned(), mapping.offset));
            self.kernel = Kernel { build_id, anchor };
        }
    }
}

struct Worker {
    unwinder: Unwinder,
    checker: ChainChecker,
    stack_limit: usize,
}

impl Worker {
    fn new(options: &Options) -> Worker {
        let stack_limit = options.withheld.stack_beyond.unwrap_or(usize::MAX);
        Worker {
            unwinder: Unwinder::new(options),
            checker: ChainChecker::new(options),
            stack_limit,
        }
    }

    fn tag_and_trace(&mut self, job: Job<'_>, trace: &mut Trace) -> (Tag, Fault) {
        self.trace(&job, trace);
        let Sample { event, time, period, registers, .. } = job.sample;
        let tag = Tag {
            thread: job.thread,
            event: event as u32,
            time,
            weight: period,
            count: 1,
            memory: None,
        };
        let fault = |touch| Box::new((touch, registers.and_then(Registers::from_perf), job.space));
        (tag, job.touch.map(fault))
    }

    fn trace(&mut self, job: &Job<'_>, trace: &mut Trace) {
        let Job { sample, space, .. } = job;
        let first = trace.frames.len();
        if !sample.is_user {
            trace.push(Site::Kernel(sample.address));
            sample
                .kernel_chain()
                .skip(1)
                .for_each(|address| trace.push(Site::Kernel(address.wrapping_sub(1))));
        }
        trace.end = End::Bare;
        match sample.registers.and_then(Registers::from_perf) {
            Some(registers) if self.stack_limit == 0 => trace.push(space.site(registers.pc, false)),
            Some(registers) if matches!(job.stacks, Stacks::Copy(_)) => {
                let (stack, base) =
                    (&sample.stack[..sample.stack.len().min(self.stack_limit)], registers.sp());
                let memory = |address: u64| {
                    let bytes = stack.get(usize::try_from(address.wrapping_sub(base)).ok()?..)?;
                    Some(u64::from_le_bytes(*bytes.first_chunk()?))
                };
                // With precise events, the registers can be a few instructions past the sample.
                let sampled = space.site(sample.address, false);
                self.unwinder.unwind(space, registers, memory, trace);
                let function =
                    |site| space.function_at(site).map(|(module, _, function)| (module, function));
                if sample.is_user
                    && registers.pc != sample.address
                    && function(sampled) != function(trace.frames[first].site)
                {
                    trace.frames.truncate(first);
                    trace.push(sampled);
                    (trace.end, trace.estimated) = (End::Lost, None);
                }
            }
            _ if sample.user_chain().next().is_some() => {
                let sites = sample
                    .user_chain()
                    .enumerate()
                    .map(|(depth, address)| space.site(address, depth > 0));
                self.checker.check(sites, Method::FramePointers, &**space, trace);
            }
            _ if sample.is_user => trace.push(space.site(sample.address, false)),
            // A kernel thread, which has no user-space callers.
            _ if job.stacks != Stacks::None => trace.end = End::Whole,
            _ => {}
        }
    }
}
