//! Lines of bytes, however the file was saved.

use std::io::{self, Read};

use crate::Error;

/// The longest line, in bytes.
pub(crate) const MAX_LINE: usize = 1 << 20;
/// Small enough to stay in the processor's cache.
const READ_SIZE: usize = 256 << 10;
pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) struct Line<'a> {
    /// Without the line ending.
    pub(crate) text: &'a [u8],
    /// From 1.
    pub(crate) number: u64,
    /// The input ended before the line did.
    pub(crate) is_unterminated: bool,
}

/// Calls `visit` on each line.
pub(crate) fn for_each_line(
    mut reader: impl Read,
    max_line: usize,
    mut visit: impl FnMut(Line<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut buffer = Vec::new();
    let (mut filled, mut number) = (0, 0);
    let mut emit = |text: &[u8], number: u64, is_unterminated: bool| {
        // Files that were joined with `cat` have a mark on later lines too.
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let end = text.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1);
        visit(Line { text: &text[..end], number, is_unterminated })
    };
    loop {
        buffer.resize(buffer.len().max(filled + READ_SIZE), 0);
        let read = match reader.read(&mut buffer[filled..filled + READ_SIZE]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        if read == 0 {
            return if filled > 0 { emit(&buffer[..filled], number + 1, true) } else { Ok(()) };
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &buffer[filled..filled + read]).map(|at| filled + at)
        {
            if end - start > max_line {
                break;
            }
            number += 1;
            emit(&buffer[start..end], number, false)?;
            start = end + 1;
        }
        if start > 0 {
            buffer.copy_within(start..filled + read, 0);
        }
        filled = filled + read - start;
        if filled > max_line {
            let what = format!("the line is longer than the limit of {} MiB", max_line >> 20);
            return Err(Error::Limit { line: number + 1, what });
        }
    }
}

/// The lines that a reader could make nothing of.
#[derive(Debug, Default)]
pub(crate) struct Unreadable {
    count: u64,
    first: Option<(u64, String)>,
}

impl Unreadable {
    /// A file whose first this many lines all mean nothing is of another kind.
    const PATIENCE: u64 = 1000;

    pub(crate) fn note(&mut self, number: u64, text: &[u8]) {
        self.count += 1;
        if self.first.as_ref().is_none_or(|&(first, _)| number < first) {
            let excerpt = String::from_utf8_lossy(text.trim_ascii()).chars().take(60).collect();
            self.first = Some((number, excerpt));
        }
    }

    pub(crate) fn is_hopeless(&self) -> bool {
        self.count >= Unreadable::PATIENCE
    }

    /// The error for an input that gave no sample at all.
    pub(crate) fn into_error(self) -> Error {
        self.first.map_or(Error::Empty, |(number, text)| Error::Foreign {
            what: format!("line {number} is not a sample ({text:?}), nor is any other"),
        })
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let (number, text) = self.first.as_ref()?;
        let lines = if self.count == 1 { "line" } else { "lines" };
        Some(format!(
            "skipped {} unreadable {lines}; the first is line {number}: {text:?}",
            self.count
        ))
    }
}
