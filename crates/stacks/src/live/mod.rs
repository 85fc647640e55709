//! The profile of running processes, grown a sample at a time. It keeps each distinct stack once.

mod code;

use std::ops::Range;

use binary::{DomainState, Image, OpenError};
use code::LoadedCode;
pub use code::{CodeMapping, FileVersion};
use profile::{Estimated, Event, Thread};

use crate::estimate::collect::{Collector, Tag};
use crate::naming::sites::Sources;
use crate::naming::symbolize;
use crate::replay::faults::{Backing, Owners, Pages};
use crate::replay::modules::{Binaries, Modules};
use crate::unwind::trace::{End, Frame, Site, Trace};
use crate::unwind::{Registers, Unwinder};
use crate::{Error, FxIndexSet, Loaded, Options};

/// What a stack is charged for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charge {
    /// What its innermost frame did.
    Own,
    /// What the kernel did for it.
    Kernel,
    /// A block that it allocated. Of a merged allocation, the one that has the byte at this offset.
    Allocation(u64),
    /// A fault at this address, unless the page was touched before.
    Fault(u64),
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
    code: LoadedCode,
    threads: FxIndexSet<Thread>,
    unwinder: Unwinder,
    collector: Collector,
    /// The stack that was unwound last.
    trace: Trace,
    registers: Option<Registers>,
    pages: Pages,
    owners: Owners,
}

impl Default for LiveProfile {
    fn default() -> LiveProfile {
        let options = Options { exact_only: true, ..Options::default() };
        let (threads, registers, pages, owners) = Default::default();
        LiveProfile {
            code: LoadedCode::new(&options),
            unwinder: Unwinder::new(&options),
            collector: Collector::summing(&options),
            trace: Trace::new(),
            options,
            threads,
            registers,
            pages,
            owners,
        }
    }
}

impl LiveProfile {
    /// Says what code the process has now. `open` is asked once for each version of a file.
    pub fn add_code(
        &mut self,
        pid: u32,
        mappings: &[CodeMapping],
        open: impl Fn(&CodeMapping) -> Result<Image, OpenError>,
    ) {
        self.code.add(pid, mappings, open);
    }

    /// Whether [`add_code`](Self::add_code) was called for the process, and still holds.
    pub fn has_code(&self, pid: u32) -> bool {
        self.code.processes.contains_key(&pid)
    }

    /// Whether it has covered the address.
    pub fn has_code_at(&self, pid: u32, address: u64) -> bool {
        self.code.space(pid).overlaps(address, address.saturating_add(1))
    }

    /// Whether [`unwind`](Self::unwind) might have to wait for a new program's tables.
    pub fn is_reading_tables(&mut self) -> bool {
        self.code.is_reading_tables()
    }

    /// Where the process's threads keep the way to their fibers.
    pub fn domain_state(&self, pid: u32) -> DomainState {
        self.code.processes.get(&pid).map_or(DomainState::Unknown, |process| process.domain_state)
    }

    /// For a process that has ended, or runs another program.
    pub fn forget(&mut self, pid: u32) {
        self.code.processes.remove(&pid);
        self.pages.forget(pid);
        self.owners.forget(pid);
    }

    /// For page faults: says what is behind some addresses, and whether they were just mapped.
    pub fn map(&mut self, pid: u32, addresses: Range<u64>, backing: Backing, is_new: bool) {
        self.pages.map(pid, addresses, backing, is_new);
    }

    /// Whether [`map`](Self::map) has covered the address.
    pub fn is_mapped(&self, pid: u32, address: u64) -> bool {
        self.pages.is_mapped(pid, address)
    }

    /// The binary that holds the process's OCaml runtime, and what to add to its addresses.
    pub fn runtime(&self, pid: u32) -> Option<(&Image, u64)> {
        let mut images =
            self.code.processes.get(&pid)?.space.all().filter_map(|mapped| mapped.image);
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
        let space = self.code.space(pid);
        self.trace.frames.clear();
        self.unwinder.max_frames = max_depth;
        let registers = *self.registers.insert(Registers::amd64(pc, registers));
        self.unwinder.unwind(space, registers, memory, &mut self.trace);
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
        let Trace { frames, end, .. } = &mut self.trace;
        let mut memory = None;
        // How many inner frames to leave out, and what to put in their place.
        let (replaced, leaf) = match charge {
            Charge::Own => (0, None),
            Charge::Kernel => (0, Some(Site::Kernel(0))),
            Charge::Allocation(offset) => allocating_site(frames, offset, &self.code.modules),
            Charge::Fault(address) => {
                let pid = thread.pid.unwrap_or_default();
                let Some(touch) = self.pages.touch(pid, address, false) else { return };
                let space = self.code.space(pid);
                memory = Some(self.owners.kind(&touch, frames, self.registers.as_ref(), space));
                (0, None)
            }
        };
        let known = self.threads.get_index_of(thread);
        let thread = known.unwrap_or_else(|| self.threads.insert_full(thread.clone()).0) as u32;
        let tag = Tag { thread, event: 0, time: 0, weight, count, memory };
        let inner: Vec<Frame> = frames.splice(..replaced, leaf.map(Frame::from)).collect();
        self.collector.add(tag, frames, *end, Estimated::NONE);
        frames.splice(..usize::from(leaf.is_some()), inner);
    }

    /// Names the frames. The weights were of `event`.
    pub fn finish(mut self, event: Event, mut warnings: Vec<String>) -> Result<Loaded, Error> {
        let threads: Vec<Thread> = self.threads.into_iter().collect();
        let sources =
            Sources { modules: &self.code.modules, kernel: None, printed: &[], threads: &threads };
        let profile =
            symbolize::to_profile(&mut self.collector, &[event], 0, &sources, &self.options);
        warnings.extend(self.code.modules.warnings());
        Loaded::finished(profile, warnings, &Options::default())
    }
}

/// The code that asked the runtime for a block, and how many frames there are up to and with it.
/// That is the innermost OCaml frame, unless a C stub of the program's own lies in between.
fn allocating_site(frames: &[Frame], offset: u64, modules: &Modules) -> (usize, Option<Site>) {
    let functions = frames.iter().map(|frame| modules.function_at(frame.site));
    let in_c = functions
        .take_while(|found| !found.is_some_and(|(_, image, function)| image.is_ocaml(function)));
    let symbols: Vec<_> = in_c
        .map(|found| found.and_then(|(_, image, f)| image.symbol(f)).unwrap_or_default())
        .collect();
    let is_way_in = |symbol: &str| symbol.starts_with("caml_c_call");
    let runtime =
        symbols.iter().rposition(|symbol| symbol.starts_with("caml_") && !is_way_in(symbol));
    let after = runtime.map_or(0, |outermost| outermost + 1);
    let at = after + symbols[after..].iter().take_while(|symbol| is_way_in(symbol)).count();
    let Some(&Frame { site: Site::Return(module, address), .. }) = frames.get(at) else {
        return (0, None);
    };
    let sizes =
        modules.get(module).image().map(|image| image.block_sizes(address)).unwrap_or_default();
    let mut ends = sizes.iter().scan(0, |end, &bytes| {
        *end += u64::from(bytes);
        Some(*end)
    });
    let block =
        ends.position(|end| offset < end).map(|block| Site::Block(module, address, block as u8));
    (at + 1, block.or(Some(Site::Return(module, address))))
}
