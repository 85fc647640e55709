//! Which stretches of the minor heap to sample. To begin on one costs a stop, so we visit one in a few
//! at random, and let its samples weigh as much more. A visit takes about one: a second would often
//! find the same function at work.

/// At least one in so many stretches is visited.
const MAX_GROUP: u64 = 16;
/// After one visit in so many, we look at the next stretch whatever it is, to check on collections.
const SAMPLES_PER_CHECK: u8 = 8;

pub(super) struct StretchSampler {
    /// The stretches from the one in which we last stopped to that of the next stop, and of the next visit.
    to_stop: u64,
    to_sample: u64,
    /// How many stretches the next visit stands for, and how many of those come after it.
    group: u64,
    rest: u64,
}

impl StretchSampler {
    /// They begin with the next stretch.
    pub(super) fn new() -> StretchSampler {
        StretchSampler { to_stop: 1, to_sample: 1, group: 1, rest: 0 }
    }

    pub(super) fn to_stop(&self) -> u64 {
        self.to_stop
    }

    pub(super) fn group(&self) -> u64 {
        self.group
    }

    /// For a stop at the start of a stretch: how many it stands for, if it is to be sampled.
    /// `usual` is the bytes of a stretch, and `mean` those that a sample should stand for.
    pub(super) fn on_stretch(&mut self, usual: u64, mean: u64) -> Option<u64> {
        self.to_sample -= self.to_stop;
        self.to_stop = self.to_sample;
        if self.to_sample != 0 {
            return None;
        }
        let group = ((mean + usual / 2) / usual.max(1)).clamp(1, MAX_GROUP);
        let place = fastrand::u64(..group);
        self.to_sample = self.rest + 1 + place;
        self.rest = group - 1 - place;
        self.to_stop = if fastrand::u8(..SAMPLES_PER_CHECK) == 0 { 1 } else { self.to_sample };
        Some(std::mem::replace(&mut self.group, group))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stretch_of_a_cycle_gets_its_due_however_the_mean_moves() {
        fastrand::seed(1);
        let (mut stretch_sampler, mut stretch, mut weights) = (StretchSampler::new(), 0, [0; 8]);
        while stretch < 4_000_000 {
            stretch += stretch_sampler.to_stop();
            let mean = [100, 2000, 4000, 50_000][stretch as usize / 1000 % 4];
            weights[stretch as usize % 8] += stretch_sampler.on_stretch(1000, mean).unwrap_or(0);
        }
        assert!(weights.iter().all(|weight| weight.abs_diff(500_000) < 8000), "{weights:?}");
        assert!(weights.iter().sum::<u64>().abs_diff(stretch) <= 2 * MAX_GROUP);
    }
}
