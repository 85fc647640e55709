//! Copied parts of a stopped thread's memory, which outlast the stop.

use std::cell::Cell;
use std::ops::Range;

use crate::memory;
use crate::ptrace::thread::Thread;

/// A larger copy would take too long to unwind at every sample, since a frame can have as few as 8
/// bytes.
pub(crate) const MAX_BYTES: u64 = 256 << 10;
/// Parts start and end at multiples of this, so that one often holds the next that is wanted.
/// It divides a page, so the added bytes can be read.
const ALIGNMENT: u64 = 1 << 10;
/// A larger part is not prefetched, since reading it in vain costs more than a system call of its
/// own.
const MAX_PREFETCH: u64 = 4 << 10;

#[derive(Default)]
pub(crate) struct MemoryCopy {
    /// The first `filled` bytes are in use. The rest stay allocated, since to allocate would
    /// prolong a stop.
    bytes: Vec<u8>,
    filled: usize,
    /// The addresses of each part, and where it starts in `bytes`.
    parts: Vec<(Range<u64>, usize)>,
    /// The small parts that were asked for.
    wanted: Vec<Range<u64>>,
    has_missed: Cell<bool>,
}

fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl MemoryCopy {
    /// Empties the copy, and reads in one system call the parts that an earlier copy
    /// [`wanted`](Self::wanted).
    pub(crate) fn prefetch(&mut self, thread: Thread, likely: &[Range<u64>]) {
        self.parts.clear();
        self.wanted.clear();
        self.has_missed.set(false);
        self.filled = 0;
        self.read(thread, likely);
    }

    pub(crate) fn wanted(&self) -> &[Range<u64>] {
        &self.wanted
    }

    /// Copies these bytes and returns them, unless they cannot be read or would make the copy too
    /// large.
    pub(crate) fn add(&mut self, thread: Thread, addresses: Range<u64>) -> Option<&[u8]> {
        let part = addresses.start / ALIGNMENT * ALIGNMENT
            ..addresses.end.checked_next_multiple_of(ALIGNMENT)?;
        let length = part.end.checked_sub(part.start)?;
        if length <= MAX_PREFETCH && !self.wanted.iter().any(|known| covers(known, &part)) {
            self.wanted.push(part.clone());
        }
        if self.get(&addresses).is_none() && length <= MAX_BYTES.saturating_sub(self.filled as u64)
        {
            self.read(thread, &[part]);
        }
        self.get(&addresses)
    }

    pub(crate) fn add_word(&mut self, thread: Thread, address: u64) -> Option<u64> {
        self.add(thread, address..address.checked_add(8)?)?;
        self.word(address)
    }

    /// Copies the parts, up to the first one that cannot be read.
    fn read(&mut self, thread: Thread, parts: &[Range<u64>]) {
        let length = |part: &Range<u64>| (part.end - part.start) as usize;
        let mut at = self.filled;
        let most = at + parts.iter().map(length).sum::<usize>();
        self.bytes.resize(self.bytes.len().max(most), 0);
        let end = at + memory::gather(thread, parts, &mut self.bytes[at..most]);
        for part in parts {
            if at + length(part) > end {
                break;
            }
            self.parts.push((part.clone(), at));
            at += length(part);
        }
        self.filled = at;
    }

    fn get(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        let (part, at) = self.parts.iter().find(|(part, _)| covers(part, addresses))?;
        let length = addresses.end.checked_sub(addresses.start)? as usize;
        self.bytes.get(at + (addresses.start - part.start) as usize..)?.get(..length)
    }

    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let bytes = self.get(&(address..address.wrapping_add(8))).and_then(<[u8]>::first_chunk);
        self.has_missed.set(self.has_missed.get() || bytes.is_none());
        bytes.copied().map(u64::from_le_bytes)
    }

    /// Whether a word was asked for that it lacks.
    pub(crate) fn has_missed(&self) -> bool {
        self.has_missed.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefetch_reads_anew_and_a_wrong_one_does_no_harm() {
        let ours = Thread::find(std::process::id()).unwrap();
        let mut words: Vec<u64> = (0..100_000).collect();
        let start = words.as_ptr() as u64;
        let mut first = MemoryCopy::default();
        assert_eq!(first.add_word(ours, start + 8 * 5000), Some(5000));
        assert_eq!(first.add_word(ours, 8), None);
        assert_eq!(first.add_word(ours, start + 8 * 9000), Some(9000));
        assert_eq!(first.add(ours, start..start + MAX_BYTES), None);
        words[5000] = 7;
        std::hint::black_box(&words);

        let mut second = MemoryCopy::default();
        second.add_word(ours, start + 8 * 7000);
        second.prefetch(ours, first.wanted());
        assert_eq!(
            (first.word(start + 8 * 5000), second.word(start + 8 * 5000)),
            (Some(5000), Some(7))
        );
        assert_eq!(second.add_word(ours, start + 8 * 9000), Some(9000));
        assert!(
            !second.has_missed() && second.word(start + 8 * 7000).is_none() && second.has_missed()
        );
    }
}
