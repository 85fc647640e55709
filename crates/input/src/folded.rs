//! Folded stacks: `outermost;...;innermost WEIGHT`, as we and the FlameGraph tools write them.

use std::io::Read;

use binary::SymbolName;
use events::{FinalFrame, NamedFrames, NamedSample, NamedSamples};
use indexmap::IndexSet;
use profile::{Event, MILLION, NodeId, Thread, Tree, Unit};
use rustc_hash::FxBuildHasher;

use crate::Error;
use crate::limits::{MAX_DEPTH, MAX_WEIGHT};
use crate::lines::{Unreadable, for_each_line};
use crate::perf_script::{starts_sample, symbol_text};

/// A line holds a whole stack, so it may be far longer than other formats' lines.
const MAX_LINE: usize = 64 << 20;
/// A title, a code fence and a total can outnumber the stacks of a short text.
const FRAMING_LINES: usize = 4;

/// A weight up to the limit is exact as a float.
fn split_weight(line: &[u8]) -> Option<(&[u8], f64)> {
    let (stack, weight) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)?);
    let weight = Some(&weight[1..]).filter(|weight| matches!(weight, [b'0'..=b'9' | b'.', ..]))?;
    Some((stack.trim_ascii(), str::from_utf8(weight).ok()?.parse().ok()?))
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

/// Reads a whole text.
pub(crate) fn read(source: impl Read + Send) -> Result<NamedSamples, Error> {
    let (mut stacks, mut lines) = (Tree::default(), Vec::new());
    let mut frames: IndexSet<Box<[u8]>, FxBuildHasher> = IndexSet::default();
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
        if weight > MAX_WEIGHT as f64 {
            return Err(Error::too_heavy(line.number));
        } else if memchr::memchr_iter(b';', stack).count() >= MAX_DEPTH {
            return Err(Error::too_deep(line.number));
        }
        is_differential &= split_weight(stack).is_some();
        let mut intern = |frame: &[u8]| {
            frames.get_index_of(frame).unwrap_or_else(|| frames.insert_full(frame.into()).0) as u32
        };
        let node = stacks.extend(
            NodeId::ROOT,
            stack.split(|&byte| byte == b';').map(|frame| intern(frame.trim_ascii())),
        );
        lines.push((node, weight));
        Ok(())
    })?;
    if lines.is_empty() {
        return Err(unreadable.into_error());
    }
    if is_differential {
        return Err(Error::Unusable(
            "its lines have two weights each; give one of the two profiles that it compares, or if the first \
             number is part of a name, join it to that name with `_`".into(),
        ));
    }
    let frames: Vec<String> = frames.iter().map(|frame| symbol_text(frame)).collect();
    let warnings = unreadable.warning().into_iter().collect();
    Ok(NamedSamples { warnings, ..to_samples(&frames, &stacks, &lines) })
}

/// Takes off the suffixes that say what kind of frame it is.
pub(crate) fn parse_frame(frame: &str) -> FinalFrame {
    let mut name = frame;
    while let Some(shorter) = ["_[k]", "_[i]", profile::ESTIMATE_SUFFIX, "_[j]"]
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
    {
        name = shorter;
    }
    let has = |suffix: &str| frame[name.len()..].contains(suffix);
    FinalFrame {
        name: name.into(),
        is_kernel: has("[k]"),
        is_inlined: has("[i]"),
        is_estimated: has("[e]"),
    }
}

/// Most tools start each stack with the thread's name, which is then no frame.
fn to_samples(texts: &[String], stacks: &Tree<u32>, lines: &[(NodeId, f64)]) -> NamedSamples {
    let frames: Vec<FinalFrame> = texts.iter().map(|text| parse_frame(text)).collect();
    let is_outermost = |node: NodeId| stacks.parent(node) == NodeId::ROOT;
    let is_function = |node: NodeId| {
        let name = &frames[stacks.label(node) as usize].name;
        name.starts_with(['[', '_'])
            || name.starts_with("caml")
            || name == "main"
            || SymbolName::parse(name).is_some()
    };
    let has_commands = !lines.iter().any(|&(stack, _)| is_outermost(stack))
        && !stacks.nodes().any(|node| is_outermost(node) && is_function(node));
    let mut threads = vec![Thread::default()];
    let mut paths = Tree::default();
    // For each node of `stacks`, this has its node in `paths` and its thread.
    let mut moved = vec![(NodeId::ROOT, 0); stacks.node_count()];
    for node in stacks.nodes() {
        let (label, (parent, thread)) = (stacks.label(node), moved[stacks.parent(node).index()]);
        moved[node.index()] = if has_commands && is_outermost(node) {
            threads.push(Thread { command: texts[label as usize].clone(), ..Thread::default() });
            (NodeId::ROOT, threads.len() as u32 - 1)
        } else {
            (paths.child(parent, label), thread)
        };
    }
    let has_fractions = lines.iter().any(|(_, weight)| weight.fract() > 0.0);
    let (unit, scale) =
        if has_fractions { (Unit::Millionths, MILLION) } else { (Unit::Unknown, 1) };
    let sample = |&(node, weight): &(NodeId, f64)| {
        let (stack, thread) = moved[node.index()];
        let (weight, count) =
            ((weight * scale as f64).round().max(1.0) as u64, weight.ceil() as u64);
        NamedSample { stack, address: None, measure: 0, thread, time: 0, weight, count }
    };
    let samples = lines.iter().filter(|&&(_, weight)| weight > 0.0).map(sample).collect();
    let (measures, frames) =
        (vec![Event { name: String::new(), unit }], NamedFrames::Final(frames));
    NamedSamples { measures, threads, frames, paths, samples, warnings: Vec::new() }
}
