//! Finding the domain that a thread belongs to.

use binary::{DomainRecord, StateSlot};

use crate::ptrace::thread::Thread;

/// How much system stack a thread of OCaml 5 may have in use for us to find its top.
const MAX_STACK_IN_USE: u64 = 256 << 10;
/// The C libraries keep a thread's id within so many bytes of its thread pointer.
const THREAD_DATA: u64 = 1 << 10;

/// What we know of where a thread's own data is.
#[derive(Clone, Copy)]
pub(crate) enum Pointer {
    /// A stopped thread's registers have the thread pointer.
    Thread(u64),
    /// Of a sleeping thread, we know only the stack pointer.
    Stack(u64),
}

pub(crate) fn find(
    thread: Thread,
    pointer: Pointer,
    slot: StateSlot,
    memory: impl Fn(u64) -> Option<u64>,
) -> Option<DomainRecord> {
    let sp = match pointer {
        Pointer::Thread(pointer) => return slot.domain(pointer, memory),
        Pointer::Stack(sp) => sp,
    };
    let addresses = (sp..sp.saturating_add(MAX_STACK_IN_USE)).step_by(8);
    let words = addresses.map_while(|address| Some((address, memory(address)?)));
    let has_id = |word: u64| word as u32 == thread.tid;
    let mut candidates: Vec<u64> = words
        .filter(|&(address, word)| match cfg!(target_arch = "x86_64") {
            // A thread's data lies just above its stack, and begins with its own address.
            true => {
                address == word
                    && (address..address + THREAD_DATA).step_by(8).map_while(&memory).any(has_id)
            }
            false => has_id(word),
        })
        .map(|(address, _)| address)
        .collect();
    // On arm64 only the id shows where that data is, and the thread pointer is at its end.
    if cfg!(target_arch = "aarch64") {
        candidates = candidates
            .iter()
            .rev()
            .flat_map(|&id| (id..id + 2 * THREAD_DATA).step_by(64))
            .collect();
    }
    candidates.into_iter().find_map(|pointer| slot.domain(pointer, &memory))
}
