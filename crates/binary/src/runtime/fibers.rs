//! The walk over OCaml 5's fibers. Each step reads the process's words through a closure.
//!
//! A fiber starts with a `stack_info` and ends with a `stack_handler`, which leads to its parent.
//! Its frames lie between them. Each call of C leaves a `c_stack_link` on the system stack, which
//! holds the fiber, the fiber's stack pointer, and the link before.

use std::ops::{Range, RangeInclusive};

use super::values::{CONTINUATION_TAG, UNIT};

/// No `caml_callback*_exn` has a larger frame.
const CALLBACK_C_FRAME_SIZE: u64 = 256;
/// The runtime lets no fiber grow larger by default.
const LARGEST_FIBER: u64 = 1 << 30;

/// The offsets that lead from a thread to its fibers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FiberLayout {
    /// In `Caml_state`, the running fiber and the newest `c_stack_link`.
    pub(super) current_stack: u64,
    pub(super) c_stack: u64,
    /// In a `stack_info`, the address of the `stack_handler`. No later field concerns us.
    pub(super) handler: u64,
    /// In a `stack_handler`, the parent fiber, which is its last field.
    pub(super) parent: u64,
    /// From the stack pointer at the entry marker, the address of that entry's `c_stack_link`.
    pub(super) marker_link: i64,
    /// The size of the frame that either marker has on a fiber.
    pub(super) marker_frame: u64,
}

/// Where the parts of one fiber are.
#[derive(Clone, Debug)]
pub struct Fiber {
    /// Its stack pointer, which is valid only while it is suspended or in a C call that may allocate.
    pub saved_sp: u64,
    /// The values that its stack pointer can have.
    pub frames: RangeInclusive<u64>,
    /// The address of its `stack_handler`.
    pub handler: u64,
    /// The address after its last byte.
    pub end: u64,
}

/// What a fiber returns to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parent {
    /// The fiber at this address.
    Fiber(u64),
    /// Nothing, since it is its thread's outermost.
    None,
    /// C is calling back into OCaml on it; see [`FiberLayout::hidden_parent`].
    Hidden,
}

impl FiberLayout {
    /// The running fiber and the newest `c_stack_link` of the `Caml_state` at `state`.
    pub fn current(
        &self,
        state: u64,
        mut memory: impl FnMut(u64) -> Option<u64>,
    ) -> Option<(u64, u64)> {
        let mut field = |offset: u64| memory(state.checked_add(offset)?);
        Some((field(self.current_stack)?, field(self.c_stack)?))
    }

    /// The stack pointer that the fiber at `address` saved when it last stopped running.
    pub fn saved_sp(&self, address: u64, memory: impl FnOnce(u64) -> Option<u64>) -> Option<u64> {
        memory(address)
    }

    /// The fiber whose `stack_info` is at `address`.
    pub fn fiber(&self, address: u64, mut memory: impl FnMut(u64) -> Option<u64>) -> Option<Fiber> {
        let lowest = address.checked_add(self.handler + 8)?;
        let (saved_sp, handler) = (self.saved_sp(address, &mut memory)?, memory(lowest - 8)?);
        let end = handler.checked_add(self.parent + 8)?;
        Some(Fiber { saved_sp, frames: lowest..=handler, handler, end })
    }

    /// What lies beyond a marker's frame, given the stack pointer there. For the fiber marker it is
    /// the `stack_handler`. For a callback's entry marker it is the stack pointer to resume from.
    pub fn beyond_marker(&self, sp: u64) -> u64 {
        sp.wrapping_add(self.marker_frame)
    }

    /// The parent of the fiber whose `stack_handler` is at `handler`.
    pub fn parent(&self, handler: u64, memory: impl Fn(u64) -> Option<u64>) -> Option<Parent> {
        Some(match memory(handler.wrapping_add(self.parent))? {
            // Only an outermost fiber has no closure to return to.
            0 if memory(handler)? == UNIT => Parent::None,
            0 => Parent::Hidden,
            parent => Parent::Fiber(parent),
        })
    }

    /// For the length of a callback, the runtime moves the fiber's parent into a continuation.
    /// The C frame at `frame` registers that as a root: one table of one value, and its address.
    pub fn hidden_parent(&self, frame: u64, memory: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let slots = frame..frame.saturating_add(CALLBACK_C_FRAME_SIZE);
        slots.clone().step_by(8).find_map(|roots| {
            let [tables, items, root] = [0, 8, 16].map(|offset| memory(roots.wrapping_add(offset)));
            let root =
                root.filter(|root| tables == Some(1) && items == Some(1) && slots.contains(root))?;
            let continuation = memory(root)?;
            memory(continuation.wrapping_sub(8))
                .filter(|&header| header as u8 == CONTINUATION_TAG)?;
            memory(continuation)?.checked_sub(1)
        })
    }

    /// The fiber and its stack pointer, for each place that looks like a `c_stack_link` among the
    /// `words` of the system `stack`. A link is live if its fiber has saved the same stack pointer.
    pub fn links(&self, words: &[u64], stack: &Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let is_link = |link: &&[u64]| {
            link[0] > u64::from(u16::MAX)
                && !stack.contains(&link[0])
                && (self.handler + 8..LARGEST_FIBER).contains(&link[1].wrapping_sub(link[0]))
                && (link[2] == 0 || stack.contains(&link[2]))
        };
        words.windows(3).filter(is_link).map(|link| (link[0], link[1]))
    }
}

/// How far a stack pointer that the runtime saved is below that of the OCaml caller: by the return
/// address, and on amd64 by any frame pointer.
pub(crate) fn pushed_by_call(has_frame_pointers: bool) -> i64 {
    if has_frame_pointers { 16 } else { 8 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::versions::Version;

    #[test]
    fn a_thread_leads_to_its_fiber_and_that_to_its_parent() {
        let layout = Version::of(Some((5, 3)), true).fibers.unwrap();
        let (state, inner, outer, link) = (0x1_0000, 0x2_0000, 0x3_0000, 0x7_0010);
        let mut words = vec![(state + 40, inner), (state + 64, link)];
        words.extend([(inner, 0x2_0100), (inner + 16, 0x2_0200), (0x2_0218, outer)]);
        words.extend([(0x3_0400, UNIT), (0x3_0418, 0), (0x4_0400, 0x9_0000), (0x4_0418, 0)]);
        let memory = |address| words.iter().find(|word| word.0 == address).map(|word| word.1);

        assert_eq!(layout.current(state, memory), Some((inner, link)));
        let fiber = layout.fiber(inner, memory).unwrap();
        assert_eq!((fiber.saved_sp, fiber.end), (0x2_0100, 0x2_0220));
        assert_eq!(layout.parent(fiber.handler, memory), Some(Parent::Fiber(outer)));
        assert_eq!(layout.parent(0x3_0400, memory), Some(Parent::None));
        assert_eq!(layout.parent(0x4_0400, memory), Some(Parent::Hidden));
        assert!(layout.fiber(u64::MAX, |_| Some(0)).is_none());
        let system_stack = [7, link, inner, 0x2_0100, 0, 9];
        assert!(layout.links(&system_stack, &(0x7_0000..0x7_0030)).eq([(inner, 0x2_0100)]));
    }
}
