//! Giving each fragment the callers that its thread's other samples suggest.

use binary::runtime_names::{is_c_call, is_standard};
use profile::{Marker, NodeId};
use rayon::prelude::*;

use super::closures::Closures;
use super::graph::{FunctionId, Graph};
use super::neighbours::{Anchor, Graft, Neighbours, Place};
use super::routes::RouteFinder;
use super::timelines::Timelines;
use crate::estimate::collect::{Collected, Collector};
use crate::unwind::trace::{End, Frame, Site};

/// A function that comes back within this many frames is recursing.
const CYCLE: usize = 16;

struct Grafter<'a, 'b> {
    collector: &'a mut Collector,
    graph: &'a mut Graph<'b>,
    finder: &'a mut RouteFinder,
    closures: &'a mut Closures,
    /// For each fragment, one that it hangs under, or itself.
    grafted_under: Vec<u32>,
    /// For each fragment, what its graft cost.
    costs: Vec<f32>,
}

pub(super) fn graft_fragments(
    collector: &mut Collector,
    timelines: &Timelines,
    graph: &mut Graph<'_>,
    finder: &mut RouteFinder,
    closures: &mut Closures,
) {
    let grafted_under = (0..collector.fragments.len() as u32).collect();
    let costs = vec![0.0; collector.fragments.len()];
    let mut grafter = Grafter { collector, graph, finder, closures, grafted_under, costs };
    for timeline in timelines.values() {
        let Collector { samples, fragments, .. } = &*grafter.collector;
        let has_ocaml_stack =
            |&index: &usize| matches!(samples[index].end, End::Whole | End::Cut | End::Fiber);
        let ocaml_samples: Vec<usize> = timeline.iter().copied().filter(has_ocaml_stack).collect();
        let starts_here = |&index: &usize| {
            samples[index].fragment.filter(|&f| fragments[f as usize].first == index)
        };
        let open: Vec<u32> = timeline.iter().filter_map(starts_here).collect();
        let anchors = open.into_iter().map(|fragment| (fragment, grafter.anchor(fragment)));
        let (cut, on_c_stack) = anchors.partition(|(_, anchor)| anchor.is_cut);
        grafter.graft_cut(cut, timeline, &ocaml_samples);
        grafter.graft_c_stacks(on_c_stack, timeline, &ocaml_samples);
    }
}

impl Grafter<'_, '_> {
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
            Some(image.symbol(code).is_some_and(|symbol| is_c_call(&symbol)))
        };
        let is_primitive = end == End::OnCStack && is_stub(function) == Some(true);
        if is_primitive {
            function =
                inner.take(2).find(|&other| is_stub(other) == Some(false)).unwrap_or(function);
        }
        let routes = self.finder.to(function, end == End::OnCStack, self.graph);
        routes.closures().for_each(|closure| self.closures.assume_passed_down(closure, self.graph));
        let address = forest.address(fragment.outermost);
        // Most of the standard library is linked but never runs.
        let is_programs = |&closure: &FunctionId| {
            let symbol =
                self.graph.searchable(closure).and_then(|(_, image, code)| image.symbol(code));
            is_primitive && symbol.is_some_and(|symbol| !is_standard(&symbol))
        };
        let unseen_callers = routes.closures().filter(is_programs).collect();
        let is_cut = end == End::Cut;
        Anchor { fragment, function, address, routes, is_cut, unseen_callers, is_recursive }
    }

    /// Cut stacks are grafted one at a time, outermost first, since one may hang under another.
    fn graft_cut(
        &mut self,
        mut open: Vec<(u32, Anchor)>,
        timeline: &[usize],
        ocaml_samples: &[usize],
    ) {
        let base = open
            .iter()
            .map(|(_, anchor)| anchor.address)
            .find(|at| at.is_known())
            .unwrap_or_default();
        open.sort_by_key(|(_, anchor)| std::cmp::Reverse(anchor.address.above(base)));
        // A second try finds neighbours that had no callers themselves at the first.
        for _ in 0..2 {
            open.retain(|(fragment, anchor)| {
                let (collector, grafted_under) = (&*self.collector, &mut self.grafted_under);
                // A sample that hangs under this fragment, or deeper, knows no more than it does.
                let is_usable = |sample: &Collected| {
                    sample.fragment.map(|own| outermost_fragment(grafted_under, own)).is_none_or(
                        |outer| {
                            let (forest, outermost) =
                                (&collector.forest, collector.fragments[outer as usize].outermost);
                            let is_inside = forest
                                .address(outermost)
                                .above(anchor.address)
                                .is_some_and(|above| above <= 0);
                            outer != *fragment
                                && !(is_inside && forest.caller(outermost) == forest.unknown)
                        },
                    )
                };
                let graft = Neighbours {
                    collector,
                    closures: self.closures,
                    modules: self.graph.modules,
                    functions: self.graph.functions_by_site(),
                    timeline,
                    ocaml_samples,
                    costs: &self.costs,
                }
                .find(anchor, is_usable)
                // A chain that is cut at a callback's stub is not the stack that starts with that stub.
                .filter(|graft| {
                    !matches!(graft.place, Place::Instead(node, None) if collector.forest.caller(node) == NodeId::ROOT)
                });
                if let Some(graft) = graft {
                    self.attach(*fragment, anchor, graft);
                }
                graft.is_none()
            });
        }
    }

    /// C stacks are searched for in parallel, since no other fragment hangs under them.
    fn graft_c_stacks(
        &mut self,
        open: Vec<(u32, Anchor)>,
        timeline: &[usize],
        ocaml_samples: &[usize],
    ) {
        let neighbours = Neighbours {
            collector: self.collector,
            closures: self.closures,
            modules: self.graph.modules,
            functions: self.graph.functions_by_site(),
            timeline,
            ocaml_samples,
            costs: &self.costs,
        };
        let grafts: Vec<Option<Graft>> =
            open.par_iter().map(|(_, anchor)| neighbours.find(anchor, |_| true)).collect();
        for ((fragment, anchor), graft) in open.iter().zip(grafts) {
            if let Some(graft) = graft {
                self.attach(*fragment, anchor, graft);
            }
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
        self.graph.add_new_sites(forest);
        self.costs[fragment as usize] = graft.cost;
        self.grafted_under[fragment as usize] =
            self.collector.samples[graft.sample].fragment.unwrap_or(fragment);
    }
}

/// The fragment at the outer end of the grafts above this one. It shortens the path as it goes.
fn outermost_fragment(grafted_under: &mut [u32], mut fragment: u32) -> u32 {
    while grafted_under[fragment as usize] != fragment {
        let outer = grafted_under[fragment as usize];
        grafted_under[fragment as usize] = grafted_under[outer as usize];
        fragment = outer;
    }
    fragment
}
