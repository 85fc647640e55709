//! What the frame tables say of one call: its source locations and its allocations.

use super::debug_record::{self, DebugRecord};
use super::descriptor::{self, Descriptor};
use crate::image::Image;
use crate::runtime::versions::Format;
use crate::symbols::Function;

impl Image {
    /// The allocation whose list of block sizes, in its descriptor, is at `address`.
    pub fn allocation_with_sizes_at(&self, address: u64) -> Option<Descriptor> {
        descriptor::candidates_with_sizes_at(&self.elf, address).find_map(|(at, return_address)| {
            self.descriptor(return_address)
                .filter(|found| found.address == at && found.enters_collector())
        })
    }

    /// The source locations of a call, innermost first: any inlined calls, then the function
    /// that holds the code.
    pub fn debug_records(&self, descriptor: Descriptor) -> impl Iterator<Item = DebugRecord<'_>> {
        self.block_records(descriptor, None)
    }

    /// For each of the function's calls, its outermost location, which is in the function itself.
    pub(crate) fn own_records(&self, function: Function) -> impl Iterator<Item = DebugRecord<'_>> {
        self.tables().into_iter().flat_map(move |tables| {
            let calls = tables.within(function).iter();
            let firsts = calls.filter_map(|call| call.first_record(&self.elf, tables.format));
            debug_record::outermost(&self.elf, tables.format, firsts)
        })
    }

    /// The same as [`Image::debug_records`], or for one block of a merged allocation, that block's.
    pub(crate) fn block_records(
        &self,
        descriptor: Descriptor,
        block: Option<u8>,
    ) -> impl Iterator<Item = DebugRecord<'_>> {
        let format = self.tables().map_or(Format::Named, |tables| tables.format);
        let own = block.and_then(|block| descriptor.block_record(&self.elf, format, block));
        debug_record::chain(
            &self.elf,
            format,
            own.or_else(|| descriptor.first_record(&self.elf, format)),
        )
    }

    /// As [`Image::block_records`], but a block without a record does not take its neighbour's.
    pub(crate) fn own_block_records(
        &self,
        descriptor: Descriptor,
        block: Option<u8>,
    ) -> impl Iterator<Item = DebugRecord<'_>> {
        let has_own = block
            .is_none_or(|block| descriptor.block_record(&self.elf, Format::Named, block).is_some());
        self.block_records(descriptor, block).filter(move |_| has_own)
    }

    /// Where the values are that are live at a call. An even number is an offset from the stack
    /// pointer, and an odd one is twice a register's number, plus one.
    pub fn live_slots(&self, descriptor: Descriptor) -> impl Iterator<Item = u16> {
        descriptor.live_slots(&self.elf)
    }

    /// The bytes of each block, with its header, if this is the return address of an allocation.
    /// Before OCaml 4.11 the tables have no sizes.
    pub fn block_sizes(&self, return_address: u64) -> Vec<u32> {
        self.descriptor(return_address)
            .into_iter()
            .flat_map(|found| found.block_sizes(&self.elf))
            .collect()
    }
}
