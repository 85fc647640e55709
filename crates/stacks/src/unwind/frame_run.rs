//! The fast path for a run of OCaml frames in one binary, which is the bulk of most stacks.

use super::registers::{Memory, Registers};
use super::walk::Walk;
use crate::replay::modules::ModuleId;
use crate::unwind::edges::Code;
use crate::unwind::trace::{Frame, Site};

/// So few entries stay in the processor's cache, which a binary's tables do not.
const SLOTS: usize = 1 << 12;

/// The frame sizes of recent return addresses, indexed by the low bits of those.
pub(super) struct FrameSizes(Box<[Option<(u64, ModuleId, u16)>]>);

impl Default for FrameSizes {
    fn default() -> FrameSizes {
        FrameSizes(vec![None; SLOTS].into())
    }
}

impl FrameSizes {
    /// The size in the descriptor of this return address, unless it has none or is a marker.
    fn of(&mut self, code: Code<'_>) -> Option<u64> {
        let slot = &mut self.0[code.address as usize % SLOTS];
        if let Some((address, module, size)) = *slot
            && (address, module) == (code.address, code.module)
        {
            return Some(size.into());
        }
        let size =
            code.image.descriptor(code.address).filter(|found| !found.returns_to_c())?.frame_size();
        *slot =
            Some((code.address, code.module, u16::try_from(size).ok().filter(|&size| size > 0)?));
        Some(size)
    }
}

impl<M: Memory> Walk<'_, M> {
    /// Appends such a run to `frames`, and gives its last site. The frame that ends it is left to
    /// [`Walk::step`].
    pub(super) fn take_run(
        &mut self,
        registers: &mut Registers,
        sizes: &mut FrameSizes,
        frames: &mut Vec<Frame>,
        limit: usize,
    ) -> Option<Site> {
        let mut code = self.code(registers.pc).filter(|_| registers.is_return)?;
        let bias = registers.pc.wrapping_sub(code.address);
        let (mut size, mut sp, first) = (sizes.of(code)?, registers.sp(), frames.len());
        while frames.len() < limit {
            let end = sp.wrapping_add(size);
            let Some(pc) = (self.memory)(end.wrapping_sub(8)) else { break };
            let caller = Code { address: pc.wrapping_sub(bias), ..code };
            let Some(caller_size) = sizes.of(caller) else { break };
            frames.push(Frame { site: Site::Return(code.module, code.address), address: end });
            (code, size, sp) = (caller, caller_size, end);
        }
        registers.return_to(code.address.wrapping_add(bias), sp);
        frames[first..].last().map(|frame| frame.site)
    }
}
