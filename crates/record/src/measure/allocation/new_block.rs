//! Finding the address of a sampled block. That of a young one is certain only once the runtime
//! returns, since it may collect first.

use binary::heap::Followed;

use crate::memory;
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::Kept;

/// The flag of an allocation that makes one value, and not room for an unmarshalled one.
const IS_TRACKED: u64 = 1;
const MAX_MERGED: usize = 256;

/// What tells one place that allocates young blocks from another.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    /// An address in the allocation's descriptor, or 0 in C.
    descriptor: u64,
    /// The block's place among those that were merged, and its size.
    offset: u64,
    bytes: Option<u64>,
}

/// A sampled block.
pub(crate) struct NewBlock {
    pub(crate) block: Followed,
    /// If it is young, the address of its domain's state.
    pub(crate) domain: Option<u64>,
    pub(crate) site: Site,
    pub(crate) weight: u64,
    pub(crate) stack: Kept,
}

/// A sampled allocation that is in the runtime.
pub(super) struct Returning {
    pub(super) address: u64,
    sp: u64,
    /// Until it returns, its value counts from the allocation pointer.
    new: NewBlock,
}

impl Returning {
    /// For a thread at `caml_alloc_small_dispatch`, whose last arguments are the fields, the flags, and
    /// the number and sizes of any merged blocks. `offset` is that of the sampled byte.
    pub(super) fn new(
        thread: Thread,
        registers: &Registers,
        [fields, flags, count, sizes]: [u64; 4],
        offset: u64,
        new: impl FnOnce(Followed) -> NewBlock,
    ) -> Option<Returning> {
        let mut block = Followed { value: 8, bytes: Some(8 * (fields + 1)) };
        if flags & IS_TRACKED == 0 {
            block.bytes = None;
        } else if sizes != 0 {
            let mut encoded = [0; MAX_MERGED];
            let length = memory::read(thread, sizes, &mut encoded[..usize::from(count as u8)]);
            let mut blocks = encoded[..length].iter().scan(0, |end, &size| {
                let bytes = 8 * (u64::from(size) + 2);
                *end += bytes;
                Some((*end, Followed { value: *end - bytes + 8, bytes: Some(bytes) }))
            });
            block = blocks.find(|&(end, _)| offset < end)?.1;
        }
        let address = memory::word(thread, registers.sp())?;
        let site = Site { descriptor: sizes, offset: block.value, bytes: block.bytes };
        Some(Returning { address, sp: registers.sp() + 8, new: NewBlock { site, ..new(block) } })
    }

    /// The block, unless this is the return of another call, made by a finaliser or a signal's handler.
    pub(super) fn finish(mut self, registers: &Registers, pointer: u64) -> Option<NewBlock> {
        self.new.block.value += pointer;
        (registers.sp() == self.sp).then_some(self.new)
    }
}
