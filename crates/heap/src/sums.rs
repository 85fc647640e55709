//! Adding up the blocks by their paths, and making a profile of that.

use std::collections::BTreeMap;

use binary::heap::Tag;
use profile::{Event, Frame, FrameId, Measure, NodeId, Profile, Sample, Thread, size_class};
use rustc_hash::FxHashMap;

use crate::bigarrays::Payloads;
use crate::blocks::Blocks;
use crate::holders::Holders;
use crate::labels::Label;
use crate::paths::{PathId, Paths, UNREACHED};
use crate::process::Process;
use crate::roots::Roots;

/// Below a path that has less than the heap divided by this, only each block's own kind is shown.
const DETAIL_DIVISOR: u64 = 20_000;

/// Bytes and a number of blocks.
type Sum = (u64, u64);

#[derive(Default)]
pub(crate) struct Sums {
    /// For a path and a class of sizes, all its blocks, and those that no other root reaches.
    by_path: FxHashMap<(PathId, u64), [Sum; 2]>,
    pub(crate) payloads: Payloads,
    /// The resident bytes of the major heap's blocks that are alive, and of the others.
    pub(crate) resident_live: u64,
    pub(crate) resident_garbage: u64,
}

pub(crate) fn add_up(process: &Process<'_>, blocks: &Blocks, holders: &Holders) -> Sums {
    let (mut sums, mut is_bigarray) = (Sums::default(), FxHashMap::default());
    blocks.visit(process, |address, header, is_young| {
        let Some(block) = blocks.at(process, address + 8) else { return };
        let (path, bytes) = (holders.path_of[block.number], header.bytes());
        if is_young && blocks.moved.contains_key(&block.value) {
            return;
        } else if !is_young {
            let sum = if path == UNREACHED {
                &mut sums.resident_garbage
            } else {
                &mut sums.resident_live
            };
            *sum += process.memory.resident(address..address + bytes);
        }
        if path != UNREACHED {
            let both = sums.by_path.entry((path, *size_class(bytes).end())).or_default();
            for sum in &mut both[..2 - usize::from(holders.is_shared[block.number])] {
                *sum = (sum.0 + bytes, sum.1 + 1);
            }
        }
        if process.runtime.tag(header) == Tag::Custom {
            let label = Label::of_block(process, block.value, header);
            if *is_bigarray.entry(label).or_insert_with(|| label.is_bigarray(process)) {
                sums.payloads.add(process, block.value, path);
            }
        }
    });
    sums
}

impl Sums {
    pub(crate) fn to_profile(
        &self,
        process: &Process<'_>,
        roots: &Roots,
        paths: &Paths,
    ) -> Profile {
        let mut tree = Tree {
            profile: Profile::new(Event::heap()),
            frames: FxHashMap::default(),
            process,
            roots,
        };
        let nodes = self.add_paths(&mut tree, paths);
        let snapshot = process.snapshot;
        let thread = Thread {
            command: snapshot.command.clone(),
            pid: Some(snapshot.pid),
            ..Thread::default()
        };
        let thread = tree.profile.add_thread(thread);
        let samples = |sums: Vec<((NodeId, u64), Sum)>| -> Vec<Sample> {
            let mut merged = BTreeMap::<_, Sum>::new();
            for (key, (bytes, count)) in sums.into_iter().filter(|(_, sum)| sum.0 > 0) {
                merged
                    .entry(key)
                    .and_modify(|it| *it = (it.0 + bytes, it.1 + count))
                    .or_insert((bytes, count));
            }
            let sample = |((stack, _), (weight, count))| Sample {
                stack,
                estimated: Default::default(),
                thread,
                weight,
                count,
                time: 0,
            };
            merged.into_iter().map(sample).collect()
        };
        let blocks = |part: usize| {
            self.by_path
                .iter()
                .map(|(&(path, class), sums)| ((nodes[path as usize], class), sums[part]))
                .collect()
        };
        let live = self.payloads.0.values().filter(|payload| payload.path != UNREACHED);
        let payloads = live.map(|payload| {
            let bytes = payload.addresses.end - payload.addresses.start;
            let node = tree.child(nodes[payload.path as usize], Label::Payload(payload.is_mapped));
            ((node, *size_class(bytes).end()), (bytes, 1))
        });
        let others = [
            (Event::bigarrays(), samples(payloads.collect())),
            (Event::retained(), samples(blocks(1))),
        ];
        *tree.profile.samples_mut() = samples(blocks(0));
        for (event, samples) in others.into_iter().filter(|(_, samples)| !samples.is_empty()) {
            tree.profile.add_measure(Measure { event, samples });
        }
        tree.profile
    }

    /// The node of each path.
    fn add_paths(&self, tree: &mut Tree<'_>, paths: &Paths) -> Vec<NodeId> {
        let mut weights = vec![0; paths.all.len()];
        self.by_path.iter().for_each(|(&(path, _), sums)| weights[path as usize] += sums[0].0);
        for payload in self.payloads.0.values().filter(|payload| payload.path != UNREACHED) {
            weights[payload.path as usize] += payload.addresses.end - payload.addresses.start;
        }
        for (index, path) in paths.all.iter().enumerate().skip(1).rev() {
            weights[path.parent as usize] += weights[index];
        }
        let least = weights[UNREACHED as usize] / DETAIL_DIVISOR;
        let mut placed =
            vec![Placed { node: NodeId::ROOT, anchor: NodeId::ROOT, omits_steps: false }];
        for (path, weight) in paths.all.iter().zip(weights).skip(1) {
            let parent = placed[path.parent as usize];
            placed.push(if parent.omits_steps {
                let omitted = tree.child(parent.anchor, Label::Omitted);
                let is_omission = path.label == Label::Omitted;
                Placed {
                    node: if is_omission { omitted } else { tree.child(omitted, path.label) },
                    ..parent
                }
            } else {
                let node = tree.child(parent.anchor, path.label);
                Placed {
                    node,
                    anchor: node,
                    omits_steps: weight < least && path.parent != UNREACHED,
                }
            });
        }
        placed.into_iter().map(|placed| placed.node).collect()
    }
}

/// Where a path is in the profile's stacks.
#[derive(Clone, Copy)]
struct Placed {
    node: NodeId,
    /// The node that longer paths hang under.
    anchor: NodeId,
    /// Longer paths show only `…` and their last step.
    omits_steps: bool,
}

/// The profile's stacks, while they are added.
struct Tree<'a> {
    profile: Profile,
    frames: FxHashMap<Label, FrameId>,
    process: &'a Process<'a>,
    roots: &'a Roots,
}

impl Tree<'_> {
    fn child(&mut self, parent: NodeId, label: Label) -> NodeId {
        let frame = *self.frames.entry(label).or_insert_with(|| {
            let (function, line) = match label {
                Label::Root(index) => self.roots.holders[index].frame(),
                _ => label.frame(self.process),
            };
            let function = self.profile.add_function(function);
            self.profile.add_frame(Frame { function, line, ..Frame::default() })
        });
        self.profile.tree.child(parent, frame)
    }
}
