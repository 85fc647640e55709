//! How often allocation is sampled. Weights make up for whatever is chosen here.

use std::time::{Duration, Instant};

/// The mean gap is the bytes so far over a number of samples. That starts here, and grows with
/// the time or the bytes, whichever is faster.
const FIRST_SAMPLES: f64 = 40.0;
const BYTES_LIKE_A_SECOND: f64 = 1e9;
/// This much time goes mostly to our own first stops, and must not call for more of them.
const START_UP: Duration = Duration::from_millis(100);
const MIN_GAP: f64 = 4096.0;
/// So many blocks of the major heap are all seen, however fast they come.
const FIRST_BLOCKS: f64 = 120.0;
/// The most blocks of the major heap that one sample stands for, on average.
const MAX_SKIPPED_BLOCKS: f64 = 32.0;

/// How much of what earlier blocks said of their sizes is left after each new one.
const FADING: f64 = 0.9;

pub(super) struct Pace {
    frequency: f64,
    started: Instant,
    total: f64,
    /// Of the major heap's recent blocks: the sums of their bytes, and of the squares of those.
    major: (f64, f64),
    major_stops: f64,
}

impl Pace {
    pub(super) fn new(frequency: u32) -> Pace {
        Pace {
            frequency: frequency.into(),
            started: Instant::now(),
            total: 0.0,
            major: (0.0, 0.0),
            major_stops: 0.0,
        }
    }

    pub(super) fn count(&mut self, bytes: u64) {
        self.total += bytes as f64;
    }

    fn seconds(&self) -> f64 {
        self.started.elapsed().saturating_sub(START_UP).as_secs_f64()
    }

    /// With the square root, a long run costs ever less, and one of any length is three quarters as
    /// exact as if its samples had been spread evenly.
    fn samples_due(&self, seconds: f64) -> f64 {
        self.frequency * seconds.sqrt()
    }

    /// The bytes that a sample should stand for.
    pub(super) fn mean_gap(&self) -> u64 {
        let progress = self.seconds().max(self.total / BYTES_LIKE_A_SECOND);
        let samples = FIRST_SAMPLES + self.samples_due(progress);
        (self.total / samples).max(MIN_GAP) as u64
    }

    /// For a block of the major heap that is the last of so many: what it stands for, and after how
    /// many more to stop again.
    pub(super) fn on_major(&mut self, bytes: u64, blocks: u64, last_bytes: u64) -> (u64, u64) {
        let gap = self.mean_gap();
        // Those that were skipped are like it, unless it is a rare giant.
        let weight = bytes
            + blocks.saturating_sub(1) * if bytes > gap { last_bytes.min(gap) } else { bytes };
        let (sum, squares) = self.major;
        self.major =
            (FADING * sum + weight as f64, FADING * squares + weight as f64 * bytes as f64);
        self.major_stops += 1.0;
        if self.major_stops < FIRST_BLOCKS + self.samples_due(self.seconds()) / 2.0 {
            return (weight, 1);
        }
        // By the size of the block that a typical byte is in, so that giants keep the skips short.
        let mean = gap as f64 * self.major.0 / self.major.1.max(1.0);
        (weight, fastrand::u64(1..2 * mean.clamp(1.0, MAX_SKIPPED_BLOCKS) as u64))
    }
}
