//! Copying all of a stopped thread's stacks, so that it can run on while we unwind them.
//!
//! That is its system stack and, on OCaml 5, its fiber and each parent of that. Whenever they do not
//! look as they should, as in the middle of a switch, there is no copy.

use std::ops::Range;

use binary::DomainState;

use crate::excerpt::{Excerpt, MAX_BYTES};
use crate::thread::{Registers, Thread, general};

/// C code may keep registers this far below the stack pointer.
const RED_ZONE: u64 = 128;
/// Offsets in `Caml_state` from OCaml 5.1: the fiber, and the newest link on the system stack.
const CURRENT_STACK: u64 = 40;
const C_STACK: u64 = 64;
/// A fiber starts with its saved stack pointer, its trap and the address of its handler.
const FIBER_HEADER: u64 = 24;
/// It ends with that handler: three closures and the parent.
const HANDLER: u64 = 32;
/// What a thread's outermost fiber has for those closures.
const UNIT: u64 = 1;
/// Until it grows, an inner fiber is smaller than this.
const SMALL_FIBER: u64 = 1 << 10;
/// The runtime lets no fiber grow larger by default.
const LARGEST_FIBER: u64 = 1 << 30;
/// With more fibers, or more words that look like a link, to unwind in place is as quick.
const MAX_FIBERS: usize = 32;
const MAX_LINKS: usize = 8;

/// One thread's.
pub(crate) struct Copier {
    thread: Thread,
    /// Where the process's first thread began its stack.
    first_frame: Option<u64>,
    likely: Vec<Range<u64>>,
}

impl Copier {
    pub(crate) fn new(thread: Thread) -> Copier {
        Copier { thread, first_frame: thread.first_frame(), likely: Vec::new() }
    }

    /// Overwrites the excerpt, and says whether it holds all the stacks.
    pub(crate) fn copy(
        &mut self,
        excerpt: &mut Excerpt,
        registers: &Registers,
        state: DomainState,
    ) -> bool {
        excerpt.guess(self.thread, &self.likely);
        let is_complete = self.add_stacks(excerpt, registers, state).is_some();
        excerpt.wanted().clone_into(&mut self.likely);
        is_complete
    }

    fn add_stacks(
        &self,
        excerpt: &mut Excerpt,
        registers: &Registers,
        state: DomainState,
    ) -> Option<()> {
        let thread = self.thread;
        // The C libraries put a new thread's own data just above its stack.
        let top = self.first_frame.unwrap_or(registers.fs_base);
        let in_use = registers.rsp.saturating_sub(RED_ZONE)..top;
        let state = match state {
            DomainState::Unknown => return None,
            // Until the loader sets the thread pointer, no OCaml code has run.
            DomainState::Below(distance) if registers.fs_base != 0 => {
                excerpt.add_word(thread, registers.fs_base.checked_sub(distance)?)?
            }
            _ => return excerpt.add(thread, in_use).map(drop),
        };
        let mut field = |offset: u64| match state {
            0 => Some(0),
            _ => excerpt.add_word(thread, state.checked_add(offset)?),
        };
        let (fiber, link) = (field(CURRENT_STACK)?, field(C_STACK)?);
        if top.wrapping_sub(registers.rsp) > MAX_BYTES {
            excerpt.add(thread, link..top)?;
            return self.add_fibers(excerpt, fiber, &[registers.rsp]);
        }
        let bytes = excerpt.add(thread, in_use.clone())?;
        let mut words: Vec<u64> =
            bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let fiber = match in_use.contains(&link) {
            true => Some(fiber),
            false => self.linked_fiber(excerpt, &words, &in_use)?,
        };
        // A call that cannot allocate keeps the fiber's stack pointer in a register, which C may
        // have saved since.
        words.extend(general(registers));
        fiber.map_or(Some(()), |fiber| self.add_fibers(excerpt, fiber, &words))
    }

    /// The first one's stack pointer is among `pointers`.
    fn add_fibers(&self, excerpt: &mut Excerpt, mut fiber: u64, pointers: &[u64]) -> Option<()> {
        for depth in 0..MAX_FIBERS {
            excerpt.add(self.thread, fiber..fiber.checked_add(SMALL_FIBER)?);
            let saved = excerpt.add_word(self.thread, fiber)?;
            let handler = excerpt.add_word(self.thread, fiber + FIBER_HEADER - 8)?;
            let candidates = if depth == 0 { pointers } else { &[saved] };
            let frames = fiber + FIBER_HEADER..=handler;
            let lowest = *candidates.iter().filter(|pointer| frames.contains(pointer)).min()?;
            excerpt.add(self.thread, lowest..handler.checked_add(HANDLER)?)?;
            fiber = excerpt.word(handler + HANDLER - 8)?;
            if fiber == 0 {
                // Around a callback, an inner fiber's parent is hidden in the heap.
                return (excerpt.word(handler)? == UNIT).then_some(());
            }
        }
        None
    }

    /// For a thread that does not hold its domain: the fiber, if any, from which it called C. That
    /// call left a link among the system stack's `words`: the fiber, the stack pointer that the fiber
    /// has saved too, and the link before. `None` if we cannot tell.
    fn linked_fiber(
        &self,
        excerpt: &mut Excerpt,
        words: &[u64],
        stack: &Range<u64>,
    ) -> Option<Option<u64>> {
        let mut links = words.windows(3).filter(|link| {
            link[0] > u64::from(u16::MAX)
                && !stack.contains(&link[0])
                && (FIBER_HEADER..LARGEST_FIBER).contains(&link[1].wrapping_sub(link[0]))
                && (link[2] == 0 || stack.contains(&link[2]))
        });
        let is_live = |link: &&[u64]| excerpt.add_word(self.thread, link[0]) == Some(link[1]);
        let live = links.by_ref().take(MAX_LINKS).find(is_live);
        (live.is_some() || links.next().is_none()).then(|| live.map(|link| link[0]))
    }
}
