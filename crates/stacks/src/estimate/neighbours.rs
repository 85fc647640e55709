//! Searching a thread's other samples for the callers of a fragment.
//!
//! A frame's address is the sum of all frame sizes above it, so two frames of one function at one
//! address nearly always have the same callers. Each possible graft has a cost, which grows with
//! the distance in time and with how much we have to assume. The cheapest wins.

use std::sync::Arc;

use profile::{Marker, NodeId};

use super::closures::Closures;
use super::graph::FunctionId;
use super::routes::{Route, Routes};
use crate::estimate::collect::{Collected, Collector, Fragment};
use crate::estimate::forest::StackAddress;
use crate::replay::modules::Modules;
use crate::unwind::trace::End;

// The unit of cost is the natural logarithm of the distance in samples.
/// The route has a call that the neighbour does not show.
const PER_ASSUMED_CALL: f32 = 0.7;
/// The neighbour is before our call in time but after it in the code, or the other way round.
const OUT_OF_ORDER: f32 = 0.8;
/// The route calls a closure, which need not be the same each time.
const PER_CLOSURE_CALL: f32 = 0.3;
/// Of closures that fit alike, the one that was sampled nearest wins, by so much of that distance's cost.
const SINCE_CLOSURE_WAS_SEEN: f32 = 0.02;
/// Fibers run different closures with the same code, and take over each other's addresses.
const PER_CLOSURE_CALL_ON_FIBER: f32 = 5.0;
/// The neighbour's caller calls a closure, and ours would fit in that closure's place.
const ANOTHER_CLOSURE: f32 = 3.0;
/// The function is the same, on another fiber or on one that has moved.
const OTHER_STACK: f32 = 2.0;
/// The route's frames do not add up to the distance between the two addresses.
const UNEXPLAINED_BYTES: f32 = 5.0;
const UNEXPLAINED_IN_RECURSION: f32 = 1.0;
/// Any two turns of a recursion look alike, so an equal address says less there.
const SAME_ADDRESS_IN_RECURSION: f32 = 0.5;
/// Without addresses, this is the cost of each frame of the neighbour that must have returned.
const PER_RETURN: f32 = 0.05;

/// The search for one fragment tries so many samples on each side, and so many frames in all.
const MAX_NEIGHBOURS: usize = 64;
const MAX_FRAMES_VISITED: usize = 1500;
/// Half of all samples can be in C, and each of those needs a search of its own.
const MAX_FRAMES_VISITED_FROM_C: usize = 400;
/// With more samples than this between two in OCaml, a primitive may have been called from anywhere
/// meanwhile. A collection that lasts as long is one call.
const MAX_GAP: usize = 16;
/// No route takes more stack than this.
const MAX_ROUTE_BYTES: i32 = 1024;
/// Without addresses, we look this many frames up a neighbour's stack once we have a graft.
const MAX_RETURNS: usize = 40;
/// Without addresses to check it by, a longer route is as likely to be chance.
const MAX_UNCHECKED_CALLS: u8 = 3;
/// A frame further in than this is on another fiber, or on this one before it grew and moved.
const MAX_FIBER_DISTANCE: i32 = 16 << 10;
/// The main stack, once it has grown and moved, is further than this from where it was.
const MOVED: u32 = 1 << 20;
/// Frames further apart than this are on different stacks.
const MAX_STACK_BYTES: i32 = 1 << 30;

/// The outer end of a fragment: the frame that needs a caller, and the routes that lead to it.
pub(super) struct Anchor {
    pub(super) fragment: Fragment,
    pub(super) function: FunctionId,
    /// The end of that function's frame.
    pub(super) address: StackAddress,
    pub(super) routes: Arc<Routes>,
    pub(super) is_cut: bool,
    /// The program's lambdas that call this primitive, and that no sample shows.
    pub(super) unseen_callers: Vec<FunctionId>,
    pub(super) is_recursive: bool,
}

/// Where a fragment goes on a neighbour's stack.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// In place of this frame, of the anchor's function or of the route's first.
    Instead(NodeId, Option<Route>),
    /// Somewhere under this frame.
    Under(NodeId),
}

#[derive(Clone, Copy)]
pub(super) struct Graft {
    pub(super) place: Place,
    /// The index of the neighbour's sample.
    pub(super) sample: usize,
    pub(super) cost: f32,
    /// No bytes of stack are left unexplained.
    is_exact: bool,
}

pub(super) struct Neighbours<'a> {
    pub(super) collector: &'a Collector,
    pub(super) closures: &'a Closures,
    pub(super) modules: &'a Modules,
    /// The function of each site.
    pub(super) functions: &'a [FunctionId],
    /// The thread's samples of this measure, in order.
    pub(super) timeline: &'a [usize],
    /// Those of them that hold a part of its OCaml stack, in order.
    pub(super) ocaml_samples: &'a [usize],
    /// What the graft of each fragment cost.
    pub(super) costs: &'a [f32],
}

impl Neighbours<'_> {
    pub(super) fn find(
        &self,
        anchor: &Anchor,
        mut is_usable: impl FnMut(&Collected) -> bool,
    ) -> Option<Graft> {
        let ocaml_samples = self.ocaml_samples;
        let mut before = ocaml_samples
            [..ocaml_samples.partition_point(|&index| index < anchor.fragment.first)]
            .iter()
            .rev();
        let mut after = ocaml_samples
            [ocaml_samples.partition_point(|&index| index <= anchor.fragment.last)..]
            .iter();
        let mut best: Option<Graft> = None;
        let mut nearest = [None; 2];
        // With fibers we search further, since the nearest samples may all be another fiber's.
        let has_fibers = before
            .clone()
            .take(2)
            .chain(after.clone().take(2))
            .any(|&at| self.collector.samples[at].end == End::Fiber);
        let mut budget = if anchor.is_cut || has_fibers {
            MAX_FRAMES_VISITED
        } else {
            MAX_FRAMES_VISITED_FROM_C
        };
        for distance in 1..=MAX_NEIGHBOURS {
            let floor = (distance as f32).ln();
            if best.is_some_and(|best| best.cost <= floor) || budget == 0 {
                break;
            }
            let mut usable = |&&index: &&usize| is_usable(&self.collector.samples[index]);
            let next = [
                before.by_ref().take(MAX_FRAMES_VISITED).find(&mut usable),
                after.by_ref().take(MAX_FRAMES_VISITED).find(&mut usable),
            ];
            for (side, &sample) in
                next.into_iter().enumerate().filter_map(|(side, sample)| Some((side, sample?)))
            {
                nearest[side].get_or_insert(sample);
                let found = self.best_in(sample, side == 0, anchor, &mut budget);
                let base = floor + self.cost_of_callers(sample, anchor);
                let found = found.map(|graft| Graft { cost: graft.cost + base, ..graft });
                best =
                    found.filter(|found| best.is_none_or(|best| found.cost < best.cost)).or(best);
            }
        }
        let is_reliable = |graft: &Graft| match graft.place {
            Place::Instead(_, route) if !anchor.address.is_known() => {
                route.is_none_or(|route| route.calls <= MAX_UNCHECKED_CALLS)
            }
            _ => graft.is_exact || anchor.is_recursive,
        };
        let found =
            best.filter(is_reliable).or_else(|| self.between(nearest, anchor.address)).or(best);
        let place = |sample: usize| self.timeline.partition_point(|&index| index < sample);
        let gap =
            nearest[0].zip(nearest[1]).map_or(0, |(before, after)| place(after) - place(before));
        // A wait lasts for long enough that the frames around it may well have returned meanwhile.
        let is_wait = matches!(
            self.collector.samples[anchor.fragment.first].tag.marker,
            Some(Marker::Wait(_))
        );
        let found = found.filter(|graft| {
            !is_wait || matches!(graft.place, Place::Instead(..)) && is_reliable(graft)
        });
        found.filter(|graft| gap <= MAX_GAP || !self.may_be_from_unseen_lambda(anchor, graft.place))
    }

    /// Whether a lambda that no sample shows calls the anchor's primitive too, and cannot run in this place.
    fn may_be_from_unseen_lambda(&self, anchor: &Anchor, place: Place) -> bool {
        let (Place::Instead(node, _) | Place::Under(node)) = place;
        let stacks = (&self.collector.forest, self.functions);
        let can_run = |&closure: &FunctionId| {
            self.closures.can_run(closure, std::iter::empty(), node, stacks)
        };
        !anchor.unseen_callers.iter().all(can_run)
    }

    /// A neighbour that was cut no further out than the anchor has its callers from a graft too, and is no
    /// better evidence than that was. Otherwise one early graft would be handed down through the whole run.
    fn cost_of_callers(&self, sample: usize, anchor: &Anchor) -> f32 {
        let Collector { forest, samples, fragments, .. } = self.collector;
        let is_as_short = |&fragment: &u32| {
            let above =
                forest.address(fragments[fragment as usize].outermost).above(anchor.address);
            anchor.is_cut && above.is_some_and(|above| above <= 0)
        };
        samples[sample].fragment.filter(is_as_short).map_or(0.0, |it| self.costs[it as usize])
    }

    /// The cheapest graft onto one neighbour's stack.
    fn best_in(
        &self,
        sample: usize,
        is_before: bool,
        anchor: &Anchor,
        budget: &mut usize,
    ) -> Option<Graft> {
        let Collector { forest, samples, fragments, .. } = self.collector;
        let Collected { leaf, last_observed, fragment, end, .. } = samples[sample];
        let per_closure_call =
            if end == End::Fiber { PER_CLOSURE_CALL_ON_FIBER } else { PER_CLOSURE_CALL };
        let another_closure = ANOTHER_CLOSURE + per_closure_call - PER_CLOSURE_CALL;
        let inside = if anchor.is_cut { i32::MIN..0 } else { -MAX_FIBER_DISTANCE..0 };
        let is_inside = |node: &NodeId| {
            forest.address(*node).above(anchor.address).is_some_and(|above| inside.contains(&above))
        };
        let shortcuts = fragment.map(|fragment| fragments[fragment as usize].outermost);
        let start = shortcuts.into_iter().chain([last_observed]).find(is_inside).unwrap_or(leaf);
        let mut best: Option<Graft> = None;
        for (returns, node) in
            forest.ancestry(start).skip_while(is_inside).enumerate().take(*budget)
        {
            *budget -= 1;
            if forest.caller(node) == forest.unknown {
                break;
            }
            let above = forest.address(node).above(anchor.address);
            let function = self.functions[forest.site_id(node) as usize];
            let is_elsewhere = !anchor.is_cut
                && above.is_some_and(|above| end == End::Fiber || above.unsigned_abs() > MOVED);
            if let Some(route) = above
                .filter(|above| (0..MAX_ROUTE_BYTES).contains(above))
                .and_then(|above| anchor.routes.only_from_closure(above))
                && best.is_none_or(|best| another_closure < best.cost)
                && self.modules.calls_closure(forest.site(forest.caller(node)))
                && self.closures.can_run(
                    route.map_or(anchor.function, |route| route.call.function),
                    std::iter::empty(),
                    forest.caller(node),
                    (forest, self.functions),
                )
            {
                best = Some(Graft {
                    place: Place::Instead(node, route),
                    sample,
                    cost: another_closure,
                    is_exact: true,
                });
            }
            let itself = (function == anchor.function).then_some(None);
            let routes = anchor.routes.may_start_in(function).then(|| anchor.routes.from(function));
            for route in itself.into_iter().chain(routes.into_iter().flatten().map(Some)) {
                let (bytes, calls, closure_calls) =
                    route.map_or((0, 0, 0), |r| (r.bytes, r.calls, r.closure_calls));
                let is_exact = above == Some(bytes);
                let fit = match (is_exact, anchor.is_recursive) {
                    (true, false) => 0.0,
                    // This frame was itself grafted by a guess, which is no evidence for ours.
                    (true, true) if forest.is_open_end(node) => UNEXPLAINED_BYTES,
                    (true, true) => SAME_ADDRESS_IN_RECURSION,
                    _ if above.is_none() => PER_RETURN * returns as f32,
                    _ if is_elsewhere && route.is_none() => OTHER_STACK,
                    (false, true) => UNEXPLAINED_IN_RECURSION,
                    (false, false) => UNEXPLAINED_BYTES,
                };
                let mut cost = fit
                    + PER_ASSUMED_CALL * f32::from(calls)
                    + per_closure_call * f32::from(closure_calls);
                let is_exact = is_exact || is_elsewhere && route.is_none();
                if best.is_some_and(|best| best.cost <= cost) {
                    continue;
                }
                if let Some((route, (_, position))) = route.zip(forest.site(node).code()) {
                    let call = route.call.return_address - 1;
                    cost += OUT_OF_ORDER
                        * f32::from(position != call && (position < call) != is_before);
                }
                if let Some(route) = route.filter(|_| closure_calls > 0) {
                    cost += self.cost_of_closures(route, node, anchor);
                }
                if cost < best.map_or(f32::INFINITY, |best| best.cost) {
                    best =
                        Some(Graft { place: Place::Instead(node, route), sample, cost, is_exact });
                }
            }
            let is_beyond_routes =
                above.map_or(returns > MAX_RETURNS, |above| above > MAX_ROUTE_BYTES);
            if is_beyond_routes && (best.is_some() || above.is_some() && !anchor.is_recursive) {
                break;
            }
        }
        best
    }

    /// What the route's closures add to its cost, which is infinite if one cannot run in place of `node`.
    fn cost_of_closures(&self, route: Route, node: NodeId, anchor: &Anchor) -> f32 {
        let (forest, calls) = (&self.collector.forest, anchor.routes.follow(route));
        let cost = |(depth, call): (usize, Route)| {
            let closure = call.closure?;
            let between = calls.clone().take(depth + 1).map(|outer| outer.call.function);
            if !self.closures.can_run(
                closure,
                between,
                forest.caller(node),
                (forest, self.functions),
            ) {
                return Some(f32::INFINITY);
            }
            // Without addresses nearly all routes fit alike, and this would favour the busiest closures.
            let distance = self
                .closures
                .distance(closure, anchor.fragment.first)
                .filter(|_| anchor.address.is_known())?;
            Some(SINCE_CLOSURE_WAS_SEEN * (distance.max(1) as f32).ln())
        };
        calls.clone().enumerate().filter_map(cost).sum()
    }

    /// The innermost frame above `floor` that the samples on both sides have.
    fn between(&self, nearest: [Option<usize>; 2], floor: StackAddress) -> Option<Graft> {
        let [Some(before), Some(after)] = nearest else { return None };
        let Collector { forest, samples, .. } = self.collector;
        let graft =
            |node| Graft { place: Place::Under(node), sample: before, cost: 0.0, is_exact: false };
        if !floor.is_known() {
            let [ours, theirs] = [before, after]
                .map(|sample| forest.ancestry(samples[sample].leaf).collect::<Vec<NodeId>>());
            let shared =
                ours.iter().rev().zip(theirs.iter().rev()).take_while(|(a, b)| a == b).last()?;
            return Some(*shared.0).filter(|&node| node != forest.unknown).map(graft);
        }
        let height = |node: NodeId| {
            forest.address(node).above(floor).filter(|above| (1..MAX_STACK_BYTES).contains(above))
        };
        let frames = |sample: usize| {
            forest
                .ancestry(samples[sample].leaf)
                .filter_map(|node| Some((height(node)?, node)))
                .peekable()
        };
        let (mut ours, mut theirs) = (frames(before), frames(after));
        loop {
            let (&(our_height, node), &(their_height, their_node)) = (ours.peek()?, theirs.peek()?);
            if node == their_node {
                return Some(graft(node));
            }
            let _passed = if our_height <= their_height { ours.next() } else { theirs.next() };
        }
    }
}
