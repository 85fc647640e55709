//! A sample's first line: `[COMMAND] [PID/TID] [[CPU]] [TIME:] [PERIOD] [EVENT:] [REST]`.
//!
//! Any column can be absent and a command can hold spaces and digits, so we start from the time
//! or the event, and where that leaves doubt, go by the widths that perf gives its columns.

use crate::limits::is_too_heavy;
use crate::tokens::{Token, decimal, hexadecimal, tokens};

/// The widths of the columns for the period and the thread id, each with the blank before it.
const PERIOD_WIDTH: usize = 11;
const ID_WIDTH: usize = 6;
/// A command has at most 15 bytes, so no real header has more words before its event.
const MAX_WORDS: usize = 16;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Header<'a> {
    pub(super) command: &'a [u8],
    pub(super) pid: Option<u32>,
    pub(super) tid: Option<u32>,
    pub(super) time: Option<u64>,
    pub(super) has_nanoseconds: bool,
    pub(super) period: Option<u64>,
    pub(super) event: &'a [u8],
    /// The frame at the end of the line, if there is one.
    pub(super) frame: Option<&'a [u8]>,
    /// That frame's address has the blanks before it that perf's have.
    pub(super) is_frame_aligned: bool,
}

impl<'a> Header<'a> {
    /// Any line gives a header; [`Header::is_certain`] says whether to believe it.
    pub(super) fn parse(line: &'a [u8]) -> Header<'a> {
        let mut header = Header::default();
        let mut words = [Token { text: &[], start: 0, width: 0 }; MAX_WORDS];
        let count = words.iter_mut().zip(tokens(line)).map(|(slot, word)| *slot = word).count();
        let words = &words[..count];
        let is_event = |word: &Token<'_>| word.text.len() > 1 && word.text.ends_with(b":");
        let time =
            words.iter().enumerate().find_map(|(at, word)| Some((at, parse_time(word.text)?)));
        let (mut left, used) = if let Some((at, (time, has_nanoseconds))) = time {
            (header.time, header.has_nanoseconds) = (Some(time), has_nanoseconds);
            let mut used = at + 1;
            // An address can be all digits too.
            let is_period =
                |word: &&Token<'_>| !word.is_address() || words.get(at + 2).is_some_and(is_event);
            header.period =
                words.get(used).filter(is_period).and_then(|word| parse_period(word.text));
            used += usize::from(header.period.is_some());
            if let Some(event) = words.get(used).filter(|word| is_event(word)) {
                header.event = &event.text[..event.text.len() - 1];
                used += 1;
            }
            (&words[..at], used)
        } else {
            // A command is right-aligned in 16 columns too, and may be called `dd`.
            let is_address = |at: usize| words[at].is_address() && (at > 0 || words[at].width > 16);
            let end = (0..count).find(|&at| is_address(at)).unwrap_or(count);
            // A first word that ends in a colon may be part of a command, as in `tmux: server`.
            let is_last = |at: usize| {
                words
                    .get(at + 1)
                    .is_none_or(|next| at > 0 || next.is_address() || next.text.contains(&b'='))
            };
            let event = (0..end).find(|&at| is_event(&words[at]) && is_last(at));
            header.event = event.map_or(&[], |at| &words[at].text[..words[at].text.len() - 1]);
            let mut left = &words[..event.unwrap_or(end)];
            if let [before @ .., last] = left
                && (last.width >= PERIOD_WIDTH - usize::from(before.is_empty()) && last.width < 16
                    || before.last().is_some_and(|word| {
                        is_cpu(word.text) || parse_ids(word.text).is_some_and(|ids| ids.0.is_some())
                    }))
                && let Some(period) = parse_period(last.text)
            {
                (header.period, left) = (Some(period), before);
            }
            (left, event.map_or(end, |at| at + 1))
        };
        header.read_thread(line, &mut left);
        header.frame = final_frame(&line[words[..used].last().map_or(0, |word| word.end())..]);
        let before_frame = header.frame.and_then(|frame| memchr::memmem::rfind(line, frame));
        header.is_frame_aligned = before_frame.is_some_and(|at| line[..at].ends_with(b" "));
        header
    }

    fn read_thread(&mut self, line: &'a [u8], left: &mut &[Token<'a>]) {
        // `-F +misc` and `+tod` put their columns before the time.
        while let [before @ .., last] = *left
            && before.len() > 1
            && is_extra_column(last.text)
        {
            *left = before;
        }
        let has_cpu = left.last().is_some_and(|word| is_cpu(word.text));
        *left = &left[..left.len() - usize::from(has_cpu)];
        if let [before @ .., last] = *left
            && let Some((pid, tid)) = parse_ids(last.text)
        {
            // The `2` of `pool 2` is too narrow for an id, unless the blanks have been squeezed.
            // A time of 10,000 seconds or more fills its column, so a line that ends with one has no
            // double blanks even if it was not squeezed.
            let is_full = self.period.is_none()
                && self.event.is_empty()
                && self.time >= Some(10_000 * 1_000_000_000);
            let is_padded = is_full || line.windows(2).any(|pair| pair == b"  ");
            if last.width >= ID_WIDTH - 1 || pid.is_some() || before.is_empty() || !is_padded {
                (self.pid, self.tid, *left) = (pid, Some(tid), before);
            }
        }
        if let (Some(first), Some(last)) = (left.first(), left.last()) {
            self.command = &line[first.start..last.end()];
        }
    }

    /// Whether no other kind of line looks like this.
    pub(super) fn is_certain(&self) -> bool {
        self.time.is_some() || (self.tid.is_some() && !self.event.is_empty())
    }
}

/// One that is too large to hold is given as the largest, for the reader to refuse.
fn parse_period(word: &[u8]) -> Option<u64> {
    decimal(word).or_else(|| is_too_heavy(word).then_some(u64::MAX))
}

/// Reads a time such as `556.886931:` as nanoseconds, and says whether it had all nine decimals.
fn parse_time(word: &[u8]) -> Option<(u64, bool)> {
    let word = word.strip_suffix(b":")?;
    let (seconds, fraction) = word.split_at(word.iter().position(|&byte| byte == b'.')?);
    let digits =
        u32::try_from(fraction.len() - 1).ok().filter(|digits| (3..=9).contains(digits))?;
    let fraction = decimal(&fraction[1..])? * 10_u64.pow(9 - digits);
    Some((decimal(seconds)?.checked_mul(1_000_000_000)?.checked_add(fraction)?, digits == 9))
}

/// Reads `TID` or `PID/TID`. perf prints -1 for a thread that has gone.
fn parse_ids(word: &[u8]) -> Option<(Option<u32>, u32)> {
    let id =
        |text: &[u8]| if text == b"-1" { Some(u32::MAX) } else { decimal(text)?.try_into().ok() };
    match word.iter().position(|&byte| byte == b'/') {
        Some(slash) => Some((Some(id(&word[..slash])?), id(&word[slash + 1..])?)),
        None => Some((None, id(word)?)),
    }
}

fn is_cpu(word: &[u8]) -> bool {
    matches!(word, [b'[', number @ .., b']'] if decimal(number.strip_prefix(b"-").unwrap_or(number)).is_some())
}

fn is_extra_column(word: &[u8]) -> bool {
    let is_mode = word.len() <= 2 && word.iter().all(|byte| b"KUHGg".contains(byte));
    is_mode
        || matches!(
            word,
            [_, _, _, _, b'-', _, _, b'-', _, _] | [_, _, b':', _, _, b':', _, _, b'.', ..]
        )
}

/// Finds the frame at the end of a header. A tracepoint's arguments or a data address may precede it.
fn final_frame(rest: &[u8]) -> Option<&[u8]> {
    let rest = memchr::memmem::find(rest, b" ABI:").map_or(rest, |registers| &rest[..registers]);
    let squeezed = || {
        let is_whole = rest.trim_ascii_end().ends_with(b")");
        tokens(rest).next().filter(|first| is_whole && hexadecimal(first.text).is_some())
    };
    let address = tokens(rest).filter(|word| word.is_address()).last().or_else(squeezed)?;
    Some(&rest[address.start..])
}
