//! The `wall` measure of a recording that says when its threads were off the processor.
//!
//! A sample of a context switch has the stack, and the records of `--switch-events` have the times.
//! With `--off-cpu`, a sample has both. Time on the processor goes to the thread's next clock sample.

use std::collections::BTreeMap;

use profile::Wait;

use super::attr::{Attr, Attrs};
use super::record::{Record, Sample};
use super::resolve::Resolved;

/// Running time without a sample is sampling error up to so many nanoseconds, and beyond that unknown.
const SAMPLING_ERROR: u64 = 20_000_000;

/// A sample's part in the `wall` measure.
#[derive(Clone, Copy)]
pub(super) struct WallPart {
    pub(super) weight: u64,
    /// When that time ended.
    pub(super) time: u64,
    pub(super) wait: Option<Wait>,
    /// The time is the thread's, but not that of this sample's stack.
    pub(super) is_stack_unknown: bool,
}

#[derive(Default)]
pub(super) struct WallClock {
    threads: BTreeMap<u32, Timeline>,
    /// The process of each thread that is not the first of its process.
    processes: BTreeMap<u32, u32>,
    latest: u64,
}

#[derive(Default)]
struct Timeline {
    /// When it last went on or off the processor, or was sampled; 0 if it has not.
    since: u64,
    /// What it waits for, while it is off the processor.
    off: Option<Wait>,
    /// Its sample at the switch, until it runs again.
    switch: Option<Resolved>,
    /// Any sample of its, to stand for the thread where no stack is known.
    any: Option<Resolved>,
    /// The time for which it ran, less what its samples have been charged.
    running: i64,
    has_ended: bool,
}

/// The event that stands for time on the processor.
fn clock(attrs: &Attrs) -> Option<usize> {
    attrs.all.iter().position(|attr| attr.event().follows_processor_time())
}

fn has_switches(attrs: &Attrs) -> bool {
    attrs.all.iter().any(Attr::logs_switches) && attrs.all.iter().any(Attr::samples_each_switch)
}

/// Whether these events give the measure.
pub(super) fn is_measured(attrs: &Attrs) -> bool {
    has_switches(attrs) || attrs.all.iter().any(Attr::is_off_cpu)
}

/// What keeps a recording that is meant for the measure from giving all of it.
pub(super) fn warning(attrs: &Attrs) -> Option<String> {
    const COMMAND: &str = "`perf record -e cpu-clock -e context-switches/period=1/ --switch-events --call-graph dwarf`";
    let is_clock =
        |event: usize| has_switches(attrs) || attrs.get(event).event().is_processor_clock();
    if is_measured(attrs) && !clock(attrs).is_some_and(is_clock) {
        Some(format!(
            "`wall` has no stacks for the time on the processor; add `-e cpu-clock`, as in {COMMAND}"
        ))
    } else if !is_measured(attrs) && attrs.all.iter().any(Attr::is_switch) {
        Some(format!(
            "context switches are counted, and not weighed by their length; for that use {COMMAND}"
        ))
    } else {
        None
    }
}

impl WallClock {
    /// The records, with the samples of the measure among them. A wait comes when it ends.
    pub(super) fn add_to(&mut self, records: Vec<Resolved>, attrs: &Attrs) -> Vec<Resolved> {
        let (clock, has_switches) = (clock(attrs), has_switches(attrs));
        let mut all = Vec::with_capacity(2 * records.len());
        for mut record in records {
            if !has_switches {
                self.correct_ids(&mut record, attrs);
            }
            let time = attrs.time_of(&record.raw).unwrap_or(0);
            match record.parse(attrs) {
                Some(Record::Sample(sample)) if !has_switches => {
                    all.extend(by_period(&sample, clock, attrs).map(|part| record.in_wall(part)))
                }
                // The idle task has the id 0, and a thread that has been reaped has -1.
                Some(Record::Sample(Sample { tid: 0 | u32::MAX, .. }))
                | Some(Record::Switch { tid: 0 | u32::MAX, .. }) => {}
                Some(Record::Sample(sample)) => {
                    let (thread, attr) =
                        (self.threads.entry(sample.tid).or_default(), attrs.get(sample.event));
                    thread.advance(time, &mut all);
                    thread.any.get_or_insert_with(|| record.copied());
                    if attr.samples_each_switch() {
                        thread.switch = Some(record.clone());
                    } else if Some(sample.event) == clock {
                        let period =
                            if attr.event().is_processor_clock() { sample.period } else { 0 };
                        let weight = period.max(thread.running.try_into().unwrap_or(0));
                        thread.running = thread.running.saturating_sub_unsigned(weight);
                        all.push(record.in_wall(WallPart {
                            weight,
                            time,
                            wait: None,
                            is_stack_unknown: false,
                        }));
                    }
                }
                Some(Record::Switch { tid, wait }) => {
                    let thread = self.threads.entry(tid).or_default();
                    thread.advance(time, &mut all);
                    thread.off = wait.filter(|_| !thread.has_ended);
                }
                Some(Record::Exit { tid }) => {
                    let ended = Timeline { has_ended: true, ..Timeline::default() };
                    self.threads
                        .insert(tid, ended)
                        .into_iter()
                        .for_each(|it| it.end(time, &mut all));
                }
                Some(Record::Fork { tid, .. }) => _ = self.threads.remove(&tid),
                _ => {}
            }
            self.latest = self.latest.max(time);
            all.push(record);
        }
        // A sample shares its block of the input with many others, which a long wait must not keep.
        for switch in self.threads.values_mut().filter_map(|thread| thread.switch.as_mut()) {
            *switch = switch.copied();
        }
        all
    }

    /// Some versions of `--off-cpu` give a sample's thread id first, and then its process id.
    fn correct_ids(&mut self, record: &mut Resolved, attrs: &Attrs) {
        match record.parse(attrs) {
            Some(Record::Sample(Sample { event, pid, tid, .. }))
                if attrs.get(event).is_off_cpu() =>
            {
                record.has_swapped_ids = self.processes.get(&pid) == Some(&tid)
            }
            Some(
                Record::Sample(Sample { pid, tid, .. })
                | Record::Fork { pid, tid, .. }
                | Record::Name { pid, tid, .. },
            ) if pid != tid => _ = self.processes.insert(tid, pid),
            _ => {}
        }
    }

    /// The waits that had not ended with the recording.
    pub(super) fn finish(&mut self) -> Vec<Resolved> {
        let mut all = Vec::new();
        std::mem::take(&mut self.threads)
            .into_values()
            .for_each(|it| it.end(self.latest, &mut all));
        all
    }
}

/// Without the times of the switches, a sample weighs what its period says.
fn by_period(sample: &Sample<'_>, clock: Option<usize>, attrs: &Attrs) -> Option<WallPart> {
    let attr = attrs.get(sample.event);
    let wait = attr.is_off_cpu().then_some(Wait::Other);
    let part = WallPart { weight: sample.period, time: sample.time, wait, is_stack_unknown: false };
    (wait.is_some() || Some(sample.event) == clock && attr.event().is_processor_clock())
        .then_some(part)
}

impl Timeline {
    /// Accounts for the time until a moment at which the thread runs.
    fn advance(&mut self, time: u64, all: &mut Vec<Resolved>) {
        let since = std::mem::replace(&mut self.since, time);
        let weight = if since == 0 { 0 } else { time.saturating_sub(since) };
        match self.off.take() {
            None => self.running = self.running.saturating_add_unsigned(weight),
            wait => {
                let switch = self.switch.take();
                let part = WallPart { weight, time, wait, is_stack_unknown: switch.is_none() };
                all.extend(
                    switch.as_ref().or(self.any.as_ref()).map(|sample| sample.in_wall(part)),
                );
            }
        }
    }

    fn end(mut self, time: u64, all: &mut Vec<Resolved>) {
        if !self.has_ended {
            self.advance(time, all);
            let weight = u64::try_from(self.running).unwrap_or(0);
            let part = WallPart { weight, time, wait: None, is_stack_unknown: true };
            all.extend(
                self.any.filter(|_| weight > SAMPLING_ERROR).map(|sample| sample.in_wall(part)),
            );
        }
    }
}
