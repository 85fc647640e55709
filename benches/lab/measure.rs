//! Comparing our samples with the truth.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::samples::Sample;

/// One of ours, and the true stack of the same moment.
pub type Pair<'a> = (&'a Sample, &'a Sample);

/// Pairs samples that are the same sample.
pub fn same_samples<'a>(ours: &'a [Sample], truth: &'a [Sample]) -> Vec<Pair<'a>> {
    let by_time: FxHashMap<(u32, u64), &Sample> =
        ours.iter().map(|s| ((s.tid, s.time), s)).collect();
    truth.iter().map(|true_one| (by_time[&(true_one.tid, true_one.time)], true_one)).collect()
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
