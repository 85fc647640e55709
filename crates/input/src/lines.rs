//! Reading an input line by line, whatever its line endings.

use std::io::Read;

use crate::Error;
use crate::blocks::Blocks;
use crate::split::{SplitBlock, trimmed};

/// The longest line, in bytes.
pub(crate) const MAX_LINE: usize = 1 << 20;

pub(crate) struct Line<'a> {
    /// The line without its ending.
    pub(crate) text: &'a [u8],
    /// The first line has the number 1.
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
        |()| (|_: &[u8]| None, || ()),
        |(), line, _| visit(line),
    )
}

/// Calls `visit` on each line, with the line's id if it has one.
///
/// While one block of lines is visited, other threads run the two functions that `parallel_work`
/// gives. The first looks up the ids of the next block's lines, and the second may do anything.
pub(crate) fn for_each_line_with<
    S: Send,
    L: Fn(&[u8]) -> Option<u32> + Sync,
    C: FnOnce() + Send,
>(
    mut blocks: Blocks<impl Read + Send>,
    max_line: usize,
    state: &mut S,
    parallel_work: impl Fn(&mut S) -> (L, C),
    mut visit: impl FnMut(&mut S, Line<'_>, Option<u32>) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    let too_long = |line: u64| {
        let what = format!("the line is longer than the limit of {} MiB", max_line >> 20);
        Err(Error::Limit { line, what })
    };
    let (mut current, mut number) = (SplitBlock::default(), 0);
    loop {
        let (id_of, task) = parallel_work(state);
        let SplitBlock { block, complete_length, lines } = current;
        let rest = &block[complete_length..];
        let visit_all = || {
            let (bytes, mut last) = (&block[..], number);
            for piece in &lines {
                for (range, id) in piece {
                    last += 1;
                    if range.len() > max_line {
                        return too_long(last);
                    }
                    let text = &bytes[range.start as usize..range.end as usize];
                    visit(state, Line { text, number: last, is_unterminated: false }, *id)?;
                }
            }
            number = last;
            if rest.len() > max_line { too_long(number + 1) } else { Ok(()) }
        };
        let split_next =
            || blocks.next(rest).map(|next| next.map(|next| SplitBlock::new(next, &id_of)));
        let (visited, ((), next)) = rayon::join(visit_all, || rayon::join(task, split_next));
        visited?;
        match next? {
            Some(next) => current = next,
            None if rest.is_empty() => return Ok(()),
            None => {
                let text = &rest[trimmed(rest, 0..rest.len())];
                return visit(
                    state,
                    Line { text, number: number + 1, is_unterminated: true },
                    id_of(text),
                );
            }
        }
    }
}

/// Counts the lines that a reader could not parse, and keeps the first for a message.
#[derive(Debug, Default)]
pub(crate) struct Unreadable {
    count: u64,
    first: Option<(u64, String)>,
}

impl Unreadable {
    /// After this many unreadable lines and no sample, the input is taken to be in another format.
    const LIMIT: u64 = 1000;

    pub(crate) fn note(&mut self, number: u64, text: &[u8]) {
        self.count += 1;
        if self.first.as_ref().is_none_or(|&(first, _)| number < first) {
            let excerpt = String::from_utf8_lossy(text.trim_ascii()).chars().take(60).collect();
            self.first = Some((number, excerpt));
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn is_at_limit(&self) -> bool {
        self.count >= Unreadable::LIMIT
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
