//! Who holds each block: its path from the nearest root, and whether other roots reach it too.
//!
//! The search is breadth first. Dominators alone would say nothing of the blocks that several roots
//! share, which in a real program are most of them.

use std::collections::VecDeque;
use std::hint::black_box;
use std::ops::Range;

use binary::heap::{Header, Tag};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::blocks::{Block, Blocks, header_of};
use crate::labels::Label;
use crate::paths::{PathId, Paths, UNREACHED};
use crate::process::Process;
use crate::roots::Roots;

/// Nearly every step misses the processor's cache. Taking so many at once lets the misses overlap.
const BATCH: usize = 64;

pub(crate) struct Holders {
    pub(crate) paths: Paths,
    /// These two are by the block's number.
    pub(crate) path_of: Vec<PathId>,
    pub(crate) is_shared: Vec<bool>,
    /// The memory of the suspended fibers that are alive.
    pub(crate) fibers: Vec<Range<u64>>,
}

struct Search<'a> {
    graph: Graph<'a>,
    found: Holders,
    queue: VecDeque<(u64, PathId)>,
    /// The words that are about to be followed, each with the path of the block that holds it.
    words: Vec<(u64, PathId)>,
    /// The blocks that a second root has reached, and whose own fields are still to be marked so.
    newly_shared: Vec<u64>,
    /// For a block that has not been reached, the ephemerons that have it as a key.
    waiting: FxHashMap<u64, Vec<(u64, PathId)>>,
}

struct Graph<'a> {
    process: &'a Process<'a>,
    blocks: &'a Blocks,
    ephemerons: FxHashSet<u64>,
}

impl Holders {
    pub(crate) fn find(process: &Process<'_>, blocks: &Blocks, roots: &Roots) -> Holders {
        let ephemerons = process.runtime.ephemerons(&process.domains, &process.words());
        let graph = Graph { process, blocks, ephemerons: ephemerons.into_iter().collect() };
        let (path_of, is_shared) = (vec![UNREACHED; blocks.count], vec![false; blocks.count]);
        let found = Holders { paths: Paths::new(), path_of, is_shared, fibers: Vec::new() };
        let (queue, words, newly_shared, waiting) = Default::default();
        let mut search = Search { graph, found, queue, words, newly_shared, waiting };
        let mut modules = FxHashSet::default();
        // Roots that hold the very same block count as one.
        for &(holder, block) in &roots.held {
            if search.found.path_of[block.number] == UNREACHED {
                let root = search.found.paths.step(UNREACHED, Label::Root(holder));
                search.reach(block, root);
                modules.extend(roots.holders[holder].may_be_module().then_some(block.value));
            }
        }
        let directly_held: FxHashSet<u64> = search.queue.iter().map(|&(value, _)| value).collect();
        while !search.queue.is_empty() {
            let batch = Vec::from_iter(search.queue.drain(..search.queue.len().min(BATCH)));
            blocks.prefetch(process, batch.iter().map(|&(value, _)| value));
            for (value, path) in batch {
                let is_module =
                    search.found.paths.get(path).is_at_root() && modules.contains(&value);
                search.follow(value, path, |word| is_module && directly_held.contains(&word));
            }
            search.follow_words();
        }
        search.spread_sharing();
        search.found
    }
}

impl Search<'_> {
    fn reach(&mut self, block: Block, from: PathId) {
        let Holders { paths, path_of, is_shared, .. } = &mut self.found;
        match path_of[block.number] {
            UNREACHED => {
                let process = self.graph.process;
                let label = Label::of_block(process, block.value, header_of(process, block.value));
                path_of[block.number] = paths.step(from, label);
                self.queue.push_back((block.value, path_of[block.number]));
                if !self.waiting.is_empty() {
                    self.queue.extend(self.waiting.remove(&block.value).unwrap_or_default());
                }
            }
            known if paths.get(known).root != paths.get(from).root && !is_shared[block.number] => {
                is_shared[block.number] = true;
                self.newly_shared.push(block.value);
            }
            _ => {}
        }
    }

    fn follow(&mut self, value: u64, path: PathId, is_ignored: impl Fn(u64) -> bool) {
        let header = header_of(self.graph.process, value);
        if let Some(key) = self.graph.missing_key(value, header, &self.found.path_of) {
            return self.waiting.entry(key.value).or_default().push((value, path));
        }
        let (process, blocks) = (self.graph.process, self.graph.blocks);
        let has_data = self.graph.is_ephemeron(value, header);
        let fibers = edges(process, blocks, value, header, has_data, |through, word| {
            if word & 7 == 0 && !is_ignored(word) {
                let from = through.map_or(path, |label| self.found.paths.step(path, label));
                self.words.push((word, from));
            }
            if self.words.len() == BATCH {
                self.follow_words();
            }
        });
        self.found.fibers.extend(fibers);
    }

    fn follow_words(&mut self) {
        let Graph { process, blocks, .. } = self.graph;
        blocks.prefetch(process, self.words.iter().map(|&(word, _)| word));
        let found = |(word, from)| Some((blocks.at(process, word)?, from));
        let found: Vec<(Block, PathId)> = self.words.drain(..).filter_map(found).collect();
        black_box(found.iter().fold(0, |all, (block, _)| all | self.found.path_of[block.number]));
        found.into_iter().for_each(|(block, from)| self.reach(block, from));
    }

    /// All that a shared block leads to is shared too.
    fn spread_sharing(&mut self) {
        let (Graph { process, blocks, .. }, Holders { path_of, is_shared, .. }) =
            (&self.graph, &mut self.found);
        while let Some(value) = self.newly_shared.pop() {
            let header = header_of(process, value);
            let has_data = self.graph.is_ephemeron(value, header)
                && self.graph.missing_key(value, header, path_of).is_none();
            edges(process, blocks, value, header, has_data, |_, word| {
                if let Some(block) = blocks.at(process, word)
                    && !std::mem::replace(&mut is_shared[block.number], true)
                {
                    self.newly_shared.push(block.value);
                }
            });
        }
    }
}

impl Graph<'_> {
    fn is_ephemeron(&self, value: u64, header: Header) -> bool {
        self.process.runtime.tag(header) == Tag::Abstract
            && header.fields() > 1
            && self.ephemerons.contains(&value)
    }

    /// For an ephemeron that has data, a key that has not been reached.
    fn missing_key(&self, value: u64, header: Header, path_of: &[PathId]) -> Option<Block> {
        let (data, keys) = self
            .is_ephemeron(value, header)
            .then(|| self.process.runtime.ephemeron_fields(value, header))?;
        let block_in =
            |address: u64| self.blocks.at(self.process, self.process.memory.word(address)?);
        block_in(data.start)?;
        keys.step_by(8).filter_map(block_in).find(|key| path_of[key.number] == UNREACHED)
    }
}

/// Passes each word that this block keeps alive to `follow`, with any frame that lies between. Gives
/// the fibers that it holds. `has_data` is for an ephemeron all of whose keys are alive.
fn edges(
    process: &Process<'_>,
    blocks: &Blocks,
    value: u64,
    header: Header,
    has_data: bool,
    mut follow: impl FnMut(Option<Label>, u64),
) -> Vec<Range<u64>> {
    let (runtime, words) = (&process.runtime, process.words());
    if !blocks.moved.is_empty() {
        blocks.moved.get(&value).into_iter().for_each(|&copy| follow(None, copy));
    }
    let fields = match has_data {
        true => runtime.ephemeron_fields(value, header).0,
        false => runtime.strong_fields(value, header, &words),
    };
    fields.step_by(8).filter_map(&words).for_each(|word| follow(None, word));
    let stack =
        (runtime.tag(header) == Tag::Continuation).then(|| runtime.suspended_stack(value, &words));
    let walk = stack
        .flatten()
        .map(|stack| process.walk(stack, |pc, word| follow(Some(Label::Suspended(pc)), word)));
    walk.map_or(Vec::new(), |walk| walk.fibers)
}
