//! Finding the samples of a `perf script` text in a perf.data.

use std::sync::Arc;

use events::NamedFrames;
use profile::{Event, NodeId, Unit};

use super::record::Sample;
use crate::perf_script::PerfScript;

/// Files are mapped by whole pages, so these bits of an address survive any way of printing it.
const PAGE_OFFSET: u64 = binary::PAGE - 1;

pub(super) struct ScriptMatch {
    pub(super) script: Arc<PerfScript>,
    /// The time and index of each sample, sorted. The index is taken once the sample is found.
    wanted: Vec<(u64, Option<u32>)>,
}

impl ScriptMatch {
    pub(super) fn new(script: Arc<PerfScript>) -> ScriptMatch {
        let mut wanted: Vec<(u64, Option<u32>)> =
            script.samples.samples.iter().zip(0..).map(|(s, at)| (s.time, Some(at))).collect();
        wanted.sort_unstable();
        ScriptMatch { script, wanted }
    }

    /// Whether the text has this sample. Each of the text's is found only once.
    pub(super) fn take(&mut self, sample: &Sample<'_>, event: &Event) -> bool {
        let script = &self.script.samples;
        let NamedFrames::Chains(frames) = &script.frames else { return false };
        let time =
            if self.script.has_nanoseconds { sample.time } else { sample.time / 1000 * 1000 };
        let is_same = |index: &mut u32| {
            let printed = script.samples[*index as usize];
            let printed_event = &script.measures[printed.measure as usize];
            let address = || frames[script.paths.label(printed.stack) as usize].address;
            // For a recording without periods, perf prints its frequency in their place.
            (printed_event.name.is_empty()
                || printed_event.answers_to(&event.name)
                || event.answers_to(printed_event.plain_name())
                    && event.name.len() <= printed_event.name.len())
                && ([printed_event.unit, event.unit].contains(&Unit::Samples)
                    || printed.weight == sample.period)
                && script.threads[printed.thread as usize]
                    .tid
                    .is_none_or(|id| id == sample.tid || id == sample.pid)
                && (printed.stack == NodeId::ROOT
                    || (address() ^ sample.address) & PAGE_OFFSET == 0
                    || !sample.has_kernel_chain() && !sample.is_user)
        };
        let first = self.wanted.partition_point(|&(printed, _)| printed < time);
        let mut candidates =
            self.wanted[first..].iter_mut().take_while(|(printed, _)| *printed == time);
        time > 0 && candidates.any(|(_, index)| index.take_if(is_same).is_some())
    }

    /// Whether no sample from this time on can be one of the text's.
    pub(super) fn ends_before(&self, time: u64) -> bool {
        self.wanted.last().is_none_or(|&(last, _)| last.saturating_add(1_000_000_000) < time)
    }

    pub(super) fn missing(&self) -> usize {
        self.wanted.iter().filter(|(_, index)| index.is_some()).count()
    }
}
