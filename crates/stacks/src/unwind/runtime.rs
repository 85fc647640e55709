//! Crossing the runtime's markers: from OCaml back into the C that called it, and from a fiber
//! to its parent.

use binary::{Image, StackModel};

use super::{Memory, Registers, Step, Walk};
use crate::chain::Binaries;
use crate::trace::{End, Site};

/// OCaml 5: from the marker's `sp` to the address of its `c_stack_link`.
const LINK_SLOT: u64 = 16;
/// OCaml 5: from the marker's `sp` to where the fiber's `sp` was before the callback.
const CALLBACK_FRAME_SIZE: u64 = 32;
/// OCaml 5: from the `sp` of a fiber's marker to its parent's `stack_info`, which starts with its `sp`.
const PARENT_SLOT: u64 = 56;

impl<M: Memory> Walk<'_, M> {
    pub(super) fn cross_marker(
        &mut self,
        image: &Image,
        marker: u64,
        registers: &mut Registers,
        callee: Site,
    ) -> Step {
        let Some(runtime) = image.runtime() else { return Step::Done(End::Lost) };
        let slot = |offset: u64| registers.sp().wrapping_add(offset);
        if runtime.fiber_marker == Some(marker) {
            let parent_sp = (self.memory)(slot(PARENT_SLOT)).and_then(&self.memory);
            return self
                .resume(registers, parent_sp)
                .map_or(Step::Done(End::Fiber), |()| Step::Caller);
        }
        let space = self.space;
        let starts_stack =
            || space.function_at(callee).is_some_and(|(_, image, f)| image.starts_stack(f));
        if *self.unwinder.starts_stack.entry(callee).or_insert_with(starts_stack) {
            return Step::Done(End::Whole);
        }
        let frame_end = match runtime.stack_model {
            StackModel::Shared => Some(slot(registers.abi.entry_frame_size)),
            StackModel::Fibers => (self.memory)(slot(LINK_SLOT))
                .map(|link| link.wrapping_add(registers.abi.link_to_frame_end)),
        };
        let interrupted_sp = slot(CALLBACK_FRAME_SIZE);
        let caller = frame_end
            .and_then(|end| registers.restore(&registers.abi.entry_rule(), end, &self.memory));
        match (caller, runtime.stack_model) {
            (Some(caller), _) => self.move_to(registers, caller),
            (None, StackModel::Shared) => Step::Done(End::Cut),
            // The C frames are on another stack, but the OCaml code that called them is right here.
            (None, StackModel::Fibers) => match self.resume(registers, Some(interrupted_sp)) {
                Some(()) => Step::Leap,
                None if (self.memory)(interrupted_sp + 8).is_none() => Step::Done(End::Cut),
                None => Step::Done(End::Lost),
            },
        }
    }

    /// Goes on from a stack pointer that OCaml 5's runtime saved. The return address is there, or
    /// with frame pointers one word up.
    fn resume(&mut self, registers: &mut Registers, saved_sp: Option<u64>) -> Option<()> {
        [8, 16].into_iter().find_map(|size| {
            let sp = saved_sp?.checked_add(size)?;
            let pc = (self.memory)(sp - 8)?;
            let code = self.code(pc)?;
            code.image.descriptor(code.address).map(|_| registers.return_to(pc, sp))
        })
    }
}
