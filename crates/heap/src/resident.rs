//! What the resident memory is used for. Ranges of addresses get a part each, the more exact after
//! the more general, and only their resident pages count.

use std::collections::BTreeMap;
use std::ops::Range;

use binary::PAGE;
use profile::{
    Estimated, Event, Frame, Function, Language, Measure, NodeId, Profile, Sample, Thread,
};
use rangemap::RangeMap;

use crate::blocks::Blocks;
use crate::malloc;
use crate::paths::UNREACHED;
use crate::process::Process;
use crate::sums::Sums;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Live,
    Garbage,
    FreeHeap,
    MinorHeaps,
    Stacks,
    Bigarrays,
    GarbageBigarrays,
    Malloc,
    FreeMalloc,
    Files,
    Remainder,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Part::Live => "live data",
            Part::Garbage => "garbage",
            Part::FreeHeap => "free heap",
            Part::MinorHeaps => "minor heaps",
            Part::Stacks => "stacks and fibers",
            Part::Bigarrays => "Bigarrays",
            Part::GarbageBigarrays => "Bigarrays that are garbage",
            Part::Malloc => "other malloc in use",
            Part::FreeMalloc => "malloc's free memory",
            Part::Files => "mapped files",
            Part::Remainder => "remainder",
        }
    }
}

/// Adds the measure `resident`, with a sample for each part.
pub(crate) fn add_to<'a>(
    profile: &mut Profile,
    process: &Process<'_>,
    blocks: &Blocks,
    fibers: impl Iterator<Item = &'a Range<u64>>,
    sums: &Sums,
) {
    let (ranges, snapshot) = (ranges(process, blocks, fibers, sums), process.snapshot);
    let mut bytes: BTreeMap<Part, u64> = BTreeMap::new();
    for mapping in &snapshot.mappings {
        let mut left = mapping.resident;
        for (range, &part) in ranges.overlapping(&mapping.addresses).filter(|_| !mapping.is_file) {
            let inside =
                range.start.max(mapping.addresses.start)..range.end.min(mapping.addresses.end);
            let resident = process.memory.resident(inside).min(left);
            *bytes.entry(part).or_default() += resident;
            left -= resident;
        }
        *bytes.entry(if mapping.is_file { Part::Files } else { Part::Remainder }).or_default() +=
            left;
    }
    for (part, resident) in
        [(Part::Live, sums.resident_live), (Part::Garbage, sums.resident_garbage)]
    {
        let free = bytes.entry(Part::FreeHeap).or_default();
        let resident = resident.min(*free);
        *free -= resident;
        bytes.insert(part, resident);
    }
    let thread =
        Thread { command: snapshot.command.clone(), pid: Some(snapshot.pid), ..Thread::default() };
    let thread = profile.add_thread(thread);
    let sample = |(part, weight): (Part, u64)| {
        let function =
            Function { name: part.name().into(), language: Language::Data, ..Function::default() };
        let function = profile.add_function(function);
        let frame = profile.add_frame(Frame { function, ..Frame::default() });
        let stack = profile.tree.child(NodeId::ROOT, frame);
        Sample { stack, estimated: Estimated::NONE, thread, weight, count: 1, time: 0 }
    };
    let samples = bytes.into_iter().filter(|&(_, bytes)| bytes > 0).map(sample).collect();
    profile.add_measure(Measure { event: Event::resident(), samples });
}

/// The part of each range of anonymous memory. All the major heap counts as free here.
fn ranges<'a>(
    process: &Process<'_>,
    blocks: &Blocks,
    fibers: impl Iterator<Item = &'a Range<u64>>,
    sums: &Sums,
) -> RangeMap<u64, Part> {
    let mut ranges = RangeMap::new();
    let mut label = |range: Range<u64>, part: Part| {
        if !range.is_empty() {
            ranges.insert(range, part);
        }
    };
    let mappings = &process.snapshot.mappings;
    for mapping in mappings.iter().filter(|it| !it.is_file && it.resident > 0) {
        for (range, is_used) in malloc::chunks(process, &mapping.addresses) {
            label(range, if is_used { Part::Malloc } else { Part::FreeMalloc });
        }
    }
    let first_stack = process.mapping_around(process.snapshot.first_stack);
    first_stack.into_iter().for_each(|stack| label(stack, Part::Stacks));
    // Any other thread has its own data at the top of its stack, and a guard page below.
    for thread in
        process.snapshot.threads.iter().filter(|thread| thread.tid != process.snapshot.pid)
    {
        let stack = process.mapping_around(thread.thread_pointer).unwrap_or_default();
        label(stack.start..stack.end.min(thread.thread_pointer.saturating_add(PAGE)), Part::Stacks);
    }
    fibers.for_each(|fiber| label(fiber.clone(), Part::Stacks));
    blocks.major.iter().for_each(|area| label(area.addresses.clone(), Part::FreeHeap));
    for payload in sums.payloads.0.values() {
        let part = if payload.path == UNREACHED { Part::GarbageBigarrays } else { Part::Bigarrays };
        label(payload.addresses.clone(), part);
    }
    blocks.minor.iter().for_each(|(all, _)| label(all.clone(), Part::MinorHeaps));
    ranges
}
