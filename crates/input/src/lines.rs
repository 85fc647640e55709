//! Lines of bytes, however the file was saved.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::Error;
use crate::blocks::{Block, Blocks};

/// The longest line, in bytes.
pub(crate) const MAX_LINE: usize = 1 << 20;
/// Bytes to a piece of parallel work.
const PIECE: usize = 64 << 10;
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
    reader: impl Read + Send,
    max_line: usize,
    mut visit: impl FnMut(Line<'_>) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    for_each_line_with(
        Blocks::new(reader),
        max_line,
        &mut (),
        |()| |_: &[u8]| (),
        |(), line, ()| visit(line),
    )
}

/// The same, with what a look at the line gave. `looker` makes the function that looks at the
/// lines of one block, in parallel and while the block before it is visited.
pub(crate) fn for_each_line_with<S: Send, T: Send, L: Fn(&[u8]) -> T + Sync>(
    mut blocks: Blocks<impl Read + Send>,
    max_line: usize,
    state: &mut S,
    looker: impl Fn(&mut S) -> L,
    mut visit: impl FnMut(&mut S, Line<'_>, T) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    let too_long = |line: u64| {
        let what = format!("the line is longer than the limit of {} MiB", max_line >> 20);
        Err(Error::Limit { line, what })
    };
    let (mut current, mut number) = (Looked::default(), 0);
    loop {
        let look = looker(state);
        let Looked { block, whole, lines } = current;
        let rest = &block[whole..];
        let visit_all = || {
            for (range, seen) in lines.into_iter().flatten() {
                number += 1;
                if range.len() > max_line {
                    return too_long(number);
                }
                let text = &block[range.start as usize..range.end as usize];
                visit(state, Line { text, number, is_unterminated: false }, seen)?;
            }
            if rest.len() > max_line { too_long(number + 1) } else { Ok(()) }
        };
        let look_ahead = || blocks.next(rest).map(|next| next.map(|next| Looked::new(next, &look)));
        let (visited, next) = rayon::join(visit_all, look_ahead);
        visited?;
        match next? {
            Some(next) => current = next,
            None if rest.is_empty() => return Ok(()),
            None => {
                let text = &rest[trimmed(rest, 0..rest.len())];
                return visit(
                    state,
                    Line { text, number: number + 1, is_unterminated: true },
                    look(text),
                );
            }
        }
    }
}

/// A block, the length of its whole lines, and each of those with what a look at it gave.
struct Looked<T> {
    block: Arc<Block>,
    whole: usize,
    lines: Vec<Vec<(Range<u32>, T)>>,
}

impl<T> Default for Looked<T> {
    fn default() -> Self {
        Looked { block: Arc::default(), whole: 0, lines: Vec::new() }
    }
}

impl<T: Send> Looked<T> {
    fn new(block: Arc<Block>, look: &(impl Fn(&[u8]) -> T + Sync)) -> Looked<T> {
        let bytes: &[u8] = &block;
        let line_start =
            |at: usize| memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |last| last + 1);
        let whole = line_start(bytes.len());
        // A piece has the lines that end in it.
        let look_at = |piece: usize| {
            let (from, to) = (piece * PIECE, whole.min((piece + 1) * PIECE));
            let mut ends =
                memchr::memchr_iter(b'\n', &bytes[from..to]).map(|end| from + end).peekable();
            let mut start = ends.peek().map_or(0, |_| line_start(from));
            let mut lines = Vec::with_capacity(PIECE / 48);
            for end in ends {
                let range = trimmed(bytes, std::mem::replace(&mut start, end + 1)..end);
                lines.push((range.start as u32..range.end as u32, look(&bytes[range])));
            }
            lines
        };
        let lines = (0..whole.div_ceil(PIECE)).into_par_iter().map(look_at).collect();
        Looked { block, whole, lines }
    }
}

fn trimmed(bytes: &[u8], line: Range<usize>) -> Range<usize> {
    // Files that were joined with `cat` have a mark on later lines too.
    let text = bytes[line.clone()].strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes[line.clone()]);
    let start = line.end - text.len();
    start..start + text.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1)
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
