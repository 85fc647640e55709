//! The samples' times, and the bound on the memory that they take.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{Profile, Run, Sample};

/// Up to this many samples, which take 40 MB, all keep their own times.
const MAX_EXACT_SAMPLES: usize = 1 << 20;
/// The first coarsening is to about a millisecond.
const FINEST_RESOLUTION: u64 = 1 << 20;

/// Adds up the samples of each stack and thread whose times have the same `interval`. A sum takes
/// the place and the time of its first sample.
fn add_up(samples: &[Sample], interval: impl Fn(u64) -> Option<u64>) -> Vec<Sample> {
    let mut places = FxHashMap::default();
    let mut sums: Vec<Sample> = Vec::new();
    for sample in samples {
        let key = (sample.stack, sample.estimated, sample.thread, interval(sample.time));
        let place = *places.entry(key).or_insert(sums.len());
        match sums.get_mut(place) {
            Some(sum) => {
                sum.weight += sample.weight;
                sum.count += sample.count;
            }
            None => sums.push(*sample),
        }
    }
    sums
}

impl Profile {
    /// The first and the last time of the shown measure's samples, if any of them has a time. For
    /// followed blocks it is that of all allocations.
    pub fn time_span(&self) -> Option<(u64, u64)> {
        let times = self.all_sampled().iter().map(|sample| sample.time).filter(|&time| time > 0);
        times.clone().min().zip(times.max())
    }

    /// How many of the shown measure's samples have no time.
    pub fn untimed_count(&self) -> u64 {
        self.samples().iter().filter(|sample| sample.time == 0).map(|sample| sample.count).sum()
    }

    /// One run for each input. A single input that does not state its elapsed time gets the span
    /// of its samples, and merging has done the same for several.
    pub fn runs_with_elapsed(&self) -> Vec<Run> {
        if self.runs.len() > 1 {
            return self.runs.clone();
        }
        let mut run = self.runs.first().cloned().unwrap_or_default();
        if run.elapsed.is_none() && self.untimed_count() == 0 {
            run.elapsed = self.time_span().map(|(first, last)| Duration::from_nanos(last - first));
        }
        vec![run]
    }

    /// Adds up the samples that differ only in their times, which are lost.
    pub fn forget_times(&mut self) {
        for measure in &mut self.measures {
            measure.samples = add_up(&measure.samples, |_| None);
            measure.samples.iter_mut().for_each(|sample| sample.time = 0);
        }
    }

    /// Coarsens the times if there are too many samples. It is cheap enough to call after each
    /// sample is added, since the work is done only when their number has doubled.
    pub fn bound_times(&mut self) {
        if self.stored_samples() > MAX_EXACT_SAMPLES.max(2 * self.coarsened_length) {
            self.coarsen_times(MAX_EXACT_SAMPLES / 2);
        }
    }

    /// How many entries the samples of all measures take.
    pub fn stored_samples(&self) -> usize {
        self.measures.iter().map(|measure| measure.samples.len()).sum()
    }

    /// Doubles the resolution until the times need at most `extra` samples more than the profile
    /// would have without any.
    pub fn coarsen_times(&mut self, extra: usize) {
        let without_times = |samples| add_up(samples, |time| (time > 0).then_some(0)).len();
        let least: usize = self.measures.iter().map(|m| without_times(&m.samples)).sum();
        loop {
            let resolution = self.time_resolution.max(1);
            for measure in &mut self.measures {
                // A sample without a time must not take the time of another.
                let interval = |time: u64| (time > 0).then(|| (time - 1) / resolution);
                measure.samples = add_up(&measure.samples, interval);
            }
            self.coarsened_length = self.stored_samples();
            if self.coarsened_length <= least + extra {
                return;
            }
            self.time_resolution = resolution.saturating_mul(2).max(FINEST_RESOLUTION);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coarse_times_keep_each_sum_and_stay_within_the_resolution() {
        // `a` runs for 5 s and then `b`, sampled once a millisecond. One sample has no time.
        let stack = |index| (if index <= 5000 { "a" } else { "b" }, 3);
        let stacks: Vec<_> = (0..=10_000).map(stack).collect();
        let times = (0..).map(|index| index * 1_000_000);
        let mut profile = Profile::of(&stacks).at_times(times).with_copy("faults");
        profile.coarsen_times(100);
        assert_eq!(profile.time_resolution, 1 << 28);
        for measure in profile.measures() {
            assert_eq!((measure.total_weight(), measure.sample_count()), (30_003, 10_001));
            let mut next_time = 0;
            for sample in &measure.samples {
                assert!(sample.time == next_time && sample.count <= 269, "{sample:?}");
                next_time += sample.count * 1_000_000;
            }
        }
    }

    #[test]
    fn a_thousand_merged_profiles_stay_within_the_bound() {
        let one = Profile::of(&[("main;f", 1); 1500]);
        let mut all = one.clone().at_times(1..);
        for run in 1..1000 {
            all.merge(&one.clone().at_times((run * 1500..).map(|index| index * 2_000_000)));
            assert!(all.samples().len() <= MAX_EXACT_SAMPLES);
        }
        assert_eq!((all.sample_count(), all.runs.len()), (1_500_000, 1000));
        assert!((4_000_000..10_000_000).contains(&all.time_resolution));
    }
}
