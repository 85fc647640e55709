//! The one path from events to a profile: replay, trace, collect, estimate, and name.

use binary::Image;
use events::{Event, Source, Summary};
use profile::{Estimated, Marker, Memory, Run};

use crate::estimate::collect::{Collected, Collector, Tag};
use crate::naming::named::Named;
use crate::naming::sites::Sources;
use crate::naming::{symbolize, threads};
use crate::replay::batch::{Traces, Workers};
use crate::replay::faults::Owners;
use crate::replay::job::{Fault, StackTracer};
use crate::replay::state::Replay;
use crate::unwind::trace::{End, Frame, Site};
use crate::{Error, Loaded, Options, measures, pipeline};

/// The profile of all the events of a source.
pub fn load(source: &mut dyn Source, options: &Options) -> Result<Loaded, Error> {
    let mut replay = Replay::new(options);
    if let Some(named) = source.named() {
        check_total(named.values())?;
    }
    let named = source.named().map(|samples| Named::new(samples, &mut replay.modules, options));
    let options = &named.as_ref().map_or(options.clone(), |named| named.adapt(options));
    let mut sink = Sink::new(Collector::new(options));
    sink.collector.is_in_order = source.is_in_order();
    let (printed, outcome) = rayon::join(
        || named.as_ref().map(|named| named.functions(options)).unwrap_or_default(),
        || trace_all(source, &mut replay, named.as_ref(), &mut sink, options),
    );
    outcome?;
    let described =
        Described { measures: source.measures(), summary: source.summary()?, named, printed };
    finish(replay, sink.collector, described, options)
}

/// Refuses weights whose sums could overflow.
fn check_total(weights: impl Iterator<Item = u64>) -> Result<(), Error> {
    (weights.fold(0, u64::saturating_add) <= profile::MAX_TOTAL).then_some(()).ok_or(Error::Total)
}

/// Batches are traced side by side, and collected in order.
fn trace_all<'a>(
    source: &'a mut dyn Source,
    replay: &'a mut Replay,
    named: Option<&Named>,
    sink: &mut Sink,
    options: &Options,
) -> Result<(), Error> {
    let workers = Workers::new(|| StackTracer::new(options));
    let trace = |(source, replay): (&'a mut dyn Source, &'a mut Replay), pass_on: &dyn Fn(_)| {
        let Some(batch) = source.next_batch()? else { return Ok(None) };
        let is_wanted = |measure| options.keeps_all_events || measures::is_chosen(measure, options);
        let wanted: Vec<bool> = source.measures().iter().map(is_wanted).collect();
        let mut jobs = Vec::new();
        batch.visit(&mut |event| match event {
            Event::Sample(sample, _) if !wanted[sample.measure as usize] => {}
            Event::Sample(sample, stack) => replay.add_jobs(sample, stack, named, &mut jobs),
            other => replay.apply(other),
        })?;
        replay.prepare_for(&jobs);
        pass_on((source, replay));
        Ok(Some(workers.trace(jobs, |tracer, job, trace| tracer.trace(job, named, trace))))
    };
    let mut outcome = Ok(());
    let collect = |traced: Result<Option<Traces<Fault>>, Error>| match traced {
        Ok(traced) => {
            for (tag, fault, frames, end, estimated) in traced.iter().flat_map(Traces::iter) {
                sink.add(tag, fault, frames, end, estimated);
            }
        }
        Err(error) => outcome = Err(error),
    };
    pipeline::run((source, replay), trace, collect);
    outcome
}

/// The stage that needs the traced samples in the order of their times.
pub(crate) struct Sink {
    pub(crate) collector: Collector,
    pub(crate) owners: Owners,
}

impl Sink {
    pub(crate) fn new(collector: Collector) -> Sink {
        Sink { collector, owners: Owners::default() }
    }

    pub(crate) fn add(
        &mut self,
        tag: Tag,
        fault: &Fault,
        frames: &[Frame],
        end: End,
        estimated: Estimated,
    ) -> Collected {
        let memory = fault.as_deref().map(|(touch, registers, space)| {
            self.owners.kind(touch, frames, registers.as_ref(), space)
        });
        let tag = Tag { marker: memory.map(Marker::Memory).or(tag.marker), ..tag };
        if memory == Some(Memory::MajorHeap) && self.owners.is_promoting(frames) {
            let frames = [Site::Marker(Marker::Promotion).into()];
            return self.collector.add(tag, &frames, End::Whole, Estimated::NONE);
        }
        self.collector.add(tag, frames, end, estimated)
    }
}

/// What a source has said beside its events.
pub(crate) struct Described {
    pub(crate) measures: Vec<profile::Event>,
    pub(crate) summary: Summary,
    pub(crate) named: Option<Named>,
    /// The function of each named frame, and whether it is inlined.
    pub(crate) printed: Vec<(profile::Function, bool)>,
}

pub(crate) fn finish(
    replay: Replay,
    mut collector: Collector,
    described: Described,
    options: &Options,
) -> Result<Loaded, Error> {
    let Described { mut measures, summary, named, printed } = described;
    let Replay { modules, processes, kernel_symbols, .. } = &replay;
    check_total(collector.samples.iter().map(|sample| sample.tag.weight))?;
    let (kept, choice) = measures::choose(&mut measures, options, &mut collector)?;
    if named.is_none() {
        modules.disprove(collector.forest.sites.iter().copied());
    }
    let running = if named.is_none() {
        threads::describe(&collector, modules, processes)
    } else {
        Vec::new()
    };
    let threads = named.as_ref().map_or(&running[..], Named::threads);
    let programs = modules.programs().collect();
    let sources = Sources {
        modules,
        programs,
        kernel: kernel_symbols.as_deref(),
        printed: &printed,
        threads,
    };
    let mut profile = symbolize::to_profile(&mut collector, &measures, &kept, &sources, options);
    measures::set_idle_aside(&mut profile, options)?;
    let compilers = modules.images().filter(|image| image.runtime().is_some());
    let compilers: indexmap::IndexSet<String> =
        compilers.filter_map(Image::ocaml_version).collect();
    let compiler = (!compilers.is_empty()).then(|| Vec::from_iter(compilers).join(", "));
    profile.runs.extend(Some(Run { compiler, ..summary.run }).filter(|run| *run != Run::default()));
    let mut loaded = Loaded {
        profile,
        shortfall: collector.shortfall(kept[0], summary.stack_copy),
        lacks_program: modules.lacks_program(),
        binaries: modules.images().filter_map(Image::linked).collect(),
        warnings: summary.warnings.into_iter().chain(choice).chain(modules.warnings()).collect(),
    };
    if let Some(named) = &named {
        named.correct(&mut loaded);
    }
    // These are millions of small blocks, which another thread can free while the output is written.
    if rayon::current_num_threads() > 1 {
        rayon::spawn(move || drop((collector, replay, named, printed)));
    }
    Ok(loaded)
}
