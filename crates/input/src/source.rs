//! Opening an input and recognising its format.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use crate::Error;
use crate::perf_data::{self, PerfData};
use crate::perf_script::PerfScript;

pub(crate) type Stream = Box<dyn Read + Send>;

/// Enough to recognise any format.
const HEAD_BYTES: u64 = 64 << 10;

/// Bytes to read a profile from.
pub struct Source {
    stream: Stream,
    /// The same bytes, if they can be read out of order.
    file: Option<File>,
}

/// An input whose format is known.
pub enum Input {
    /// A recording, of which only the header has been read.
    PerfData(Box<PerfData>),
    /// The output of `perf script`.
    PerfScript(PerfScript),
}

impl Source {
    /// The file at `path`.
    pub fn open(path: &Path) -> Result<Source, Error> {
        Source::from_file(File::open(path)?)
    }

    /// An open file, which may be a pipe.
    pub fn from_file(mut file: File) -> Result<Source, Error> {
        let is_seekable = file.metadata()?.is_file() && file.stream_position()? == 0;
        let seekable = is_seekable.then(|| file.try_clone()).transpose()?;
        Ok(Source { stream: Box::new(file), file: seekable })
    }

    /// Any stream.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Source {
        Source { stream: Box::new(reader), file: None }
    }

    /// Recognises the format and starts reading.
    pub fn read(mut self) -> Result<Input, Error> {
        let mut head = Vec::new();
        self.stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let is_perf_data = perf_data::recognise(&head)?;
        if !is_perf_data && let Some(what) = foreign_format(&head) {
            return Err(Error::Foreign { what: format!("it is {what}") });
        }
        let is_pipe_mode = perf_data::is_pipe_mode(&head);
        let mut stream: Stream = Box::new(Cursor::new(head).chain(self.stream));
        if !is_perf_data {
            return PerfScript::read(stream).map(Input::PerfScript);
        }
        let data = match self.file {
            _ if is_pipe_mode => PerfData::from_pipe(stream)?,
            Some(file) => PerfData::from_file(file)?,
            // The build ids, which we need first, are at the end.
            None => {
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut stream, &mut spool)?;
                PerfData::from_file(spool)?
            }
        };
        Ok(Input::PerfData(Box::new(data)))
    }
}

/// Files that people pass by mistake.
fn foreign_format(head: &[u8]) -> Option<&'static str> {
    if head.starts_with(b"\x7fELF") {
        Some("a program, not a recording (`ocaml-callgraph inspect` reads programs)")
    } else if head.iter().take(1024).any(|&byte| byte == 0) {
        Some("binary data in no format that we know")
    } else {
        None
    }
}
