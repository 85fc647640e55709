//! Telling a change from noise.
//!
//! All intervals of a comparison hold together with 95% confidence. The 5% is shared out by
//! Bonferroni's rule, and in proportion to each cost, so that thousands of tiny functions do not
//! widen the intervals of the few that matter.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::{MILLION, Profile, Sample, Unit};

/// The significance level of each family of tests. Together they make 5%.
pub(super) mod alpha {
    pub(crate) const WHOLE: f64 = 0.01;
    pub(crate) const EXCLUSIVE: f64 = 0.02;
    pub(crate) const INCLUSIVE: f64 = 0.015;
    pub(crate) const CATEGORIES: f64 = 0.005;
}

/// No more runs a side than this are advised.
pub const MAX_RUNS: usize = 1000;

/// A larger total of folded stacks is taken to be a sum of periods.
const MOST_SAMPLES: u64 = 10_000_000;

/// What a change amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The cost rose by more than noise explains.
    Grew,
    /// The cost fell by more than noise explains.
    Shrank,
    /// Noise could explain the change.
    Noise,
}

/// One cost on both sides: the mean weight of a run, or the mean percentage of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    /// The cost on the old side.
    pub before: f64,
    /// The cost on the new side.
    pub after: f64,
    /// How far from `after - before` the true change may be.
    pub margin: f64,
}

impl Change {
    /// The cost after, minus the cost before.
    pub fn delta(self) -> f64 {
        self.after - self.before
    }

    /// Whether its interval leaves out zero, and on which side.
    pub fn verdict(self) -> Verdict {
        match self.delta() {
            delta if delta > self.margin => Verdict::Grew,
            delta if delta < -self.margin => Verdict::Shrank,
            _ => Verdict::Noise,
        }
    }
}

/// A cost in one run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sum {
    pub(super) weight: f64,
    /// The mean weight of its samples, each counted by its weight, if the run's samples differ in weight.
    pub(super) sample_weight: Option<f64>,
}

impl From<f64> for Sum {
    fn from(weight: f64) -> Sum {
        Sum { weight, sample_weight: None }
    }
}

#[derive(Clone, Copy, Debug)]
struct RunWeights {
    total: f64,
    sample_weight: f64,
}

/// Gives each change its margin. Runs are numbered with the old side's first.
#[derive(Debug)]
pub(super) struct NoiseModel {
    runs: Vec<RunWeights>,
    old_runs: usize,
    compares_shares: bool,
    /// A cache of the normal and Student's quantiles, by the rounded logarithm of alpha and the
    /// degrees of freedom.
    quantiles: Mutex<FxHashMap<(i32, usize), (f64, f64)>>,
}

impl NoiseModel {
    pub(super) fn new(sides: &[Vec<Profile>; 2], compares_shares: bool) -> NoiseModel {
        let run = |profile: &Profile| RunWeights {
            total: profile.total_weight() as f64,
            sample_weight: sample_weight(profile),
        };
        let runs = sides.iter().flatten().map(run).collect();
        NoiseModel { runs, old_runs: sides[0].len(), compares_shares, quantiles: Mutex::default() }
    }

    /// What a unit of this run's weight adds to its side's mean.
    pub(super) fn scale(&self, run: usize) -> f64 {
        let runs =
            if run < self.old_runs { self.old_runs } else { self.runs.len() - self.old_runs };
        self.unit(run) / runs as f64
    }

    fn unit(&self, run: usize) -> f64 {
        if self.compares_shares { 100.0 / self.runs[run].total.max(1.0) } else { 1.0 }
    }

    /// The changes of `count` costs, which share the significance level `alpha`. `weight` takes the
    /// index of a cost and of a run.
    pub(super) fn changes<S: Into<Sum>>(
        &self,
        count: usize,
        weight: impl Fn(usize, usize) -> S,
        alpha: f64,
    ) -> Vec<Change> {
        let size = |cost: usize| {
            let runs = 0..self.runs.len();
            runs.map(|run| weight(cost, run).into().weight * self.scale(run)).sum::<f64>()
        };
        let sizes: Vec<f64> = (0..count).map(size).collect();
        let all: f64 = sizes.iter().sum();
        let change = |(cost, size): (usize, f64)| match size > 0.0 {
            true => self.change(|run| weight(cost, run).into(), alpha * size / all),
            false => Change::default(),
        };
        sizes.into_iter().enumerate().map(change).collect()
    }

    /// The margin is the wider of two: from the variation between runs, and from sampling. A few
    /// runs can agree by luck more closely than their samples allow.
    fn change(&self, sum: impl Fn(usize) -> Sum, alpha: f64) -> Change {
        let values: Vec<f64> =
            (0..self.runs.len()).map(|run| sum(run).weight * self.unit(run)).collect();
        let change = self.between_runs(&values, alpha);
        let sampling = self.sampling_variance(sum, |run| self.scale(run).powi(2));
        Change { margin: change.margin.max(self.quantiles(alpha, 0).0 * sampling.sqrt()), ..change }
    }

    /// The change in a value that each run has, with Student's margin.
    pub(super) fn between_runs(&self, values: &[f64], alpha: f64) -> Change {
        let ([before, after], variance) = self.means_and_variance(values);
        let [old, new] = [self.old_runs, values.len() - self.old_runs].map(|runs| runs as f64);
        let student = self.quantiles(alpha, values.len() - 2).1;
        Change { before, after, margin: student * (variance * (1.0 / old + 1.0 / new)).sqrt() }
    }

    /// Each side's mean, and the pooled variance of a run around its side's.
    fn means_and_variance(&self, values: &[f64]) -> ([f64; 2], f64) {
        let sides = <[&[f64]; 2]>::from(values.split_at(self.old_runs));
        let means = sides.map(|side| side.iter().sum::<f64>() / side.len() as f64);
        let squares =
            |side: usize| sides[side].iter().map(|it| (it - means[side]).powi(2)).sum::<f64>();
        (means, (squares(0) + squares(1)) / (values.len() - 2).max(1) as f64)
    }

    /// The sum of each run's variance from sampling, times its `factor`.
    fn sampling_variance(&self, sum: impl Fn(usize) -> Sum, factor: impl Fn(usize) -> f64) -> f64 {
        let variance = |(index, run): (usize, &RunWeights)| {
            let Sum { weight, sample_weight } = sum(index);
            // A count of samples is Poisson, and a share of them binomial.
            let rest = if self.compares_shares { 1.0 - weight / run.total.max(1.0) } else { 1.0 };
            let variance = weight * rest * sample_weight.unwrap_or(run.sample_weight);
            variance.max(run.sample_weight.powi(2)) * factor(index)
        };
        self.runs.iter().enumerate().map(variance).sum()
    }

    /// How many runs a side would bring a cost's margin within `wanted`, if they vary as these do.
    pub(super) fn runs_for(&self, weights: &[f64], alpha: f64, wanted: f64) -> Option<usize> {
        let values: Vec<f64> =
            weights.iter().enumerate().map(|(run, it)| it * self.unit(run)).collect();
        let between = 2.0 * self.means_and_variance(&values).1;
        let sampling = self
            .sampling_variance(|run| weights[run].into(), |run| self.scale(run) * self.unit(run));
        let is_enough = |&runs: &usize| {
            let (normal, student) = self.quantiles(alpha, 2 * runs - 2);
            (student * between.sqrt()).max(normal * sampling.sqrt()) / (runs as f64).sqrt()
                <= wanted
        };
        (self.old_runs.min(weights.len() - self.old_runs) + 1..=MAX_RUNS).find(is_enough)
    }

    /// Computing a quantile is slow, so alpha is rounded down and the result is cached.
    fn quantiles(&self, alpha: f64, freedom: usize) -> (f64, f64) {
        const STEPS_TO_HALVE: f64 = 4.0;
        let step = (alpha.max(1e-12).log2() * STEPS_TO_HALVE).floor();
        let mut known = self.quantiles.lock().unwrap_or_else(PoisonError::into_inner);
        *known.entry((step as i32, freedom)).or_insert_with(|| {
            let tail = (step / STEPS_TO_HALVE).exp2() / 2.0;
            let student = StudentsT::new(0.0, 1.0, freedom.max(1) as f64)
                .map_or(f64::MAX, |t| -t.inverse_cdf(tail));
            (-Normal::standard().inverse_cdf(tail), student)
        })
    }
}

/// For allocation, whose samples differ much in weight: the samples with the squares of their weights
/// over the heaviest one's, and that one's. It is `None` if samples far apart in time were added up.
pub(super) fn squared(profile: &Profile) -> Option<(Vec<Sample>, f64)> {
    let samples = profile.samples();
    if !profile.event().is_allocation() || samples.iter().any(|sample| sample.time == 0) {
        return None;
    }
    let each = |sample: &Sample| sample.weight as f64 / sample.count.max(1) as f64;
    let heaviest = samples.iter().map(each).fold(1.0, f64::max);
    let square = |sample: &Sample| Sample {
        weight: (sample.weight as f64 * each(sample) / heaviest).ceil() as u64,
        ..*sample
    };
    Some((samples.iter().map(square).collect(), heaviest))
}

/// The weight of a typical sample. Folded stacks do not say whether their numbers count samples or
/// periods, and taking nanoseconds for samples would make every change look certain.
fn sample_weight(profile: &Profile) -> f64 {
    /// Allocation samples grow heavier as a run goes on, up to this many times their mean. That
    /// stands in where they have been added up.
    const HEAVIEST_TO_MEAN: f64 = 5.0;
    let (total, count) = (profile.total_weight(), profile.sample_count());
    let mean = total as f64 / count.max(1) as f64;
    if profile.event().is_snapshot() {
        return 0.0;
    }
    if profile.event().is_allocation() {
        return match squared(profile) {
            Some((samples, heaviest)) => {
                let squares: u64 = samples.iter().map(|sample| sample.weight).sum();
                heaviest * squares as f64 / total.max(1) as f64
            }
            None => HEAVIEST_TO_MEAN * mean,
        };
    }
    let Some(one) = folded_one(profile) else { return mean };
    if !guesses_sample_weight(profile) {
        return one as f64;
    }
    let mut weights: Vec<u64> = profile.samples().iter().map(|sample| sample.weight).collect();
    let period = weights.iter().copied().fold(0, greatest_common_divisor);
    if total / period <= MOST_SAMPLES {
        return period as f64;
    }
    // The periods vary, as those of cycles do. Many stacks are seen only once, so the lower
    // quartile of the weights is about one period.
    weights.sort_unstable();
    weights[weights.len() / 4] as f64
}

/// The weight that stands for the number 1, if the profile is of folded stacks.
fn folded_one(profile: &Profile) -> Option<u64> {
    match profile.event().unit {
        Unit::Millionths => Some(MILLION),
        Unit::Unknown | Unit::Samples if profile.event().name.is_empty() => Some(1),
        _ => None,
    }
}

pub(super) fn guesses_sample_weight(profile: &Profile) -> bool {
    folded_one(profile).is_some_and(|one| profile.total_weight() / one > MOST_SAMPLES)
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(old: &[u64], new: &[u64], alpha: f64) -> Change {
        let runs = |weights: &[u64]| {
            weights.iter().map(|&weight| Profile::of(&[("f", weight), ("g", 1)])).collect()
        };
        let weights = [old, new].concat();
        NoiseModel::new(&[runs(old), runs(new)], false)
            .change(|run| (weights[run] as f64).into(), alpha)
    }

    #[test]
    fn several_runs_give_students_interval() {
        // Both variances are 250,000 / 3, and tables give 3.707 for 1% and 6 degrees of freedom.
        let change = judged(&[750, 750, 1250, 1250], &[1750, 1750, 2250, 2250], 0.0101);
        let expected = 3.707 * (250_000.0_f64 / 3.0 / 2.0).sqrt();
        assert!((0.99..1.03).contains(&(change.margin / expected)), "{change:?}");
        assert_eq!((change.delta(), change.verdict()), (1000.0, Verdict::Grew));
    }

    #[test]
    fn one_run_a_side_gives_the_sampling_error() {
        let change = judged(&[1000], &[1100], 0.0101);
        assert!((0.99..1.03).contains(&(change.margin / (2.576 * 2100_f64.sqrt()))), "{change:?}");
        assert_eq!(change.verdict(), Verdict::Noise);
    }

    #[test]
    fn the_runs_that_are_needed_follow_the_sampling_error() {
        let runs = || vec![Profile::of(&[("f", 99), ("g", 1)])];
        // 2.576 × √(200 / n) is at most 5 from 54 runs on.
        let needed = NoiseModel::new(&[runs(), runs()], false).runs_for(&[100.0; 2], 0.0101, 5.0);
        assert!((54..=56).contains(&needed.unwrap()), "{needed:?}");
    }

    #[test]
    fn runs_that_agree_by_luck_prove_nothing() {
        assert_eq!(judged(&[3, 3], &[6, 6], 0.05).verdict(), Verdict::Noise);
    }

    #[test]
    fn the_real_weights_of_allocation_set_the_margin() {
        // As `record --alloc` takes them: each stands for a 200th of the bytes before it.
        let totals = std::iter::successors(Some(1_000_000), |total| Some(total + total / 200));
        let weights =
            totals.take_while(|&total| total < 100_000_000).map(|total| ("f", total / 200));
        let weights: Vec<(&str, u64)> = weights.collect();
        let mut profile = Profile::of(&weights);
        profile.measures[0].event = crate::Event { name: "allocation".into(), unit: Unit::Bytes };
        profile.samples_mut().iter_mut().for_each(|sample| sample.count = 1);
        let heaviest = weights[weights.len() - 1].1 as f64;
        assert!((1.0..1.5).contains(&(sample_weight(&profile) / heaviest)));
        // The weights grow evenly with the bytes, so a typical byte is in one of half the last weight.
        assert!((0.49..0.52).contains(&(sample_weight(&profile.at_times(1..)) / heaviest)));
    }

    #[test]
    fn folded_periods_are_not_taken_for_samples() {
        assert_eq!(sample_weight(&Profile::of(&[("f", 750_000), ("g", 10_000_000)])), 250_000.0);
        assert_eq!(sample_weight(&Profile::of(&[("f", 700), ("g", 300)])), 1.0);
    }
}
