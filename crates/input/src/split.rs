//! Splitting a block of text into lines and looking up their ids, in parallel.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::blocks::Block;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A thread splits this many bytes at a time.
const PIECE: usize = 128 << 10;
/// The size of the cache that says where a line with a given id was last seen.
const CACHE_SLOTS: usize = 1 << 10;

/// Where a line's text is, and its id if it has one.
type Found = (Range<u32>, Option<u32>);

#[derive(Default)]
pub(crate) struct SplitBlock {
    pub(crate) block: Arc<Block>,
    /// The block's length up to and including its last newline.
    pub(crate) complete_length: usize,
    pub(crate) lines: Vec<Vec<Found>>,
}

impl SplitBlock {
    pub(crate) fn new(
        block: Arc<Block>,
        id_of: &(impl Fn(&[u8]) -> Option<u32> + Sync),
    ) -> SplitBlock {
        let bytes: &[u8] = &block;
        let line_start =
            |at: usize| memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |last| last + 1);
        let complete_length = line_start(bytes.len());
        // A piece has the lines that end in it.
        let split_piece = |piece: usize| {
            let (from, to) = (piece * PIECE, complete_length.min((piece + 1) * PIECE));
            memchr::memrchr(b'\n', &bytes[from..to]).map_or_else(Vec::new, |last| {
                split(&bytes[..=from + last], line_start(from), id_of)
            })
        };
        let lines = (0..complete_length.div_ceil(PIECE)).into_par_iter().map(split_piece).collect();
        SplitBlock { block, complete_length, lines }
    }
}

/// Finds the lines from `start` on. Most lines of a stack repeat an earlier stack's. So after a line
/// with an id, we copy the results that followed its last occurrence for as long as the bytes agree.
fn split(bytes: &[u8], mut start: usize, id_of: &impl Fn(&[u8]) -> Option<u32>) -> Vec<Found> {
    let mut lines: Vec<Found> = Vec::with_capacity(PIECE / 48);
    // For each line, this has the offset at which the next one starts.
    let mut ends: Vec<u32> = Vec::with_capacity(PIECE / 48);
    let mut last_seen = [None; CACHE_SLOTS];
    while let Some(length) = memchr::memchr(b'\n', &bytes[start..]) {
        let text = trimmed(bytes, start..start + length);
        let id = id_of(&bytes[text.clone()]);
        start += length + 1;
        let index = lines.len() as u32;
        lines.push((text.start as u32..text.end as u32, id));
        ends.push(start as u32);
        let Some(number) = id else { continue };
        let Some(earlier) = last_seen[number as usize % CACHE_SLOTS].replace(index) else {
            continue;
        };
        let earlier = earlier as usize;
        let source = ends[earlier];
        let shift = start as u32 - source;
        let match_end = source + common_length(&bytes[source as usize..], &bytes[start..]) as u32;
        // The copy may overlap its source, as it does for a recursive function's repeated frames.
        for at in earlier + 1.. {
            if ends[at] > match_end {
                break;
            }
            let (text, id) = lines[at].clone();
            if let Some(number) = id {
                last_seen[number as usize % CACHE_SLOTS] = Some(lines.len() as u32);
            }
            lines.push((text.start + shift..text.end + shift, id));
            ends.push(ends[at] + shift);
            start = (ends[at] + shift) as usize;
        }
    }
    lines
}

fn common_length(first: &[u8], second: &[u8]) -> usize {
    const STRIDE: usize = 32;
    let strides = first.as_chunks::<STRIDE>().0.iter().zip(second.as_chunks::<STRIDE>().0);
    let coarse = STRIDE * strides.take_while(|(a, b)| a == b).count();
    coarse + first[coarse..].iter().zip(&second[coarse..]).take_while(|(a, b)| a == b).count()
}

pub(crate) fn trimmed(bytes: &[u8], line: Range<usize>) -> Range<usize> {
    // Files that were joined with `cat` have a byte order mark on later lines too.
    let text = bytes[line.clone()].strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes[line.clone()]);
    let start = line.end - text.len();
    start..start + text.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_lines_are_found_as_a_plain_split_finds_them() {
        let long = "x".repeat(70);
        let words = ["a", "a\r", "\u{feff}a", "ab", "", "unknown", &long, &long[1..]];
        let id_of = |line: &[u8]| (line != b"unknown").then_some(512 * line.len() as u32);
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let kinds = random.usize(1..=words.len());
            let count = if seed % 8 == 0 { 60_000 } else { random.usize(..300) };
            let lines: Vec<&str> = (0..count).map(|_| words[random.usize(..kinds)]).collect();
            let text: String = lines.iter().flat_map(|line| [line, "\n"]).chain(["cut"]).collect();
            let split = SplitBlock::new(Arc::new(text.clone().into()), &id_of);
            let found = split.lines.iter().flatten();
            let found = found.map(|(at, id)| (&text[at.start as usize..at.end as usize], *id));
            let clean = lines.iter().map(|line| line.trim_matches(['\r', '\u{feff}']));
            assert!(found.eq(clean.map(|line| (line, id_of(line.as_bytes())))), "seed {seed}");
            assert_eq!(&text[split.complete_length..], "cut");
        }
    }
}
