//! Spreading a function's samples over its callers, in proportion to the arcs.
//!
//! An arc counts each time that two functions were next to each other, so the arcs within a
//! recursion say nothing of time. Only those that enter it from outside do.

use indexmap::IndexMap;
use input::opreport::{Class, Opreport, Samples};
use petgraph::graphmap::DiGraphMap;
use profile::Language;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::symbols::Placed;
use crate::Options;
use crate::replay::modules::Modules;
use crate::unwind::chain::NATIVE_ROOTS;
use crate::unwind::edges::{self, Code};
use crate::unwind::trace::{End, Site};

/// Parts smaller than this share of all samples go to one caller and are not split again.
const FINEST_SPLIT: u64 = 20_000;
const MAX_CALLERS: usize = 1000;

/// A symbol, in one event and thread.
type Node = (u32, u32, u32);

fn node(symbol: u32, class: Class) -> Node {
    (symbol, class.event, class.thread)
}

fn is_program(symbol: &str) -> bool {
    symbol.starts_with("caml_") && binary::readable_names(&[symbol]) == ["caml_program"]
}

/// A way into a recursion, or into a function that is in none.
struct Entry {
    /// The caller and the function that it calls. `None` stands for the samples without a caller.
    arc: Option<(Node, Node)>,
    count: u64,
    /// How many samples it has been given.
    given: u64,
}

pub(super) struct Arcs<'a> {
    report: &'a Opreport,
    root: Site,
    /// For each arc that may be true, from callee to caller: the call.
    graph: DiGraphMap<Node, Site, FxBuildHasher>,
    group_of: FxHashMap<Node, usize>,
    /// By group.
    entries: Vec<Vec<Entry>>,
    smallest_split: u64,
}

impl<'a> Arcs<'a> {
    pub(super) fn new(
        report: &'a Opreport,
        placed: &Placed,
        modules: &Modules,
        options: &Options,
    ) -> Arcs<'a> {
        let language = |symbol: u32| placed.printed[symbol as usize].0.language;
        // OCaml code without frame pointers gets no callers, and what C then gets is junk.
        let is_junk =
            report.samples.iter().any(|samples| language(samples.symbol) == Language::Ocaml)
                && !report.arcs.iter().any(|arc| {
                    language(arc.callee) == Language::Ocaml
                        && language(arc.caller) == Language::Ocaml
                });
        let mut graph = DiGraphMap::default();
        let mut counts: IndexMap<(Node, Node), u64, FxBuildHasher> = IndexMap::default();
        for arc in report.arcs.iter().filter(|_| !options.exact_only) {
            let call = match language(arc.callee) {
                Language::Kernel => Some(placed.start(arc.caller, modules)),
                _ if is_junk || language(arc.caller) == Language::Kernel => None,
                _ => call_site(arc.caller, arc.callee, placed, modules),
            };
            let (callee, caller) = (node(arc.callee, arc.class), node(arc.caller, arc.class));
            // Stacks end at `caml_program`.
            if let Some(call) =
                call.filter(|_| !is_program(&report.symbols[arc.callee as usize].name))
            {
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
        for samples in &report.samples {
            group_of
                .get(&node(samples.symbol, samples.class))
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
            report.samples.iter().map(|samples| samples.count).sum::<u64>() / FINEST_SPLIT;
        Arcs { report, root: placed.root(), graph, group_of, entries, smallest_split }
    }

    /// Calls `emit` with each list of callers, innermost first, that some of the samples get.
    pub(super) fn spread(&mut self, samples: &Samples, mut emit: impl FnMut(&[Site], End, u64)) {
        let mut pending = vec![(node(samples.symbol, samples.class), Vec::new(), samples.count)];
        while let Some((at, mut callers, count)) = pending.pop() {
            let name = self.report.symbols[at.0 as usize].name.as_str();
            let group =
                self.group_of.get(&at).copied().filter(|&group| {
                    !self.entries[group].is_empty() && callers.len() < MAX_CALLERS
                });
            let parts = group.map_or(vec![(None, count)], |group| self.split(group, count));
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
                        callers.push(self.root);
                        emit(&callers, End::Whole, part);
                        callers.pop();
                    }
                    None => {
                        let is_root = NATIVE_ROOTS.contains(&name) && !callers.is_empty();
                        emit(&callers, if is_root { End::Whole } else { End::Bare }, part);
                    }
                }
            }
        }
    }

    /// Shares the samples out so that each entry stays close to its due.
    fn split(&mut self, group: usize, count: u64) -> Vec<(Option<(Node, Node)>, u64)> {
        let entries = &mut self.entries[group];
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
fn call_site(caller: u32, callee: u32, placed: &Placed, modules: &Modules) -> Option<Site> {
    let Some((module, image, function)) = placed.function(caller, modules) else {
        return Some(Site::Printed(caller));
    };
    let callee = placed.function(callee, modules);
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
