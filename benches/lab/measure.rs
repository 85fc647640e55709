//! Comparing our samples with the truth.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::samples::{Frame, Sample};

/// One of ours, and the true stack of the same moment.
pub type Pair<'a> = (&'a Sample, &'a Sample);

/// Pairs samples that are the same sample.
pub fn same_samples<'a>(ours: &'a [Sample], truth: &'a [Sample]) -> Vec<Pair<'a>> {
    let by_time: FxHashMap<(u32, u64), &Sample> =
        ours.iter().map(|s| ((s.tid, s.time), s)).collect();
    truth.iter().map(|true_one| (by_time[&(true_one.tid, true_one.time)], true_one)).collect()
}

/// Pairs samples of two events that fired at one instruction, where the truth is whole and does
/// not start in a library, whose frame pointers cannot be trusted.
pub fn same_moments<'a>(ours: &'a [Sample], truth: &'a [Sample]) -> Vec<Pair<'a>> {
    const WINDOW: u64 = 50_000;
    let twin = |sample: &'a Sample| {
        let address = sample.frames.first()?.address;
        let from = truth.partition_point(|other| other.time + WINDOW < sample.time);
        let mut near = truth[from..].iter().take_while(|other| other.time <= sample.time + WINDOW);
        let is_twin = |other: &&Sample| {
            other.tid == sample.tid
                && other.frames.first().is_some_and(|f| (f.address ^ address) & 0xFFF == 0)
        };
        near.find(is_twin)
            .filter(|twin| twin.is_whole() && !twin.frames[0].is_library)
            .map(|twin| (sample, twin))
    };
    ours.iter().filter_map(twin).collect()
}

/// Of the functions that we add to stacks, the percentage that truly are on them; and of the
/// OCaml functions that stacks lack, the percentage that we add.
pub fn added_frames(pairs: &[Pair<'_>]) -> (f64, f64) {
    let (mut added, mut true_ones, mut lacking, mut recovered) = (0, 0, 0, 0);
    for (ours, truth) in pairs {
        let names = |sample: &Sample, keep: fn(&Frame) -> bool| -> FxHashSet<Rc<str>> {
            sample
                .frames
                .iter()
                .filter(|frame| keep(frame))
                .map(|frame| Rc::clone(&frame.name))
                .collect()
        };
        // A function of the runtime that has no symbol cannot be compared.
        let estimated = names(ours, |frame| frame.is_estimated && !frame.name.starts_with('['));
        let observed = names(ours, |frame| !frame.is_estimated);
        let (new, on_stack) = (&estimated - &observed, names(truth, |_| true));
        let missing = &names(truth, |frame| frame.is_ocaml) - &observed;
        added += new.len();
        true_ones += new.intersection(&on_stack).count();
        lacking += missing.len();
        recovered += missing.intersection(&new).count();
    }
    (
        100.0 * true_ones as f64 / added.max(1) as f64,
        100.0 * recovered as f64 / lacking.max(1) as f64,
    )
}

/// The pairs whose true stack reaches `caml_program`.
pub fn whole<'a>(pairs: &[Pair<'a>]) -> Vec<Pair<'a>> {
    pairs.iter().copied().filter(|(_, truth)| truth.is_whole()).collect()
}

/// The percentage of pairs with the same frames.
pub fn agreement(pairs: &[Pair<'_>]) -> f64 {
    100.0 * pairs.iter().filter(|(ours, truth)| ours.has_frames_of(truth)).count() as f64
        / pairs.len() as f64
}

/// The percentage of the samples that have each OCaml function on their stack.
pub fn inclusive_shares<'a>(
    samples: impl ExactSizeIterator<Item = &'a Sample>,
) -> FxHashMap<Rc<str>, f64> {
    let each = 100.0 / samples.len() as f64;
    let mut shares: FxHashMap<Rc<str>, f64> = FxHashMap::default();
    for sample in samples {
        let names: FxHashSet<&Rc<str>> =
            sample.frames.iter().filter(|f| f.is_ocaml).map(|f| &f.name).collect();
        names.into_iter().for_each(|name| *shares.entry(Rc::clone(name)).or_default() += each);
    }
    shares
}

/// Points of inclusive share, over the OCaml functions that have enough on either side.
#[derive(Clone, Debug)]
pub struct Errors {
    /// The largest first: the error, the function, and its share on our side and in truth.
    pub each: Vec<(f64, Rc<str>, f64, f64)>,
}

impl Errors {
    /// Between the two sides of the pairs, over functions with at least `floor` percent.
    pub fn of(pairs: &[Pair<'_>], floor: f64) -> Errors {
        let ours = inclusive_shares(pairs.iter().map(|pair| pair.0));
        Errors::between(&ours, &inclusive_shares(pairs.iter().map(|pair| pair.1)), floor)
    }

    /// Between two sets of shares.
    pub fn between(
        ours: &FxHashMap<Rc<str>, f64>,
        truth: &FxHashMap<Rc<str>, f64>,
        floor: f64,
    ) -> Errors {
        let names: FxHashSet<&Rc<str>> = ours.keys().chain(truth.keys()).collect();
        let shares =
            |name: &Rc<str>| [ours, truth].map(|side| side.get(name).copied().unwrap_or(0.0));
        let mut each: Vec<(f64, Rc<str>, f64, f64)> =
            (names.into_iter().map(|name| (name, shares(name))))
                .filter(|(_, [ours, truth])| ours.max(*truth) >= floor)
                .map(|(name, [ours, truth])| ((ours - truth).abs(), Rc::clone(name), ours, truth))
                .collect();
        each.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        Errors { each }
    }

    /// The largest.
    pub fn worst(&self) -> f64 {
        self.each.first().map_or(0.0, |entry| entry.0)
    }

    /// Their sum.
    pub fn sum(&self) -> f64 {
        self.each.iter().map(|entry| entry.0).sum()
    }

    /// Their mean.
    pub fn mean(&self) -> f64 {
        self.sum() / self.each.len().max(1) as f64
    }
}

impl std::fmt::Display for Errors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.2} / {:.2}", self.worst(), self.mean())
    }
}
