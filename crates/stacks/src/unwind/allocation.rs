//! Which allocation started the collection that an OCaml 5 sample is in.
//!
//! Its return address is on the fiber, which the sample lacks. But the runtime passes the
//! descriptor's list of block sizes to `caml_alloc_small_dispatch`, which needs it once the
//! collector returns, and so keeps it in a callee-saved register or in its frame.

use binary::runtime_names::ALLOC_SMALL_DISPATCH;

use super::registers::{Memory, Registers};
use super::walk::Walk;
use crate::unwind::trace::{Frame, Site};

/// The C compiler may have put the list's address in any of so many words of that frame.
const SPILL_SLOTS: u64 = 4;

impl<M: Memory> Walk<'_, M> {
    /// `dispatch` are the registers of the function that `stub`, the outermost frame, called.
    pub(super) fn allocation_site(&mut self, dispatch: &Registers, stub: Frame) -> Option<Frame> {
        let code = self.code(dispatch.pc).filter(|_| stub.address != 0)?;
        let function = code.image.function_at(code.address - 1)?;
        code.image.symbol(function).filter(|symbol| symbol == ALLOC_SMALL_DISPATCH)?;
        let in_registers =
            code.image.arch().callee_saved().iter().filter_map(|&register| dispatch.get(register));
        let spilled =
            (0..SPILL_SLOTS).filter_map(|slot| (self.memory)(dispatch.sp().wrapping_add(8 * slot)));
        in_registers.chain(spilled).filter(|value| value % 2 == 1).find_map(|value| {
            let mapped = self.space.owner_of_data(value)?;
            let (image, bias) = mapped.image?;
            let descriptor = image.allocation_with_sizes_at(value.wrapping_sub(bias))?;
            let site = Site::Return(mapped.module, descriptor.return_address);
            Some(Frame { site, address: stub.address.wrapping_add(descriptor.frame_size()) })
        })
    }
}
