//! The state of the recorded machine, brought forward event by event.

use std::path::Path;
use std::sync::Arc;

use binary::Image;
use events::{CodeFile, Detail, Event, Sample, Stack, ThreadRef};
use profile::Marker;
use rayon::prelude::*;

use super::faults::{Backing, Pages, Touch};
use super::job::{Job, JobStack};
use super::locate::is_same_build;
use super::modules::{self, Modules};
use super::processes::Processes;
use super::vdso;
use crate::Options;
use crate::estimate::collect::Tag;
use crate::naming::kernel::{Kernel, LazySymbols};
use crate::naming::named::Named;

pub(crate) struct Replay {
    options: Options,
    pub(crate) modules: Modules,
    pub(crate) processes: Processes,
    pub(crate) pages: Pages,
    kernel: Kernel,
    /// These are read from the first sample in the kernel on.
    pub(crate) kernel_symbols: Option<Arc<LazySymbols>>,
}

impl Replay {
    pub(crate) fn new(options: &Options) -> Replay {
        let (processes, pages, kernel, kernel_symbols) = Default::default();
        let (options, modules) = (options.clone(), Modules::new(options));
        Replay { options, modules, processes, pages, kernel, kernel_symbols }
    }

    /// Takes in an event that changes the machine. A sample changes nothing.
    pub(crate) fn apply(&mut self, event: Event<'_>) {
        match event {
            Event::Sample(..) => {}
            Event::MapCode { pid, addresses, file } => {
                let length = addresses.end.saturating_sub(addresses.start);
                let code = file.filter(|_| length > 0).map(|(path, offset, file)| {
                    let own = self.own_vdso(path, &file).map(|image| CodeFile::Opened(Ok(image)));
                    let file = own.unwrap_or(file);
                    (
                        self.modules.mapped(pid, path, offset..offset.saturating_add(length), file),
                        offset,
                    )
                });
                self.processes.map(pid, addresses, code);
            }
            Event::MapMemory { pid, addresses, name, is_new } => {
                self.pages.map(pid, addresses, Backing::of(name), is_new)
            }
            Event::Kernel { build_id, release, anchor } => {
                if let Some(release) = release {
                    self.kernel.release = Some(release.into());
                }
                if let Some(build_id) = build_id {
                    self.kernel.build_id = Some(build_id.into());
                }
                if let Some((symbol, address)) = anchor {
                    self.kernel.anchor = Some((String::from_utf8_lossy(symbol).into(), address));
                }
            }
            Event::Name { tid, name } => self.processes.rename(tid, name),
            Event::Domain { tid, domain } => _ = self.processes.domains.insert(tid, domain),
            Event::Fork { pid, tid, parent_pid, parent_tid } => {
                let parent_pid = parent_pid.filter(|&parent| parent != pid);
                if let Some(parent) = parent_pid {
                    self.pages.fork(parent, pid);
                }
                self.processes.fork(pid, tid, parent_pid, parent_tid)
            }
            Event::ExecOrExit { pid } => {
                self.pages.forget(pid);
                self.processes.forget(pid);
            }
        }
    }

    /// Our own vdso, if it is the one that was recorded. Newer perfs record no build id for it.
    fn own_vdso(&self, path: &Path, file: &CodeFile<'_>) -> Option<Arc<Image>> {
        let CodeFile::Recorded { build_id, .. } = file else { return None };
        let ours = (path == Path::new(vdso::PATH)).then(|| vdso::OURS.clone())??;
        let is_same = |recorded| ours.build_id().is_some_and(|id| is_same_build(recorded, id));
        build_id.map_or_else(|| self.kernel.is_running() == Some(true), is_same).then_some(ours)
    }

    /// The sample's tag, and the page that it touched. `None` for a fault on a page that was touched before.
    pub(crate) fn accept(&mut self, sample: &Sample<'_>) -> Option<(Tag, Option<Touch>)> {
        let &Sample { measure: event, time, weight, count, .. } = sample;
        let (thread, touch) = match (sample.thread, sample.detail) {
            (ThreadRef::Listed(thread), _) => (thread, None),
            (ThreadRef::Running { pid, tid }, Detail::Fault { address, may_repeat }) => {
                let touch = self.pages.touch(pid, address, may_repeat)?;
                (self.processes.thread(pid, tid), Some(touch))
            }
            (ThreadRef::Running { pid, tid }, _) => (self.processes.thread(pid, tid), None),
        };
        let marker =
            if let Detail::Wait(wait) = sample.detail { Some(Marker::Wait(wait)) } else { None };
        Some((Tag { thread, event, time, weight, count, marker }, touch))
    }

    /// Pairs a sample with its process as that is now, so that any thread of ours can trace it later.
    pub(crate) fn add_jobs<'a>(
        &mut self,
        sample: Sample<'a>,
        stack: Stack<'a>,
        named: Option<&Named>,
        jobs: &mut Vec<Job<'a>>,
    ) {
        let Some((tag, touch)) = self.accept(&sample) else { return };
        let pid = if let ThreadRef::Running { pid, .. } = sample.thread { pid } else { 0 };
        let (kernel, space) = (sample.kernel, self.processes.space(pid));
        match (stack, named.and_then(Named::arcs)) {
            (Stack::Named(path, address), Some(arcs)) => {
                arcs.spread(path, address, tag, |sites, end, count| {
                    let (tag, space) = (Tag { weight: count, count, ..tag }, Arc::clone(&space));
                    jobs.push(Job {
                        tag,
                        kernel,
                        stack: JobStack::Spread(sites, end),
                        space,
                        touch: None,
                    });
                })
            }
            _ => jobs.push(Job { tag, kernel, stack: JobStack::Recorded(stack), space, touch }),
        }
    }

    /// Loads the binaries that these samples are the first in. Left to the first thread that needs
    /// one, that would hold up all the others.
    pub(crate) fn prepare_for(&mut self, jobs: &[Job<'_>]) {
        if self.kernel_symbols.is_none() && jobs.iter().any(|job| job.kernel.is_some()) {
            self.kernel_symbols = Some(self.kernel.clone().start_reading(&self.options));
        }
        let unloaded = jobs.iter().filter_map(|job| job.space.unloaded(job.instruction()?));
        let mut new: Vec<_> = unloaded.collect();
        new.sort_unstable_by_key(|module| module.id);
        new.dedup_by_key(|module| module.id);
        // A chain seldom needs its callers looked for in the code.
        let is_chain = |job: &Job<'_>| {
            matches!(job.stack, JobStack::Recorded(Stack::Chain(_) | Stack::Absent))
        };
        let needs_callers =
            !self.options.exact_only && !new.is_empty() && !jobs.iter().all(is_chain);
        let images = new.into_par_iter().filter_map(|module| module.image());
        images.for_each(|image| modules::prepare(image, needs_callers));
    }
}
