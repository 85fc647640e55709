//! Reading a pprof file a field at a time, within limits on its size.
//!
//! Each sample lists its whole stack, so deep recursion makes a file far larger than its profile.
//! Stacks therefore go into a tree as they are read.

use std::io::{BufRead, BufReader, Read};

use profile::{LastPath, NodeId, Tree};

use crate::error::{Error, damaged, past_limits};
use crate::proto::{self, MAX_SAMPLES, Message, SAMPLE_FIELD, STRING_FIELD, comment};

/// The most bytes, after decompression. In our own files, stacks count against a limit of their own.
const MAX_SIZE: usize = 256 << 20;
const MAX_STACK_BYTES: usize = 16 << 30;
/// An empty message takes 2 bytes in the file and many times that in memory.
const MAX_ENTRIES: usize = 8 << 20;
pub(crate) const MAX_NODES: usize = 64 << 20;
/// The most bytes of one message. A sample's locations take a byte each at least.
const MAX_MESSAGE_SIZE: usize = 8_000_000;
/// A piece of a timeline counts as at least this many values, which bounds the number of pieces.
const MIN_PIECE_VALUES: usize = 1024;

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

/// Whether these first bytes are fields of a pprof profile,
/// which a text is not for more than a few bytes.
pub fn recognise(head: &[u8]) -> bool {
    let is_sound = |&(field, contents): &(u32, &[u8])| match field {
        1 | 11 => {
            proto::ValueType::decode(contents).is_ok()
                && (1..24).contains(&contents.len())
                && contents[0] == 8
        }
        2..=6 | 13 => true,
        7..=15 => contents.is_empty(),
        _ => false,
    };
    let fields: Vec<(u32, &[u8])> = proto::fields(head).take(8).collect();
    let is_binary = head.iter().take(64).any(|&byte| byte < 9);
    is_binary && fields.len() > 2 && fields.iter().all(is_sound)
}

/// A pprof file.
#[derive(Default)]
pub(crate) struct Pprof {
    pub(crate) tables: proto::Profile,
    /// The samples without their locations. They are kept encoded, which takes far less memory.
    pub(crate) samples: Vec<u8>,
    /// For each sample, its path in `locations`.
    pub(crate) stacks: Vec<NodeId>,
    pub(crate) locations: Tree<u64>,
}

impl Pprof {
    /// Reads a decompressed file, and gives the version of our format if we wrote it.
    pub(crate) fn read(source: impl Read) -> Result<(Pprof, Option<u32>), Error> {
        let mut file = Pprof::default();
        let result = file.read_fields(BufReader::with_capacity(1 << 16, source));
        // The fields of a later format may look like damage to us, so its version is judged first.
        let version = file.version()?;
        result.map(|()| (file, version))
    }

    pub(crate) fn string(&self, index: i64) -> Result<String, Error> {
        let bytes = self.bytes(index).ok_or_else(|| damaged("a string is missing"))?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    fn bytes(&self, index: i64) -> Option<&[u8]> {
        Some(self.tables.string_table.get(usize::try_from(index).ok()?)?)
    }

    /// The rest of each comment that has this start. A comment that is listed twice counts once.
    pub(crate) fn comments(&self, start: &str) -> impl Iterator<Item = String> {
        let mut seen = rustc_hash::FxHashSet::default();
        self.tables.comment.iter().filter_map(move |&index| {
            let rest = self.bytes(index)?.strip_prefix(start.as_bytes())?;
            seen.insert(index).then(|| String::from_utf8_lossy(rest).into_owned())
        })
    }

    fn version(&self) -> Result<Option<u32>, Error> {
        let Some(text) = self.comments(comment::FORMAT).next() else { return Ok(None) };
        match text.parse() {
            Ok(version @ ..=proto::FORMAT_VERSION) => Ok(Some(version)),
            _ => Err(Error::Unusable(format!(
                "it is a saved profile of format {text}; a later ocaml-callgraph reads it"
            ))),
        }
    }

    fn read_fields(&mut self, mut source: impl BufRead) -> Result<(), Error> {
        let (mut field, mut sample, mut last_stack) =
            (Vec::new(), proto::Sample::default(), LastPath::default());
        let (mut entries, mut timed_values, mut size, mut is_ours) = (0, 0, 0, None);
        while let Some(key) = varint(&mut source, &mut field)? {
            let (number, kind) = (u32::try_from(key >> 3).unwrap_or(0), key & 7);
            let value = varint(&mut source, &mut field)?.unwrap_or_default();
            let (head, length) = (field.len(), if kind == LENGTH_DELIMITED { value } else { 0 });
            let most = if number == STRING_FIELD { MAX_SIZE } else { MAX_MESSAGE_SIZE };
            if ![VARINT, LENGTH_DELIMITED].contains(&kind) {
                return Err(damaged("a field is of an unknown kind"));
            } else if length > most as u64 {
                return Err(past_limits());
            } else if source.by_ref().take(length).read_to_end(&mut field)? as u64 != length {
                return Err(damaged("a field is cut short"));
            }
            let is_sample = (number, kind) == (SAMPLE_FIELD, LENGTH_DELIMITED);
            let (runs, timelines) = (self.tables.run.len(), self.tables.timeline.len());
            let read = if is_sample {
                // We write the tables first, so by now the comments are known.
                is_ours.get_or_insert_with(|| self.comments(comment::FORMAT).next().is_some());
                sample.clear();
                sample.merge(&field[head..]).map(|()| self.add(&mut sample, &mut last_stack))
            } else {
                self.tables.merge(&field[..])
            };
            read.map_err(|error| damaged(&error.to_string()))?;
            (entries, size) = (entries + 1, size + field.len());
            for run in &self.tables.run[runs..] {
                entries += run.command_line.len();
            }
            for piece in &self.tables.timeline[timelines..] {
                let lists =
                    [piece.row.len(), piece.time_step.len(), piece.weight.len(), piece.count.len()];
                timed_values += lists.iter().sum::<usize>().max(MIN_PIECE_VALUES);
            }
            let is_our_stack = is_sample && is_ours == Some(true);
            if size > if is_our_stack { MAX_STACK_BYTES } else { MAX_SIZE }
                || self.samples.len() > MAX_SIZE
                || entries > MAX_ENTRIES
                || timed_values > 4 * MAX_SAMPLES
                || self.locations.node_count() > MAX_NODES
            {
                return Err(past_limits());
            }
            field.clear();
        }
        Ok(())
    }

    fn add(&mut self, sample: &mut proto::Sample, last_stack: &mut LastPath<u64>) {
        self.stacks.push(last_stack.add(&mut self.locations, &sample.location_id));
        sample.location_id.clear();
        sample.append_to(&mut self.samples);
    }
}
