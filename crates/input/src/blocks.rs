//! An input a block at a time: mapped if it is a plain file, since copying it would take a
//! quarter of a run, and else read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::sync::Arc;

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

/// Well above the 64 KiB that a record can have, and small enough to stay in the cache.
const READ_SIZE: usize = 512 << 10;
/// Mapped pages count as resident, so a file is mapped a window at a time.
const WINDOW: u64 = 4 << 20;

pub(crate) enum Block {
    Read(Vec<u8>),
    Mapped(Mmap),
}

impl Default for Block {
    fn default() -> Block {
        Block::Read(Vec::new())
    }
}

impl Block {
    /// Lets a mapped block's pages go until they are next read. Says whether it is mapped.
    pub(crate) fn evict(&self) -> bool {
        let Block::Mapped(map) = self else { return false };
        // SAFETY: a shared mapping of a file reads the same afterwards.
        unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) }.is_ok()
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Block::Read(bytes) => bytes,
            Block::Mapped(map) => map,
        }
    }
}

pub(crate) struct Blocks<R> {
    source: R,
    /// The same bytes as a file, and those of it that are still to come.
    file: Option<(File, Range<u64>)>,
    /// Earlier blocks, to use again once nothing refers to them. Fresh pages cost more than reading.
    spare: Vec<Arc<Block>>,
}

impl<R: Read> Blocks<R> {
    pub(crate) fn new(source: R) -> Blocks<R> {
        Blocks { source, file: None, spare: Vec::new() }
    }

    /// `source` gives this range of `file`, and is read if that cannot be mapped.
    pub(crate) fn of_file(source: R, file: Option<File>, range: Range<u64>) -> Blocks<R> {
        let file = file.filter(|file| {
            map(file, range.start..range.start + 1).is_ok()
                && file.metadata().is_ok_and(|m| m.len() > WINDOW)
        });
        Blocks { file: file.map(|file| (file, range)), ..Blocks::new(source) }
    }

    pub(crate) fn source(&mut self) -> &mut R {
        &mut self.source
    }

    /// Passes over bytes after the last block, and says how many there were.
    pub(crate) fn skip(&mut self, count: u64) -> io::Result<u64> {
        let Some((file, rest)) = &mut self.file else {
            return io::copy(&mut self.source.by_ref().take(count), &mut io::sink());
        };
        let skipped = count.min(rest.end.min(file.metadata()?.len()).saturating_sub(rest.start));
        rest.start += skipped;
        Ok(skipped)
    }

    /// `kept`, which is the end of the last block, and more; `None` if there is no more now.
    pub(crate) fn next(&mut self, kept: &[u8]) -> io::Result<Option<Arc<Block>>> {
        if let Some((file, rest)) = &mut self.file {
            let size = WINDOW.max(kept.len() as u64);
            let end = rest.end.min(file.metadata()?.len()).min(rest.start + size);
            if end <= rest.start {
                return Ok(None);
            }
            let window =
                map(file, std::mem::replace(&mut rest.start, end) - kept.len() as u64..end)?;
            // The progress bar goes by the file's position.
            file.seek(SeekFrom::Start(end))?;
            return Ok(Some(Arc::new(Block::Mapped(window))));
        }
        // A look first, since the stream inside compressed records is mostly empty.
        let mut first = [0];
        match self.source.read_exact(&mut first) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            result => result?,
        }
        let free = self.spare.iter().position(|block| Arc::strong_count(block) == 1);
        let mut bytes = match free.and_then(|at| Arc::into_inner(self.spare.remove(at))) {
            Some(Block::Read(bytes)) => bytes,
            _ => Vec::new(),
        };
        let size = READ_SIZE.max(2 * kept.len());
        bytes.clear();
        bytes.reserve_exact(size);
        bytes.extend_from_slice(kept);
        bytes.push(first[0]);
        self.source.by_ref().take((size - bytes.len()) as u64).read_to_end(&mut bytes)?;
        if bytes.len() < size / 2 {
            bytes.shrink_to_fit();
        }
        let block = Arc::new(Block::Read(bytes));
        self.spare.push(Arc::clone(&block));
        Ok(Some(block))
    }
}

fn map(file: &File, range: Range<u64>) -> io::Result<Mmap> {
    let mut options = MmapOptions::new();
    options.offset(range.start).len((range.end - range.start) as usize).populate();
    // SAFETY: the mapping is only read, and no parser trusts a byte to be the same twice. perf
    // renames an old recording rather than write into it, so the file does not shrink under us.
    unsafe { options.map(file) }
}
