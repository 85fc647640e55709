//! An input a block at a time. We read it and do not map it, because a mapped file that someone
//! overwrites or truncates would change under the parsers, or end the run with `SIGBUS`.

use std::io::{self, Read};
use std::sync::Arc;

/// Well above the 64 KiB that a record can have, and small enough to stay in the cache.
const READ_SIZE: usize = 512 << 10;

pub(crate) type Stream = Box<dyn Read + Send>;
pub(crate) type Block = Vec<u8>;

pub(crate) struct Blocks<R> {
    source: R,
    /// Earlier blocks, to use again once nothing refers to them. Fresh pages cost more than reading.
    spare: Vec<Arc<Block>>,
}

impl<R: Read> Blocks<R> {
    pub(crate) fn new(source: R) -> Blocks<R> {
        Blocks { source, spare: Vec::new() }
    }

    pub(crate) fn source(&mut self) -> &mut R {
        &mut self.source
    }

    /// Passes over bytes after the last block, and says how many there were.
    pub(crate) fn skip(&mut self, count: u64) -> io::Result<u64> {
        io::copy(&mut self.source.by_ref().take(count), &mut io::sink())
    }

    /// `kept`, which is the end of the last block, and more; `None` if there is no more now.
    pub(crate) fn next(&mut self, kept: &[u8]) -> io::Result<Option<Arc<Block>>> {
        // We try one byte before taking a block, since the stream inside compressed records is mostly empty.
        let mut first = [0];
        match self.source.read_exact(&mut first) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            result => result?,
        }
        let free = self.spare.iter().position(|block| Arc::strong_count(block) == 1);
        let mut bytes =
            free.and_then(|at| Arc::into_inner(self.spare.remove(at))).unwrap_or_default();
        let size = READ_SIZE.max(2 * kept.len());
        bytes.clear();
        bytes.reserve_exact(size);
        bytes.extend_from_slice(kept);
        bytes.push(first[0]);
        self.source.by_ref().take((size - bytes.len()) as u64).read_to_end(&mut bytes)?;
        if bytes.len() < size / 2 {
            bytes.shrink_to_fit();
        }
        let block = Arc::new(bytes);
        self.spare.push(Arc::clone(&block));
        Ok(Some(block))
    }
}
