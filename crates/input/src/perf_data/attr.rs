//! `perf_event_attr`: which event was sampled, and which fields its records have.

use profile::{Event, Unit};
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, words};
use super::kind;
use super::split::Raw;

/// The bits of `sample_type`.
pub(super) mod field {
    pub(crate) const IP: u64 = 1 << 0;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALLCHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const RAW: u64 = 1 << 10;
    pub(crate) const BRANCH_STACK: u64 = 1 << 11;
    pub(crate) const REGS_USER: u64 = 1 << 12;
    pub(crate) const STACK_USER: u64 = 1 << 13;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
}

const INHERIT: u64 = 1 << 1;
const EXCLUDE_USER: u64 = 1 << 4;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const FREQUENCY: u64 = 1 << 10;
const PRECISION: u64 = 3 << 15;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const CONTEXT_SWITCH: u64 = 1 << 26;
const DEFER_CALLCHAIN: u64 = 1 << 38;
/// The kind of event whose number stands for a tracepoint.
const TRACEPOINT: u32 = 2;
const SOFTWARE: u32 = 1;
/// The number of the software event for a context switch.
const SWITCHES: u64 = 3;
/// When a recording ends, `--off-cpu` adds its sums as samples, with made-up times from here on.
pub(super) const MADE_UP_TIMES: u64 = u64::MAX << 32;

#[derive(Clone, Debug)]
pub(super) struct Attr {
    pub(super) name: String,
    /// The recording gave that name, which we did not make up from the kind and number.
    pub(super) is_named: bool,
    kind: u32,
    pub(super) number: u64,
    /// 0 if perf varied it to keep a frequency.
    pub(super) fixed_period: u64,
    pub(super) sample_type: u64,
    pub(super) read_format: u64,
    pub(super) branch_sample_type: u64,
    pub(super) user_registers: u64,
    /// The most bytes of stack that a sample holds.
    pub(super) stack_copy: u32,
    flags: u64,
}

impl Attr {
    pub(super) fn parse(bytes: &[u8]) -> Option<Attr> {
        bytes.get(..64)?;
        // Older versions of the structure end earlier.
        let word = |at: u64| Cursor(bytes).skip(at).and_then(Cursor::u64).unwrap_or(0);
        let flags = word(40);
        Some(Attr {
            name: generic_name(word(0) as u32, word(8), flags),
            is_named: false,
            kind: word(0) as u32,
            number: word(8),
            fixed_period: if flags & FREQUENCY == 0 { word(16) } else { 0 },
            sample_type: word(24),
            read_format: word(32),
            flags,
            branch_sample_type: word(72),
            user_registers: word(80),
            stack_copy: word(88) as u32,
        })
    }

    pub(super) fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// How many bytes these fields take in a record of this event. A field that it lacks takes none.
    pub(super) fn size_of(&self, fields: u64) -> u64 {
        8 * u64::from((self.sample_type & fields).count_ones())
    }

    pub(super) fn has_periods(&self) -> bool {
        self.has(field::PERIOD | field::READ) || self.fixed_period > 0
    }

    pub(super) fn is_tracepoint(&self) -> bool {
        self.kind == TRACEPOINT
    }

    /// Whether the kernel notes each time that a thread goes on or off a processor.
    pub(super) fn logs_switches(&self) -> bool {
        self.flags & CONTEXT_SWITCH != 0
    }

    pub(super) fn is_switch(&self) -> bool {
        (self.kind, self.number) == (SOFTWARE, SWITCHES)
    }

    pub(super) fn samples_each_switch(&self) -> bool {
        self.is_switch() && self.fixed_period == 1 || self.name.starts_with("sched:sched_switch")
    }

    pub(super) fn is_off_cpu(&self) -> bool {
        self.name.starts_with("offcpu-time")
    }

    pub(super) fn defers_chains(&self) -> bool {
        self.flags & DEFER_CALLCHAIN != 0
    }

    /// Whether the counters in its samples are each thread's own, and not each processor's.
    pub(super) fn counts_by_thread(&self) -> bool {
        self.flags & INHERIT != 0 && self.has(field::TID)
    }

    pub(super) fn copies_stack(&self) -> bool {
        self.has(field::STACK_USER) && self.has(field::REGS_USER)
    }

    /// The event as perf counts it.
    pub(super) fn event(&self) -> Event {
        Event::new(&self.name, self.has_periods())
    }

    /// Page faults that have their addresses are weighed in bytes.
    pub(super) fn measure(&self) -> Event {
        let event = self.event();
        let is_growth = event.is_page_fault() && self.has(field::ADDR) && !self.has(field::READ);
        Event { unit: if is_growth { Unit::Bytes } else { event.unit }, ..event }
    }
}

/// perf's name for the event, for a file that ends before the section with the names.
fn generic_name(kind: u32, config: u64, flags: u64) -> String {
    const HARDWARE: [&str; 6] =
        ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"];
    const IN_SOFTWARE: [&str; 10] = [
        "cpu-clock",
        "task-clock",
        "page-faults",
        "context-switches",
        "cpu-migrations",
        "minor-faults",
        "major-faults",
        "alignment-faults",
        "emulation-faults",
        "dummy",
    ];
    let known = match kind {
        0 => HARDWARE.get(config as u32 as usize),
        SOFTWARE => IN_SOFTWARE.get(config as usize),
        _ => None,
    };
    let level = match (flags & EXCLUDE_USER, flags & EXCLUDE_KERNEL) {
        (0, 0) => "",
        (0, _) => "u",
        _ => "k",
    };
    let modifiers = level.to_owned() + &"p".repeat(((flags & PRECISION) >> 15) as usize);
    let name = known.map_or_else(|| format!("event-{kind}-{config:#x}"), |&name| name.into());
    match config >> 32 {
        // On a hybrid processor, the upper half says which kind of core counts the event.
        core @ 1.. if kind == 0 => format!("pmu-{core}/{name}/{modifiers}"),
        _ if modifiers.is_empty() => name,
        _ => format!("{name}:{modifiers}"),
    }
}

/// The events of a recording.
#[derive(Clone, Debug, Default)]
pub(super) struct Attrs {
    pub(super) all: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
}

impl Attrs {
    pub(super) fn push(&mut self, attr: Attr, ids: &[u8]) {
        self.by_id.extend(words(ids).map(|id| (id, self.all.len())));
        self.all.push(attr);
    }

    pub(super) fn get(&self, event: usize) -> &Attr {
        &self.all[event]
    }

    pub(super) fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The event of a record. perf puts the id at the same place for all events of a recording.
    pub(super) fn event_of(&self, raw: &Raw) -> Option<usize> {
        use field::{ADDR, CPU, ID, IDENTIFIER, IP, STREAM_ID, TID, TIME};
        let first = self.all.first()?;
        let is_sample = raw.kind() == kind::SAMPLE;
        if self.all.len() == 1 || !first.has(ID | IDENTIFIER) {
            return Some(0);
        }
        let length = raw.body().len() as u64;
        let at = match (is_sample, first.has(IDENTIFIER)) {
            (true, true) => 0,
            (true, false) => first.size_of(IP | TID | TIME | ADDR),
            (false, true) => length.checked_sub(8)?,
            (false, false) => length.checked_sub(first.size_of(ID | STREAM_ID | CPU))?,
        };
        match Cursor(raw.body()).skip(at)?.u64()? {
            // The records that perf makes up for what was there before it started.
            0 => Some(0),
            id => self.with_id(id),
        }
    }

    pub(super) fn time_of(&self, raw: &Raw) -> Option<u64> {
        use field::{CPU, ID, IDENTIFIER, IP, STREAM_ID, TID, TIME};
        let attr = Some(self.get(self.event_of(raw)?)).filter(|attr| attr.has(TIME))?;
        let at = if raw.kind() == kind::SAMPLE {
            attr.size_of(IDENTIFIER | IP | TID)
        } else if attr.flags & SAMPLE_ID_ALL != 0 {
            (raw.body().len() as u64)
                .checked_sub(attr.size_of(TIME | ID | STREAM_ID | CPU | IDENTIFIER))?
        } else {
            return None;
        };
        Cursor(raw.body()).skip(at)?.u64().filter(|&time| time < MADE_UP_TIMES)
    }

    /// The thread of a record that is no sample.
    pub(super) fn thread_of(&self, raw: &Raw) -> Option<u32> {
        use field::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
        let attr = self.get(self.event_of(raw)?);
        let size = attr.size_of(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        let at = (raw.body().len() as u64).checked_sub(size)?;
        Cursor(raw.body())
            .skip(at + 4)?
            .u32()
            .filter(|_| attr.has(TID) && attr.flags & SAMPLE_ID_ALL != 0)
    }
}
