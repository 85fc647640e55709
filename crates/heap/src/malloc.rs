//! Which of glibc's chunks are in use. Another allocator's memory is not recognised.
//!
//! A chunk's second word is its size. The lowest bit of that says that the chunk before is in use,
//! and the next one that the chunk has a mapping of its own.

use std::ops::Range;

use binary::PAGE;

use crate::process::Process;

const PREVIOUS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const FLAGS: u64 = 7;
const CHUNK_HEADER: u64 = 16;
/// A thread's arena is made of regions that are aligned to this.
const ARENA_ALIGNMENT: u64 = 64 << 20;
/// The size of an arena's own data, which lies in its first region.
const ARENA_BYTES: u64 = 2200;

/// The bytes that the chunk whose data starts here can hold.
pub(crate) fn usable_bytes(process: &Process<'_>, data: u64) -> Option<u64> {
    let bytes = (process.memory.word(data.checked_sub(8)?)? & !FLAGS).checked_sub(CHUNK_HEADER)?;
    (data.checked_add(bytes)? <= process.memory.readable_around(data)?.end).then_some(bytes)
}

/// The runs of chunks in an anonymous mapping, and whether each is in use.
pub(crate) fn chunks(process: &Process<'_>, mapping: &Range<u64>) -> Vec<(Range<u64>, bool)> {
    if let Some(main) = arena(process, mapping.clone()) {
        return main;
    }
    let (word, mut found, mut page) = (process.words(), Vec::new(), mapping.start);
    while page < mapping.end {
        let (first, size) = (word(page).unwrap_or(0), word(page + 8).unwrap_or(0));
        let within =
            |bytes: u64| page.checked_add(bytes).filter(|&end| page < end && end <= mapping.end);
        let mut next = page + PAGE;
        if let Some(end) = within(size & !FLAGS).filter(|_| first == 0 && size % PAGE == IS_MAPPED)
        {
            found.push((page..end, true));
            next = end;
        } else if let Some(end) =
            page.is_multiple_of(ARENA_ALIGNMENT).then(|| within(word(page + 16)?)).flatten()
        {
            let starts = [
                first.saturating_add(ARENA_BYTES) & !15,
                first.saturating_add(ARENA_BYTES + 15) & !15,
                page + 32,
                page + 48,
            ];
            let starts = starts.into_iter().filter(|start| (page..end).contains(start));
            if let Some(chunks) = { starts }.find_map(|start| arena(process, start..end)) {
                found.extend(chunks);
                next = end.next_multiple_of(PAGE);
            }
        }
        page = next;
    }
    found
}

/// The chunks from the range's start on, if their sizes lead to its end. The last one is free.
fn arena(
    process: &Process<'_>,
    Range { start, end }: Range<u64>,
) -> Option<Vec<(Range<u64>, bool)>> {
    let (mut runs, mut chunk) = (Vec::<(Range<u64>, bool)>::new(), start);
    let size_at = |chunk: u64| process.memory.word(chunk + 8);
    // A region that is full ends in two headers without data.
    while end - chunk > 2 * CHUNK_HEADER {
        let size = size_at(chunk).filter(|size| size & IS_MAPPED == 0)? & !FLAGS;
        let next = chunk
            .checked_add(size)
            .filter(|&next| size >= CHUNK_HEADER && size.is_multiple_of(16) && next <= end)?;
        let is_used = next < end && size_at(next)? & PREVIOUS_IN_USE != 0;
        match runs.last_mut() {
            Some((run, was_used)) if *was_used == is_used => run.end = next,
            _ => runs.push((chunk..next, is_used)),
        }
        chunk = next;
    }
    Some(runs)
}
