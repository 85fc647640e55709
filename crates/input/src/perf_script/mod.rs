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
mod exported;
mod frame;
mod header;
mod reader;

use std::io::Read;

pub(crate) use frame::symbol_text;
pub use reader::PerfScript;
use reader::Reader;

use crate::Error;
use crate::blocks::Blocks;
use crate::lines::{MAX_LINE, for_each_line_with};

/// Whether this can only be the first line of a sample.
pub(crate) fn starts_sample(line: &[u8]) -> bool {
    header::Header::parse(line).is_certain()
}

/// Reads a whole text.
pub(crate) fn read(source: impl Read + Send) -> Result<PerfScript, Error> {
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
