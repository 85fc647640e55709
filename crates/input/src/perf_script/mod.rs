//! The text that `perf script` prints, of any version and with any choice of fields.
//!
//! A sample is a header line, with either its one frame at the end or a call chain below:
//!
//! ```text
//! demo  5740   556.886931:     500000 cpu-clock:ppp:
//!            3ffe3 Demo.spin_223+0x93 (/srv/demo/demo)
//!            401c2 Demo.main_336+0x12 (/srv/demo/demo)
//!
//! ```

mod chains;
mod frame;
mod header;
mod reader;

use std::io::Read;

pub use frame::Frame;
pub(crate) use frame::symbol_text;
use profile::{Event, NodeId, Thread, Tree};
use reader::Reader;

use crate::Error;
use crate::blocks::Blocks;
use crate::lines::{MAX_LINE, for_each_line_with};

/// The samples of a text, with each distinct frame and stack stored once.
#[derive(Debug, Default)]
pub struct PerfScript {
    /// The distinct frames.
    pub frames: Vec<Frame>,
    /// Paths of indices into `frames`, outermost first.
    pub stacks: Tree<u32>,
    /// The distinct events, in the order of their first samples.
    pub events: Vec<Event>,
    /// The distinct threads.
    pub threads: Vec<Thread>,
    /// In the order of the text.
    pub samples: Vec<Sample>,
    /// Whether times are given to the nanosecond (`--ns`) and not the microsecond.
    pub has_nanoseconds: bool,
    /// What the user should know of the text.
    pub warnings: Vec<String>,
}

/// A sample of the text.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Its innermost frame; the root if perf printed none.
    pub stack: NodeId,
    /// An index into `events`.
    pub event: u32,
    /// An index into `threads`.
    pub thread: u32,
    /// Nanoseconds; 0 if not printed.
    pub time: u64,
    /// How many events it stands for; 1 if not printed.
    pub period: u64,
}

/// Whether this can only be the first line of a sample.
pub(crate) fn starts_sample(line: &[u8]) -> bool {
    header::Header::parse(line).is_certain()
}

impl PerfScript {
    /// Reads a whole text.
    pub fn read(source: impl Read + Send) -> Result<PerfScript, Error> {
        let mut reader = Reader::default();
        for_each_line_with(
            Blocks::new(source),
            MAX_LINE,
            &mut reader,
            Reader::parallel_work,
            Reader::accept,
        )?;
        reader.finish()
    }
}

pub(crate) fn lost_warning(lost: u128) -> Option<String> {
    (lost > 0).then(|| {
        format!(
            "perf lost {lost} samples, which the shares do not cover; \
             give perf a larger -m, a smaller copy (`--call-graph dwarf,2048`) or a lower rate, or use `ocaml-callgraph record`"
        )
    })
}
