//! Spreading a function's samples over its callers, in proportion to the arcs.
//!
//! An arc counts each time that two functions were next to each other, so the arcs within a
//! recursion say nothing of time. Only those that enter it from outside do.

use std::sync::{Arc, Mutex, PoisonError};

use binary::runtime_names::{PROGRAM, is_runtime};
use events::{CallArc, NamedSamples, Symbol};
use indexmap::IndexMap;
use petgraph::graphmap::DiGraphMap;
use profile::{Language, NodeId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::collect::Tag;
use crate::Options;
use crate::naming::symbols::Placed;
use crate::unwind::chain::NATIVE_ROOTS;
use crate::unwind::edges::{self, Code};
use crate::unwind::trace::{End, Site};

/// Parts smaller than this share of all samples go to one caller and are not split again.
const FINEST_SPLIT: u64 = 20_000;
const MAX_CALLERS: usize = 1000;

/// A symbol, in one event and thread.
type Node = (u32, u32, u32);

fn is_program(symbol: &str) -> bool {
    is_runtime(symbol) && binary::readable_names(&[symbol]) == [PROGRAM]
}

/// A way into a recursion, or into a function that is in none.
struct Entry {
    /// The caller and the function that it calls. `None` stands for the samples without a caller.
    arc: Option<(Node, Node)>,
    count: u64,
    /// How many samples it has been given.
    given: u64,
}

pub(crate) struct Arcs {
    samples: Arc<NamedSamples>,
    pub(crate) placed: Placed,
    /// The name of each symbol.
    names: Vec<String>,
    /// Each arc that may be true leads from callee to caller here, and has the site of its call.
    graph: DiGraphMap<Node, Site, FxBuildHasher>,
    group_of: FxHashMap<Node, usize>,
    /// The ways into each group of functions that call each other.
    entries: Mutex<Vec<Vec<Entry>>>,
    smallest_split: u64,
}

impl Arcs {
    pub(crate) fn new(
        all: &Arc<NamedSamples>,
        symbols: &[Symbol],
        arcs: &[CallArc],
        placed: Placed,
        options: &Options,
    ) -> Arcs {
        let language = |symbol: u32| placed.printed[symbol as usize].0.language;
        // OCaml code without frame pointers gets no callers, and what C then gets is junk.
        let lacks_frame_pointers = all
            .samples
            .iter()
            .any(|sample| language(all.paths.label(sample.stack)) == Language::Ocaml)
            && !arcs.iter().any(|arc| {
                language(arc.callee) == Language::Ocaml && language(arc.caller) == Language::Ocaml
            });
        let mut graph = DiGraphMap::default();
        let mut counts: IndexMap<(Node, Node), u64, FxBuildHasher> = IndexMap::default();
        for arc in arcs.iter().filter(|_| !options.exact_only) {
            let call = match language(arc.callee) {
                Language::Kernel => Some(placed.start(arc.caller)),
                _ if lacks_frame_pointers || language(arc.caller) == Language::Kernel => None,
                _ => call_site(arc.caller, arc.callee, &placed),
            };
            let (callee, caller) =
                ((arc.callee, arc.measure, arc.thread), (arc.caller, arc.measure, arc.thread));
            // Stacks end at `caml_program`.
            if let Some(call) = call.filter(|_| !is_program(&symbols[arc.callee as usize].name)) {
                graph.add_edge(callee, caller, call);
                *counts.entry((caller, callee)).or_default() += arc.count;
            }
        }
        let groups = petgraph::algo::kosaraju_scc(&graph);
        let group_of: FxHashMap<Node, usize> = (groups.iter().enumerate())
            .flat_map(|(group, nodes)| nodes.iter().map(move |&node| (node, group)))
            .collect();
        let mut entries: Vec<Vec<Entry>> = groups.iter().map(|_| Vec::new()).collect();
        let mut passing = vec![0_u64; groups.len()];
        for samples in &all.samples {
            group_of
                .get(&(all.paths.label(samples.stack), samples.measure, samples.thread))
                .inspect(|&&group| passing[group] += samples.count);
        }
        for (&(caller, callee), &count) in
            counts.iter().filter(|((caller, callee), _)| group_of[caller] != group_of[callee])
        {
            entries[group_of[&callee]].push(Entry { arc: Some((caller, callee)), count, given: 0 });
            passing[group_of[&caller]] += count;
        }
        for (entries, passing) in entries.iter_mut().zip(passing) {
            let without_caller =
                passing.saturating_sub(entries.iter().map(|entry| entry.count).sum());
            entries.extend((without_caller > 0).then_some(Entry {
                arc: None,
                count: without_caller,
                given: 0,
            }));
        }
        let smallest_split =
            all.samples.iter().map(|samples| samples.count).sum::<u64>() / FINEST_SPLIT;
        let names = symbols.iter().map(|symbol| symbol.name.clone()).collect();
        Arcs {
            samples: Arc::clone(all),
            placed,
            names,
            graph,
            group_of,
            entries: entries.into(),
            smallest_split,
        }
    }

    /// Shares a function's samples out. `emit` gets each stack, innermost first, with its part of the count.
    pub(crate) fn spread(
        &self,
        stack: NodeId,
        address: Option<u64>,
        tag: Tag,
        mut emit: impl FnMut(Vec<Site>, End, u64),
    ) {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let symbol = self.samples.paths.label(stack);
        let sampled = [self.placed.sampled(symbol, address)];
        let mut emit = |callers: &[Site], end, part| emit([&sampled, callers].concat(), end, part);
        let mut pending = vec![((symbol, tag.event, tag.thread), Vec::new(), tag.count)];
        while let Some((at, mut callers, count)) = pending.pop() {
            let name = self.names[at.0 as usize].as_str();
            let group = self
                .group_of
                .get(&at)
                .copied()
                .filter(|&group| !entries[group].is_empty() && callers.len() < MAX_CALLERS);
            let parts =
                group.map_or(vec![(None, count)], |group| self.split(&mut entries[group], count));
            for (arc, part) in parts {
                match arc {
                    Some((caller, entered)) => {
                        let within = petgraph::algo::astar(
                            &self.graph,
                            at,
                            |node| node == entered,
                            |_| 1,
                            |_| 0,
                        );
                        let path = within.map_or(Vec::new(), |(_, path)| path);
                        let calls = path
                            .windows(2)
                            .map(|pair| (pair[0], pair[1]))
                            .chain([(entered, caller)]);
                        pending.push((
                            caller,
                            callers
                                .iter()
                                .copied()
                                .chain(calls.map(|arc| self.graph[arc]))
                                .collect(),
                            part,
                        ));
                    }
                    None if is_program(name) && !callers.is_empty() => {
                        callers.push(self.placed.root());
                        emit(&callers, End::Whole, part);
                        callers.pop();
                    }
                    None => {
                        let is_root = NATIVE_ROOTS.contains(&name) && !callers.is_empty();
                        emit(&callers, if is_root { End::Whole } else { End::NoCallers }, part);
                    }
                }
            }
        }
    }

    /// Shares the samples out so that each entry stays close to its due.
    fn split(&self, entries: &mut [Entry], count: u64) -> Vec<(Option<(Node, Node)>, u64)> {
        let total: f64 = entries.iter().map(|entry| entry.count as f64).sum();
        let given: u64 = entries.iter().map(|entry| entry.given).sum::<u64>() + count;
        let due =
            |entry: &Entry| given as f64 * entry.count as f64 / total.max(1.0) - entry.given as f64;
        let mut order: Vec<usize> = (0..entries.len()).collect();
        order.sort_by(|&a, &b| due(&entries[b]).total_cmp(&due(&entries[a])));
        let mut left = count;
        let mut parts = Vec::new();
        for (rank, &at) in order.iter().enumerate().take_while(|_| count > 0) {
            let wanted = (due(&entries[at]).ceil() as u64).max(self.smallest_split);
            let part = if rank + 1 == order.len() { left } else { wanted.min(left) };
            entries[at].given += part;
            left -= part;
            parts.extend((part > 0).then_some((entries[at].arc, part)));
        }
        parts
    }
}

/// The call that the arc stands for; `None` if the binary shows that there is none.
fn call_site(caller: u32, callee: u32, placed: &Placed) -> Option<Site> {
    let Some((module, image, function)) = placed.function(caller) else {
        return Some(Site::Printed(caller));
    };
    let callee = placed.function(callee);
    let exits = image.exits(function);
    let possible = exits
        .calls
        .iter()
        .copied()
        .filter(|&address| edges::can_call(Code { module, image, address }, callee));
    let by_name = |&address: &u64| {
        image
            .call_before(address)
            .is_some_and(|call| image.enters_by_name(call, callee.map(|c| c.2)))
    };
    possible
        .clone()
        .find(by_name)
        .or_else(|| possible.clone().next())
        .map(|address| Site::Return(module, address))
}
