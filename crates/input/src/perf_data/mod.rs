//! perf's own recording format, from a file or in pipe mode.
//!
//! We do not use `linux-perf-data` here: it copies every record, stack bytes and all, and it
//! cannot open a file whose end is missing.

mod attr;
mod batch;
mod cursor;
mod header;
mod kind;
mod order;
mod record;
mod resolve;
mod script_match;
mod split;
mod tracepoints;
mod wall;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use batch::Batch;
use events::{Source, Summary};
use header::Header;
use order::Reorder;
use profile::{Event, Run};
use record::Record;
use resolve::{Resolved, Resolver};
use script_match::ScriptMatch;
use split::{Inflater, Raw, Splitter};
use wall::WallClock;

use crate::Error;
use crate::blocks::{Blocks, Stream};
use crate::error::lost_warning;
use crate::perf_script::PerfScript;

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
    header: Header,
    /// When the file was last written, if it is a file.
    modified: Option<SystemTime>,
    /// The file is the user's, and not our copy of a stream.
    is_original: bool,
    /// The times of the first and the last record.
    span: Option<(u64, u64)>,
    /// Only the samples that a text has are wanted.
    script_match: Option<ScriptMatch>,
    /// No later sample can be one of the text's.
    is_past_script: bool,
    outer: Splitter<Stream>,
    /// The records inside the compressed ones.
    inner: Splitter<Inflater>,
    reorder: Reorder,
    resolver: Resolver,
    wall: WallClock,
    is_at_end: bool,
    is_cut: bool,
}

impl PerfData {
    pub(crate) fn from_file(mut file: File, is_original: bool) -> Result<PerfData, Error> {
        let (header, data, is_cut) = header::read(&mut file)?;
        let modified = file.metadata()?.modified().ok();
        file.seek(SeekFrom::Start(data.start))?;
        let stream: Stream = Box::new(file.try_clone()?.take(data.end - data.start));
        let reorder = Reorder::of_file(file);
        Ok(PerfData {
            modified,
            is_original,
            is_cut,
            reorder,
            ..PerfData::new(header, stream, data.start)?
        })
    }

    pub(crate) fn from_pipe(mut stream: Stream) -> Result<PerfData, Error> {
        stream.read_exact(&mut [0; PIPE_HEADER_SIZE as usize])?;
        PerfData::new(Header::default(), stream, PIPE_HEADER_SIZE)
    }

    fn new(header: Header, stream: Stream, offset: u64) -> Result<PerfData, Error> {
        Ok(PerfData {
            header,
            modified: None,
            is_original: false,
            span: None,
            script_match: None,
            is_past_script: false,
            outer: Splitter::new(Blocks::new(stream), offset),
            inner: Splitter::new(Blocks::new(Inflater::new()?), 0),
            reorder: Reorder::default(),
            resolver: Resolver::default(),
            wall: WallClock::default(),
            is_at_end: false,
            is_cut: false,
        })
    }

    /// Leaves out the samples that the text lacks. Reading fails if the text has one that is not here.
    pub fn keep_samples_of(&mut self, script: Arc<PerfScript>) {
        self.script_match = Some(ScriptMatch::new(script));
    }

    fn next_records(&mut self) -> Result<Vec<Raw>, Error> {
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
        Ok(self.reorder.take_ready(BATCH_BYTES, BATCH_RECORDS)?)
    }

    fn match_script(&mut self, records: &mut [Resolved]) {
        let (Some(script), attrs) = (&mut self.script_match, &self.header.attrs) else { return };
        let events: Vec<Event> = attrs.all.iter().map(|attr| attr.event()).collect();
        for record in records {
            let Some(Record::Sample(sample)) = record.parse(attrs) else { continue };
            self.is_past_script |= script.ends_before(sample.time);
            record.is_left_out = !script.take(&sample, &events[sample.event]);
        }
    }

    fn accept(&mut self, raw: Raw) -> Result<(), Error> {
        let damaged = |what| Error::Damaged { offset: raw.offset, what };
        let mut body = cursor::Cursor(raw.body());
        match raw.kind() {
            kind::SAMPLE
            | kind::MMAP
            | kind::MMAP2
            | kind::COMM
            | kind::FORK
            | kind::EXIT
            | kind::SWITCH
            | kind::SWITCH_CPU_WIDE
            | kind::CALLCHAIN_DEFERRED => {
                let time = self.header.attrs.time_of(&raw);
                // The records that perf makes up for what was there before it started have the time 0.
                if let Some(time @ 1..) = time {
                    let (first, last) = self.span.unwrap_or((time, time));
                    self.span = Some((first.min(time), last.max(time)));
                }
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
            kind::TRACING_DATA => {
                let size = body.u32().unwrap_or(0).into();
                self.header.name_tracepoints(&self.outer.take(header::MAX_SECTION.min(size))?);
                self.outer.skip(size.saturating_sub(header::MAX_SECTION))?;
            }
            kind::AUXTRACE => self.outer.skip(body.u64().unwrap_or(0))?,
            _ => self.header.accept(&raw).ok_or(damaged("an event's description is cut short"))?,
        }
        Ok(())
    }

    fn run(&self) -> Run {
        let first = self.span.map(|(first, _)| first);
        let elapsed = self
            .span
            .filter(|_| self.is_at_end)
            .map(|(first, last)| Duration::from_nanos(last - first));
        let by_clock = self.header.clock.zip(first).and_then(|((wall, clock), first)| {
            wall.checked_add(Duration::from_nanos(first))?.checked_sub(Duration::from_nanos(clock))
        });
        // perf itself gives the time of the file as that of the recording.
        let by_file = || self.modified.filter(|_| self.is_original)?.checked_sub(elapsed?);
        let start = by_clock.or_else(by_file);
        Run {
            command_line: self.header.command_line.clone(),
            start,
            is_start_estimated: start.is_some() && by_clock.is_none(),
            clock_at_start: first,
            elapsed,
            ..Run::default()
        }
    }

    fn warnings(&self) -> Vec<String> {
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
            "some records are too far out of order to sort in a stream, so their samples may lack names; \
             read it as a plain file, or record with a smaller -m".to_owned()
});
        let others = [disorder, lost_warning(lost), wall::warning(&self.header.attrs)];
        cut.into_iter().chain(others.into_iter().flatten()).collect()
    }
}

impl Source for PerfData {
    fn next_batch(&mut self) -> Result<Option<Box<dyn events::Batch>>, events::Error> {
        // A sample of the text's may still be waiting for its chain.
        let is_over = self.is_past_script && !self.resolver.is_waiting();
        let records = if is_over { Vec::new() } else { self.next_records()? };
        let is_last = records.is_empty();
        let mut records = match is_last {
            true => self.resolver.finish(),
            false => self.resolver.resolve(records, &self.header.attrs),
        };
        self.match_script(&mut records);
        if wall::is_measured(&self.header.attrs) {
            records = self.wall.add_to(records, &self.header.attrs);
            records.extend(is_last.then(|| self.wall.finish()).into_iter().flatten());
        }
        records.retain(|record| !record.is_left_out);
        if is_last && records.is_empty() {
            return Ok(None);
        }
        let (attrs, build_ids) =
            (Arc::clone(&self.header.attrs), Arc::clone(&self.header.build_ids));
        let (release, recorded_at) = (self.header.release.clone(), self.modified);
        Ok(Some(Box::new(Batch { records, attrs, build_ids, release, recorded_at })))
    }

    fn measures(&self) -> Vec<Event> {
        let attrs = &self.header.attrs;
        let wall = wall::is_measured(attrs).then(Event::wall);
        attrs.all.iter().map(|attr| attr.measure()).chain(wall).collect()
    }

    fn summary(&self) -> Result<Summary, events::Error> {
        let mut warnings = self.warnings();
        if let Some(script_match) = &self.script_match {
            let text = &script_match.script.samples;
            if let missing @ 1.. = script_match.missing() {
                return Err(Error::OtherRecording { missing, total: text.samples.len() }.into());
            }
            warnings.splice(0..0, text.warnings.iter().cloned());
        }
        let copies = self.header.attrs.all.iter().filter(|attr| attr.copies_stack());
        let stack_copy = copies.map(|attr| attr.stack_copy).max().unwrap_or(0);
        Ok(Summary { run: self.run(), stack_copy, warnings })
    }
}
