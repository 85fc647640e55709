//! Reading a pprof file a field at a time.
//!
//! Each sample lists its whole stack, so deep recursion makes a file far larger than its profile.
//! Stacks go into a tree as they come.

use std::io::{BufRead, BufReader, Read};

use crate::proto::{self, Message, SAMPLE_FIELD};
use profile::LastPath;

use super::{Pprof, damaged};
use crate::Error;

/// The most bytes, after decompression. In our own files, stacks count against a limit of their own.
const MAX_SIZE: usize = 256 << 20;
const MAX_STACK_BYTES: usize = 16 << 30;
/// An empty message takes 2 bytes in the file and many times that in memory.
const MAX_ENTRIES: usize = 8 << 20;
const MAX_NODES: usize = 64 << 20;
/// The most bytes of one message. A sample's locations take a byte each at least.
const MAX_MESSAGE_SIZE: usize = 8_000_000;

const VARINT: u64 = 0;
const LENGTH_DELIMITED: u64 = 2;

/// The next number, whose bytes are appended to `copy`; `None` at the end of the input.
fn varint(source: &mut impl BufRead, copy: &mut Vec<u8>) -> Result<Option<u64>, Error> {
    let mut value = 0;
    for (byte, shift) in source.bytes().zip((0..64).step_by(7)) {
        let byte = byte?;
        copy.push(byte);
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(Some(value));
        }
    }
    if copy.is_empty() { Ok(None) } else { Err(damaged("a number is cut short")) }
}

fn past_limits() -> Error {
    let why = "it is a pprof file past the limits of 256 MiB, 8 million entries and 8 MB a sample; split it";
    Error::Unusable(why.into())
}

impl Pprof {
    /// Reads a decompressed file.
    pub(super) fn read(source: impl Read) -> Result<Pprof, Error> {
        let mut source = BufReader::with_capacity(1 << 16, source);
        let mut file = Pprof::default();
        let (mut field, mut sample, mut last_stack) =
            (Vec::new(), proto::Sample::default(), LastPath::default());
        let (mut entries, mut size, mut is_ours) = (0, 0, None);
        while let Some(key) = varint(&mut source, &mut field)? {
            let value = varint(&mut source, &mut field)?.unwrap_or_default();
            let (head, length) = (field.len(), if key & 7 == LENGTH_DELIMITED { value } else { 0 });
            let most = if key >> 3 <= 4 { MAX_MESSAGE_SIZE } else { MAX_SIZE };
            if ![VARINT, LENGTH_DELIMITED].contains(&(key & 7)) {
                return Err(damaged("a field is of an unknown kind"));
            } else if length > most as u64 {
                return Err(past_limits());
            } else if source.by_ref().take(length).read_to_end(&mut field)? as u64 != length {
                return Err(damaged("a field is cut short"));
            }
            let read = if key == u64::from(SAMPLE_FIELD) << 3 | LENGTH_DELIMITED {
                // We write the tables first.
                is_ours.get_or_insert_with(|| file.is_ours());
                sample.clear();
                sample.merge(&field[head..]).map(|()| file.add(&mut sample, &mut last_stack))
            } else {
                file.tables.merge(&field[..])
            };
            read.map_err(|error| damaged(&error.to_string()))?;
            (entries, size) = (entries + 1, size + field.len());
            let is_stack = is_ours == Some(true) && key >> 3 == u64::from(SAMPLE_FIELD);
            if size > if is_stack { MAX_STACK_BYTES } else { MAX_SIZE }
                || file.samples.len() > MAX_SIZE
                || entries > MAX_ENTRIES
                || file.locations.node_count() > MAX_NODES
            {
                return Err(past_limits());
            }
            field.clear();
        }
        Ok(file)
    }

    fn add(&mut self, sample: &mut proto::Sample, last_stack: &mut LastPath<u64>) {
        self.stacks.push(last_stack.add(&mut self.locations, &sample.location_id));
        sample.location_id.clear();
        sample.append_to(&mut self.samples);
    }
}
