//! Finding the next caller where nothing says how large the frame is.
//!
//! A frame's unused slots hold the return addresses of calls long finished, and these can head
//! a sound chain of descriptors. What gives them away is where that chain meets the live one:
//! the call instruction there does not lead to them. So we check every link against the code.

use binary::{Callee, Saved};

use super::plan::{Plan, has_fibers};
use super::registers::{Memory, Registers};
use super::stop::Stop;
use super::walk::{Step, Walk};
use crate::replay::modules::Binaries;
use crate::unwind::trace::{Frame, Site};

/// How far up the stack to look.
const MAX_DISTANCE: u64 = 64 << 10;
/// A chain that holds for this many frames is taken.
const ENOUGH_FRAMES: usize = 64;

impl<M: Memory> Walk<'_, M> {
    pub(super) fn search(&mut self, registers: &mut Registers, stuck: Site) -> Step {
        let guessed = self.caller_by_frame_pointer(registers, stuck);
        if let Some(caller) = guessed.or_else(|| self.caller_of_leaf(registers, stuck)) {
            *registers = caller;
            return Step::Caller;
        }
        let start = registers.sp();
        for slot in (start..start.saturating_add(MAX_DISTANCE)).step_by(8) {
            let Some(pc) = (self.memory)(slot) else { break };
            let Some(code) = self.code(pc).filter(|code| code.image.is_code(code.address - 1))
            else {
                continue;
            };
            let Some(call) = code.image.call_before(code.address) else { continue };
            let mut caller = *registers;
            caller.return_to(pc, slot + 8);
            // OCaml frames lie between, and the C code above them must not pass for the caller.
            if code.image.enters_ocaml(call) {
                return Step::Done(if has_fibers(code.image) {
                    Stop::OnCStack
                } else {
                    Stop::OcamlFramesBetween
                });
            }
            let function = code.image.function_at(code.address - 1);
            let calls_ocaml =
                function.is_some_and(|f| code.image.is_ocaml(f)) && !code.image.leaves_ocaml(call);
            let stuck_in = self.space.function_at(stuck);
            let may_be_ocaml =
                stuck_in.map_or(self.space.is_plugin(stuck), |(_, image, f)| image.is_ocaml(f));
            let is_caller = self.can_call(pc, stuck);
            // Between a C function and the call that we find, there can be other C functions.
            let is_candidate = match (calls_ocaml, may_be_ocaml) {
                (true, true) => is_caller,
                (true, false) => false,
                (false, _) => is_caller || stuck_in.is_some() && !may_be_ocaml,
            };
            if is_candidate && self.chain_holds(caller, stuck) {
                *registers = caller;
                // A binary that we lack is drawn as one frame, however many it had.
                let is_named = matches!(call.primitive.unwrap_or(call.callee), Callee::Direct(_));
                let is_adjacent =
                    is_caller && (stuck_in.is_none() || may_be_ocaml || is_named || slot == start);
                return if is_adjacent { Step::Caller } else { Step::AfterGap };
            }
        }
        Step::Stuck
    }

    /// Of a sleeping thread we know only the stack pointer, and code with frame pointers finds its
    /// frame by another register. We try each value that this could have.
    fn caller_by_frame_pointer(&mut self, registers: &Registers, stuck: Site) -> Option<Registers> {
        let image = self.space.image(stuck.code()?.0)?;
        let Plan::Cfi(rule) = self.caches.plans.get(stuck, image).clone() else { return None };
        let (base, start) = (rule.frame_address.register, registers.sp());
        if registers.get(base).is_some() {
            return None;
        }
        let mut guess = *registers;
        for value in (start..start.saturating_add(2 * MAX_DISTANCE)).step_by(8) {
            guess.set(base, Some(value));
            let end = guess.evaluate(rule.frame_address, &self.memory)?;
            let caller = guess.restore(&rule, end, &self.memory)?;
            if self.can_call(caller.pc, stuck) && self.chain_holds(caller, stuck) {
                return Some(caller);
            }
        }
        None
    }

    /// On arm64 a sleeping thread may be in a function whose return address is only in the link register,
    /// which we lack. We try each call of that function in its own binary, and only one caller may fit.
    fn caller_of_leaf(&mut self, registers: &Registers, stuck: Site) -> Option<Registers> {
        let link = registers.abi.link.filter(|&link| registers.get(link).is_none())?;
        let (_, image, leaf) = self.space.function_at(stuck)?;
        let Plan::Cfi(rule) = self.caches.plans.get(stuck, image).clone() else { return None };
        let end = registers.evaluate(rule.frame_address, &self.memory)?;
        let (bias, mut found) = (registers.pc.wrapping_sub(stuck.address()), Vec::new());
        let calls =
            (rule.return_address == Saved::InRegister(link)).then(|| image.direct_callers(leaf))?;
        for call in calls {
            let mut guess = *registers;
            guess.set(link, Some(call.wrapping_add(bias)));
            let caller = guess.restore(&rule, end, &self.memory)?;
            if self.chain_holds(caller, stuck) {
                found.push((image.function_at(call - 1), caller));
            }
        }
        let (function, caller) = found.pop()?;
        found.iter().all(|other| other.0 == function).then_some(caller)
    }

    /// Whether the code allows each call on the way out from `registers`.
    fn chain_holds(&mut self, mut registers: Registers, mut callee: Site) -> bool {
        let mut descriptors = 0;
        for _ in 0..ENOUGH_FRAMES {
            let mut frame = Frame::from(self.site(&registers));
            let code = self.code(registers.pc);
            descriptors +=
                usize::from(code.is_some_and(|code| code.image.descriptor(code.address).is_some()));
            match self.step(&mut registers, &mut frame, callee) {
                Step::Caller if self.code(registers.pc).is_none() => return descriptors > 1,
                Step::Caller if self.can_call(registers.pc, frame.site) => callee = frame.site,
                Step::AfterGap | Step::Done(Stop::Whole | Stop::FiberEnds | Stop::OnCStack) => {
                    return true;
                }
                Step::Done(Stop::CopyEnds) => return descriptors > 1,
                _ => return false,
            }
        }
        descriptors > 1
    }
}
