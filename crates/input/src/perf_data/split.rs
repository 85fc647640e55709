//! Cutting a stream into records without copying them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use zstd::stream::raw::{Decoder, Operation};

use crate::blocks::{Block, Blocks};

const HEAD: usize = 8;

/// One record, as a part of the block that it was read in.
#[derive(Clone)]
pub(super) struct Raw {
    block: Arc<Block>,
    start: u32,
    end: u32,
    /// Its place in the input, for messages.
    pub(super) offset: u64,
    /// It came out of a compressed record, so its bytes are not at that place.
    pub(super) is_inflated: bool,
}

impl Raw {
    /// Reads a record again, whose `size` is known.
    pub(super) fn read_at(file: &File, offset: u64, size: u32) -> io::Result<Raw> {
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, offset)?;
        Ok(Raw { block: Arc::new(bytes), start: 0, end: size, offset, is_inflated: false })
    }

    /// The record in a block of its own.
    pub(super) fn copied(&self) -> Raw {
        if self.size() as usize == self.block.len() {
            return self.clone();
        }
        let block = Arc::new(self.block[self.start as usize..self.end as usize].to_vec());
        Raw { block, start: 0, end: self.size(), ..*self }
    }

    pub(super) fn size(&self) -> u32 {
        self.end - self.start
    }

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

    pub(super) fn inflated_at(self, offset: u64) -> Raw {
        Raw { offset, is_inflated: true, ..self }
    }
}

pub(super) struct Splitter<R> {
    blocks: Blocks<R>,
    block: Arc<Block>,
    position: usize,
    offset: u64,
}

impl<R: Read> Splitter<R> {
    pub(super) fn new(blocks: Blocks<R>, offset: u64) -> Splitter<R> {
        Splitter { blocks, block: Arc::default(), position: 0, offset }
    }

    pub(super) fn source(&mut self) -> &mut R {
        self.blocks.source()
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
                    return Ok(Some(Raw {
                        block,
                        start,
                        end: self.position as u32,
                        offset,
                        is_inflated: false,
                    }));
                }
            }
            let Some(block) = self.blocks.next(rest)? else { return Ok(None) };
            (self.block, self.position) = (block, 0);
        }
    }

    /// The next bytes, which are no record. There are fewer if the input ends first.
    pub(super) fn take(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let buffered = self.block[self.position..].iter().take(count as usize);
        let mut bytes: Vec<u8> = buffered.copied().collect();
        self.position += bytes.len();
        self.source().take(count - bytes.len() as u64).read_to_end(&mut bytes)?;
        self.offset += bytes.len() as u64;
        Ok(bytes)
    }

    pub(super) fn skip(&mut self, count: u64) -> io::Result<()> {
        let buffered = count.min((self.block.len() - self.position) as u64);
        self.position += buffered as usize;
        self.offset += buffered + self.blocks.skip(count - buffered)?;
        Ok(())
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
