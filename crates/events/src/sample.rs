//! One sample: whose it is, what it weighs, and what is known of its stack.

use profile::{NodeId, Wait};

/// A sample, apart from its stack in user space.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// What it measures, as an index into the source's measures.
    pub measure: u32,
    /// The thread that ran.
    pub thread: ThreadRef,
    /// Nanoseconds on the source's clock; 0 if unknown.
    pub time: u64,
    /// In the measure's unit.
    pub weight: u64,
    /// How many samples it stands for.
    pub count: u64,
    /// The kernel's frames, if the thread was in the kernel.
    pub kernel: Option<KernelStack<'a>>,
    /// The memory or the wait that it is about, if any.
    pub detail: Detail,
}

/// Which thread a sample is of.
#[derive(Clone, Copy, Debug)]
pub enum ThreadRef {
    /// One whose name and mappings earlier events have given.
    Running {
        /// Its process.
        pid: u32,
        /// The thread.
        tid: u32,
    },
    /// An index into [`NamedSamples::threads`](crate::NamedSamples::threads).
    Listed(u32),
}

/// What a sample says beside its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Nothing.
    None,
    /// A page fault.
    Fault {
        /// The address that was touched.
        address: u64,
        /// Only some faults were sampled, so a second one on a page stands for others, and counts.
        may_repeat: bool,
    },
    /// An allocation. Where several blocks were allocated at once, it is the one with the byte at this offset.
    Allocation(u64),
    /// The thread was off the processor until the sample's time. Its stack may tell the kind of
    /// wait more exactly.
    Wait(Wait),
}

/// Where a thread was in the kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelStack<'a> {
    /// The sampled instruction; 0 if unknown.
    pub address: u64,
    /// The return addresses of its callers.
    pub callers: Addresses<'a>,
}

/// What a sample holds of its stack in user space.
#[derive(Clone, Copy, Debug)]
pub enum Stack<'a> {
    /// Registers and stack memory, to unwind.
    Copy {
        /// The registers.
        registers: Registers<'a>,
        /// The bytes from the stack pointer up.
        bytes: &'a [u8],
        /// The sampled instruction, if it is in user space. The registers can be a little past it.
        sampled: Option<u64>,
    },
    /// The instruction, and then the return addresses that were found by following frame pointers.
    Chain(Addresses<'a>),
    /// The instruction alone.
    Instruction(u64),
    /// A path of [`NamedSamples::paths`](crate::NamedSamples::paths), and the sampled instruction if that is given apart.
    Named(NodeId, Option<u64>),
    /// The thread is the kernel's own, so it has no such stack.
    Absent,
    /// Nothing was recorded.
    Unknown,
}

/// Addresses, innermost first, as the little-endian words that they were recorded as.
#[derive(Clone, Copy, Debug, Default)]
pub struct Addresses<'a>(pub &'a [[u8; 8]]);

impl Addresses<'_> {
    /// Each address in turn.
    pub fn iter(self) -> impl Iterator<Item = u64> + Clone {
        self.0.iter().map(|&word| u64::from_le_bytes(word))
    }
}

/// Registers, by the numbers that Linux gives them for perf events on their architecture.
#[derive(Clone, Copy, Debug)]
pub struct Registers<'a> {
    /// A bit for each register that was recorded.
    pub mask: u64,
    /// Their values in the order of their numbers, as little-endian words.
    pub values: &'a [[u8; 8]],
}

impl Registers<'_> {
    /// Whether the register with this number was recorded.
    pub fn has(self, number: u32) -> bool {
        self.mask >> number & 1 != 0
    }

    /// Each recorded register's number and value.
    pub fn iter(self) -> impl Iterator<Item = (usize, u64)> {
        let masks =
            std::iter::successors(Some(self.mask), |mask| Some(mask & mask.wrapping_sub(1)));
        masks.map(|mask| mask.trailing_zeros() as usize).zip(Addresses(self.values).iter())
    }
}
