//! The profile of running processes, grown a sample at a time. It keeps each distinct stack once.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use binary::{Image, OpenError};
use profile::{Estimated, Event, Thread};
use rustc_hash::FxHashMap;

use crate::address_space::AddressSpace;
use crate::collect::{Collector, Tag};
use crate::kernel::Kernel;
use crate::locate::{self, Absence};
use crate::modules::{ModuleId, Modules};
use crate::symbolize::{self, Sources};
use crate::trace::{End, Site, Trace};
use crate::unwind::{Registers, Unwinder};
use crate::{Error, FxIndexSet, Loaded, Options};

/// A range of a process's memory that holds code.
#[derive(Clone, Debug)]
pub struct CodeMapping {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// Where in the file they start.
    pub offset: u64,
    /// The file, or a name in brackets.
    pub path: PathBuf,
    /// With the path, this tells a rebuilt program from the one before it.
    pub inode: u64,
}

/// What a stack is charged for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charge {
    /// What its innermost frame did.
    Own,
    /// What the kernel did for it.
    Kernel,
}

/// How far a stack could be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    /// The number of frames.
    pub depth: usize,
    /// Whether they are all of it, with none missing and each in known code.
    pub is_whole: bool,
}

/// A profile that is being recorded.
pub struct LiveProfile {
    options: Options,
    modules: Modules,
    files: FxHashMap<(PathBuf, u64), ModuleId>,
    spaces: FxHashMap<u32, AddressSpace>,
    threads: FxIndexSet<Thread>,
    unwinder: Unwinder,
    collector: Collector,
    /// The stack that was unwound last.
    trace: Trace,
}

impl Default for LiveProfile {
    fn default() -> LiveProfile {
        let options = Options { exact_only: true, ..Options::default() };
        let (files, spaces, threads) = Default::default();
        LiveProfile {
            modules: Modules::new(&options),
            unwinder: Unwinder::new(&options),
            collector: Collector::summing(&options),
            trace: Trace::new(),
            options,
            files,
            spaces,
            threads,
        }
    }
}

impl LiveProfile {
    /// Says what code the process has now. `open` is asked once for each file.
    pub fn set_code(
        &mut self,
        pid: u32,
        mappings: &[CodeMapping],
        open: impl Fn(&CodeMapping) -> Result<Image, OpenError>,
    ) {
        let mut space = AddressSpace::default();
        for mapping in mappings {
            let path = &mapping.path;
            let module = match self.files.entry((path.clone(), mapping.inode)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    let image = open(mapping)
                        .map(|image| locate::with_debug_file(image, path, path, &self.options))
                        .map_err(|error| Absence::Unreadable(error.to_string()));
                    *new.insert(self.modules.found(path, image))
                }
            };
            let file = (Arc::clone(self.modules.get(module)), mapping.offset);
            space.map(mapping.addresses.start, mapping.addresses.end, Some(file));
        }
        self.spaces.insert(pid, space);
    }

    /// Whether [`set_code`](Self::set_code) was called for the process, and still holds.
    pub fn has_code(&self, pid: u32) -> bool {
        self.spaces.contains_key(&pid)
    }

    /// For a process that has ended, or runs another program.
    pub fn forget_code(&mut self, pid: u32) {
        self.spaces.remove(&pid);
    }

    /// The binary that holds the process's OCaml runtime, and what to add to its addresses.
    pub fn runtime(&self, pid: u32) -> Option<(&Image, u64)> {
        let mut images = self.spaces.get(&pid)?.all().filter_map(|mapped| mapped.image);
        images.find(|(image, _)| image.runtime().is_some())
    }

    /// Follows the stack of a stopped amd64 thread for at most `max_depth` frames. `registers`
    /// are in DWARF's order, and `memory` reads a word.
    pub fn unwind(
        &mut self,
        pid: u32,
        (pc, registers): (u64, [u64; 16]),
        memory: impl Fn(u64) -> Option<u64>,
        max_depth: usize,
    ) -> Reach {
        let space = self.spaces.entry(pid).or_default();
        self.trace.frames.clear();
        self.unwinder.max_frames = max_depth;
        self.unwinder.unwind(space, Registers::amd64(pc, registers), memory, &mut self.trace);
        let mut is_whole = self.trace.end == End::Whole;
        for frame in &mut self.trace.frames {
            is_whole &= !matches!(frame.site, Site::Unmapped | Site::Marker(_));
            // Addresses only serve estimates, and would keep equal stacks apart.
            frame.address = 0;
        }
        Reach { depth: self.trace.frames.len(), is_whole }
    }

    /// Adds a sample with the stack that was unwound last.
    pub fn add(&mut self, thread: &Thread, charge: Charge, weight: u64, count: u64) {
        let known = self.threads.get_index_of(thread);
        let thread = known.unwrap_or_else(|| self.threads.insert_full(thread.clone()).0) as u32;
        let tag = Tag { thread, event: 0, time: 0, weight, count };
        let Trace { frames, end, .. } = &mut self.trace;
        let leaf = match charge {
            Charge::Own => return self.collector.add(tag, frames, *end, Estimated::NONE),
            Charge::Kernel => Site::Kernel(0),
        };
        frames.insert(0, leaf.into());
        self.collector.add(tag, frames, *end, Estimated::NONE);
        frames.remove(0);
    }

    /// Names the frames. The weights were of `event`.
    pub fn finish(mut self, event: Event, mut warnings: Vec<String>) -> Result<Loaded, Error> {
        let threads: Vec<Thread> = self.threads.into_iter().collect();
        let sources = Sources {
            modules: &self.modules,
            kernel: &Kernel::default(),
            printed: &[],
            threads: &threads,
        };
        let profile =
            symbolize::to_profile(&mut self.collector, &[event], 0, &sources, &self.options);
        warnings.extend(self.modules.warnings());
        Loaded::finished(profile, warnings, &Options::default())
    }
}
