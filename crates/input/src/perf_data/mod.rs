//! perf's own recording format, from a file or in pipe mode.
//!
//! We do not use `linux-perf-data` here: it copies every record, stack bytes and all, and it
//! cannot open a file whose end is missing.

mod attr;
mod cursor;
mod header;
mod order;
mod record;
mod split;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::SystemTime;

use attr::Attrs;
pub use attr::Stacks;
pub use header::Header;
use order::Reorder;
use record::kind;
pub use record::{Mapping, Record, Sample, UserRegisters};
use split::{Inflater, Raw, Splitter};

use crate::Error;
use crate::blocks::Blocks;
use crate::source::Stream;

const MAGIC: &[u8] = b"PERFILE2";
const PIPE_HEADER_SIZE: u64 = 16;
/// A batch ends at whichever of these comes first, so that its frames fit in a processor's cache.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_RECORDS: usize = 2048;

/// Whether these first bytes are a recording's; an error if it is one that we cannot read.
pub(crate) fn recognise(head: &[u8]) -> Result<bool, Error> {
    if head.starts_with(b"2ELIFREP") || head.starts_with(b"PERFFILE") {
        let why =
            "it is a big-endian or version 1 perf.data; pass the output of `perf script` instead";
        return Err(Error::Unusable(why.into()));
    }
    Ok(head.starts_with(MAGIC))
}

pub(crate) fn is_pipe_mode(head: &[u8]) -> bool {
    head.get(8..16) == Some(&PIPE_HEADER_SIZE.to_le_bytes())
}

/// A recording being read.
pub struct PerfData {
    /// What is known of the recording as a whole. In pipe mode it grows as records are read.
    pub header: Header,
    /// When the file was last written, if it is a file.
    pub modified: Option<SystemTime>,
    outer: Splitter<Stream>,
    /// The records inside the compressed ones.
    inner: Splitter<Inflater>,
    reorder: Reorder,
    is_at_end: bool,
    is_cut: bool,
}

/// Records in the order of their times.
pub struct Batch {
    records: Vec<Raw>,
    attrs: Arc<Attrs>,
}

impl Batch {
    /// The records that matter to a profile.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, Error>> {
        self.records.iter().map(|raw| {
            record::parse(raw, &self.attrs).ok_or(Error::Damaged {
                offset: raw.offset,
                what: "a record is shorter than its fields, or names an event that is not declared",
            })
        })
    }

    /// What each sample of an event says of its user-space callers.
    pub fn stacks(&self, event: usize) -> Stacks {
        self.attrs.get(event).stacks()
    }
}

impl PerfData {
    pub(crate) fn from_file(mut file: File) -> Result<PerfData, Error> {
        let (header, data, is_cut) = header::read(&mut file)?;
        let modified = file.metadata()?.modified().ok();
        file.seek(SeekFrom::Start(data.start))?;
        let stream: Stream = Box::new(file.try_clone()?.take(data.end - data.start));
        let reorder = Reorder::of_file(file);
        Ok(PerfData { modified, is_cut, reorder, ..PerfData::new(header, stream, data.start)? })
    }

    pub(crate) fn from_pipe(mut stream: Stream) -> Result<PerfData, Error> {
        stream.read_exact(&mut [0; PIPE_HEADER_SIZE as usize])?;
        PerfData::new(Header::default(), stream, PIPE_HEADER_SIZE)
    }

    fn new(header: Header, stream: Stream, offset: u64) -> Result<PerfData, Error> {
        Ok(PerfData {
            header,
            modified: None,
            outer: Splitter::new(Blocks::new(stream), offset),
            inner: Splitter::new(Blocks::new(Inflater::new()?), 0),
            reorder: Reorder::default(),
            is_at_end: false,
            is_cut: false,
        })
    }

    /// The next records, or `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        while !self.is_at_end && !self.reorder.has_ready(BATCH_BYTES, BATCH_RECORDS) {
            let raw = match self.inner.next()? {
                Some(raw) => Some(raw.inflated_at(self.outer.offset())),
                None => self.outer.next()?,
            };
            match raw {
                Some(raw) => self.accept(raw)?,
                None => {
                    self.is_at_end = true;
                    self.is_cut |= self.outer.has_leftover() || self.inner.has_leftover();
                    self.reorder.release_all();
                }
            }
        }
        let records = self.reorder.take_ready(BATCH_BYTES, BATCH_RECORDS)?;
        Ok((!records.is_empty()).then(|| Batch { records, attrs: Arc::clone(&self.header.attrs) }))
    }

    fn accept(&mut self, raw: Raw) -> Result<(), Error> {
        let damaged = |what| Error::Damaged { offset: raw.offset, what };
        let mut body = cursor::Cursor(raw.body());
        match raw.kind() {
            kind::SAMPLE | kind::MMAP | kind::MMAP2 | kind::COMM | kind::FORK | kind::EXIT => {
                let time = self.header.attrs.time_of(&raw);
                self.reorder.push(time, raw);
            }
            kind::LOST => {
                self.header.lost_records += body.skip(8).and_then(|c| c.u64()).unwrap_or(0) as u128
            }
            kind::LOST_SAMPLES => self.header.lost_samples += body.u64().unwrap_or(0) as u128,
            kind::FINISHED_ROUND => self.reorder.finish_round(),
            kind::COMPRESSED => self.inner.source().feed(raw.body()),
            kind::COMPRESSED2 => {
                let payload = body.u64().and_then(|size| body.bytes(size));
                self.inner
                    .source()
                    .feed(payload.ok_or(damaged("a compressed record is cut short"))?);
            }
            // These two are followed by data that their size does not cover.
            kind::TRACING_DATA => self.outer.skip(body.u32().unwrap_or(0).into())?,
            kind::AUXTRACE => self.outer.skip(body.u64().unwrap_or(0))?,
            _ => self.header.accept(&raw).ok_or(damaged("an event's description is cut short"))?,
        }
        Ok(())
    }

    /// What the user should know of the recording, once all of it has been read.
    pub fn warnings(&self) -> Vec<String> {
        let cut = self.is_cut.then(|| {
            format!(
                "the recording is cut short or damaged at byte {}; the records before that are used. \
                 Let perf finish (stop it with Ctrl-C, not kill -9), or copy the file again",
                self.outer.offset()
            )
        });
        // perf reports the same losses in both ways where the kernel counts them for each event.
        let lost = self.header.lost_records.max(self.header.lost_samples);
        let disorder = self.reorder.is_disordered.then(|| {
    "some records are too far out of order to sort in a stream, so their samples may lack names; read it as a plain file, or record with a smaller -m".to_owned()
});
        cut.into_iter().chain(disorder).chain(crate::perf_script::lost_warning(lost)).collect()
    }
}
