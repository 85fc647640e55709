//! Folded stacks: `outermost;...;innermost WEIGHT`, as we and the FlameGraph tools write them.

use std::io::Read;

use profile::{NodeId, Tree};

use crate::lines::{Unreadable, for_each_line};
use crate::perf_script::{starts_sample, symbol_text};
use crate::tokens::decimal;
use crate::{Error, FxIndexSet, MAX_DEPTH, MAX_WEIGHT};

/// A line holds a whole stack, so it may be far longer than other formats' lines.
const MAX_LINE: usize = 64 << 20;
/// A title, a code fence and a total can outnumber the stacks of a short text.
const FRAMING_LINES: usize = 4;

/// Weighted stacks.
#[derive(Debug, Default)]
pub struct Folded {
    /// The distinct frames, with any suffixes such as `_[k]`.
    pub frames: Vec<String>,
    /// Paths of indices into `frames`.
    pub stacks: Tree<u32>,
    /// Each line's stack and weight.
    pub lines: Vec<(NodeId, u64)>,
    /// What the user should know of the text.
    pub warnings: Vec<String>,
}

fn split_weight(line: &[u8]) -> Option<(&[u8], u64)> {
    let (stack, weight) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)?);
    let weight = &weight[1..];
    // Some tools write `12.0`.
    let zeros = weight
        .iter()
        .position(|&byte| byte == b'.')
        .filter(|&dot| decimal(&weight[dot + 1..]) == Some(0));
    Some((
        stack.trim_ascii(),
        decimal(&weight[..zeros.unwrap_or(weight.len())]).filter(|&weight| weight <= MAX_WEIGHT)?,
    ))
}

/// Whether these first lines are folded stacks. The last may be cut.
pub(crate) fn recognise(lines: &[&[u8]]) -> bool {
    let is_stack = |line: &[u8]| {
        split_weight(line.trim_ascii())
            .is_some_and(|(stack, _)| stack.contains(&b';') || !stack.contains(&b' '))
    };
    let is_long_stack =
        |line: &[u8]| line.len() > 4096 && line.iter().filter(|&&byte| byte == b';').count() > 10;
    let stacks = lines.iter().filter(|line| is_stack(line) || is_long_stack(line)).count();
    let is_short_and_framed = lines.len() - stacks <= FRAMING_LINES
        && lines.iter().any(|line| is_stack(line) && line.contains(&b';'))
        && !lines.iter().any(|line| starts_sample(line));
    (stacks * 3 >= lines.len() * 2 || is_short_and_framed)
        && stacks > 0
        && !lines.iter().any(|line| line.starts_with(b"\t") && !is_stack(line))
}

impl Folded {
    /// Reads a whole text.
    pub fn read(source: impl Read + Send) -> Result<Folded, Error> {
        let mut folded = Folded::default();
        let mut frames: FxIndexSet<Box<[u8]>> = FxIndexSet::default();
        let mut unreadable = Unreadable::default();
        let mut is_differential = true;
        for_each_line(source, MAX_LINE, |line| {
            let text = line.text.trim_ascii();
            if text.is_empty() || text.starts_with(b"# ") {
                return Ok(());
            }
            let Some((stack, weight)) = split_weight(text) else {
                unreadable.note(line.number, text);
                return Ok(());
            };
            if memchr::memchr_iter(b';', stack).count() >= MAX_DEPTH {
                return Err(Error::too_deep(line.number));
            }
            is_differential &= split_weight(stack).is_some();
            let mut intern = |frame: &[u8]| {
                frames.get_index_of(frame).unwrap_or_else(|| frames.insert_full(frame.into()).0)
                    as u32
            };
            let node = folded.stacks.extend(
                NodeId::ROOT,
                stack.split(|&byte| byte == b';').map(|frame| intern(frame.trim_ascii())),
            );
            folded.lines.push((node, weight));
            Ok(())
        })?;
        if folded.lines.is_empty() {
            return Err(unreadable.into_error());
        }
        if is_differential {
            return Err(Error::Unusable(
                "its lines have two weights each; give one of the two profiles that it compares"
                    .into(),
            ));
        }
        folded.frames = frames.iter().map(|frame| symbol_text(frame)).collect();
        folded.warnings.extend(unreadable.warning());
        Ok(folded)
    }
}
