//! Runs of plain OCaml frames in one binary, which are most of most stacks.

use super::{Memory, Registers, Walk};
use crate::replay::modules::ModuleId;
use crate::unwind::edges::Code;
use crate::unwind::trace::{Frame, Site};

/// Few enough to stay in the processor's cache, as a binary's tables do not.
const SLOTS: usize = 1 << 12;

/// By their low bits, return addresses that were looked up lately.
pub(super) struct FrameSizes(Box<[Option<(u64, ModuleId, u16)>]>);

impl Default for FrameSizes {
    fn default() -> FrameSizes {
        FrameSizes(vec![None; SLOTS].into())
    }
}

impl FrameSizes {
    /// `None` unless the address has the descriptor of a plain frame.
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
    /// Takes such a run, and gives its last site. Whatever ends it is left to [`Walk::step`].
    pub(super) fn ocaml_frames(
        &mut self,
        registers: &mut Registers,
        frames: &mut Vec<Frame>,
        limit: usize,
    ) -> Option<Site> {
        let mut code = self.code(registers.pc).filter(|_| registers.is_return)?;
        let (sizes, bias) =
            (&mut self.unwinder.frame_sizes, registers.pc.wrapping_sub(code.address));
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
