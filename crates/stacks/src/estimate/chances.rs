//! The chance that a function is on the stack when another one runs.
//!
//! Each possible caller gets a weight from the evidence for it, and "someone else" gets one too.
//! Following these outwards gives every function a chance. Only the likely ones are kept, with a
//! gap where we know a caller's caller but not the caller.

use std::rc::Rc;

use profile::Marker;
use rustc_hash::FxHashMap;

use super::graph::{CallSite, Entrances, FunctionId, Graph};
use crate::modules::ModuleId;
use crate::trace::Site;

/// Samples that share their evidence, which comes from them and as many on either side.
const BLOCK: usize = 16;

/// Weights of evidence for a caller, where a nearby sample in it counts 1.
const NEVER_SEEN: f32 = 0.01;
const SEEN_AT_ANY_TIME: f32 = 0.3;
const SEEN_AT_THE_CALL: f32 = 3.0;
/// Most of a runtime function's thousands of callers never run, so only so many count.
const MOST_NEVER_SEEN: f32 = 15.0;
/// How many bytes from a call a sample is at it.
const NEAR: u64 = 48;

const LIKELY: f32 = 0.7;
const NEGLIGIBLE: f32 = 0.1;
/// The chance that the code tells the truth about one call.
const TRUST: f32 = 0.99;
/// Of many callers, only the likeliest few are followed.
const MAX_FOLLOWED: usize = 4;
const MAX_DEPTH: usize = 48;

/// An estimated frame, or without a function, a gap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub(super) site: Site,
    pub(super) function: Option<FunctionId>,
}

/// Estimated callers, innermost first.
#[derive(Debug, Default)]
pub(super) struct Chain {
    pub(super) links: Vec<Link>,
    pub(super) is_whole: bool,
}

/// A function that may be on the stack.
#[derive(Clone, Copy, Debug)]
struct Guess {
    call: CallSite,
    /// The function that it calls, on the likeliest path.
    callee: FunctionId,
    chance: f32,
    /// Frames from the sampled one, on the longest path.
    depth: u16,
}

/// One way into a function.
#[derive(Clone, Copy)]
struct Way {
    weight: f32,
    /// The frames that it adds, innermost first.
    calls: [Option<CallSite>; 2],
    /// The function whose callers come next.
    from: FunctionId,
}

/// What holds for a function's callers throughout the recording.
struct Callers {
    /// For each calling function, its likeliest call and the weight of that.
    calls: FxHashMap<FunctionId, (CallSite, f32)>,
    /// The heaviest of them.
    usual: Vec<FunctionId>,
    total: f32,
    /// The weight of callers that the code does not show, for each unit of `total`.
    someone_else: f32,
    entrances: Rc<Entrances>,
}

/// How often each function was sampled, or was the only possible caller of one that was.
type Activity = FxHashMap<FunctionId, f32>;

pub(super) struct Chances<'a, 'b> {
    graph: &'a mut Graph<'b>,
    /// For each sampled function, those that surely run when it does.
    certain: FxHashMap<FunctionId, Vec<FunctionId>>,
    /// The sampled instructions, sorted, each with the number of samples up to and in it.
    instructions: Vec<((ModuleId, u64), u64)>,
    /// From a count over the whole recording to one over three blocks.
    scale: f32,
    overall: Activity,
    /// The share of OCaml samples in functions that the code shows no way into. Where that is
    /// large, the functions that do have known callers have unknown ones too.
    opacity: f32,
    callers: FxHashMap<FunctionId, Rc<Callers>>,
    roots: FxHashMap<FunctionId, Option<Site>>,
    /// For the present block.
    nearby: Activity,
    /// For the present block. `None` while it is being worked out.
    guesses: FxHashMap<FunctionId, Option<Rc<[Guess]>>>,
}

impl<'a, 'b> Chances<'a, 'b> {
    pub(super) fn new(
        graph: &'a mut Graph<'b>,
        sampled: impl Iterator<Item = (FunctionId, Site, u64)>,
    ) -> Self {
        let mut counts: indexmap::IndexMap<FunctionId, f32, rustc_hash::FxBuildHasher> =
            Default::default();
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
        let (mut certain, mut overall) = (FxHashMap::default(), Activity::default());
        let (mut in_ocaml, mut hidden) = (1.0, 0.0);
        for (function, count) in counts {
            if graph.is_ocaml(function) {
                let entrances = graph.entrances(function);
                in_ocaml += count;
                hidden +=
                    count * f32::from(entrances.calls.is_empty() && entrances.handovers.is_empty());
            }
            let chain = only_callers(graph, function);
            chain.iter().for_each(|&active| *overall.entry(active).or_default() += count * scale);
            certain.insert(function, chain);
        }
        let (callers, roots, nearby, guesses) = Default::default();
        Chances {
            graph,
            certain,
            instructions,
            scale,
            overall,
            opacity: hidden / in_ocaml,
            callers,
            roots,
            nearby,
            guesses,
        }
    }

    pub(super) fn graph(&self) -> &Graph<'b> {
        self.graph
    }

    /// The likely callers for each of one thread's samples, given their functions.
    pub(super) fn chains(&mut self, sampled: &[FunctionId], is_in_order: bool) -> Vec<Rc<Chain>> {
        let mut chains = Vec::with_capacity(sampled.len());
        let mut of_block: FxHashMap<FunctionId, Rc<Chain>> = FxHashMap::default();
        for start in (0..sampled.len()).step_by(BLOCK) {
            self.nearby.clear();
            self.guesses.clear();
            of_block.clear();
            let window = start.saturating_sub(BLOCK)..sampled.len().min(start + 2 * BLOCK);
            for function in sampled[window].iter().filter(|_| is_in_order) {
                self.certain[function]
                    .iter()
                    .for_each(|&active| *self.nearby.entry(active).or_default() += 1.0);
            }
            for &function in sampled[start..].iter().take(BLOCK) {
                chains.push(Rc::clone(
                    of_block.entry(function).or_insert_with(|| Rc::new(self.chain(function))),
                ));
            }
        }
        chains
    }

    fn chain(&mut self, function: FunctionId) -> Chain {
        let mut links = Vec::new();
        let mut last = function;
        let is_hopeless = TRUST / (1.0 + self.callers(function).someone_else) < LIKELY;
        let guesses = if is_hopeless { None } else { self.guess(function, 0) };
        for guess in
            guesses.iter().flat_map(|all| all.iter()).filter(|guess| guess.chance >= LIKELY)
        {
            links.extend(
                (guess.callee != last)
                    .then_some(Link { site: Site::Marker(Marker::Gap), function: None }),
            );
            last = guess.call.function;
            links.push(Link { site: guess.call.site(), function: Some(last) });
        }
        let root = *self.roots.entry(last).or_insert_with(|| self.graph.root_above(last));
        links.extend(root.map(|site| Link { site, function: Some(self.graph.function_at(site)) }));
        Chain { links, is_whole: root.is_some() }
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

    fn callers(&mut self, function: FunctionId) -> Rc<Callers> {
        if let Some(known) = self.callers.get(&function) {
            return Rc::clone(known);
        }
        let entrances = self.graph.entrances(function);
        let mut calls: FxHashMap<FunctionId, (CallSite, f32)> = FxHashMap::default();
        // A caller that only this function leads to is a part of its recursion.
        let is_inner = |caller: &FunctionId| {
            self.certain.get(caller).is_some_and(|chain| chain.contains(&function))
        };
        for made in entrances.calls.chunk_by(|a, b| a.function == b.function) {
            let (caller, overall) = (made[0].function, self.overall.get(&made[0].function));
            let is_one_too_many = overall.is_none() && calls.len() as f32 >= MOST_NEVER_SEEN;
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
        let total = seen + NEVER_SEEN * MOST_NEVER_SEEN.min(usual.len() as f32);
        let usual = usual.into_iter().take(MAX_FOLLOWED).map(|(caller, _)| caller).collect();
        let someone_else =
            f32::from(entrances.has_hidden) + f32::from(entrances.escapes) * self.opacity;
        let callers = Rc::new(Callers { calls, usual, total, someone_else, entrances });
        self.callers.insert(function, Rc::clone(&callers));
        callers
    }

    /// The ways into the function in the present block, heaviest first, and the weight of all.
    fn ways(&mut self, function: FunctionId) -> (Vec<Way>, f32) {
        let known = self.callers(function);
        let nearby = |caller: &FunctionId| self.nearby.get(caller).copied().unwrap_or(0.0);
        let mut callers: Vec<FunctionId> = match known.calls.len() < self.nearby.len() {
            true => known
                .calls
                .keys()
                .filter(|caller| self.nearby.contains_key(caller))
                .copied()
                .collect(),
            false => self
                .nearby
                .keys()
                .filter(|caller| known.calls.contains_key(caller))
                .copied()
                .collect(),
        };
        callers.extend(&known.usual);
        callers.sort_unstable();
        callers.dedup();
        let mut total = known.total + callers.iter().map(nearby).sum::<f32>();
        let way = |from: &FunctionId| Way {
            weight: known.calls[from].1 + nearby(from),
            calls: [Some(known.calls[from].0), None],
            from: *from,
        };
        let mut ways: Vec<Way> = callers.iter().map(way).collect();
        for handover in
            known.entrances.handovers.iter().filter(|handover| handover.maker != function)
        {
            let weight = NEVER_SEEN
                + nearby(&handover.maker)
                + nearby(&handover.invocation.function).min(1.0);
            total += weight;
            // The taker may only store the closure, as those of a monad do.
            let weight = weight * (0.95 - self.opacity).max(0.0);
            ways.push(Way {
                weight,
                calls: [Some(handover.invocation), handover.call],
                from: handover.maker,
            });
        }
        ways.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        (ways, total * (1.0 + known.someone_else))
    }

    /// The functions that may be on the stack when this one is, innermost first. `None` if we
    /// came here from this very function.
    fn guess(&mut self, function: FunctionId, depth: usize) -> Option<Rc<[Guess]>> {
        if let Some(known) = self.guesses.get(&function) {
            return known.clone();
        }
        if depth > MAX_DEPTH {
            return Some(Rc::default());
        }
        self.guesses.insert(function, None);
        let (mut ways, mut total) = self.ways(function);
        let smallest = total * NEGLIGIBLE;
        ways.truncate(MAX_FOLLOWED);
        ways.retain(|way| way.weight >= smallest);
        // If all these ways together are not likely, neither is anything beyond them.
        if ways.iter().map(|way| way.weight).sum::<f32>() < total * NEGLIGIBLE * MAX_FOLLOWED as f32
        {
            ways.clear();
        }
        let mut merged: Vec<Guess> = Vec::new();
        for way in ways {
            // A way in from our own callee is a turn of a recursion, and no way in at all.
            let Some(outer) = self.guess(way.from, depth + 1) else {
                total -= way.weight;
                continue;
            };
            let earlier = merged.len();
            for guess in
                way.extend(function, &outer).filter(|guess| guess.call.function != function)
            {
                let chance = way.weight * guess.chance;
                match merged[..earlier]
                    .iter_mut()
                    .find(|known| known.call.function == guess.call.function)
                {
                    Some(known) => {
                        (known.chance, known.depth) =
                            (known.chance + chance, known.depth.max(guess.depth))
                    }
                    None => merged.push(Guess { chance, ..guess }),
                }
            }
        }
        merged.iter_mut().for_each(|guess| guess.chance = (TRUST * guess.chance / total).min(1.0));
        merged.retain(|guess| guess.chance >= NEGLIGIBLE);
        merged.sort_by_key(|guess| guess.depth);
        let guesses: Rc<[Guess]> = merged.into();
        self.guesses.insert(function, Some(Rc::clone(&guesses)));
        Some(guesses)
    }
}

impl Way {
    /// The guesses for `function` if this is its way in: the way's own frames, then `outer`.
    fn extend(self, function: FunctionId, outer: &[Guess]) -> impl Iterator<Item = Guess> {
        let callees = [function, self.calls[0].map_or(function, |call| call.function)];
        let own = self.calls.into_iter().flatten().zip(callees).zip(1..);
        let own = own.map(|((call, callee), depth)| Guess { call, callee, chance: 1.0, depth });
        let (added, outermost) =
            own.clone().last().map_or((0, function), |last| (last.depth, last.call.function));
        // A maker that ended in a tail call leaves its caller next to the taker.
        let linked =
            move |guess: &Guess| if guess.callee == self.from { outermost } else { guess.callee };
        own.chain(outer.iter().map(move |guess| Guess {
            callee: linked(guess),
            depth: guess.depth + added,
            ..*guess
        }))
    }
}

/// The function, its only caller if it has just one, and so on.
fn only_callers(graph: &mut Graph<'_>, function: FunctionId) -> Vec<FunctionId> {
    let mut chain = vec![function];
    while let Some(&last) = chain.last().filter(|_| chain.len() < MAX_DEPTH) {
        let entrances = graph.entrances(last);
        let calls = entrances.calls.iter().map(|call| call.function);
        let makers = entrances.handovers.iter().map(|handover| handover.maker);
        let mut callers = calls.chain(makers).filter(|other| !chain.contains(other));
        match callers.next() {
            Some(only) if !entrances.has_hidden && callers.all(|other| other == only) => {
                chain.push(only)
            }
            _ => break,
        }
    }
    chain
}
