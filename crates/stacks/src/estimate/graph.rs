//! Functions as small numbers, and who can call each.

use std::rc::Rc;

use binary::{Callee, Function, Image};
use profile::NodeId;
use rustc_hash::FxHashMap;

use crate::FxIndexSet;
use crate::forest::Forest;
use crate::modules::{ModuleId, Modules};
use crate::trace::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct FunctionId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Key {
    Code(ModuleId, Function),
    /// Without its binary, a site is all that we know of a function.
    Site(Site),
}

/// A call instruction, and the function that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CallSite {
    pub(super) function: FunctionId,
    pub(super) module: ModuleId,
    pub(super) return_address: u64,
}

impl CallSite {
    pub(super) fn site(self) -> Site {
        Site::Return(self.module, self.return_address)
    }
}

/// A closure that is passed to a function which calls closures.
#[derive(Clone, Debug)]
pub(super) struct Handover {
    /// The function that makes the closure.
    pub(super) maker: FunctionId,
    /// Its call of the taker; `None` for a tail call.
    pub(super) call: Option<CallSite>,
    /// The taker's call of a closure.
    pub(super) invocation: CallSite,
}

/// What the code says of the ways into a function.
#[derive(Debug, Default)]
pub(super) struct Entrances {
    pub(super) calls: Vec<CallSite>,
    pub(super) handovers: Vec<Handover>,
    /// Its closure goes, or may go, somewhere that we cannot follow.
    pub(super) escapes: bool,
    /// Some way in does not show in the code at all.
    pub(super) has_hidden: bool,
}

pub(super) struct Graph<'a> {
    pub(super) modules: &'a Modules,
    functions: FxIndexSet<Key>,
    /// By site id.
    of_site: Vec<FunctionId>,
    entrances: FxHashMap<FunctionId, Rc<Entrances>>,
    /// For each function that was passed a closure, its call of one.
    invocations: FxHashMap<(ModuleId, Callee), Option<u64>>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(modules: &'a Modules, forest: &Forest) -> Graph<'a> {
        let mut graph = Graph {
            modules,
            functions: FxIndexSet::default(),
            of_site: Vec::new(),
            entrances: FxHashMap::default(),
            invocations: FxHashMap::default(),
        };
        graph.catch_up(forest);
        graph
    }

    /// Takes in the sites that the forest has gained.
    pub(super) fn catch_up(&mut self, forest: &Forest) {
        for index in self.of_site.len()..forest.sites.len() {
            let function = self.function_at(forest.sites[index]);
            self.of_site.push(function);
        }
    }

    fn key(&self, site: Site) -> Key {
        let code = site.code().zip(self.modules.function_at(site));
        code.map_or(Key::Site(site), |((module, _), (_, function))| Key::Code(module, function))
    }

    pub(super) fn function_at(&mut self, site: Site) -> FunctionId {
        FunctionId(self.functions.insert_full(self.key(site)).0 as u32)
    }

    /// The function, if it has a number yet.
    pub(super) fn known_at(&self, site: Site) -> Option<FunctionId> {
        self.functions.get_index_of(&self.key(site)).map(|index| FunctionId(index as u32))
    }

    /// Each function so far has a lower number than this.
    pub(super) fn next_id(&self) -> FunctionId {
        FunctionId(self.functions.len() as u32)
    }

    pub(super) fn of_site(&self, site: u32) -> FunctionId {
        self.of_site[site as usize]
    }

    pub(super) fn functions_by_site(&self) -> &[FunctionId] {
        &self.of_site
    }

    pub(super) fn of_node(&self, forest: &Forest, node: NodeId) -> FunctionId {
        self.of_site(forest.site_id(node))
    }

    pub(super) fn code(&self, function: FunctionId) -> Option<(ModuleId, &'a Image, Function)> {
        let Key::Code(module, function) = self.functions[function.0 as usize] else { return None };
        Some((module, self.modules.get(module).image()?, function))
    }

    pub(super) fn is_ocaml(&self, function: FunctionId) -> bool {
        self.code(function).is_some_and(|(_, image, function)| image.is_ocaml(function))
    }

    /// The runtime's call of the function, if stacks start with it.
    pub(super) fn root_above(&self, function: FunctionId) -> Option<Site> {
        let (module, image, _) =
            self.code(function).filter(|(_, image, code)| image.starts_stack(*code))?;
        Some(Site::Return(module, image.runtime()?.entry_marker))
    }

    pub(super) fn call_site(&mut self, module: ModuleId, return_address: u64) -> CallSite {
        CallSite {
            function: self.function_at(Site::Return(module, return_address)),
            module,
            return_address,
        }
    }

    pub(super) fn entrances(&mut self, function: FunctionId) -> Rc<Entrances> {
        if let Some(known) = self.entrances.get(&function) {
            return Rc::clone(known);
        }
        let found = Rc::new(
            self.find_entrances(function)
                .unwrap_or(Entrances { has_hidden: true, ..Entrances::default() }),
        );
        self.entrances.insert(function, Rc::clone(&found));
        found
    }

    /// Only OCaml binaries are searched: most callers of a library's function are outside it.
    pub(super) fn searchable(
        &self,
        function: FunctionId,
    ) -> Option<(ModuleId, &'a Image, Function)> {
        self.code(function).filter(|(_, image, _)| image.tables().is_some())
    }

    fn find_entrances(&mut self, function: FunctionId) -> Option<Entrances> {
        let (module, image, code) = self.searchable(function)?;
        let callers = image.callers(code);
        let mut calls: Vec<CallSite> = Vec::with_capacity(callers.calls.len());
        for return_address in callers.calls {
            let is_its_maker = |call: &&CallSite| matches!(self.functions[call.function.0 as usize], Key::Code(_, code) if code.contains(return_address - 1));
            let same =
                calls.last().filter(is_its_maker).map(|&last| CallSite { return_address, ..last });
            calls.push(same.unwrap_or_else(|| self.call_site(module, return_address)));
        }
        let mut entrances = Entrances {
            calls,
            has_hidden: callers.has_hidden,
            escapes: callers.may_be_imported,
            ..Entrances::default()
        };
        let is_ocaml = image.is_ocaml(code);
        for load in callers.loads {
            match is_ocaml.then(|| self.handover(module, image, load)).flatten() {
                Some(handover) => entrances.handovers.push(handover),
                None => entrances.escapes = true,
            }
        }
        Some(entrances)
    }

    fn handover(&mut self, module: ModuleId, image: &Image, load: u64) -> Option<Handover> {
        let (callee, return_address) = image.next_call(load)?;
        let invocation = (*self
            .invocations
            .entry((module, callee))
            .or_insert_with(|| invocation(image, callee)))?;
        Some(Handover {
            maker: self.function_at(Site::Return(module, load)),
            call: return_address.map(|address| self.call_site(module, address)),
            invocation: self.call_site(module, invocation),
        })
    }
}

/// The return address of the first call of a closure in `callee`, or in a function that it tail-calls.
fn invocation(image: &Image, callee: Callee) -> Option<u64> {
    image.tail_closure(callee).into_iter().take(3).find_map(|taker| {
        let Callee::Direct(taker) = taker else { return None };
        let taker = image
            .function_at(taker)
            .filter(|&taker| image.symbol(taker).is_none_or(|s| !s.starts_with("caml_")))?;
        image.exits(taker).calls.iter().copied().find(|&site| image.calls_closure(site))
    })
}
