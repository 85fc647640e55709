//! Functions, and who can call each.

use std::sync::Arc;

use binary::runtime_names::is_runtime;
use binary::{Callee, Function, Image, Memo};
use profile::NodeId;

use crate::estimate::forest::{Forest, SiteId};
use crate::replay::modules::{Binaries, Modules};
use crate::unwind::trace::{ModuleId, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum FunctionId {
    /// The address of its first instruction, or where no function is known, that of the site.
    Code(ModuleId, u64),
    /// Without its binary, a site is all that we know of a function.
    Site(SiteId),
}

impl FunctionId {
    /// A cheap hash, whose low bits few other functions share.
    pub(super) fn low_bits(self) -> usize {
        match self {
            FunctionId::Code(_, start) => (start >> 4) as usize,
            FunctionId::Site(site) => site as usize,
        }
    }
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
pub(super) struct PassedClosure {
    /// The function that makes the closure.
    pub(super) maker: FunctionId,
    /// The maker's call of the function that receives the closure, unless that is a tail call.
    pub(super) call: Option<CallSite>,
    /// The receiver's call of a closure.
    pub(super) invocation: CallSite,
}

/// What the code says of the ways into a function.
#[derive(Debug, Default)]
pub(super) struct StaticCallers {
    pub(super) calls: Vec<CallSite>,
    pub(super) passed_closures: Vec<PassedClosure>,
    /// Its closure goes, or may go, somewhere that we cannot follow.
    pub(super) escapes: bool,
    /// Some way in does not show in the code at all.
    pub(super) has_hidden: bool,
}

pub(super) struct Graph<'a> {
    pub(super) modules: &'a Modules,
    /// The function of each site.
    of_site: Vec<FunctionId>,
    static_callers: Memo<FunctionId, Arc<StaticCallers>>,
    /// For each function that was passed a closure, its call of one.
    invocations: Memo<(ModuleId, Callee), Option<CallSite>>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(modules: &'a Modules, forest: &Forest) -> Graph<'a> {
        let (of_site, static_callers, invocations) = Default::default();
        let mut graph = Graph { modules, of_site, static_callers, invocations };
        graph.add_new_sites(forest);
        graph
    }

    /// Takes in the sites that the forest has gained.
    pub(super) fn add_new_sites(&mut self, forest: &Forest) {
        for index in self.of_site.len()..forest.sites.len() {
            let function =
                forest.sites[index].code().map(|(module, at)| self.function_at(module, at));
            self.of_site.push(function.unwrap_or(FunctionId::Site(index as SiteId)));
        }
    }

    fn function_at(&self, module: ModuleId, address: u64) -> FunctionId {
        let found = self.modules.function_at(Site::Instruction(module, address));
        FunctionId::Code(module, found.map_or(address, |(.., function)| function.start))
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
        let FunctionId::Code(module, start) = function else { return None };
        self.modules.function_at(Site::Instruction(module, start))
    }

    pub(super) fn is_ocaml(&self, function: FunctionId) -> bool {
        self.code(function).is_some_and(|(_, image, function)| image.is_ocaml(function))
    }

    pub(super) fn is_c_call(&self, function: FunctionId) -> bool {
        let symbol = self.code(function).and_then(|(_, image, code)| image.symbol(code));
        symbol.is_some_and(|symbol| binary::runtime_names::is_c_call(&symbol))
    }

    /// The runtime's call of the function, if stacks start with it.
    pub(super) fn root_above(&self, function: FunctionId) -> Option<CallSite> {
        let (module, image, _) =
            self.code(function).filter(|(_, image, code)| image.starts_stack(*code))?;
        Some(self.call_site(module, image.runtime()?.entry_marker))
    }

    pub(super) fn call_site(&self, module: ModuleId, return_address: u64) -> CallSite {
        CallSite {
            function: self.function_at(module, return_address.wrapping_sub(1)),
            module,
            return_address,
        }
    }

    pub(super) fn static_callers(&self, function: FunctionId) -> Arc<StaticCallers> {
        let hidden = || StaticCallers { has_hidden: true, ..StaticCallers::default() };
        self.static_callers
            .get(function, || self.find_static_callers(function).unwrap_or_else(hidden).into())
    }

    /// Only OCaml binaries are searched: most callers of a library's function are outside it.
    pub(super) fn searchable(
        &self,
        function: FunctionId,
    ) -> Option<(ModuleId, &'a Image, Function)> {
        self.code(function).filter(|(_, image, _)| image.tables().is_some())
    }

    fn find_static_callers(&self, function: FunctionId) -> Option<StaticCallers> {
        let (module, image, code) = self.searchable(function)?;
        let callers = image.callers(code);
        let calls = callers.calls.iter().map(|&address| self.call_site(module, address)).collect();
        let mut static_callers = StaticCallers {
            calls,
            has_hidden: callers.has_hidden,
            escapes: callers.may_be_imported,
            ..StaticCallers::default()
        };
        let is_ocaml = image.is_ocaml(code);
        for load in callers.loads {
            match is_ocaml.then(|| self.passed_closure(module, image, load)).flatten() {
                Some(passed) => static_callers.passed_closures.push(passed),
                None => static_callers.escapes = true,
            }
        }
        Some(static_callers)
    }

    fn passed_closure(&self, module: ModuleId, image: &Image, load: u64) -> Option<PassedClosure> {
        let (callee, return_address) = image.next_call(load)?;
        let find = || invocation(image, callee).map(|address| self.call_site(module, address));
        Some(PassedClosure {
            invocation: self.invocations.get((module, callee), find)?,
            maker: self.function_at(module, load - 1),
            call: return_address.map(|address| self.call_site(module, address)),
        })
    }
}

/// The return address of the first call of a closure in `callee`, or in a function that it tail-calls.
fn invocation(image: &Image, callee: Callee) -> Option<u64> {
    image.tail_closure(callee).into_iter().take(3).find_map(|receiver| {
        let Callee::Direct(receiver) = receiver else { return None };
        let receiver = image
            .function_at(receiver)
            .filter(|&receiver| image.symbol(receiver).is_none_or(|s| !is_runtime(&s)))?;
        image.exits(receiver).calls.iter().copied().find(|&site| image.calls_closure(site))
    })
}
