//! Finding the samples of a `perf script` text in a perf.data.

use input::perf_data::Sample;
use input::perf_script::PerfScript;
use profile::{Event, NodeId, Unit};

/// Files are mapped by whole pages, so these bits of an address survive any way of printing it.
const PAGE_OFFSET: u64 = binary::PAGE - 1;

pub(crate) struct Selection<'a> {
    script: &'a PerfScript,
    /// The time and index of each sample, sorted. The index is taken once the sample is found.
    wanted: Vec<(u64, Option<u32>)>,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(script: &'a PerfScript) -> Selection<'a> {
        let mut wanted: Vec<(u64, Option<u32>)> =
            script.samples.iter().zip(0..).map(|(s, at)| (s.time, Some(at))).collect();
        wanted.sort_unstable();
        Selection { script, wanted }
    }

    /// Whether the text has this sample. Each of the text's is found only once.
    pub(crate) fn take(&mut self, sample: &Sample<'_>, event: &Event) -> bool {
        let script = self.script;
        let time = if script.has_nanoseconds { sample.time } else { sample.time / 1000 * 1000 };
        let is_same = |index: &mut u32| {
            let printed = script.samples[*index as usize];
            let printed_event = &script.events[printed.event as usize];
            let address = || script.frames[script.stacks.label(printed.stack) as usize].address;
            (printed_event.name.is_empty()
                || printed_event.answers_to(&event.name)
                || event.answers_to(printed_event.plain_name())
                    && event.name.len() <= printed_event.name.len())
                && (printed_event.unit == Unit::Samples || printed.period == sample.period)
                && script.threads[printed.thread as usize]
                    .tid
                    .is_none_or(|id| id == sample.tid || id == sample.pid)
                && (printed.stack == NodeId::ROOT
                    || (address() ^ sample.address) & PAGE_OFFSET == 0
                    || sample.kernel_chain().next().is_none() && !sample.is_user)
        };
        let first = self.wanted.partition_point(|&(printed, _)| printed < time);
        let mut candidates =
            self.wanted[first..].iter_mut().take_while(|(printed, _)| *printed == time);
        time > 0 && candidates.any(|(_, index)| index.take_if(is_same).is_some())
    }

    /// Whether no sample from this time on can be one of the text's.
    pub(crate) fn ends_before(&self, time: u64) -> bool {
        self.wanted.last().is_none_or(|&(last, _)| last.saturating_add(1_000_000_000) < time)
    }

    pub(crate) fn missing(&self) -> usize {
        self.wanted.iter().filter(|(_, index)| index.is_some()).count()
    }
}
