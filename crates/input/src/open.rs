//! Opening an input and recognising its format.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use events::{NamedSamples, NamedSource, Source};

use crate::Error;
use crate::blocks::Stream;
use crate::perf_data::{self, PerfData};
use crate::perf_script::{self, PerfScript};
use crate::split::BYTE_ORDER_MARK;
use crate::wrapping::Wrapping;
use crate::{folded, legacy_pprof, opreport};

/// This many first bytes are enough to recognise any format.
const HEAD_BYTES: u64 = 64 << 10;
const LINES_TO_RECOGNISE_BY: usize = 60;
/// A file can be compressed, in another encoding and have other line endings. We allow one layer more.
const MAX_WRAPPINGS: usize = 4;

/// Bytes to read a profile from.
pub struct Unread {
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
    /// The output of `opreport`, or folded stacks.
    Named(NamedSamples),
    /// A saved profile, or another tool's pprof file, decompressed. The `saved` crate reads it.
    Pprof(Box<dyn Read + Send>),
}

impl Input {
    /// Its events; `None` for a pprof file, which holds a finished profile.
    pub fn into_source(self) -> Option<Box<dyn Source>> {
        match self {
            Input::PerfData(data) => Some(data),
            Input::PerfScript(script) => Some(Box::new(NamedSource::from(script.samples))),
            Input::Named(samples) => Some(Box::new(NamedSource::from(samples))),
            Input::Pprof(_) => None,
        }
    }
}

impl Unread {
    /// The file at `path`.
    pub fn open(path: &Path) -> Result<Unread, Error> {
        Unread::from_file(File::open(path)?)
    }

    /// An open file, which may be a pipe.
    pub fn from_file(mut file: File) -> Result<Unread, Error> {
        let is_seekable = file.metadata()?.is_file() && file.stream_position()? == 0;
        let seekable = is_seekable.then(|| file.try_clone()).transpose()?;
        Ok(Unread { stream: Box::new(file), file: seekable })
    }

    /// Any stream.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Unread {
        Unread { stream: Box::new(reader), file: None }
    }

    /// Recognises the format and starts reading.
    pub fn read(mut self) -> Result<Input, Error> {
        let mut wrappings = 0;
        let head = loop {
            let mut head = Vec::new();
            self.stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
            self.stream = Box::new(Cursor::new(head.clone()).chain(self.stream));
            match Wrapping::of(&head) {
                Some(wrapping) if wrappings < MAX_WRAPPINGS => {
                    self = Unread { stream: wrapping.remove(self.stream)?, file: None }
                }
                _ => break head,
            }
            wrappings += 1;
        };
        let mut stream = self.stream;
        legacy_pprof::refuse(&head)?;
        if saved::recognise(&head) {
            return Ok(Input::Pprof(stream));
        } else if !perf_data::recognise(&head)? {
            return read_text(&head, stream);
        }
        let is_pipe_mode = perf_data::is_pipe_mode(&head);
        let data = match self.file {
            _ if is_pipe_mode => PerfData::from_pipe(stream)?,
            Some(file) => PerfData::from_file(file, true)?,
            // The build ids, which we need first, are at the end.
            None => {
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut stream, &mut spool)?;
                PerfData::from_file(spool, false)?
            }
        };
        Ok(Input::PerfData(Box::new(data)))
    }
}

fn read_text(head: &[u8], stream: Stream) -> Result<Input, Error> {
    const ELF_CORE: u8 = 4;
    let foreign = |what: &str| Err(Error::Foreign { what: format!("it is {what}") });
    if head.starts_with(b"\x7fELF") && head.get(16) == Some(&ELF_CORE) {
        return foreign("a core file, not a recording (`ocaml-callgraph heap --core` reads those)");
    } else if head.starts_with(b"\x7fELF") {
        return foreign("a program, not a recording (`ocaml-callgraph inspect` reads programs)");
    } else if head.iter().take(1024).any(|&byte| byte == 0) {
        return foreign("binary data in no format that we know");
    }
    let lines = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).split(|&byte| byte == b'\n');
    let lines = lines
        .map(<[u8]>::trim_ascii_end)
        .filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    let lines: Vec<&[u8]> = lines.take(LINES_TO_RECOGNISE_BY).collect();
    let is_xml = |line: &&[u8]| {
        [&b"<?xml"[..], b"<profile"].iter().any(|start| line.trim_ascii().starts_with(start))
    };
    if lines.iter().take(10).any(is_xml) {
        opreport::read_xml(stream).map(Input::Named)
    } else if opreport::recognise(&lines) {
        opreport::read_text(stream).map(Input::Named)
    } else if folded::recognise(&lines) {
        folded::read(stream).map(Input::Named)
    } else {
        perf_script::read(stream).map(Input::PerfScript)
    }
}
