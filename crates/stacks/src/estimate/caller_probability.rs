//! The probability that a function is on the stack when another one runs.
//!
//! Each possible caller gets a weight from the evidence for it, and unknown callers get one too.
//! Following these outwards gives every function a probability. Only the likely ones are kept, with
//! a gap where we know a caller's caller but not the caller.

use std::rc::Rc;
use std::sync::Arc;

use profile::Marker;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::evidence::{Activity, BLOCK, Evidence, MAX_DEPTH, MAX_FOLLOWED, NEVER_SEEN};
use super::graph::{CallSite, FunctionId};
use crate::unwind::trace::Site;

/// The least probability of a caller that is shown. Without times, little is known that well.
const LIKELY: f32 = 0.7;
const LIKELY_WITHOUT_TIMES: f32 = 0.5;
const NEGLIGIBLE: f32 = 0.1;
/// The probability that the static call graph is right about one call.
const CALL_CONFIDENCE: f32 = 0.99;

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
    probability: f32,
    /// How many frames it is from the sampled one, on the longest path.
    depth: u16,
}

/// One way in which a function can have been called.
#[derive(Clone, Copy)]
struct CallerOption {
    weight: f32,
    /// The frames that it adds, innermost first.
    calls: [Option<CallSite>; 2],
    /// The function whose callers come next.
    from: FunctionId,
}

/// The likely callers for each of one thread's samples, given their functions.
pub(super) fn chains(
    evidence: &Evidence<'_>,
    sampled: &[FunctionId],
    is_in_order: bool,
) -> Vec<Arc<Chain>> {
    let of_block = |start: usize| {
        let likely = if is_in_order { LIKELY } else { LIKELY_WITHOUT_TIMES };
        let mut probabilities = Probabilities {
            evidence,
            likely,
            nearby: Activity::default(),
            guesses: FxHashMap::default(),
        };
        let window = start.saturating_sub(BLOCK)..sampled.len().min(start + 2 * BLOCK);
        for function in sampled[window].iter().filter(|_| is_in_order) {
            for &active in &evidence.certain[function] {
                *probabilities.nearby.entry(active).or_default() += 1.0;
            }
        }
        let mut known: FxHashMap<FunctionId, Arc<Chain>> = FxHashMap::default();
        let chain = move |&function: &FunctionId| {
            Arc::clone(
                known.entry(function).or_insert_with(|| probabilities.chain(function).into()),
            )
        };
        sampled[start..].iter().take(BLOCK).map(chain)
    };
    (0..sampled.len()).into_par_iter().step_by(BLOCK).flat_map_iter(of_block).collect()
}

/// What is worked out for one block of samples.
struct Probabilities<'a> {
    evidence: &'a Evidence<'a>,
    likely: f32,
    nearby: Activity,
    /// A function's entry is `None` while its guesses are being worked out.
    guesses: FxHashMap<FunctionId, Option<Rc<[Guess]>>>,
}

impl Probabilities<'_> {
    fn chain(&mut self, function: FunctionId) -> Chain {
        let mut links = Vec::new();
        let mut last = function;
        let is_too_uncertain =
            CALL_CONFIDENCE / (1.0 + self.evidence.callers(function).unknown_callers) < self.likely;
        let guesses = if is_too_uncertain { None } else { self.guess(function, 0) };
        for guess in guesses
            .iter()
            .flat_map(|all| all.iter())
            .filter(|guess| guess.probability >= self.likely)
        {
            if guess.callee != last {
                links.push(Link { site: Site::Marker(Marker::Gap), function: None });
            }
            last = guess.call.function;
            links.push(Link { site: guess.call.site(), function: Some(last) });
        }
        let root = self.evidence.callers(last).root;
        links.extend(root.map(|call| Link { site: call.site(), function: Some(call.function) }));
        Chain { links, is_whole: root.is_some() }
    }

    /// The ways into the function in this block, heaviest first, and the weight of all.
    fn options(&self, function: FunctionId) -> (Vec<CallerOption>, f32) {
        let known = self.evidence.callers(function);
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
        let option = |from: &FunctionId| CallerOption {
            weight: known.calls[from].1 + nearby(from),
            calls: [Some(known.calls[from].0), None],
            from: *from,
        };
        let mut options: Vec<CallerOption> = callers.iter().map(option).collect();
        for passed in
            known.static_callers.passed_closures.iter().filter(|passed| passed.maker != function)
        {
            let weight =
                NEVER_SEEN + nearby(&passed.maker) + nearby(&passed.invocation.function).min(1.0);
            total += weight;
            // The receiver may only store the closure, as a monad's functions do.
            let weight = weight * (0.95 - self.evidence.hidden_share).max(0.0);
            options.push(CallerOption {
                weight,
                calls: [Some(passed.invocation), passed.call],
                from: passed.maker,
            });
        }
        options.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        (options, total * (1.0 + known.unknown_callers))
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
        let (mut options, mut total) = self.options(function);
        let smallest = total * NEGLIGIBLE;
        options.truncate(MAX_FOLLOWED);
        options.retain(|option| option.weight >= smallest);
        // If all these ways together are not likely, neither is anything beyond them.
        if options.iter().map(|option| option.weight).sum::<f32>()
            < total * NEGLIGIBLE * MAX_FOLLOWED as f32
        {
            options.clear();
        }
        let mut merged: Vec<Guess> = Vec::new();
        for option in options {
            // A way in from our own callee is a turn of a recursion, and no way in at all.
            let Some(outer) = self.guess(option.from, depth + 1) else {
                total -= option.weight;
                continue;
            };
            let earlier = merged.len();
            for guess in
                option.extend(function, &outer).filter(|guess| guess.call.function != function)
            {
                let probability = option.weight * guess.probability;
                match merged[..earlier]
                    .iter_mut()
                    .find(|known| known.call.function == guess.call.function)
                {
                    Some(known) => {
                        (known.probability, known.depth) =
                            (known.probability + probability, known.depth.max(guess.depth))
                    }
                    None => merged.push(Guess { probability, ..guess }),
                }
            }
        }
        for guess in &mut merged {
            guess.probability = (CALL_CONFIDENCE * guess.probability / total).min(1.0);
        }
        merged.retain(|guess| guess.probability >= NEGLIGIBLE);
        merged.sort_by_key(|guess| guess.depth);
        let guesses: Rc<[Guess]> = merged.into();
        self.guesses.insert(function, Some(Rc::clone(&guesses)));
        Some(guesses)
    }
}

impl CallerOption {
    /// The guesses for `function` if this is its way in: the way's own frames, then `outer`.
    fn extend(self, function: FunctionId, outer: &[Guess]) -> impl Iterator<Item = Guess> {
        let callees = [function, self.calls[0].map_or(function, |call| call.function)];
        let own = self.calls.into_iter().flatten().zip(callees).zip(1..);
        let own =
            own.map(|((call, callee), depth)| Guess { call, callee, probability: 1.0, depth });
        let (added, outermost) =
            own.clone().last().map_or((0, function), |last| (last.depth, last.call.function));
        // If the closure's maker ended in a tail call, its caller is next to the receiver.
        let linked =
            move |guess: &Guess| if guess.callee == self.from { outermost } else { guess.callee };
        own.chain(outer.iter().map(move |guess| Guess {
            callee: linked(guess),
            depth: guess.depth + added,
            ..*guess
        }))
    }
}
