//! What a stack waits for, and the spreading of a long wait over its time.

use profile::{Category, Language, NodeId, Profile, Sample, Wait};
use rustc_hash::FxHashMap;

/// A longer wait is cut into pieces, so that a span of time has its true part of it.
const SHORTEST_PIECE: u64 = 20_000_000;
/// The pieces get longer if there would be more of them than this.
const MAX_PIECES: u64 = 250_000;

/// Finds what stacks wait for, and remembers the answers.
#[derive(Default)]
pub(super) struct Waits {
    causes: Vec<Category>,
    known: FxHashMap<(NodeId, Option<Wait>), Option<Wait>>,
}

impl Waits {
    /// `seen` is what the source knows of a thread that was off the processor. One that was on it
    /// waits only if it spins.
    pub(super) fn of(
        &mut self,
        profile: &Profile,
        stack: NodeId,
        seen: Option<Wait>,
    ) -> Option<Wait> {
        if self.causes.len() <= stack.index() {
            self.causes = profile.causes();
        }
        *self.known.entry((stack, seen)).or_insert_with(|| {
            let spins = self.causes[stack.index()] == Category::Synchronisation;
            seen.or(spins.then_some(Wait::Lock)).map(|seen| by_names(profile, stack, seen))
        })
    }
}

fn by_names(profile: &Profile, stack: NodeId, seen: Wait) -> Wait {
    let functions = || {
        profile.tree.ancestry(stack).map(|node| profile.function(profile.frame_at(node).function))
    };
    let native = || functions().take_while(|function| function.language != Language::Ocaml);
    let wait = match seen {
        Wait::Other => native().find_map(|it| Wait::in_system(&it.name)).unwrap_or(seen),
        _ => seen,
    };
    if !matches!(wait, Wait::Lock | Wait::Sleep | Wait::Other) {
        return wait;
    }
    let mut in_program =
        native().filter(|it| it.language == Language::Native && it.library.is_empty());
    let mut standard = functions().skip(native().count()).take_while(|it| it.is_standard());
    match in_program.find_map(|function| Wait::in_runtime(&function.name)).unwrap_or(wait) {
        Wait::Lock if standard.any(|it| Wait::is_for_domain(&it.name)) => Wait::OtherDomains,
        wait => wait,
    }
}

/// The caller of the stack's kernel frames. Those of a sleeping thread are the scheduler's.
pub(super) fn without_kernel(profile: &Profile, stack: NodeId) -> (NodeId, u32) {
    let is_user = |&(node, _): &(NodeId, u32)| {
        profile.function(profile.frame_at(node).function).language != Language::Kernel
    };
    profile.tree.ancestry(stack).zip(0..).find(is_user).unwrap_or((stack, 0))
}

/// Cuts each long sample into pieces that end one after the other, the last at its own time.
pub(super) fn spread(samples: Vec<Sample>) -> Vec<Sample> {
    let total: u64 = samples.iter().map(|sample| sample.weight).sum();
    let piece = SHORTEST_PIECE.max(total / MAX_PIECES);
    let pieces = |sample: Sample| {
        let has_length = sample.count == 1 && sample.time > sample.weight;
        let count = if has_length { (sample.weight / piece).max(1) } else { 1 };
        (0..count).rev().map(move |later| Sample {
            weight: sample.weight / count + u64::from(later < sample.weight % count),
            time: sample.time - later * (sample.weight / count),
            ..sample
        })
    };
    samples.into_iter().flat_map(pieces).collect()
}
