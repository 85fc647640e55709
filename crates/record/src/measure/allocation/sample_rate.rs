//! How often allocation is sampled. Weights make up for whatever is chosen here.

use std::time::{Duration, Instant};

/// The mean gap between samples is the bytes allocated so far, divided by a number of samples. That
/// number starts at this one, and grows with the time or the bytes, whichever is faster.
const FIRST_SAMPLES: f64 = 40.0;
const BYTES_LIKE_A_SECOND: f64 = 1e9;
/// This first part of a run goes mostly to our own stops, so it does not count as time that calls
/// for more samples.
const START_UP: Duration = Duration::from_millis(100);
/// Once samples are this far ahead of the frequency, the time that has passed no longer raises the
/// rate.
const MAX_BURST: Duration = Duration::from_millis(50);
/// A sample of the minor heap takes two stops, and more where collections come early. Past
/// this many on average, samples are made rarer in proportion, down to half.
const STOPS_PER_SAMPLE: f64 = 2.0;
const MAX_THINNING: f64 = 2.0;
const MIN_GAP: f64 = 4096.0;
/// We stop at each of the major heap's first blocks, up to this many, however fast they come.
const FIRST_BLOCKS: f64 = 120.0;
/// The most blocks of the major heap that one sample stands for, on average.
const MAX_SKIPPED_BLOCKS: f64 = 32.0;

/// Each new block of the major heap multiplies the weight of the earlier blocks' sizes by this.
const DECAY: f64 = 0.9;

pub(super) struct SampleRate {
    frequency: f64,
    started: Instant,
    /// When the samples so far would be over, had they come no faster than the frequency.
    busy_until: Instant,
    total: f64,
    samples: f64,
    stops: f64,
    /// The decaying sums of the sizes of the major heap's recent blocks, and of the squares of
    /// those sizes.
    major: (f64, f64),
    major_stops: f64,
    is_steady: bool,
}

impl SampleRate {
    pub(super) fn new(frequency: u32, now: Instant) -> SampleRate {
        SampleRate {
            frequency: frequency.into(),
            started: now,
            busy_until: now,
            total: 0.0,
            samples: 0.0,
            stops: 0.0,
            major: (0.0, 0.0),
            major_stops: 0.0,
            is_steady: false,
        }
    }

    /// A rate that does not fall as the run goes on, since what is alive at the end may all be new.
    pub(super) fn steady(self) -> SampleRate {
        SampleRate { is_steady: true, ..self }
    }

    /// Leaves out a time in which the program could not run because of the recorder, as after Ctrl-Z.
    pub(super) fn leave_out(&mut self, pause: Duration) {
        self.started += pause;
        self.busy_until += pause;
    }

    pub(super) fn count_stop(&mut self) {
        self.stops += 1.0;
    }

    pub(super) fn count_sample(&mut self, bytes: u64, now: Instant) {
        self.total += bytes as f64;
        self.samples += 1.0;
        self.busy_until = self.busy_until.max(now) + Duration::from_secs_f64(1.0 / self.frequency);
    }

    fn seconds(&self, now: Instant) -> f64 {
        (now - self.started).saturating_sub(START_UP).as_secs_f64()
    }

    /// Returns how many samples a run of this length should have. With the square root, a long run
    /// costs ever less, and a run of any length is three quarters as exact as if its samples had
    /// been spread evenly.
    fn samples_due(&self, seconds: f64) -> f64 {
        self.frequency
            * (seconds.sqrt() + if self.is_steady { seconds.sqrt() + seconds } else { 0.0 })
    }

    /// The bytes that a sample should stand for.
    pub(super) fn mean_gap(&self, now: Instant) -> u64 {
        // Time does not count while samples come too fast. Otherwise a burst after a quiet start
        // would be sampled as finely as the quiet start was.
        let seconds = if self.busy_until > now + MAX_BURST { 0.0 } else { self.seconds(now) };
        let progress = seconds.max(self.total / BYTES_LIKE_A_SECOND);
        let thinning = self.stops / (STOPS_PER_SAMPLE * self.samples.max(FIRST_SAMPLES));
        let due = self.samples_due(progress) / thinning.clamp(1.0, MAX_THINNING);
        let samples = FIRST_SAMPLES.hypot(due);
        (self.total / samples).max(MIN_GAP) as u64
    }

    /// Handles a stop at a block of the major heap, which is the last of `blocks` since the
    /// previous stop. Returns the bytes that it stands for, and after how many blocks to stop
    /// again.
    pub(super) fn on_major(&mut self, bytes: u64, blocks: u64, last_bytes: u64) -> (u64, u64) {
        let now = Instant::now();
        let gap = self.mean_gap(now);
        // We take the skipped blocks to be of this one's size, unless it is unusually large.
        let weight = bytes
            + blocks.saturating_sub(1) * if bytes > gap { last_bytes.min(gap) } else { bytes };
        let (sum, squares) = self.major;
        self.major = (DECAY * sum + weight as f64, DECAY * squares + weight as f64 * bytes as f64);
        self.major_stops += 1.0;
        if self.major_stops < FIRST_BLOCKS + self.samples_due(self.seconds(now)) / 2.0 {
            return (weight, 1);
        }
        // We divide the gap by the size of the block that a typical byte is in, so that few blocks
        // are skipped while some are very large.
        let mean = gap as f64 * self.major.0 / self.major.1.max(1.0);
        (weight, fastrand::u64(1..2 * mean.clamp(1.0, MAX_SKIPPED_BLOCKS) as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stops of a run that idles, and then allocates at a steady rate.
    fn stops(idle_seconds: u64, bytes: f64, bytes_a_second: f64, stops_per_sample: u32) -> f64 {
        let start = Instant::now();
        let mut rate = SampleRate::new(500, start);
        while rate.total < bytes {
            let now =
                start + Duration::from_secs_f64(idle_seconds as f64 + rate.total / bytes_a_second);
            (0..stops_per_sample).for_each(|_| rate.count_stop());
            rate.count_sample(rate.mean_gap(now), now);
        }
        rate.stops
    }

    #[test]
    fn a_burst_costs_as_much_after_a_quiet_start_as_without() {
        let [at_once, later] = [0, 600].map(|idle| stops(idle, 1e9, 1e9, 1));
        assert!((1000.0..1200.0).contains(&at_once), "{at_once}");
        assert!(later < 1.1 * at_once, "{later} for {at_once}");
    }

    #[test]
    fn a_slow_allocator_gets_its_samples_by_time() {
        // We expect twice the frequency times the root of the seconds. At this rate the gaps stay
        // above `MIN_GAP`.
        let in_100_seconds = stops(0, 1e9, 1e7, 1);
        assert!((9000.0..11_000.0).contains(&in_100_seconds), "{in_100_seconds}");
    }

    #[test]
    fn costly_samples_are_taken_less_often() {
        let [cheap, costly] = [2, 3].map(|stops_per_sample| stops(0, 5e9, 1e9, stops_per_sample));
        assert!(costly < 1.1 * cheap, "{costly} for {cheap}");
    }
}
