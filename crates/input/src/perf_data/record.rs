//! The records that a profile is made from. `perf_event_open(2)` gives their layouts.

use events::{Addresses, KernelStack, Registers, Stack};
use profile::Wait;

use super::attr::{Attr, Attrs, MADE_UP_TIMES, field};
use super::cursor::{Cursor, words};
use super::kind;
use super::split::Raw;

const MODE_MASK: u16 = 7;
const MODE_USER: u16 = 2;
// Bits 13 and 14 of a record's `misc` field mean something different in each kind of record.
const MMAP_DATA: u16 = 1 << 13;
const COMM_EXEC: u16 = 1 << 13;
const FORK_MADE_UP: u16 = 1 << 13;
const SWITCH_OUT: u16 = 1 << 13;
const MMAP_BUILD_ID: u16 = 1 << 14;
const SWITCH_PREEMPTED: u16 = 1 << 14;

/// In a chain, values from here up say whose frames follow.
const FIRST_CONTEXT: u64 = -4095_i64 as u64;
const CONTEXT_KERNEL: u64 = -128_i64 as u64;
const CONTEXT_USER: u64 = -512_i64 as u64;
const CONTEXT_DEFERRED: u64 = -640_i64 as u64;

/// The bits of `read_format`.
const READ_TIMES: u64 = 0b11;
const READ_ID: u64 = 1 << 2;
const READ_GROUP: u64 = 1 << 3;
const READ_LOST: u64 = 1 << 4;

pub(super) enum Record<'a> {
    Sample(Sample<'a>),
    Map(Mapping<'a>),
    /// With `is_exec`, the process began to run another program.
    Name {
        pid: u32,
        tid: u32,
        name: &'a [u8],
        is_exec: bool,
    },
    /// `parent_pid` is `None` where perf lists the new process's mappings itself.
    Fork {
        pid: u32,
        tid: u32,
        parent_pid: Option<u32>,
        parent_tid: u32,
    },
    Exit {
        tid: u32,
    },
    /// The thread went on a processor, or with `wait`, off it.
    Switch {
        tid: u32,
        wait: Option<Wait>,
    },
    /// A deferred chain that no event asked for, or a switch that does not name its thread.
    Other,
}

pub(super) struct Mapping<'a> {
    /// `None` for the kernel.
    pub(super) pid: Option<u32>,
    pub(super) start: u64,
    pub(super) end: u64,
    /// Where in the file `start` is. For the kernel, it is the address of the symbol in the path.
    pub(super) offset: u64,
    pub(super) is_executable: bool,
    /// The file, or a name in brackets.
    pub(super) path: &'a [u8],
    pub(super) build_id: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    /// The event's index in the header.
    pub(super) event: usize,
    pub(super) pid: u32,
    pub(super) tid: u32,
    /// Nanoseconds; 0 if not recorded.
    pub(super) time: u64,
    /// How many events it stands for; 1 if that is not known.
    pub(super) period: u64,
    /// The sampled instruction.
    pub(super) address: u64,
    /// The memory that the instruction used, with `perf record -d`.
    pub(super) data_address: Option<u64>,
    pub(super) is_user: bool,
    registers: Option<Registers<'a>>,
    stack: &'a [u8],
    chain: &'a [[u8; 8]],
    /// The chain in user space, if a later record has that.
    pub(super) deferred_chain: &'a [[u8; 8]],
    /// The counters' values with what surrounds them, and their `read_format`.
    counters: (&'a [u8], u64),
}

impl<'a> Sample<'a> {
    /// The part of the chain that follows this context's mark.
    fn chain_in(self, context: u64) -> &'a [[u8; 8]] {
        let mark = self.chain.iter().position(|&entry| u64::from_le_bytes(entry) == context);
        let rest = mark.map_or(&[][..], |mark| &self.chain[mark + 1..]);
        rest.split(|&entry| u64::from_le_bytes(entry) >= FIRST_CONTEXT).next().unwrap_or_default()
    }

    /// What names its chain in user space, if that is deferred.
    pub(super) fn cookie(self) -> Option<u64> {
        let [.., mark, cookie] = *self.chain else { return None };
        (u64::from_le_bytes(mark) == CONTEXT_DEFERRED).then(|| u64::from_le_bytes(cookie))
    }

    /// The id and value of each counter that was read for it.
    pub(super) fn counters(self) -> Vec<(u64, u64)> {
        let (bytes, format) = self.counters;
        let words: Vec<u64> = words(bytes).collect();
        let times = (format & READ_TIMES).count_ones() as usize;
        if words.is_empty() || format & READ_ID == 0 {
            Vec::new()
        } else if format & READ_GROUP == 0 {
            vec![(words[1 + times], words[0])]
        } else {
            let entries = words[1 + times..].chunks(2 + usize::from(format & READ_LOST != 0));
            entries.map(|entry| (entry[1], entry[0])).collect()
        }
    }

    pub(super) fn has_kernel_chain(self) -> bool {
        !self.chain_in(CONTEXT_KERNEL).is_empty()
    }

    pub(super) fn kernel_stack(self) -> Option<KernelStack<'a>> {
        let callers = || Addresses(self.chain_in(CONTEXT_KERNEL).get(1..).unwrap_or_default());
        (!self.is_user).then(|| KernelStack { address: self.address, callers: callers() })
    }

    pub(super) fn user_stack(self, attr: &Attr) -> Stack<'a> {
        let sampled = self.is_user.then_some(self.address);
        if let Some(registers) = self.registers {
            return Stack::Copy { registers, bytes: self.stack, sampled };
        }
        let is_deferred = self.cookie().is_some();
        match (if is_deferred { self.deferred_chain } else { self.chain_in(CONTEXT_USER) }, sampled)
        {
            (chain @ [_, ..], _) => Stack::Chain(Addresses(chain)),
            (_, Some(address)) => Stack::Instruction(address),
            _ if is_deferred => Stack::Unknown,
            _ if attr.copies_stack() || attr.has(field::CALLCHAIN) => Stack::Absent,
            _ => Stack::Unknown,
        }
    }
}

pub(super) fn parse<'a>(raw: &'a Raw, attrs: &Attrs) -> Option<Record<'a>> {
    let mut body = Cursor(raw.body());
    let misc = raw.misc();
    Some(match raw.kind() {
        kind::SAMPLE => {
            let event = attrs.event_of(raw)?;
            Record::Sample(parse_sample(body, misc, event, attrs.get(event))?)
        }
        kind::MMAP | kind::MMAP2 => Record::Map(parse_mapping(body, misc, raw.kind())?),
        kind::COMM => {
            let (pid, tid) = (body.u32()?, body.u32()?);
            Record::Name { pid, tid, name: body.string(), is_exec: misc & COMM_EXEC != 0 }
        }
        kind::FORK => {
            let (pid, parent, tid, parent_tid) =
                (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
            Record::Fork {
                pid,
                tid,
                parent_pid: (misc & FORK_MADE_UP == 0).then_some(parent),
                parent_tid,
            }
        }
        kind::EXIT => Record::Exit { tid: body.skip(8)?.u32()? },
        kind::SWITCH | kind::SWITCH_CPU_WIDE => {
            let wait = if misc & SWITCH_PREEMPTED != 0 { Wait::Processor } else { Wait::Other };
            let wait = (misc & SWITCH_OUT != 0).then_some(wait);
            attrs.thread_of(raw).map_or(Record::Other, |tid| Record::Switch { tid, wait })
        }
        _ => Record::Other,
    })
}

fn parse_mapping(mut body: Cursor<'_>, misc: u16, kind: u32) -> Option<Mapping<'_>> {
    let pid = Some(body.u32()?).filter(|_| misc & MODE_MASK == MODE_USER);
    let (start, length, offset) = (body.skip(4)?.u64()?, body.u64()?, body.u64()?);
    let mut build_id = None;
    if kind == kind::MMAP2 {
        let identity = body.bytes(32)?;
        build_id = identity[4..24]
            .get(..identity[0].into())
            .filter(|id| misc & MMAP_BUILD_ID != 0 && !id.is_empty());
    }
    let (end, is_executable) = (start.saturating_add(length), misc & MMAP_DATA == 0);
    Some(Mapping { pid, start, end, offset, is_executable, path: body.string(), build_id })
}

fn parse_sample<'a>(
    mut body: Cursor<'a>,
    misc: u16,
    event: usize,
    attr: &Attr,
) -> Option<Sample<'a>> {
    const ABI_64: u64 = 2;
    let word = |body: &mut Cursor<'_>, field| if attr.has(field) { body.u64() } else { Some(0) };
    body.skip(attr.size_of(field::IDENTIFIER))?;
    let address = word(&mut body, field::IP)?;
    let ids = word(&mut body, field::TID)?;
    let time = word(&mut body, field::TIME)?;
    let data_address = Some(word(&mut body, field::ADDR)?).filter(|_| attr.has(field::ADDR));
    body.skip(attr.size_of(field::ID | field::STREAM_ID | field::CPU))?;
    let period = if attr.has(field::PERIOD) { body.u64()? } else { attr.fixed_period.max(1) };
    let counters =
        if attr.has(field::READ) { take_counters(&mut body, attr.read_format)? } else { &[] };
    let length = word(&mut body, field::CALLCHAIN)?;
    let chain = body.words(length)?.as_chunks().0;
    let raw_size = if attr.has(field::RAW) { body.u32()? } else { 0 };
    let raw = body.bytes(raw_size.into())?;
    if attr.has(field::BRANCH_STACK) {
        let (has_index, has_counters) =
            (attr.branch_sample_type >> 17 & 1, attr.branch_sample_type >> 19 & 1);
        let branches = body.u64()?;
        body.words(branches.checked_mul(3 + has_counters)?.checked_add(has_index)?)?;
    }
    let abi = word(&mut body, field::REGS_USER)?;
    let values = body.words(if abi == 0 { 0 } else { attr.user_registers.count_ones().into() })?;
    let size = word(&mut body, field::STACK_USER)?;
    let mut stack = body.bytes(size)?;
    if size > 0 {
        stack = stack.get(..usize::try_from(body.u64()?).ok()?)?;
    }
    let sample = Sample {
        event,
        pid: ids as u32,
        tid: (ids >> 32) as u32,
        time: if time < MADE_UP_TIMES { time } else { 0 },
        period,
        address,
        data_address,
        is_user: misc & MODE_MASK == MODE_USER,
        registers: (abi == ABI_64 && attr.copies_stack())
            .then_some(Registers { mask: attr.user_registers, values: values.as_chunks().0 }),
        stack,
        chain,
        deferred_chain: &[],
        counters: (counters, attr.read_format),
    };
    if attr.is_off_cpu() { off_cpu_sample(sample, Cursor(raw)) } else { Some(sample) }
}

/// From perf 6.16 on, the thread that waited, its time and its chain are in the raw data. The other
/// fields are then those of the thread that left the processor to it.
fn off_cpu_sample<'a>(mut sample: Sample<'a>, mut raw: Cursor<'a>) -> Option<Sample<'a>> {
    if !raw.0.is_empty() {
        (sample.pid, sample.tid, sample.period) = (raw.u32()?, raw.u32()?, raw.u64()?);
        let length = raw.u64()?;
        sample.chain = raw.words(length)?.as_chunks().0;
    }
    let address = sample.chain_in(CONTEXT_USER).first().map_or(0, |&at| u64::from_le_bytes(at));
    Some(Sample { address, is_user: true, registers: None, ..sample })
}

fn take_counters<'a>(body: &mut Cursor<'a>, format: u64) -> Option<&'a [u8]> {
    let is_group = format & READ_GROUP != 0;
    let counters = if is_group { body.clone().u64()? } else { 1 };
    let each = 1 + u64::from((format & (READ_ID | READ_LOST)).count_ones());
    let shared = u64::from(is_group) + u64::from((format & READ_TIMES).count_ones());
    body.words(counters.checked_mul(each)?.checked_add(shared)?)
}
