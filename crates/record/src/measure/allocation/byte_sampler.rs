//! Choosing which bytes of a stream to sample. Each byte has the same expected weight, and the gaps
//! are random so that no loop can fall in step with the samples.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Spacing {
    /// The gaps are exponential. They have no memory, so sampling can begin anew at any moment.
    #[default]
    Memoryless,
    /// The stream is cut into strata, and each has one sample at a random place, so a long phase
    /// gets almost exactly its share.
    Stratified,
}

#[derive(Debug, Default)]
pub(super) struct ByteSampler {
    spacing: Spacing,
    /// The position of the next sample, and the bytes that it stands for.
    pub(super) next: u64,
    weight: u64,
    /// The position from which the sample after the next is drawn.
    end: u64,
}

impl ByteSampler {
    /// Here and below, `mean` is the bytes that a new sample should stand for.
    pub(super) fn new(spacing: Spacing, mean: u64) -> ByteSampler {
        let mut byte_sampler = ByteSampler { spacing, ..ByteSampler::default() };
        byte_sampler.advance(mean);
        byte_sampler
    }

    fn advance(&mut self, mean: u64) {
        let (gap, length) = match self.spacing {
            Spacing::Memoryless => {
                let gap = (-(1.0 - fastrand::f64()).ln() * mean as f64) as u64;
                (gap, gap + 1)
            }
            Spacing::Stratified => (fastrand::u64(..mean), mean),
        };
        (self.next, self.weight) = (self.end.saturating_add(gap), mean);
        self.end = self.end.saturating_add(length);
    }

    /// Drops any samples before the position.
    pub(super) fn pass(&mut self, position: u64, mean: u64) {
        if self.next < position {
            self.end = self.end.max(position);
            self.advance(mean);
        }
    }

    /// Takes the samples before the position, and returns the bytes that they stand for.
    pub(super) fn take(&mut self, position: u64, mean: u64) -> u64 {
        let mut weight = 0;
        while self.next < position {
            weight += self.weight;
            self.advance(mean);
        }
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Estimates the sizes of three blocks in a loop that is as long as the mean gap. The loop
    /// starts with 400 bytes that are passed over.
    fn estimates(spacing: Spacing) -> [f64; 3] {
        const ROUNDS: u32 = 200_000;
        let (mut byte_sampler, mut weights) = (ByteSampler::new(spacing, 1000), [0; 3]);
        for start in (0..ROUNDS).map(|round| 1000 * u64::from(round)) {
            byte_sampler.pass(start + 400, 1000);
            for (weight, end) in weights.iter_mut().zip([500, 700, 1000]) {
                *weight += byte_sampler.take(start + end, 1000);
            }
        }
        weights.map(|weight| weight as f64 / f64::from(ROUNDS))
    }

    #[test]
    fn a_loop_in_step_with_the_mean_is_split_by_its_sizes() {
        fastrand::seed(1);
        for spacing in [Spacing::Memoryless, Spacing::Stratified] {
            for (estimate, size) in estimates(spacing).into_iter().zip([100.0, 200.0, 300.0]) {
                assert!((estimate - size).abs() < 5.0, "{spacing:?}: {estimate} for {size}");
            }
        }
    }

    #[test]
    fn a_phase_is_off_by_less_than_a_stratum_at_each_end() {
        fastrand::seed(2);
        let (mut byte_sampler, mut position) = (ByteSampler::new(Spacing::Stratified, 1000), 0);
        for _ in 0..1000 {
            let length = fastrand::u64(..100_000);
            position += length;
            assert!(byte_sampler.take(position, fastrand::u64(1..=1000)).abs_diff(length) < 2000);
        }
    }
}
