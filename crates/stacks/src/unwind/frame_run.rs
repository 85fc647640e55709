//! The fast path for a run of OCaml frames in one binary, which is the bulk of most stacks.

use binary::Image;
use rustc_hash::FxHashMap;

use super::edges::Code;
use super::registers::{Memory, Registers};
use super::walk::Walk;
use crate::unwind::trace::{Frame, ModuleId, Site};

/// So few entries stay in the processor's cache, which a binary's tables do not.
const SLOTS: usize = 1 << 13;

/// Recent return addresses of one binary and their frame sizes, indexed by the addresses' low bits.
type Slots = [(u32, u32); SLOTS];

#[derive(Default)]
pub(super) struct FrameSizes(FxHashMap<ModuleId, Box<Slots>>);

/// An empty slot holds an address that belongs in another slot, so nothing matches it.
#[cold]
fn empty_slots() -> Box<Slots> {
    Box::new(std::array::from_fn(|index| (index as u32 + 1, 0)))
}

/// The size in the descriptor of this return address, unless it has none or is a marker.
#[inline(always)]
fn frame_size(slots: &mut Slots, image: &Image, address: u64) -> Option<u64> {
    let slot = &mut slots[address as usize % SLOTS];
    if u64::from(slot.0) != address {
        *slot = look_up(image, address)?;
    }
    Some(slot.1.into())
}

#[cold]
#[inline(never)]
fn look_up(image: &Image, address: u64) -> Option<(u32, u32)> {
    let size = image.descriptor(address).filter(|found| !found.returns_to_c())?.frame_size();
    Some((u32::try_from(address).ok()?, u32::try_from(size).ok().filter(|&size| size > 0)?))
}

impl<M: Memory> Walk<'_, M> {
    /// Appends such a run to `frames`, and gives its last site. The frame that ends it is left to
    /// [`Walk::step`]. If this were inlined, its loop would lose its registers to the caller.
    #[inline(never)]
    pub(super) fn take_run(
        &mut self,
        registers: &mut Registers,
        sizes: &mut FrameSizes,
        frames: &mut Vec<Frame>,
        limit: usize,
    ) -> Option<Site> {
        let Code { module, image, mut address } =
            self.code(registers.pc).filter(|_| registers.is_return)?;
        let slots = &mut **sizes.0.entry(module).or_insert_with(empty_slots);
        let (bias, first) = (registers.pc.wrapping_sub(address), frames.len());
        let (mut size, mut sp) = (frame_size(slots, image, address)?, registers.sp());
        while frames.len() < limit {
            let end = sp.wrapping_add(size);
            let Some(pc) = (self.memory)(end.wrapping_sub(8)) else { break };
            let caller = pc.wrapping_sub(bias);
            let Some(caller_size) = frame_size(slots, image, caller) else { break };
            frames.push(Frame { site: Site::Return(module, address), address: end });
            (address, size, sp) = (caller, caller_size, end);
        }
        registers.return_to(address.wrapping_add(bias), sp);
        frames[first..].last().map(|frame| frame.site)
    }
}
