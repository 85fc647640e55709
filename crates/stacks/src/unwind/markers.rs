//! Crossing the runtime's markers: from OCaml back into the C that called it, and from a fiber
//! to its parent. `binary` knows their layouts.

use binary::{FiberLayout, Image, Parent};

use super::registers::{Memory, Registers};
use super::stop::Stop;
use super::walk::{Step, Walk};
use crate::replay::modules::Binaries;
use crate::unwind::trace::Site;

impl<M: Memory> Walk<'_, M> {
    pub(super) fn cross_marker(
        &mut self,
        image: &Image,
        marker: u64,
        registers: &mut Registers,
        callee: Site,
    ) -> Step {
        let Some(runtime) = image.runtime() else { return Step::Done(Stop::NoRuntime) };
        if let Some(fibers) = runtime.fibers().filter(|_| runtime.fiber_marker == Some(marker)) {
            let parent_sp = self.parent_sp(fibers, registers.sp());
            let is_resumed = parent_sp.is_some_and(|sp| self.resume(registers, sp));
            return if is_resumed { Step::Caller } else { Step::Done(Stop::FiberEnds) };
        }
        let space = self.space;
        let starts_stack =
            || space.function_at(callee).is_some_and(|(_, image, f)| image.starts_stack(f));
        if *self.caches.starts_stack.entry(callee).or_insert_with(starts_stack) {
            return Step::Done(Stop::Whole);
        }
        let (rule, memory) = (&runtime.entry_rule, &self.memory);
        let frame_end = registers.evaluate(rule.frame_address, memory);
        if let Some(caller) = frame_end.and_then(|end| registers.restore(rule, end, memory)) {
            self.callback = Some(caller.sp());
            return self.move_to(registers, caller);
        }
        let Some(fibers) = runtime.fibers() else { return Step::Done(Stop::CopyEnds) };
        // The C frames are on another stack, but the OCaml code that called them is right here.
        let interrupted_sp = fibers.beyond_marker(registers.sp());
        if self.resume(registers, interrupted_sp) {
            Step::AfterGap
        } else if (self.memory)(interrupted_sp.wrapping_add(8)).is_none() {
            Step::Done(Stop::CopyEnds)
        } else {
            Step::Done(Stop::NoCallbackCaller)
        }
    }

    /// The saved stack pointer of the parent of the fiber that ends at `marker_sp`.
    fn parent_sp(&mut self, fibers: &FiberLayout, marker_sp: u64) -> Option<u64> {
        let callback = self.callback.take();
        let parent = match fibers.parent(fibers.beyond_marker(marker_sp), &self.memory) {
            Some(Parent::Fiber(parent)) => parent,
            _ => fibers.hidden_parent(callback?, &self.memory)?,
        };
        fibers.saved_sp(parent, &self.memory)
    }

    /// Goes on from a stack pointer that OCaml 5's runtime saved. The return address is there, or
    /// with frame pointers one word up.
    fn resume(&mut self, registers: &mut Registers, saved_sp: u64) -> bool {
        self.pop_code(registers, saved_sp, |image, address| image.descriptor(address).is_some())
    }

    /// Goes on from a trap, which holds the address of the trap before it and then that of its
    /// handler. The first of these may have been popped already.
    pub(super) fn enter_handler(&mut self, registers: &mut Registers) -> Step {
        let is_ocaml = |image: &Image, at| image.function_at(at).is_some_and(|f| image.is_ocaml(f));
        if !self.pop_code(registers, registers.sp(), is_ocaml) {
            return Step::Done(Stop::NoHandler);
        }
        registers.is_return = false;
        Step::Caller
    }

    /// Returns to the first of the two words at `sp` that is an address of the wanted code.
    fn pop_code(
        &mut self,
        registers: &mut Registers,
        sp: u64,
        is_wanted: impl Fn(&Image, u64) -> bool,
    ) -> bool {
        for end in [8, 16].into_iter().filter_map(|size| sp.checked_add(size)) {
            if let Some(pc) = (self.memory)(end - 8)
                && self.code(pc).is_some_and(|code| is_wanted(code.image, code.address))
            {
                registers.return_to(pc, end);
                return true;
            }
        }
        false
    }
}
