//! Short chains of calls that end in a function, with the bytes of stack that they take.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{CallSite, FunctionId, Graph};
use crate::forest::Forest;
use crate::trace::Site;

/// Beyond the target's own callers, which are all taken.
const MAX_ROUTES: usize = 48;
const MAX_CALLS: u8 = 6;

#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    /// The outermost call.
    pub(super) call: CallSite,
    /// From the end of the target's frame to the end of that call's frame.
    pub(super) bytes: i32,
    pub(super) calls: u8,
    /// Those of its calls that go through a closure, and so need not lead here every time.
    pub(super) closure_calls: u8,
    /// The rest of the route, as an index.
    rest: Option<u32>,
}

/// The routes to one function.
#[derive(Debug, Default)]
pub(super) struct Routes {
    all: Vec<Route>,
    by_start: FxHashMap<FunctionId, Vec<u32>>,
    /// By their bytes, the routes that start in a function with no known caller, which can only
    /// have been called as a closure. `None` is the target itself.
    from_closures: FxHashMap<i32, Vec<Option<Route>>>,
}

impl Routes {
    pub(super) fn from(&self, function: FunctionId) -> impl Iterator<Item = Route> {
        self.by_start.get(&function).into_iter().flatten().map(|&index| self.all[index as usize])
    }

    /// The one route of this many bytes that starts in a closure.
    pub(super) fn only_from_closure(&self, bytes: i32) -> Option<Option<Route>> {
        match self.from_closures.get(&bytes)?[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// The call of the target, if just one function makes one.
    pub(super) fn only_call(&self) -> Option<Route> {
        let mut direct = self.all.iter().take_while(|route| route.calls == 1);
        let first = *direct.next()?;
        direct.all(|other| other.call.function == first.call.function).then_some(first)
    }

    /// The route's calls, outermost first.
    pub(super) fn follow(&self, route: Route) -> impl Iterator<Item = Route> {
        std::iter::successors(Some(route), |route| Some(self.all[route.rest? as usize]))
    }
}

pub(super) struct RouteFinder {
    /// The calls of each function that some sample shows. Closures appear only here.
    observed: FxHashMap<FunctionId, Vec<Site>>,
    callers: FxHashMap<FunctionId, Rc<[Route]>>,
    found: FxHashMap<FunctionId, Arc<Routes>>,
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
        RouteFinder { observed, callers: FxHashMap::default(), found: FxHashMap::default() }
    }

    /// The routes of one call.
    fn callers(&mut self, function: FunctionId, graph: &mut Graph<'_>) -> Rc<[Route]> {
        let find = || {
            let direct = graph.entrances(function);
            let observed =
                self.observed.get(&function).into_iter().flatten().filter_map(|&site| match site {
                    Site::Return(module, address) => Some(graph.call_site(module, address)),
                    _ => None,
                });
            let is_direct = |call: &CallSite| {
                direct
                    .calls
                    .binary_search_by_key(&call.return_address, |c| c.return_address)
                    .is_ok()
            };
            let observed: Vec<(CallSite, bool)> =
                observed.map(|call| (call, is_direct(&call))).collect();
            let calls = observed.into_iter().chain(direct.calls.iter().map(|&call| (call, true)));
            let routes = calls.filter_map(|(call, is_direct)| {
                let size =
                    graph.modules.get(call.module).image()?.frame_size_at(call.return_address)?;
                let bytes = i32::try_from(size).ok().filter(|&size| size < 1 << 20)?;
                Some(Route {
                    call,
                    bytes,
                    calls: 1,
                    closure_calls: u8::from(!is_direct),
                    rest: None,
                })
            });
            // One call stands for all that a function makes with one frame size.
            let mut seen = FxHashSet::default();
            routes.filter(|route| seen.insert((route.call.function, route.bytes))).collect()
        };
        Rc::clone(self.callers.entry(function).or_insert_with(find))
    }

    /// `from_ocaml`: the target's own caller is OCaml code.
    pub(super) fn to(
        &mut self,
        target: FunctionId,
        from_ocaml: bool,
        graph: &mut Graph<'_>,
    ) -> Arc<Routes> {
        if let Some(found) = self.found.get(&target) {
            return Arc::clone(found);
        }
        let own = self.callers(target, graph);
        let mut all: Vec<Route> = own
            .iter()
            .copied()
            .filter(|route| !from_ocaml || graph.is_ocaml(route.call.function))
            .collect();
        let limit = all.len() + MAX_ROUTES;
        let mut extended = FxHashSet::default();
        let mut next = 0;
        let mut from_closures: FxHashMap<i32, Vec<Option<Route>>> = FxHashMap::default();
        if self.callers(target, graph).is_empty() {
            from_closures.insert(0, vec![None]);
        }
        while let Some(&route) =
            all.get(next).filter(|route| route.calls < MAX_CALLS && next < MAX_ROUTES)
        {
            if extended.insert((route.call.function, route.bytes)) {
                let callers = self.callers(route.call.function, graph);
                if callers.is_empty() && route.calls <= 2 && graph.is_ocaml(route.call.function) {
                    from_closures.entry(route.bytes).or_default().push(Some(route));
                }
                let room = limit.saturating_sub(all.len());
                let longer = |outer: &Route| Route {
                    call: outer.call,
                    bytes: route.bytes + outer.bytes,
                    calls: route.calls + 1,
                    closure_calls: route.closure_calls + outer.closure_calls,
                    rest: Some(next as u32),
                };
                all.extend(callers.iter().take(room).map(longer));
            }
            next += 1;
        }
        let mut by_start: FxHashMap<FunctionId, Vec<u32>> = FxHashMap::default();
        (0..).zip(&all).for_each(|(index, route)| {
            by_start.entry(route.call.function).or_default().push(index)
        });
        let routes = Arc::new(Routes { all, by_start, from_closures });
        self.found.insert(target, Arc::clone(&routes));
        routes
    }
}
