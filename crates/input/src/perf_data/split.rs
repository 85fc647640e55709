//! Cutting a stream into records without copying them.

use std::io::{self, Read};
use std::sync::Arc;

use zstd::stream::raw::{Decoder, Operation};

const HEAD: usize = 8;
/// Well above the 64 KiB that a record can have, and small enough to stay in the cache.
const BLOCK: usize = 512 << 10;

/// One record, as a part of the block that it was read in.
pub(super) struct Raw {
    block: Arc<Vec<u8>>,
    start: u32,
    end: u32,
    /// Its place in the input, for messages.
    pub(super) offset: u64,
}

impl Raw {
    fn head(&self) -> &[u8] {
        &self.block[self.start as usize..][..HEAD]
    }

    pub(super) fn kind(&self) -> u32 {
        let head = self.head();
        u32::from_le_bytes([head[0], head[1], head[2], head[3]])
    }

    pub(super) fn misc(&self) -> u16 {
        u16::from_le_bytes([self.head()[4], self.head()[5]])
    }

    pub(super) fn body(&self) -> &[u8] {
        &self.block[self.start as usize + HEAD..self.end as usize]
    }

    pub(super) fn at(self, offset: u64) -> Raw {
        Raw { offset, ..self }
    }
}

pub(super) struct Splitter<R> {
    source: R,
    block: Arc<Vec<u8>>,
    position: usize,
    offset: u64,
    /// Earlier blocks, to use again once their records are gone. Fresh pages cost more than reading.
    spare: Vec<Arc<Vec<u8>>>,
}

impl<R: Read> Splitter<R> {
    pub(super) fn new(source: R, offset: u64) -> Splitter<R> {
        Splitter { source, block: Arc::default(), position: 0, offset, spare: Vec::new() }
    }

    pub(super) fn source(&mut self) -> &mut R {
        &mut self.source
    }

    /// How far into the input the next record is.
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether bytes that are no whole record remain.
    pub(super) fn has_leftover(&self) -> bool {
        self.position < self.block.len()
    }

    /// The next record; `None` if the source has no whole one now, or its size is impossible.
    pub(super) fn next(&mut self) -> io::Result<Option<Raw>> {
        loop {
            let rest = &self.block[self.position..];
            if let [_, _, _, _, _, _, low, high, ..] = *rest {
                let size = usize::from(u16::from_le_bytes([low, high]));
                if size < HEAD {
                    return Ok(None);
                }
                if size <= rest.len() {
                    let (start, offset) = (self.position as u32, self.offset);
                    self.position += size;
                    self.offset += size as u64;
                    let block = Arc::clone(&self.block);
                    return Ok(Some(Raw { block, start, end: self.position as u32, offset }));
                }
            }
            if !self.refill()? {
                return Ok(None);
            }
        }
    }

    pub(super) fn skip(&mut self, count: u64) -> io::Result<()> {
        let buffered = count.min((self.block.len() - self.position) as u64);
        self.position += buffered as usize;
        self.offset +=
            buffered + io::copy(&mut self.source.by_ref().take(count - buffered), &mut io::sink())?;
        Ok(())
    }

    fn refill(&mut self) -> io::Result<bool> {
        // A look first, since the stream inside compressed records is mostly empty.
        let mut first = [0];
        match self.source.read_exact(&mut first) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
            result => result?,
        }
        let free = self.spare.iter().position(|block| Arc::strong_count(block) == 1);
        let mut block =
            free.and_then(|at| Arc::into_inner(self.spare.remove(at))).unwrap_or_default();
        block.clear();
        block.reserve_exact(BLOCK);
        block.extend_from_slice(&self.block[self.position..]);
        block.push(first[0]);
        self.source.by_ref().take((BLOCK - block.len()) as u64).read_to_end(&mut block)?;
        if block.len() < BLOCK / 2 {
            block.shrink_to_fit();
        }
        self.spare.push(std::mem::replace(&mut self.block, Arc::new(block)));
        self.position = 0;
        Ok(true)
    }
}

/// The single zstd stream that runs through a recording's compressed records.
pub(super) struct Inflater {
    decoder: Decoder<'static>,
    pending: Vec<u8>,
    position: usize,
    /// The decoder gave nothing when last asked, and has had nothing since.
    is_drained: bool,
}

impl Inflater {
    pub(super) fn new() -> io::Result<Inflater> {
        Ok(Inflater {
            decoder: Decoder::new()?,
            pending: Vec::new(),
            position: 0,
            is_drained: true,
        })
    }

    pub(super) fn feed(&mut self, payload: &[u8]) {
        self.pending.drain(..self.position);
        self.pending.extend_from_slice(payload);
        (self.position, self.is_drained) = (0, false);
    }
}

impl Read for Inflater {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while !self.is_drained && !output.is_empty() {
            let status = self.decoder.run_on_buffers(&self.pending[self.position..], output)?;
            self.position += status.bytes_read;
            if status.bytes_written > 0 {
                return Ok(status.bytes_written);
            }
            self.is_drained = status.bytes_read == 0;
        }
        Ok(0)
    }
}
