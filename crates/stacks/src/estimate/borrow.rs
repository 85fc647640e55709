//! Giving each fragment the callers that its thread's other samples suggest.

use profile::{Marker, NodeId};
use rayon::prelude::*;

use super::Timelines;
use super::graph::{FunctionId, Graph};
use super::neighbours::{Anchor, Graft, Neighbours, Place};
use super::routes::RouteFinder;
use crate::estimate::collect::{Collected, Collector};
use crate::unwind::trace::{End, Frame, Site};

/// A function that comes back within this many frames is recursing.
const CYCLE: usize = 16;

struct Borrower<'a, 'b> {
    collector: &'a mut Collector,
    graph: &'a mut Graph<'b>,
    finder: RouteFinder,
    /// For each fragment, one that it hangs under, or itself.
    hosts: Vec<u32>,
}

pub(super) fn graft_fragments(
    collector: &mut Collector,
    timelines: &Timelines,
    graph: &mut Graph<'_>,
) {
    if collector.fragments.is_empty() {
        return;
    }
    let finder = RouteFinder::new(&collector.forest, graph);
    let hosts = (0..collector.fragments.len() as u32).collect();
    let mut borrower = Borrower { collector, graph, finder, hosts };
    for timeline in timelines.values() {
        let Collector { samples, fragments, .. } = &*borrower.collector;
        let has_ocaml_stack =
            |&index: &usize| matches!(samples[index].end, End::Whole | End::Cut | End::Fiber);
        let witnesses: Vec<usize> = timeline.iter().copied().filter(has_ocaml_stack).collect();
        let starts_here = |&index: &usize| {
            samples[index].fragment.filter(|&f| fragments[f as usize].first == index)
        };
        let open: Vec<u32> = timeline.iter().filter_map(starts_here).collect();
        let anchors = open.into_iter().map(|fragment| (fragment, borrower.anchor(fragment)));
        let (cut, on_c_stack) = anchors.partition(|(_, anchor)| anchor.is_cut);
        borrower.graft_cut(cut, &witnesses);
        borrower.graft_c_stacks(on_c_stack, &witnesses);
    }
}

impl Borrower<'_, '_> {
    fn anchor(&mut self, fragment: u32) -> Anchor {
        let Collector { samples, fragments, forest, .. } = &*self.collector;
        let fragment = fragments[fragment as usize];
        let Collected { leaf, end, .. } = samples[fragment.first];
        let frames: Vec<NodeId> =
            forest.ancestry(leaf).take_while(|&node| node != fragment.outermost).collect();
        let inner = frames.iter().rev().map(|&node| self.graph.of_node(forest, node));
        let mut function = self.graph.of_node(forest, fragment.outermost);
        let is_recursive = inner.clone().take(CYCLE).any(|other| other == function);
        // Every `external` is called through one stub. The primitive says much more.
        let is_stub = |function: FunctionId| {
            let (_, image, code) = self.graph.searchable(function)?;
            Some(image.symbol(code).is_some_and(|symbol| symbol.starts_with("caml_c_call")))
        };
        if end == End::OnCStack && is_stub(function) == Some(true) {
            function =
                inner.take(2).find(|&other| is_stub(other) == Some(false)).unwrap_or(function);
        }
        let routes = self.finder.to(function, end == End::OnCStack, self.graph);
        let address = forest.address(fragment.outermost);
        Anchor { fragment, function, address, routes, is_cut: end == End::Cut, is_recursive }
    }

    /// One at a time, since each may hang under the next.
    fn graft_cut(&mut self, mut open: Vec<(u32, Anchor)>, witnesses: &[usize]) {
        let base = open
            .iter()
            .map(|(_, anchor)| anchor.address)
            .find(|at| at.is_known())
            .unwrap_or_default();
        open.sort_by_key(|(_, anchor)| std::cmp::Reverse(anchor.address.above(base)));
        // A second try finds neighbours that had no callers themselves at the first.
        for _ in 0..2 {
            open.retain(|(fragment, anchor)| {
                let (collector, hosts) = (&*self.collector, &mut self.hosts);
                // A sample that hangs under this fragment, or deeper, knows no more than it does.
                let is_usable = |sample: &Collected| {
                    sample.fragment.map(|own| outermost_host(hosts, own)).is_none_or(|host| {
                        let (forest, outermost) =
                            (&collector.forest, collector.fragments[host as usize].outermost);
                        let is_inside = forest
                            .address(outermost)
                            .above(anchor.address)
                            .is_some_and(|above| above <= 0);
                        host != *fragment
                            && !(is_inside && forest.caller(outermost) == forest.unknown)
                    })
                };
                let graft = Neighbours {
                    collector,
                    modules: self.graph.modules,
                    functions: self.graph.functions_by_site(),
                    witnesses,
                }
                .find(anchor, is_usable);
                graft.map(|graft| self.attach(*fragment, anchor, graft)).is_none()
            });
        }
    }

    /// All at once, since nothing hangs under these.
    fn graft_c_stacks(&mut self, open: Vec<(u32, Anchor)>, witnesses: &[usize]) {
        let neighbours = Neighbours {
            collector: self.collector,
            modules: self.graph.modules,
            functions: self.graph.functions_by_site(),
            witnesses,
        };
        let grafts: Vec<Option<Graft>> =
            open.par_iter().map(|(_, anchor)| neighbours.find(anchor, |_| true)).collect();
        for ((fragment, anchor), graft) in open.iter().zip(grafts) {
            graft.into_iter().for_each(|graft| self.attach(*fragment, anchor, graft));
        }
    }

    fn attach(&mut self, fragment: u32, anchor: &Anchor, graft: Graft) {
        let forest = &mut self.collector.forest;
        let caller = match graft.place {
            Place::Under(node) => {
                let only_call = anchor
                    .routes
                    .only_call()
                    .filter(|_| !anchor.is_cut)
                    .map(|route| route.call.site());
                let sites = [Site::Marker(Marker::Gap)].into_iter().chain(only_call);
                sites.fold(node, |caller, site| forest.child(caller, site.into()))
            }
            Place::Instead(node, route) => {
                let (top, bytes) = (forest.address(node), route.map_or(0, |route| route.bytes));
                let calls = route.into_iter().flat_map(|route| anchor.routes.follow(route));
                calls.fold(forest.caller(node), |caller, route| {
                    forest.child(
                        caller,
                        Frame {
                            site: route.call.site(),
                            address: top.lowered(bytes - route.bytes),
                        },
                    )
                })
            }
        };
        forest.graft(fragment as usize, caller);
        self.graph.catch_up(forest);
        self.hosts[fragment as usize] =
            self.collector.samples[graft.sample].fragment.unwrap_or(fragment);
    }
}

fn outermost_host(hosts: &mut [u32], mut fragment: u32) -> u32 {
    while hosts[fragment as usize] != fragment {
        let host = hosts[fragment as usize];
        hosts[fragment as usize] = hosts[host as usize];
        fragment = host;
    }
    fragment
}
