//! Lines of bytes, however the file was saved.

use std::io::Read;

use rayon::prelude::*;

use crate::Error;
use crate::blocks::Blocks;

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
    mut visit: impl FnMut(Line<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    for_each_line_with(
        Blocks::new(reader),
        max_line,
        &mut (),
        |(), _| (),
        |(), line, ()| visit(line),
    )
}

/// The same, with what `look` made of the line. That runs in parallel, while the next block is
/// read, and sees the state as it was before the line's block.
pub(crate) fn for_each_line_with<S: Sync, T: Send>(
    mut blocks: Blocks<impl Read + Send>,
    max_line: usize,
    state: &mut S,
    look: impl Fn(&S, &[u8]) -> T + Sync,
    mut visit: impl FnMut(&mut S, Line<'_>, T) -> Result<(), Error>,
) -> Result<(), Error> {
    let too_long = |line: u64| {
        let what = format!("the line is longer than the limit of {} MiB", max_line >> 20);
        Err(Error::Limit { line, what })
    };
    let (mut next, mut number) = (blocks.next(&[])?, 0);
    while let Some(block) = next {
        let (whole, rest) =
            block.split_at(memchr::memrchr(b'\n', &block).map_or(0, |last| last + 1));
        let shared = &*state;
        let look_at = |piece| lines_of(piece).map(|text| (text, look(shared, text))).collect();
        let look_at_all =
            || pieces(whole).into_par_iter().map(look_at).collect::<Vec<Vec<(&[u8], T)>>>();
        let (read, looked) = rayon::join(|| blocks.next(rest), look_at_all);
        for (text, seen) in looked.into_iter().flatten() {
            number += 1;
            if text.len() > max_line {
                return too_long(number);
            }
            visit(state, Line { text, number, is_unterminated: false }, seen)?;
        }
        next = read?;
        if rest.len() > max_line {
            return too_long(number + 1);
        } else if next.is_none() && !rest.is_empty() {
            let (text, number) = (trimmed(rest), number + 1);
            let seen = look(state, text);
            visit(state, Line { text, number, is_unterminated: true }, seen)?;
        }
    }
    Ok(())
}

/// Cuts whole lines into runs of whole lines.
fn pieces(mut lines: &[u8]) -> Vec<&[u8]> {
    std::iter::from_fn(|| {
        let least = PIECE.min(lines.len().checked_sub(1)?);
        lines.split_off(..=least + memchr::memchr(b'\n', &lines[least..])?)
    })
    .collect()
}

fn lines_of(piece: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', piece)
        .map(move |end| trimmed(&piece[std::mem::replace(&mut start, end + 1)..end]))
}

fn trimmed(line: &[u8]) -> &[u8] {
    // Files that were joined with `cat` have a mark on later lines too.
    let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    &text[..text.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1)]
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
