//! The live values on a stack that is stopped at a call, as the frame tables list them.

use std::ops::Range;

use super::{Domain, Generation, HeapRuntime, Words, cells, field};
use crate::image::Image;
use crate::runtime::fibers::FiberLayout;
use crate::tables::Descriptor;

/// The offsets in `caml_thread_struct` of a thread's stack, and of its `gc_regs` in OCaml 4 and in OCaml 5.
const THREAD_STACK: u64 = 32;
const THREAD_REGISTERS_4: u64 = 48;
const THREAD_REGISTERS_5: u64 = 80;
/// In OCaml 4, a `caml_context` lies this far above a callback's marker.
const CONTEXT: u64 = 16;
/// The offsets of its `last_retaddr` and its `gc_regs`.
const CONTEXT_RETURN: u64 = 8;
const CONTEXT_REGISTERS: u64 = 16;
/// In OCaml 5, the saved `gc_regs` lies this far above the marker.
const MARKER_REGISTERS: u64 = 24;

/// A thread's stack, or a fiber with its parents, as the runtime has saved it.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    /// In OCaml 4, the address of the saved stack pointer, which the return address follows. In OCaml 5,
    /// the innermost fiber.
    start: u64,
    /// Where the registers were saved, if the innermost call entered the collector.
    registers: u64,
}

/// What a walk has found beside the values.
#[derive(Debug, Default)]
pub struct StackWalk {
    /// The memory of each fiber.
    pub fibers: Vec<Range<u64>>,
    /// The saved stack pointer of the system stack, or of each fiber.
    pub starts: Vec<u64>,
    /// For each run of frames that we could not follow, the address from which on it is unread.
    pub unread: Vec<u64>,
}

impl HeapRuntime {
    /// The stacks of the domain's threads. The first is that of the one which last ran OCaml code.
    pub fn stacks(&self, domain: Domain, memory: &impl Words) -> Vec<Stack> {
        let stack = |owner: u64, start: u64, registers: u64| {
            let start = match self.generation {
                Generation::Four { .. } => owner.checked_add(start)?,
                Generation::Five { .. } => field(memory, owner, start)?,
            };
            Some(Stack { start, registers: field(memory, owner, registers)? })
        };
        let (current, saved_registers) = match self.generation {
            Generation::Four { .. } => (self.layout.bottom_of_stack, THREAD_REGISTERS_4),
            Generation::Five { fibers, .. } => (fibers.current_stack, THREAD_REGISTERS_5),
        };
        let others = self.threads(domain, memory).into_iter().filter(|(_, is_current)| !is_current);
        let others = others.map(|(thread, _)| stack(thread, THREAD_STACK, saved_registers));
        [stack(domain.state, current, self.layout.saved_registers)]
            .into_iter()
            .chain(others)
            .flatten()
            .collect()
    }

    /// The stack of the continuation at `value`, unless that has been resumed.
    pub fn suspended_stack(&self, value: u64, memory: &impl Words) -> Option<Stack> {
        Some(Stack {
            start: memory(value)?.checked_sub(1).filter(|&fiber| fiber != 0)?,
            registers: 0,
        })
    }

    /// Passes the address of each live value to `visit`, with the return address of its frame, which a
    /// fiber's handlers lack. `find` gives the descriptor of a return address.
    pub fn walk<'a>(
        &self,
        stack: Stack,
        memory: &impl Words,
        find: &impl Fn(u64) -> Option<(&'a Image, Descriptor)>,
        visit: &mut impl FnMut(Option<u64>, u64),
    ) -> StackWalk {
        let mut walk = StackWalk::default();
        let mut frames = Frames { memory, find, visit, registers: stack.registers };
        let Generation::Five { fibers, .. } = self.generation else {
            walk.starts.extend(memory(stack.start));
            walk.unread.extend(frames.on_system_stack(stack.start).err());
            return walk;
        };
        let parent = |fiber: u64| {
            field(memory, fiber, fibers.handler).map_or(0, |it| it.wrapping_add(fibers.parent))
        };
        for address in cells(memory, stack.start, parent).unwrap_or(vec![stack.start]) {
            let Some(fiber) = fibers.fiber(address, memory) else { continue };
            walk.starts.push(fiber.saved_sp);
            walk.fibers.push(address..fiber.end);
            walk.unread.extend(frames.on_fiber(&fibers, fiber.saved_sp, fiber.handler).err());
            (0..fibers.parent)
                .step_by(8)
                .for_each(|offset| (frames.visit)(None, fiber.handler + offset));
        }
        walk
    }
}

struct Frames<'a, M, F, V> {
    memory: &'a M,
    find: &'a F,
    visit: &'a mut V,
    registers: u64,
}

/// An error is the stack pointer at which the walk got lost.
impl<'a, M: Words, F: Fn(u64) -> Option<(&'a Image, Descriptor)>, V: FnMut(Option<u64>, u64)>
    Frames<'_, M, F, V>
{
    /// Visits the frames up to the next marker, and gives the stack pointer there.
    fn until_marker(&mut self, mut sp: u64, mut pc: u64) -> Result<u64, u64> {
        loop {
            let (image, descriptor) = (self.find)(pc).ok_or(sp)?;
            if descriptor.returns_to_c() {
                return Ok(sp);
            }
            for slot in image.live_slots(descriptor).map(u64::from) {
                let base = if slot & 1 == 0 { sp } else { self.registers };
                (self.visit)(
                    Some(pc),
                    base.wrapping_add(if slot & 1 == 0 { slot } else { 8 * (slot >> 1) }),
                );
            }
            let caller =
                sp.checked_add(descriptor.frame_size()).filter(|&caller| caller > sp).ok_or(sp)?;
            (sp, pc) = (caller, (self.memory)(caller - 8).ok_or(sp)?);
        }
    }

    /// At each marker, the run of frames before the callback is saved as the innermost one is.
    fn on_system_stack(&mut self, mut saved: u64) -> Result<(), u64> {
        let mut lowest = 0;
        while let Some(sp) = (self.memory)(saved).filter(|&sp| sp > lowest) {
            lowest = self.until_marker(sp, field(self.memory, saved, CONTEXT_RETURN).ok_or(sp)?)?;
            (saved, self.registers) = (
                lowest + CONTEXT,
                field(self.memory, lowest, CONTEXT + CONTEXT_REGISTERS).ok_or(lowest)?,
            );
        }
        Ok(())
    }

    fn on_fiber(&mut self, fibers: &FiberLayout, mut saved_sp: u64, top: u64) -> Result<(), u64> {
        while saved_sp < top {
            // With frame pointers, the return address is one word further up.
            let resume = |pushed: u64| {
                let pc = field(self.memory, saved_sp, pushed - 8)?;
                (self.find)(pc).map(|_| (saved_sp + pushed, pc))
            };
            let (sp, pc) = resume(8).or_else(|| resume(16)).ok_or(saved_sp)?;
            let marker = self.until_marker(sp, pc)?;
            (saved_sp, self.registers) = (
                fibers.beyond_marker(marker),
                field(self.memory, marker, MARKER_REGISTERS).ok_or(marker)?,
            );
        }
        Ok(())
    }
}
