//! What a whole recording says of each function's callers.

use std::sync::Arc;

use binary::Memo;
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graph::{CallSite, FunctionId, Graph, StaticCallers};
use crate::unwind::trace::{ModuleId, Site};

/// So many samples in a row share their evidence, which comes from them and as many on either side.
pub(super) const BLOCK: usize = 16;
/// Weights of evidence for a caller, where a nearby sample in it counts 1.
pub(super) const NEVER_SEEN: f32 = 0.01;
const SEEN_AT_ANY_TIME: f32 = 0.3;
const SEEN_AT_THE_CALL: f32 = 3.0;
/// Most of a runtime function's thousands of callers never run, so only so many count.
const MOST_NEVER_SEEN: usize = 15;
/// A sample within this many bytes of a call counts as being at that call.
const NEAR: u64 = 48;
/// Of many callers, only the likeliest few are followed.
pub(super) const MAX_FOLLOWED: usize = 4;
pub(super) const MAX_DEPTH: usize = 48;

/// How often each function was sampled, or was the only possible caller of one that was.
pub(super) type Activity = FxHashMap<FunctionId, f32>;

/// What holds for a function's callers throughout the recording.
pub(super) struct Callers {
    /// For each calling function, its likeliest call and the weight of that.
    pub(super) calls: FxHashMap<FunctionId, (CallSite, f32)>,
    /// The few calling functions that weigh the most.
    pub(super) usual: Vec<FunctionId>,
    pub(super) total: f32,
    /// The weight of callers that the code does not show, for each unit of `total`.
    pub(super) unknown_callers: f32,
    pub(super) static_callers: Arc<StaticCallers>,
    /// The runtime's call of it, if stacks start with it.
    pub(super) root: Option<CallSite>,
}

pub(super) struct Evidence<'a> {
    graph: &'a Graph<'a>,
    /// For each sampled function, those that surely run when it does.
    pub(super) certain: FxHashMap<FunctionId, Vec<FunctionId>>,
    /// The sampled instructions, sorted, each with the number of samples up to and in it.
    instructions: Vec<((ModuleId, u64), u64)>,
    /// The factor that turns a count over the whole recording into one over three blocks.
    scale: f32,
    overall: Activity,
    /// The share of OCaml samples in functions that the code shows no way into. Where that is
    /// large, the functions that do have known callers have unknown ones too.
    pub(super) hidden_share: f32,
    callers: Memo<FunctionId, Arc<Callers>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(
        graph: &'a Graph<'a>,
        sampled: impl Iterator<Item = (FunctionId, Site, u64)>,
    ) -> Self {
        let mut counts: IndexMap<FunctionId, f32, FxBuildHasher> = IndexMap::default();
        let mut instructions = Vec::new();
        for (function, site, count) in sampled {
            *counts.entry(function).or_default() += count as f32;
            instructions.extend(site.code().map(|code| (code, count)));
        }
        instructions.sort_unstable();
        let mut so_far = 0;
        for (_, count) in &mut instructions {
            so_far += *count;
            *count = so_far;
        }
        let scale = (3 * BLOCK) as f32 / so_far.max(3 * BLOCK as u64) as f32;
        let mut functions: Vec<FunctionId> = counts.keys().copied().collect();
        // Neighbours in the code have their callers near each other too.
        functions.sort_unstable();
        let certain: FxHashMap<FunctionId, Vec<FunctionId>> = functions
            .into_par_iter()
            .map(|function| (function, only_callers(graph, function)))
            .collect();
        let (mut overall, mut in_ocaml, mut hidden) = (Activity::default(), 1.0, 0.0);
        for (function, count) in counts {
            if graph.is_ocaml(function) {
                let static_callers = graph.static_callers(function);
                in_ocaml += count;
                hidden += count
                    * f32::from(
                        static_callers.calls.is_empty()
                            && static_callers.passed_closures.is_empty(),
                    );
            }
            for &active in &certain[&function] {
                *overall.entry(active).or_default() += count * scale;
            }
        }
        let hidden_share = hidden / in_ocaml;
        Evidence {
            graph,
            certain,
            instructions,
            scale,
            overall,
            hidden_share,
            callers: Memo::default(),
        }
    }

    pub(super) fn callers(&self, function: FunctionId) -> Arc<Callers> {
        self.callers.get(function, || self.weigh_callers(function).into())
    }

    fn weigh_callers(&self, function: FunctionId) -> Callers {
        let static_callers = self.graph.static_callers(function);
        let mut calls: FxHashMap<FunctionId, (CallSite, f32)> = FxHashMap::default();
        // A caller that only this function leads to is a part of its recursion.
        let is_inner = |caller: &FunctionId| {
            self.certain.get(caller).is_some_and(|chain| chain.contains(&function))
        };
        for made in static_callers.calls.chunk_by(|a, b| a.function == b.function) {
            let (caller, overall) = (made[0].function, self.overall.get(&made[0].function));
            let is_one_too_many = overall.is_none() && calls.len() >= MOST_NEVER_SEEN;
            if is_one_too_many || caller == function || is_inner(&caller) {
                continue;
            }
            let weighed = made.iter().map(|&call| {
                let seen = |overall: &f32| {
                    SEEN_AT_ANY_TIME * overall
                        + SEEN_AT_THE_CALL * self.samples_at(call) as f32 * self.scale
                };
                (call, NEVER_SEEN + overall.map_or(0.0, seen))
            });
            calls.extend(
                weighed
                    .reduce(|best, other| if other.1 > best.1 { other } else { best })
                    .map(|best| (caller, best)),
            );
        }
        let mut usual: Vec<(FunctionId, f32)> =
            calls.iter().map(|(&caller, &(_, weight))| (caller, weight)).collect();
        usual.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let seen: f32 = usual.iter().map(|(_, weight)| weight - NEVER_SEEN).sum();
        let total = seen + NEVER_SEEN * MOST_NEVER_SEEN.min(usual.len()) as f32;
        let usual = usual.into_iter().take(MAX_FOLLOWED).map(|(caller, _)| caller).collect();
        let unknown_callers = f32::from(static_callers.has_hidden)
            + f32::from(static_callers.escapes) * self.hidden_share;
        Callers {
            calls,
            usual,
            total,
            unknown_callers,
            static_callers,
            root: self.graph.root_above(function),
        }
    }

    fn samples_at(&self, call: CallSite) -> u64 {
        let index = |address: u64| {
            let before =
                self.instructions.partition_point(|&(other, _)| other < (call.module, address));
            self.instructions[..before].last().map_or(0, |&(_, so_far)| so_far)
        };
        self.graph.code(call.function).map_or(0, |(.., code)| {
            index((call.return_address + NEAR).min(code.end))
                - index(call.return_address.saturating_sub(NEAR).max(code.start))
        })
    }
}

/// The function, its only caller if it has just one, and so on.
fn only_callers(graph: &Graph<'_>, function: FunctionId) -> Vec<FunctionId> {
    let mut chain = vec![function];
    while let Some(&last) = chain.last().filter(|_| chain.len() < MAX_DEPTH) {
        let static_callers = graph.static_callers(last);
        let calls = static_callers.calls.iter().map(|call| call.function);
        let makers = static_callers.passed_closures.iter().map(|passed| passed.maker);
        let mut callers = calls.chain(makers).filter(|other| !chain.contains(other));
        match callers.next() {
            Some(only) if !static_callers.has_hidden && callers.all(|other| other == only) => {
                chain.push(only)
            }
            _ => break,
        }
    }
    chain
}
