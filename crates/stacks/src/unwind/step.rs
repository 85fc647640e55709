//! Leaving one frame, by its descriptor or else by its [`Plan`].

use binary::{Rule, Saved};

use super::plan::{Plan, has_fibers};
use super::registers::{Memory, Registers};
use super::stop::Stop;
use super::walk::{Step, Walk};
use crate::unwind::trace::{Frame, Site};

/// A frame further than this from the stack pointer is on another stack.
const MAX_FRAME_SIZE: u64 = 1 << 20;

impl<M: Memory> Walk<'_, M> {
    /// Leaves the frame that `registers` are in, and notes its address. `callee` is the frame before.
    pub(super) fn step(
        &mut self,
        registers: &mut Registers,
        frame: &mut Frame,
        callee: Site,
    ) -> Step {
        let inside = registers.pc.wrapping_sub(registers.is_return.into());
        let Some((image, bias)) = self.mapped(inside).and_then(|mapped| mapped.image) else {
            return Step::Stuck;
        };
        let address = registers.pc.wrapping_sub(bias);
        // An interrupted instruction can share its address with the return of a call that raises.
        if registers.is_return
            && let Some(descriptor) = image.descriptor(address)
        {
            if descriptor.returns_to_c() {
                return self.cross_marker(image, address, registers, callee);
            }
            frame.address = registers.sp().wrapping_add(descriptor.frame_size());
            return match self.leave_ocaml(registers, frame.address) {
                Step::Stuck => Step::Done(Stop::NoDescriptor),
                step => step,
            };
        }
        match self.caches.plans.get(frame.site, image) {
            Plan::Ocaml(end) => {
                let is_on_c_stack =
                    end.register != registers.abi.stack_pointer && has_fibers(image);
                let Some(end) = registers.evaluate(*end, &self.memory) else {
                    return if is_on_c_stack { Step::Done(Stop::OnCStack) } else { Step::Stuck };
                };
                frame.address = end;
                match self.leave_ocaml(registers, end) {
                    Step::Done(Stop::CopyEnds) if is_on_c_stack => Step::Done(Stop::OnCStack),
                    step => step,
                }
            }
            Plan::OcamlLeaf(end) => {
                let link = registers.abi.link.and_then(|link| registers.get(link));
                let Some((pc, end)) = link.zip(registers.evaluate(*end, &self.memory)) else {
                    return Step::Stuck;
                };
                frame.address = end;
                self.return_to_ocaml(registers, pc, end)
            }
            Plan::Cfi(rule) => match follow(rule, registers, frame, &self.memory) {
                Ok(caller) => self.move_to(registers, caller),
                Err(step) => step,
            },
            Plan::DoubtfulCfi(rule) => match follow(rule, registers, frame, &self.memory) {
                Ok(caller) if self.can_call(caller.pc, frame.site) => {
                    self.move_to(registers, caller)
                }
                Ok(_) => Step::Stuck,
                Err(step) => step,
            },
            Plan::AtTrap => self.enter_handler(registers),
            &Plan::AtHandler(register) => {
                match registers.get(register).filter(|&pc| self.code(pc).is_some()) {
                    Some(pc) => {
                        registers.pc = pc;
                        Step::Caller
                    }
                    None => Step::Done(Stop::NoHandler),
                }
            }
            Plan::Abandoned => Step::Done(Stop::SwitchingStacks),
            Plan::Root => Step::Done(Stop::Whole),
            Plan::Search => Step::Stuck,
        }
    }

    /// Returns from an OCaml frame that ends at `end`.
    fn leave_ocaml(&mut self, registers: &mut Registers, end: u64) -> Step {
        let Some(pc) = (self.memory)(end.wrapping_sub(8)) else {
            return Step::Done(Stop::CopyEnds);
        };
        // An interrupted instruction can have an empty frame, since OCaml 4's `caml_c_call` pops its return
        // address for a moment. At a return address, an empty frame would make us loop.
        let is_stuck = end == registers.sp() && registers.is_return;
        if is_stuck { Step::Stuck } else { self.return_to_ocaml(registers, pc, end) }
    }

    fn return_to_ocaml(&mut self, registers: &mut Registers, pc: u64, end: u64) -> Step {
        let is_caller = self.mapped(pc.wrapping_sub(1)).is_some_and(|mapped| {
            mapped
                .image
                .is_none_or(|(image, bias)| image.descriptor(pc.wrapping_sub(bias)).is_some())
        });
        if !is_caller {
            return Step::Stuck;
        }
        registers.return_to(pc, end);
        Step::Caller
    }
}

/// The caller's registers by a row of CFI, or why there are none.
fn follow(
    rule: &Rule,
    registers: &Registers,
    frame: &mut Frame,
    memory: &impl Memory,
) -> Result<Registers, Step> {
    if rule.return_address == Saved::Lost {
        return Err(Step::Done(Stop::Whole));
    }
    // OCaml 5's stubs find their frame through a link on the C stack. GCC's rules load too,
    // but add nothing afterwards.
    let switches_stack = rule.frame_address.then_load.is_some_and(|addend| addend > 0);
    let Some(end) = registers.evaluate(rule.frame_address, memory) else {
        let has_base = registers.get(rule.frame_address.register).is_some();
        return Err(match (switches_stack, has_base) {
            (true, _) => Step::Done(Stop::OnCStack),
            (false, true) => Step::Done(Stop::CopyEnds),
            (false, false) => Step::Stuck,
        });
    };
    let size = end.wrapping_sub(registers.sp());
    let keeps_return_address = matches!(rule.return_address, Saved::InRegister(_));
    if !(switches_stack
        || rule.is_signal
        || size <= MAX_FRAME_SIZE && (size > 0 || keeps_return_address))
    {
        return Err(Step::Stuck);
    }
    // Of a sleeping thread we lack the link register.
    if matches!(rule.return_address, Saved::InRegister(register) if registers.get(register).is_none())
    {
        return Err(Step::Stuck);
    }
    frame.address = end;
    let stop = if switches_stack { Stop::OnCStack } else { Stop::CopyEnds };
    registers.restore(rule, frame.address, memory).ok_or(Step::Done(stop))
}
