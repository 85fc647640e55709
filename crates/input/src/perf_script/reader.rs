//! Classifying each line of `perf script` text, and joining the lines into samples.

use std::sync::Arc;

use events::{ChainFrame, NamedFrames, NamedSample, NamedSamples};
use indexmap::IndexSet;
use memchr::memmem;
use profile::{Event, NodeId, Thread};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::chains::Chains;
use super::header::Header;
use super::{exported, frame};
use crate::Error;
use crate::error::lost_warning;
use crate::limits::{MAX_DEPTH, MAX_WEIGHT};
use crate::lines::{Line, Unreadable};
use crate::tokens::{decimal, tokens};

/// How the messages of perf and its helpers start, which `2>&1` mixes into the text.
const MESSAGES: [&str; 13] = [
    "Warning:",
    "WARNING:",
    "Check IO/CPU overload",
    "Processed ",
    "Failed to open ",
    "failed to open ",
    "no symbols found in ",
    "Kernel address maps ",
    "addr2line",
    "BFD: ",
    "unwind: ",
    "[ perf record",
    "ABI:",
];

/// The output of `perf script`.
pub struct PerfScript {
    pub(crate) samples: NamedSamples,
    /// Whether times are given to the nanosecond (`--ns`) and not the microsecond.
    pub(crate) has_nanoseconds: bool,
}

impl PerfScript {
    /// Whether the text gives its samples' times, without which they cannot be found in a recording.
    pub fn has_times(&self) -> bool {
        self.samples.samples.iter().any(|sample| sample.time > 0)
    }
}

type FrameLines = FxHashMap<Arc<[u8]>, u32>;

/// A sample whose last frame may be still to come.
struct OpenSample {
    sample: NamedSample,
    /// The frame on the header line. It is used only if no call chain follows.
    own_frame: Option<u32>,
    /// The number and text of a line that counts as a header only if a frame follows it.
    uncertain_header: Option<(u64, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct Reader {
    script: NamedSamples,
    has_nanoseconds: bool,
    frames: IndexSet<ChainFrame, FxBuildHasher>,
    /// The frame of each line seen so far, so that equal lines are parsed only once.
    frame_lines: FrameLines,
    /// A recent copy of `frame_lines`, which other threads read.
    shared_lines: Arc<FrameLines>,
    threads: IndexSet<Thread, FxBuildHasher>,
    events: IndexSet<Event, FxBuildHasher>,
    open: Option<OpenSample>,
    /// The open sample's frames, innermost first.
    chain: Vec<u32>,
    /// The frames of all earlier samples.
    chains: Chains,
    last_thread: u32,
    last_event: u32,
    names_binaries: bool,
    /// Some header had both a time and an event, as only perf's have.
    has_full_header: bool,
    /// How many more of the distinct lines with a frame were as perf prints them than were not.
    typical_frames: i64,
    lost: u128,
    unreadable: Unreadable,
}

impl Reader {
    /// Gives two functions for other threads. One looks up the frame of a line that has been seen
    /// before, and the other adds the finished samples' chains to the tree.
    pub(super) fn parallel_work(
        &mut self,
    ) -> (impl Fn(&[u8]) -> Option<u32> + Sync + use<>, impl FnOnce() + Send + use<>) {
        if self.frame_lines.len() > self.shared_lines.len() + self.shared_lines.len() / 4 {
            self.shared_lines = Arc::new(self.frame_lines.clone());
        }
        let lines = Arc::clone(&self.shared_lines);
        (move |line: &[u8]| lines.get(line).copied(), self.chains.take_insertion())
    }

    /// Reads a line. `known` is its frame, if the lookup from [`Reader::parallel_work`] found one.
    #[inline]
    pub(super) fn accept(&mut self, line: Line<'_>, known: Option<u32>) -> Result<(), Error> {
        match known {
            // Nine lines in ten continue a call chain.
            Some(frame) if (1..MAX_DEPTH).contains(&self.chain.len()) => {
                self.chain.push(frame);
                Ok(())
            }
            _ => self.accept_any(&line, known),
        }
    }

    #[inline(never)]
    fn accept_any(&mut self, line: &Line<'_>, known: Option<u32>) -> Result<(), Error> {
        if let Some(frame) = known.or_else(|| self.frame_lines.get(line.text).copied())
            && (self.takes_frames() || line.text.starts_with(b"\t"))
        {
            return self.push_frame(frame, line);
        }
        let text = line.text.trim_ascii();
        if text.is_empty() {
            self.close();
        } else if line.text.starts_with(b"# ") || text == b"#" {
            // `perf script --header` prints these comments.
        } else if line.is_unterminated && self.is_cut(text) {
            let warning =
                format!("the text ends in the middle of line {}, which is left out", line.number);
            self.script.warnings.push(warning);
        } else if memmem::find(text, b" DEFERRED CALLCHAIN [").is_some() {
            let why = "has a call chain apart from its samples; run `perf script` without --no-merge-callchains";
            return Err(Error::Unusable(format!("line {} {why}", line.number)));
        } else if text.ends_with(b" (cookie) ([unknown])") {
            // This stands for a deferred chain that never came.
        } else if let Some(frame) = self.chain_frame(line.text) {
            return self.push_frame(frame, line);
        } else if !self.skip_non_sample(line.text) {
            self.open_sample(line)?;
        }
        if self.script.samples.is_empty() && self.unreadable.is_at_limit() {
            return Err(std::mem::take(&mut self.unreadable).into_error());
        }
        Ok(())
    }

    /// Whether the last line is truncated: earlier frames ended with `(binary)`, and it does not.
    fn is_cut(&self, text: &[u8]) -> bool {
        self.names_binaries
            && !text.ends_with(b")")
            && !is_source_line(text)
            && !text.starts_with(b"ABI:")
    }

    fn takes_frames(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.own_frame.is_none() || !self.chain.is_empty())
    }

    /// The line's frame, if it is a line of a call chain.
    fn chain_frame(&mut self, line: &[u8]) -> Option<u32> {
        // A paste turns the tab into blanks, or drops it.
        let first = tokens(line).next()?;
        let is_indented = line.starts_with(b"\t") || (first.is_address() && first.end() > 17);
        let is_squeezed =
            || self.takes_frames() && (line.trim_ascii_end().ends_with(b")") || first.is_address());
        if !is_indented && !is_squeezed() {
            return None;
        }
        let frame = frame::parse(line)?;
        let header = Header::parse(line);
        if header.time.is_some() || (!is_indented && header.is_certain()) {
            return None;
        }
        Some(self.remember(frame, line, first.is_address()))
    }

    fn remember(&mut self, frame: ChainFrame, text: &[u8], is_aligned: bool) -> u32 {
        self.typical_frames += if frame::is_typical(&frame, text, is_aligned) { 1 } else { -1 };
        let frame = self.intern(frame);
        self.frame_lines.insert(text.into(), frame);
        frame
    }

    fn intern(&mut self, frame: ChainFrame) -> u32 {
        self.names_binaries |= !frame.binary.is_empty();
        self.frames.insert_full(frame).0 as u32
    }

    fn push_frame(&mut self, frame: u32, line: &Line<'_>) -> Result<(), Error> {
        if self.open.is_none() {
            // With `-F ip,sym` the header line is empty.
            self.open(&Header::default(), None);
        }
        self.chain.push(frame);
        if self.chain.len() > MAX_DEPTH {
            return Err(Error::too_deep(line.number));
        }
        Ok(())
    }

    /// Handles perf's other records, messages and source lines. Says whether the line was one.
    fn skip_non_sample(&mut self, line: &[u8]) -> bool {
        let text = line.trim_ascii();
        if let Some(at) = memmem::find(text, b"PERF_RECORD_") {
            if text[at..].starts_with(b"PERF_RECORD_LOST") {
                let count = tokens(&text[at..]).filter_map(|word| decimal(word.text)).last();
                self.lost += u128::from(count.unwrap_or(1));
            }
            self.close();
            return true;
        }
        let is_message = MESSAGES.iter().any(|start| text.starts_with(start.as_bytes()));
        if is_message && Header::parse(line).time.is_none() {
            if text.starts_with(b"Processed ") {
                let message = String::from_utf8_lossy(text);
                self.script
                    .warnings
                    .push(format!("perf says: {message} Record with a lower -F or a larger -m"));
            }
            return true;
        }
        let is_source = self.open.is_some() && line.starts_with(b"  ") && is_source_line(text);
        if is_source
            && text.ends_with(b" (inlined)")
            && let Some(last) = self.chain.pop()
        {
            let frame = ChainFrame { is_inlined: true, ..self.frames[last as usize].clone() };
            let frame = self.intern(frame);
            self.chain.push(frame);
        }
        is_source
    }

    fn open_sample(&mut self, line: &Line<'_>) -> Result<(), Error> {
        let header = Header::parse(line.text);
        if header.period > Some(MAX_WEIGHT) {
            return Err(Error::too_heavy(line.number));
        }
        self.has_full_header |= header.time.is_some() && !header.event.is_empty();
        let is_sample = header.is_certain() || header.frame.is_some();
        if !is_sample
            && self
                .open
                .as_ref()
                .is_some_and(|open| open.uncertain_header.is_none() && self.takes_frames())
        {
            // This is a stray line inside a call chain, and the chain continues after it.
            self.unreadable.note(line.number, line.text);
            return Ok(());
        }
        self.close();
        self.open(&header, (!is_sample).then(|| (line.number, line.text.to_vec())));
        Ok(())
    }

    fn open(&mut self, header: &Header<'_>, uncertain_header: Option<(u64, Vec<u8>)>) {
        let is_same = |thread: &Thread| {
            (thread.command.as_bytes(), thread.pid, thread.tid)
                == (header.command, header.pid, header.tid)
        };
        if !self.threads.get_index(self.last_thread as usize).is_some_and(is_same) {
            let command = String::from_utf8_lossy(header.command).into_owned();
            let thread = Thread { command, pid: header.pid, tid: header.tid, ..Thread::default() };
            self.last_thread = self.threads.insert_full(thread).0 as u32;
        }
        let is_same = |event: &Event| {
            let has_periods = event.unit != profile::Unit::Samples;
            (event.name.as_bytes(), has_periods) == (header.event, header.period.is_some())
        };
        if !self.events.get_index(self.last_event as usize).is_some_and(is_same) {
            let event = Event::new(&String::from_utf8_lossy(header.event), header.period.is_some());
            self.last_event = self.events.insert_full(event).0 as u32;
        }
        self.has_nanoseconds |= header.has_nanoseconds;
        let sample = NamedSample {
            stack: NodeId::ROOT,
            address: None,
            measure: self.last_event,
            thread: self.last_thread,
            time: header.time.unwrap_or(0),
            weight: header.period.unwrap_or(1),
            count: 1,
        };
        let own_frame = header.frame.and_then(|text| match self.frame_lines.get(text) {
            Some(&frame) => Some(frame),
            None => Some(self.remember(frame::parse(text)?, text, header.is_frame_aligned)),
        });
        self.open = Some(OpenSample { sample, own_frame, uncertain_header });
    }

    fn close(&mut self) {
        let Some(open) = self.open.take() else { return };
        if self.chain.is_empty() {
            if let Some((number, text)) = open.uncertain_header {
                return self.unreadable.note(number, &text);
            }
            self.chain.extend(open.own_frame);
        }
        self.chains.push(&self.chain);
        self.chain.clear();
        self.script.samples.push(open.sample);
    }

    /// The columns are so free that many a text has lines which would do for a sample or a frame.
    fn check_that_it_is_perfs(&mut self) -> Result<(), Error> {
        const FRAMING_LINES: u64 = 4;
        let is_tracepoint = |event: &Event| event.plain_name().contains(':');
        let strays = FRAMING_LINES + self.script.samples.len() as u64 / 4;
        if self.frames.is_empty() && self.events.iter().any(is_tracepoint) {
            let why = "its samples have no frames, so they are only counted; for their stacks, record with --call-graph dwarf";
            self.script.warnings.push(why.into());
        } else if self.frames.is_empty() {
            let why =
                "its samples have no frames; run `perf script` without -G, or add ip,sym,dso to -F";
            return Err(Error::Unusable(why.into()));
        } else if !self.has_full_header
            && (self.typical_frames <= 0 || self.unreadable.count() > strays)
        {
            return Err(Error::Foreign {
                what: "its lines are not laid out as those of `perf script`".into(),
            });
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<PerfScript, Error> {
        self.close();
        if self.script.samples.is_empty() {
            return Err(self.unreadable.into_error());
        }
        self.check_that_it_is_perfs()?;
        let (paths, leaves) = self.chains.finish();
        let mut script = NamedSamples { paths, ..self.script };
        script.samples.iter_mut().zip(leaves).for_each(|(sample, leaf)| sample.stack = leaf);
        script
            .warnings
            .extend(self.unreadable.warning().into_iter().chain(lost_warning(self.lost)));
        script.frames = NamedFrames::Chains(self.frames.into_iter().collect());
        script.threads = self.threads.into_iter().collect();
        script.measures = self.events.into_iter().collect();
        exported::restore(&mut script);
        Ok(PerfScript { samples: script, has_nanoseconds: self.has_nanoseconds })
    }
}

/// Whether `-F +srcline` prints this under a frame: `demo.ml:12`, `??:0` or `libc.so.6[27249]`.
fn is_source_line(text: &[u8]) -> bool {
    let text = text.strip_suffix(b" (inlined)").unwrap_or(text);
    let text =
        memmem::find(text, b" ABI:").map_or(text, |registers| text[..registers].trim_ascii_end());
    let line = text.rsplit(|&byte| byte == b':').next().filter(|line| line.len() < text.len());
    let is_position = line.is_some_and(|line| decimal(line).is_some() || line == b"?");
    let is_symbol = || tokens(text).count() == 1 && text.contains(&b'+');
    (is_position || text.ends_with(b"]") || is_symbol())
        && !tokens(text).any(|word| word.is_address())
}
