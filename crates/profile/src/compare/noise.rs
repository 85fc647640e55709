//! Telling a change from noise.
//!
//! All intervals of a comparison hold together with 95% confidence. The 5% is shared out by
//! Bonferroni's rule, and in proportion to each cost, so that thousands of tiny functions do not
//! widen the intervals of the few that matter.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::{MILLION, Profile, Unit};

/// The significance level of each family of tests. Together they make 5%.
pub(super) mod alpha {
    pub(crate) const WHOLE: f64 = 0.01;
    pub(crate) const EXCLUSIVE: f64 = 0.02;
    pub(crate) const INCLUSIVE: f64 = 0.015;
    pub(crate) const CATEGORIES: f64 = 0.005;
}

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

#[derive(Clone, Copy, Debug)]
struct Run {
    total: f64,
    sample_weight: f64,
}

/// Gives each change its margin. Runs are numbered with the old side's first.
#[derive(Debug)]
pub(super) struct NoiseModel {
    runs: Vec<Run>,
    old_runs: usize,
    compares_shares: bool,
    /// A cache of the normal and Student's quantiles, by the rounded logarithm of alpha.
    quantiles: Mutex<FxHashMap<i32, (f64, f64)>>,
}

impl NoiseModel {
    pub(super) fn new(sides: &[Vec<Profile>; 2], compares_shares: bool) -> NoiseModel {
        let run = |profile: &Profile| Run {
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
    pub(super) fn changes(
        &self,
        count: usize,
        weight: impl Fn(usize, usize) -> f64,
        alpha: f64,
    ) -> Vec<Change> {
        let size = |cost: usize| {
            (0..self.runs.len()).map(|run| weight(cost, run) * self.scale(run)).sum::<f64>()
        };
        let sizes: Vec<f64> = (0..count).map(size).collect();
        let all: f64 = sizes.iter().sum();
        let change = |(cost, size): (usize, f64)| match size > 0.0 {
            true => self.change(|run| weight(cost, run), alpha * size / all),
            false => Change::default(),
        };
        sizes.into_iter().enumerate().map(change).collect()
    }

    /// The margin is the wider of two: from the variation between runs, and from sampling. A few
    /// runs can agree by luck more closely than their samples allow.
    fn change(&self, weight: impl Fn(usize) -> f64, alpha: f64) -> Change {
        let sides = [0..self.old_runs, self.old_runs..self.runs.len()];
        let means =
            sides.clone().map(|runs| runs.map(|run| weight(run) * self.scale(run)).sum::<f64>());
        let (mut squares, mut sampling) = (0.0, 0.0);
        for (runs, mean) in sides.clone().into_iter().zip(means) {
            for run in runs {
                let Run { total, sample_weight } = self.runs[run];
                squares += (weight(run) * self.unit(run) - mean).powi(2);
                // A count of samples is Poisson, and a share of them binomial.
                let rest =
                    if self.compares_shares { 1.0 - weight(run) / total.max(1.0) } else { 1.0 };
                sampling += (weight(run) * rest).max(sample_weight)
                    * sample_weight
                    * self.scale(run).powi(2);
            }
        }
        let freedom = (self.runs.len() - 2).max(1) as f64;
        let between =
            squares / freedom * sides.map(|runs| 1.0 / runs.len() as f64).iter().sum::<f64>();
        let (normal, student) = self.quantiles(alpha, freedom);
        let margin = (student * between.sqrt()).max(normal * sampling.sqrt());
        Change { before: means[0], after: means[1], margin }
    }

    /// Computing a quantile is slow, so alpha is rounded down and the result is cached.
    fn quantiles(&self, alpha: f64, freedom: f64) -> (f64, f64) {
        const STEPS_TO_HALVE: f64 = 4.0;
        let step = (alpha.max(1e-12).log2() * STEPS_TO_HALVE).floor();
        let mut known = self.quantiles.lock().unwrap_or_else(PoisonError::into_inner);
        *known.entry(step as i32).or_insert_with(|| {
            let tail = (step / STEPS_TO_HALVE).exp2() / 2.0;
            let student =
                StudentsT::new(0.0, 1.0, freedom).map_or(f64::MAX, |t| -t.inverse_cdf(tail));
            (-Normal::standard().inverse_cdf(tail), student)
        })
    }
}

/// The weight of one sample. Folded stacks do not say whether their numbers count samples or
/// periods, and taking nanoseconds for samples would make every change look certain.
fn sample_weight(profile: &Profile) -> f64 {
    /// A larger total is taken to be a sum of periods.
    const MOST_SAMPLES: u64 = 10_000_000;
    /// Allocation samples grow heavier as a run goes on, up to this many times their mean.
    const HEAVIEST_TO_MEAN: f64 = 5.0;
    let (total, count) = (profile.total_weight(), profile.sample_count());
    let mean = total as f64 / count.max(1) as f64;
    if profile.event().unit == Unit::Bytes && !profile.event().is_growth() {
        return HEAVIEST_TO_MEAN * mean;
    }
    let one = match profile.event().unit {
        Unit::Millionths => MILLION,
        Unit::Unknown | Unit::Samples if profile.event().name.is_empty() => 1,
        _ => return mean,
    };
    if total / one <= MOST_SAMPLES {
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
        NoiseModel::new(&[runs(old), runs(new)], false).change(|run| weights[run] as f64, alpha)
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
    fn runs_that_agree_by_luck_prove_nothing() {
        assert_eq!(judged(&[3, 3], &[6, 6], 0.05).verdict(), Verdict::Noise);
    }

    #[test]
    fn the_heaviest_samples_of_allocation_set_the_margin() {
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
    }

    #[test]
    fn folded_periods_are_not_taken_for_samples() {
        assert_eq!(sample_weight(&Profile::of(&[("f", 750_000), ("g", 10_000_000)])), 250_000.0);
        assert_eq!(sample_weight(&Profile::of(&[("f", 700), ("g", 300)])), 1.0);
    }
}
