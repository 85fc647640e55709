//! Copying all of a stopped thread's stacks, so that it can run on while we unwind them.
//!
//! That is its system stack and, on OCaml 5, its fiber and each parent of that. Whenever they do not
//! look as they should, as in the middle of a switch, there is no copy.

use std::ops::Range;

use binary::{DomainState, FiberLayout, Parent};

use crate::memory_copy::{MAX_BYTES, MemoryCopy};
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;

/// C code may keep registers this far below the stack pointer.
const RED_ZONE: u64 = 128;
/// Until it grows, an inner fiber is smaller than this.
const SMALL_FIBER: u64 = 1 << 10;
/// With more fibers than this, or more words that look like a link to a fiber, it is as quick to
/// unwind while the thread is stopped.
const MAX_FIBERS: usize = 32;
const MAX_LINKS: usize = 8;

/// Copies the stacks of one thread.
pub(crate) struct Copier {
    thread: Thread,
    /// Where the process's first thread began its stack.
    first_frame: Option<u64>,
    /// The parts that the last copy needed, which the next one probably needs too.
    likely: Vec<Range<u64>>,
}

impl Copier {
    pub(crate) fn new(thread: Thread) -> Copier {
        Copier { thread, first_frame: thread.first_frame(), likely: Vec::new() }
    }

    /// Overwrites the copy, and says whether it holds all the stacks.
    pub(crate) fn copy(
        &mut self,
        copy: &mut MemoryCopy,
        registers: &Registers,
        state: DomainState,
    ) -> bool {
        copy.prefetch(self.thread, &self.likely);
        let is_complete = self.add_stacks(copy, registers, state).is_some();
        copy.wanted().clone_into(&mut self.likely);
        is_complete
    }

    fn add_stacks(
        &self,
        copy: &mut MemoryCopy,
        registers: &Registers,
        state: DomainState,
    ) -> Option<()> {
        let thread = self.thread;
        // The C libraries put a new thread's own data just above its stack.
        let top = self.first_frame.unwrap_or(registers.thread_pointer());
        let in_use = registers.sp().saturating_sub(RED_ZONE)..top;
        let (state, fibers) = match state {
            DomainState::Unknown => return None,
            // Until the loader sets the thread pointer, no OCaml code has run.
            DomainState::Local(slot) if registers.thread_pointer() != 0 => {
                let address = slot.address(registers.thread_pointer())?;
                (copy.add_word(thread, address)?, slot.fibers)
            }
            _ => return copy.add(thread, in_use).map(drop),
        };
        let (fiber, link) = match state {
            0 => (0, 0),
            _ => fibers.current(state, |address| copy.add_word(thread, address))?,
        };
        // A stack pointer this far from the system stack means that the thread is running on its
        // fiber.
        if top.wrapping_sub(registers.sp()) > MAX_BYTES {
            copy.add(thread, link..top)?;
            return self.add_fibers(copy, &fibers, fiber, &[registers.sp()]);
        }
        let bytes = copy.add(thread, in_use.clone())?;
        let mut words: Vec<u64> =
            bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let fiber = match in_use.contains(&link) {
            true => Some(fiber),
            false => self.linked_fiber(copy, &fibers, &words, &in_use)?,
        };
        // A call that cannot allocate keeps the fiber's stack pointer in a register, which C may
        // have saved since.
        words.extend(registers.general());
        fiber.map_or(Some(()), |fiber| self.add_fibers(copy, &fibers, fiber, &words))
    }

    /// Adds the fiber at `address`, whose stack pointer is among `pointers`, and all its parents.
    fn add_fibers(
        &self,
        copy: &mut MemoryCopy,
        fibers: &FiberLayout,
        mut address: u64,
        pointers: &[u64],
    ) -> Option<()> {
        for depth in 0..MAX_FIBERS {
            copy.add(self.thread, address..address.checked_add(SMALL_FIBER)?);
            let fiber = fibers.fiber(address, |at| copy.add_word(self.thread, at))?;
            let candidates = if depth == 0 { pointers } else { &[fiber.saved_sp] };
            let lowest = *candidates.iter().filter(|sp| fiber.frames.contains(sp)).min()?;
            copy.add(self.thread, lowest..fiber.end)?;
            match fibers.parent(fiber.handler, |at| copy.word(at))? {
                Parent::Fiber(parent) => address = parent,
                Parent::None => return Some(()),
                // The parent is kept in the heap, which we can only read while the thread is
                // stopped.
                Parent::Hidden => return None,
            }
        }
        None
    }

    /// The fiber, if any, from which a thread that does not hold its domain called C. That call
    /// left a link among the `words` of its system stack. The outer `None` means that we cannot tell.
    fn linked_fiber(
        &self,
        copy: &mut MemoryCopy,
        fibers: &FiberLayout,
        words: &[u64],
        stack: &Range<u64>,
    ) -> Option<Option<u64>> {
        let mut links = fibers.links(words, stack);
        let live = links.by_ref().take(MAX_LINKS).find(|&(fiber, sp)| {
            fibers.saved_sp(fiber, |at| copy.add_word(self.thread, at)) == Some(sp)
        });
        (live.is_some() || links.next().is_none()).then(|| live.map(|(fiber, _)| fiber))
    }
}
