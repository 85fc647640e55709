//! The records that a profile is made from. `perf_event_open(2)` gives their layouts.

use super::attr::{Attr, Attrs, field};
use super::cursor::{Cursor, words};
use super::split::Raw;

pub(super) mod kind {
    pub(crate) const MMAP: u32 = 1;
    pub(crate) const LOST: u32 = 2;
    pub(crate) const COMM: u32 = 3;
    pub(crate) const EXIT: u32 = 4;
    pub(crate) const FORK: u32 = 7;
    pub(crate) const SAMPLE: u32 = 9;
    pub(crate) const MMAP2: u32 = 10;
    pub(crate) const LOST_SAMPLES: u32 = 13;
    pub(crate) const ATTR: u32 = 64;
    pub(crate) const TRACING_DATA: u32 = 66;
    pub(crate) const BUILD_ID: u32 = 67;
    pub(crate) const FINISHED_ROUND: u32 = 68;
    pub(crate) const AUXTRACE: u32 = 71;
    pub(crate) const EVENT_UPDATE: u32 = 78;
    pub(crate) const FEATURE: u32 = 80;
    pub(crate) const COMPRESSED: u32 = 81;
    pub(crate) const COMPRESSED2: u32 = 83;
}

const MODE_MASK: u16 = 7;
const MODE_USER: u16 = 2;
/// One bit, with a meaning for each kind of record.
const MMAP_DATA: u16 = 1 << 13;
const COMM_EXEC: u16 = 1 << 13;
const FORK_MADE_UP: u16 = 1 << 13;
const MMAP_BUILD_ID: u16 = 1 << 14;

/// In a chain, values from here up say whose frames follow.
const FIRST_CONTEXT: u64 = -4095_i64 as u64;
const CONTEXT_KERNEL: u64 = -128_i64 as u64;
const CONTEXT_USER: u64 = -512_i64 as u64;

/// Something that happened during the recording.
#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    /// A sample.
    Sample(Sample<'a>),
    /// Memory was mapped.
    Map(Mapping<'a>),
    /// A thread got a name.
    Name {
        /// Its process.
        pid: u32,
        /// The thread.
        tid: u32,
        /// The name.
        name: &'a [u8],
        /// The process began to run another program.
        is_exec: bool,
    },
    /// A thread or a process began.
    Fork {
        /// The new thread's process.
        pid: u32,
        /// The new thread.
        tid: u32,
        /// The process whose mappings it starts with, unless perf lists them itself.
        parent_pid: Option<u32>,
        /// The thread whose name it starts with.
        parent_tid: u32,
    },
    /// A thread ended.
    Exit,
}

/// A range of memory and the file behind it.
#[derive(Clone, Copy, Debug)]
pub struct Mapping<'a> {
    /// The process; `None` for the kernel.
    pub pid: Option<u32>,
    /// The first address.
    pub start: u64,
    /// One past the last.
    pub end: u64,
    /// Where in the file `start` is. For the kernel, the address of the symbol in the path.
    pub offset: u64,
    /// Whether it may hold code.
    pub is_executable: bool,
    /// The file, or a name in brackets.
    pub path: &'a [u8],
    /// The file's build id, where the kernel recorded it.
    pub build_id: Option<&'a [u8]>,
}

/// A sample.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// The event's index in the header.
    pub event: usize,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Nanoseconds; 0 if not recorded.
    pub time: u64,
    /// How many events it stands for; 1 if that is not known.
    pub period: u64,
    /// The instruction.
    pub address: u64,
    /// The memory that it used, with `perf record -d`.
    pub data_address: Option<u64>,
    /// Whether the instruction is in user space.
    pub is_user: bool,
    /// The registers of user space.
    pub registers: Option<UserRegisters<'a>>,
    /// The stack from the stack pointer up.
    pub stack: &'a [u8],
    chain: &'a [u8],
}

/// Registers, by perf's numbers for the architecture.
#[derive(Clone, Copy, Debug)]
pub struct UserRegisters<'a> {
    mask: u64,
    values: &'a [u8],
}

impl UserRegisters<'_> {
    /// Whether the register with this number was recorded.
    pub fn has(self, number: u32) -> bool {
        self.mask >> number & 1 != 0
    }

    /// Each recorded register's number and value.
    pub fn iter(self) -> impl Iterator<Item = (usize, u64)> {
        let masks =
            std::iter::successors(Some(self.mask), |mask| Some(mask & mask.wrapping_sub(1)));
        masks.map(|mask| mask.trailing_zeros() as usize).zip(words(self.values))
    }
}

impl Sample<'_> {
    fn chain_in(self, context: u64) -> impl Iterator<Item = u64> {
        let from_context = words(self.chain).skip_while(move |&entry| entry != context);
        from_context.skip(1).take_while(|&entry| entry < FIRST_CONTEXT)
    }

    /// The kernel's frames, innermost first.
    pub fn kernel_chain(self) -> impl Iterator<Item = u64> {
        self.chain_in(CONTEXT_KERNEL)
    }

    /// What the kernel found by following `rbp`, after the user-space instruction itself.
    pub fn user_chain(self) -> impl Iterator<Item = u64> {
        self.chain_in(CONTEXT_USER)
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
        _ => Record::Exit,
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
    if attr.has(field::READ) {
        skip_counters(&mut body, attr.read_format)?;
    }
    let length = word(&mut body, field::CALLCHAIN)?;
    let chain = body.words(length)?;
    if attr.has(field::RAW) {
        let size = body.u32()?;
        body.skip(size.into())?;
    }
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
    (period <= crate::MAX_WEIGHT).then_some(Sample {
        event,
        pid: ids as u32,
        tid: (ids >> 32) as u32,
        time,
        period,
        address,
        data_address,
        is_user: misc & MODE_MASK == MODE_USER,
        registers: (abi == ABI_64).then_some(UserRegisters { mask: attr.user_registers, values }),
        stack,
        chain,
    })
}

fn skip_counters(body: &mut Cursor<'_>, format: u64) -> Option<()> {
    const TIMES: u64 = 0b11;
    const GROUP: u64 = 1 << 3;
    const ID_AND_LOST: u64 = 1 << 2 | 1 << 4;
    let counters = if format & GROUP != 0 { body.u64()? } else { 1 };
    body.words((format & TIMES).count_ones().into())?;
    body.words(counters.checked_mul(1 + u64::from((format & ID_AND_LOST).count_ones()))?)?;
    Some(())
}
