//! Crossing the runtime's markers: from OCaml back into the C that called it, and from a fiber
//! to its parent.

use binary::{Image, StackModel};

use super::{Memory, Registers, Step, Walk};
use crate::replay::modules::Binaries;
use crate::unwind::trace::{End, Site};

/// OCaml 5: from the marker's `sp` to the address of its `c_stack_link`.
const LINK_SLOT: u64 = 16;
/// OCaml 5: from the marker's `sp` to where the fiber's `sp` was before the callback.
const CALLBACK_FRAME_SIZE: u64 = 32;
/// OCaml 5: from the `sp` of a fiber's marker to its parent's `stack_info`, which starts with its `sp`.
const PARENT_SLOT: u64 = 56;
/// OCaml 5: no `caml_callback*_exn` has a larger frame.
const CALLBACK_C_FRAME_SIZE: u64 = 256;
const CONTINUATION_TAG: u8 = 245;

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
            let callback = self.callback.take();
            let parent = (self.memory)(slot(PARENT_SLOT)).filter(|&parent| parent != 0);
            let parent_sp = parent.or_else(|| self.hidden_parent(callback?)).and_then(&self.memory);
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
            (Some(caller), _) => {
                self.callback = Some(caller.sp());
                self.move_to(registers, caller)
            }
            (None, StackModel::Shared) => Step::Done(End::Cut),
            // The C frames are on another stack, but the OCaml code that called them is right here.
            (None, StackModel::Fibers) => match self.resume(registers, Some(interrupted_sp)) {
                Some(()) => Step::Leap,
                None if (self.memory)(interrupted_sp + 8).is_none() => Step::Done(End::Cut),
                None => Step::Done(End::Lost),
            },
        }
    }

    /// A trap is the address of the trap before it, which may have been popped, and of its handler.
    pub(super) fn enter_handler(&mut self, registers: &mut Registers) -> Option<()> {
        [8, 16].into_iter().find_map(|size| {
            let sp = registers.sp().checked_add(size)?;
            let handler = (self.memory)(sp - 8)?;
            let code = self.code(handler)?;
            code.image
                .function_at(code.address)
                .filter(|&function| code.image.is_ocaml(function))?;
            registers.return_to(handler, sp);
            registers.is_return = false;
            Some(())
        })
    }

    /// For the length of a callback, the runtime moves the fiber's parent into a continuation.
    /// The C frame at `frame` registers that as a root: one table of one value, and its address.
    fn hidden_parent(&self, frame: u64) -> Option<u64> {
        let slots = frame..frame.saturating_add(CALLBACK_C_FRAME_SIZE);
        slots.clone().step_by(8).find_map(|roots| {
            let [tables, items, root] =
                [0, 8, 16].map(|offset| (self.memory)(roots.wrapping_add(offset)));
            let root =
                root.filter(|root| tables == Some(1) && items == Some(1) && slots.contains(root))?;
            let continuation = (self.memory)(root)?;
            (self.memory)(continuation.wrapping_sub(8))
                .filter(|&header| header as u8 == CONTINUATION_TAG)?;
            (self.memory)(continuation)?.checked_sub(1)
        })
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
