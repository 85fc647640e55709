//! The memory of a stopped thread's process.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use binary::PAGE;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};

use crate::ptrace::thread::Thread;

/// A stack is read in chunks that double up to this size, which fits the processor's cache.
const MAX_CHUNK: usize = 128 << 10;
/// We keep this many chunks, since the unwinder goes back and forth between the C stack and a fiber
/// or two.
const CHUNKS: usize = 4;

/// Fills as much of `bytes` as is mapped, and says how much that was.
pub(crate) fn read(thread: Thread, address: u64, bytes: &mut [u8]) -> usize {
    let addresses = address..address.saturating_add(bytes.len() as u64);
    gather(thread, &[addresses], bytes)
}

/// Reads several parts, one after the other, into `bytes`, and says how many bytes it read.
pub(crate) fn gather(thread: Thread, parts: &[Range<u64>], bytes: &mut [u8]) -> usize {
    try_gather(thread, parts, bytes).unwrap_or(0)
}

/// Why the system lets us read none of the thread's memory, if that is so.
pub(crate) fn denial(thread: Thread, address: u64) -> Option<io::Error> {
    let word = address..address.saturating_add(8);
    try_gather(thread, &[word], &mut [0; 8]).err().filter(|_| !thread.has_ended())
}

/// Some sandboxes deny the calls that copy between processes, or lack them, and allow `/proc/PID/mem`.
fn is_denied(error: Errno) -> bool {
    !matches!(error, Errno::EFAULT | Errno::ESRCH)
}

fn try_gather(thread: Thread, parts: &[Range<u64>], bytes: &mut [u8]) -> io::Result<usize> {
    let remote: Vec<RemoteIoVec> = parts
        .iter()
        .map(|part| RemoteIoVec {
            base: part.start as usize,
            len: (part.end - part.start) as usize,
        })
        .collect();
    match process_vm_readv(thread.id(), &mut [IoSliceMut::new(bytes)], &remote) {
        Err(error) if is_denied(error) => gather_from_file(thread, &remote, bytes),
        result => Ok(result.unwrap_or(0)),
    }
}

fn gather_from_file(thread: Thread, parts: &[RemoteIoVec], bytes: &mut [u8]) -> io::Result<usize> {
    let (file, mut filled) = (File::open(thread.file("mem"))?, 0);
    for part in parts {
        let count = file.read_at(&mut bytes[filled..][..part.len], part.base as u64).unwrap_or(0);
        filled += count;
        if count < part.len {
            break;
        }
    }
    Ok(filled)
}

pub(crate) fn words<const N: usize>(thread: Thread, address: u64) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    (read(thread, address, bytes.as_flattened_mut()) == 8 * N)
        .then(|| bytes.map(u64::from_le_bytes))
}

pub(crate) fn word(thread: Thread, address: u64) -> Option<u64> {
    words(thread, address).map(|[word]| word)
}

/// This serves only to raise the runtime's allocation limit, and a failure only costs samples.
pub(crate) fn write(thread: Thread, address: u64, bytes: &[u8]) {
    let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
    if process_vm_writev(thread.id(), &[IoSlice::new(bytes)], &[remote]).is_err_and(is_denied) {
        let file = File::options().write(true).open(thread.file("mem"));
        let _ = file.and_then(|file| file.write_all_at(bytes, address));
    }
}

#[derive(Default)]
struct Chunk {
    start: u64,
    length: usize,
    buffer: Vec<u8>,
}

impl Chunk {
    #[inline]
    fn word(&self, address: u64) -> Option<u64> {
        let bytes = self.buffer[..self.length].get(address.wrapping_sub(self.start) as usize..)?;
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    }
}

/// The chunks that have been read during one stop, with the most recently used first.
#[derive(Default)]
pub(crate) struct ReadCache(RefCell<[Chunk; CHUNKS]>);

impl ReadCache {
    /// Empties the cache for a new stop, and returns a function that reads a word.
    pub(crate) fn of(&mut self, thread: Thread) -> impl Fn(u64) -> Option<u64> {
        self.0.get_mut().iter_mut().for_each(|chunk| chunk.length = 0);
        let chunks = &self.0;
        move |address| {
            let mut chunks = chunks.borrow_mut();
            chunks[0].word(address).or_else(|| fetch(&mut chunks, thread, address))
        }
    }
}

#[cold]
fn fetch(chunks: &mut [Chunk; CHUNKS], thread: Thread, address: u64) -> Option<u64> {
    let known = chunks.iter().position(|chunk| chunk.word(address).is_some());
    let is_next = |chunk: &Chunk| address.wrapping_sub(chunk.start) < 2 * chunk.length as u64;
    let continued = chunks.iter().position(is_next);
    chunks[..=known.or(continued).unwrap_or(CHUNKS - 1)].rotate_right(1);
    let chunk = &mut chunks[0];
    if known.is_none() {
        let size =
            continued.map_or(PAGE as usize, |_| (2 * chunk.length).clamp(PAGE as usize, MAX_CHUNK));
        chunk.buffer.resize(chunk.buffer.len().max(size), 0);
        // A frame's registers and a block's header lie just below what is asked for first.
        chunk.start = address.saturating_sub(256).max(address & !(PAGE - 1));
        chunk.length = read(thread, chunk.start, &mut chunk.buffer[..size]);
    }
    chunk.word(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_right_in_any_order() {
        let words: Vec<u64> = (0..200_000).map(|index| index * 7).collect();
        let ours = Thread::find(std::process::id()).unwrap();
        let mut snapshot = ReadCache::default();
        let memory = snapshot.of(ours);
        let mut random = fastrand::Rng::with_seed(1);
        for index in
            (0..words.len()).step_by(3).chain((0..2000).map(|_| random.usize(..words.len())))
        {
            assert_eq!(memory(&raw const words[index] as u64), Some(index as u64 * 7));
        }
        assert_eq!(memory(8), None);
    }
}
