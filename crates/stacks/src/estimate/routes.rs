//! Short chains of calls that end in a function, with the bytes of stack that they take.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{CallSite, FunctionId, Graph};
use crate::estimate::forest::Forest;
use crate::unwind::trace::Site;

/// A function has at most this many routes, besides those from its sampled direct callers.
const MAX_ROUTES: usize = 48;
const MAX_CALLS: u8 = 6;
const START_WORDS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    /// The outermost call.
    pub(super) call: CallSite,
    /// The distance from the end of the target's frame to the end of that call's frame.
    pub(super) bytes: i32,
    pub(super) calls: u8,
    /// Those of its calls that go through a closure, and so need not lead here every time.
    pub(super) closure_calls: u8,
    /// The function that the outermost call enters, if it is the call of a closure.
    pub(super) closure: Option<FunctionId>,
    /// The rest of the route, as an index.
    rest: Option<u32>,
}

/// The routes to one function.
#[derive(Debug, Default)]
pub(super) struct Routes {
    all: Vec<Route>,
    /// The index of each, sorted by the function that it starts in.
    by_start: Vec<(FunctionId, u32)>,
    /// A Bloom filter of those functions, which saves the search for most frames.
    starts: [u64; START_WORDS],
    /// With their bytes, the routes that start in a function with no known caller, which can only
    /// have been called as a closure. `None` is the target itself.
    from_closures: Vec<(i32, Option<Route>)>,
}

fn start_bit(function: FunctionId) -> (usize, u64) {
    (function.low_bits() / 64 % START_WORDS, 1 << (function.low_bits() % 64))
}

impl Routes {
    fn new(all: Vec<Route>, from_closures: Vec<(i32, Option<Route>)>) -> Routes {
        let mut by_start: Vec<(FunctionId, u32)> =
            all.iter().map(|route| route.call.function).zip(0..).collect();
        by_start.sort_unstable();
        let mut starts = [0; START_WORDS];
        for (word, bit) in by_start.iter().map(|&(function, _)| start_bit(function)) {
            starts[word] |= bit;
        }
        Routes { all, by_start, starts, from_closures }
    }

    pub(super) fn may_start_in(&self, function: FunctionId) -> bool {
        let (word, bit) = start_bit(function);
        self.starts[word] & bit != 0
    }

    pub(super) fn from(&self, function: FunctionId) -> impl Iterator<Item = Route> {
        let first = self.by_start.partition_point(|&(start, _)| start < function);
        let own = self.by_start[first..].iter().take_while(move |&&(start, _)| start == function);
        own.map(|&(_, index)| self.all[index as usize])
    }

    /// The functions that can only have been called as closures, and in which a route starts.
    pub(super) fn closures(&self) -> impl Iterator<Item = FunctionId> {
        self.from_closures.iter().filter_map(|(_, route)| Some(route.as_ref()?.call.function))
    }

    /// The one route of this many bytes that starts in a closure.
    pub(super) fn only_from_closure(&self, bytes: i32) -> Option<Option<Route>> {
        let mut fitting = self.from_closures.iter().filter(|&&(own, _)| own == bytes);
        fitting.next().filter(|_| fitting.next().is_none()).map(|&(_, route)| route)
    }

    /// The call of the target, if just one function makes one.
    pub(super) fn only_call(&self) -> Option<Route> {
        let mut direct = self.all.iter().take_while(|route| route.calls == 1);
        let first = *direct.next()?;
        direct.all(|other| other.call.function == first.call.function).then_some(first)
    }

    /// The route's calls, outermost first.
    pub(super) fn follow(&self, route: Route) -> impl Iterator<Item = Route> + Clone {
        std::iter::successors(Some(route), |route| Some(self.all[route.rest? as usize]))
    }
}

pub(super) struct RouteFinder {
    /// The calls of each function that some sample shows. Closures appear only here.
    observed: FxHashMap<FunctionId, Vec<Site>>,
    /// The functions that are on some stack.
    sampled: FxHashSet<FunctionId>,
    /// The answers of [`RouteFinder::callers`] and of [`RouteFinder::to`] so far.
    callers: FxHashMap<(FunctionId, bool), Rc<[Route]>>,
    found: FxHashMap<(FunctionId, bool), Arc<Routes>>,
}

impl RouteFinder {
    pub(super) fn new(forest: &Forest, graph: &Graph<'_>) -> RouteFinder {
        let mut seen = FxHashSet::default();
        let mut observed: FxHashMap<FunctionId, Vec<Site>> = FxHashMap::default();
        for (caller, callee) in
            forest.edges().map(|(caller, callee)| (caller, graph.of_site(callee)))
        {
            if seen.insert((caller, callee)) {
                observed.entry(callee).or_default().push(forest.sites[caller as usize]);
            }
        }
        RouteFinder {
            observed,
            sampled: graph.functions_by_site().iter().copied().collect(),
            callers: FxHashMap::default(),
            found: FxHashMap::default(),
        }
    }

    /// The routes of one call: the first few, and for a target, also all from sampled functions.
    fn callers(&mut self, function: FunctionId, is_target: bool, graph: &Graph<'_>) -> Rc<[Route]> {
        let find = || {
            let mut direct: Vec<Site> = Vec::new();
            if let Some((module, image, code)) = graph.searchable(function) {
                direct.extend(
                    image.direct_callers(code).into_iter().map(|at| Site::Return(module, at)),
                );
            }
            let is_direct = |site: Site| {
                direct.binary_search_by_key(&site.code(), |other| other.code()).is_ok()
            };
            let observed = self.observed.get(&function).into_iter().flatten();
            let calls = observed
                .map(|&site| (site, is_direct(site)))
                .chain(direct.iter().map(|&site| (site, true)));
            let (mut routes, mut seen) = (Vec::new(), FxHashSet::default());
            for (site, is_direct) in calls {
                let Site::Return(module, address) = site else { continue };
                let (call, has_enough) =
                    (graph.call_site(module, address), routes.len() >= MAX_ROUTES);
                if has_enough && !is_target {
                    break;
                } else if has_enough && !self.sampled.contains(&call.function) {
                    continue;
                }
                let size = graph
                    .modules
                    .get(module)
                    .image()
                    .and_then(|image| image.frame_size_at(address));
                let Some(bytes) = size.filter(|&size| size < 1 << 20).map(|size| size as i32)
                else {
                    continue;
                };
                // One call stands for all that a function makes with one frame size.
                if seen.insert((call.function, bytes)) {
                    routes.push(Route {
                        call,
                        bytes,
                        calls: 1,
                        closure_calls: u8::from(!is_direct),
                        closure: (!is_direct).then_some(function),
                        rest: None,
                    });
                }
            }
            routes.into()
        };
        Rc::clone(self.callers.entry((function, is_target)).or_insert_with(find))
    }

    /// The routes to `target`. With `from_ocaml`, its own caller must be OCaml code.
    pub(super) fn to(
        &mut self,
        target: FunctionId,
        from_ocaml: bool,
        graph: &Graph<'_>,
    ) -> Arc<Routes> {
        if let Some(found) = self.found.get(&(target, from_ocaml)) {
            return Arc::clone(found);
        }
        let own = self.callers(target, true, graph);
        let mut all: Vec<Route> = own
            .iter()
            .copied()
            .filter(|route| !from_ocaml || graph.is_ocaml(route.call.function))
            .collect();
        let limit = all.len() + MAX_ROUTES;
        let mut extended = FxHashSet::default();
        let mut next = 0;
        let mut from_closures = Vec::from_iter(own.is_empty().then_some((0, None)));
        while let Some(&route) =
            all.get(next).filter(|route| route.calls < MAX_CALLS && next < MAX_ROUTES)
        {
            if extended.insert((route.call.function, route.bytes)) {
                let callers = self.callers(route.call.function, false, graph);
                if callers.is_empty() && route.calls <= 2 && graph.is_ocaml(route.call.function) {
                    from_closures.push((route.bytes, Some(route)));
                }
                let room = limit.saturating_sub(all.len());
                let longer = |outer: &Route| Route {
                    call: outer.call,
                    bytes: route.bytes + outer.bytes,
                    calls: route.calls + 1,
                    closure_calls: route.closure_calls + outer.closure_calls,
                    closure: outer.closure,
                    rest: Some(next as u32),
                };
                all.extend(callers.iter().take(room).map(longer));
            }
            next += 1;
        }
        let routes = Arc::new(Routes::new(all, from_closures));
        self.found.insert((target, from_ocaml), Arc::clone(&routes));
        routes
    }
}
