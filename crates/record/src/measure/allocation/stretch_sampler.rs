//! Choosing which stretches of the minor heap to sample. A stretch is what is allocated between two
//! changes of the runtime's `young_trigger`, usually half of the heap.
//!
//! To begin sampling a stretch costs a stop, so we choose one at random from each group of
//! stretches, and let its samples weigh as much more. A chosen stretch gets about one sample, since
//! a second would often find the same function at work.

/// At least one in this many stretches is sampled.
const MAX_GROUP: u64 = 16;
/// After one in this many sampled stretches, we also stop at the next stretch, to check for
/// collections that we did not see.
const SAMPLES_PER_CHECK: u8 = 8;

pub(super) struct StretchSampler {
    /// These count the stretches from our last stop to the next stop, and to the next sampled
    /// stretch.
    to_stop: u64,
    to_sample: u64,
    /// The size of the next sampled stretch's group, and how many of the group come after that
    /// stretch.
    group: u64,
    rest: u64,
}

impl StretchSampler {
    /// Makes a sampler whose first choice is the next stretch.
    pub(super) fn new() -> StretchSampler {
        StretchSampler { to_stop: 1, to_sample: 1, group: 1, rest: 0 }
    }

    pub(super) fn to_stop(&self) -> u64 {
        self.to_stop
    }

    pub(super) fn group(&self) -> u64 {
        self.group
    }

    /// Handles a stop at the start of a stretch. If the stretch is to be sampled, returns how many
    /// it stands for. `usual` is the bytes of a stretch, and `mean` is the bytes that a sample
    /// should stand for.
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
