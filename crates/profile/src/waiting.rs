//! Wall-clock profiles, whose waiting stacks end in a marker for what they wait for.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{Event, Function, Language, Marker, Measure, NodeId, Profile, Run, Sample, Wait};

/// How much of a run a profile of processor time covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage {
    /// The processor time that was sampled.
    pub processor_time: Duration,
    /// That time is worked out from the spacing of the samples, since the event is no clock.
    pub is_estimated: bool,
    /// The time from the start of each run to its end.
    pub elapsed: Duration,
}

impl Function {
    /// The kind of wait that it is the marker of, if it is one.
    pub fn wait(&self) -> Option<Wait> {
        Wait::ALL.into_iter().find(|&wait| self.is(Marker::Wait(wait)))
    }
}

impl Profile {
    /// What a stack waits for, unless it runs.
    pub fn wait_at(&self, stack: NodeId) -> Option<Wait> {
        let function = self.function(self.frame_at(stack).function);
        (function.language == Language::Marker).then(|| function.wait())?
    }

    /// Whether the sample is of one of the runtime's own threads while that had nothing to do.
    pub fn is_idle_helper(&self, sample: &Sample) -> bool {
        self.thread(sample.thread).helper.is_some()
            && self.wait_at(sample.stack).is_some_and(|wait| wait != Wait::OtherDomains)
    }

    /// Moves the idle time of the runtime's helper threads from `wall` to a measure of its own. It
    /// would otherwise be half of a threaded program's profile, or more.
    pub fn set_idle_helpers_aside(&mut self) {
        let Some(wall) = self.measures.iter().position(|it| it.event == Event::wall()) else {
            return;
        };
        let (idle, rest): (Vec<Sample>, Vec<Sample>) =
            self.measures[wall].samples.iter().copied().partition(|it| self.is_idle_helper(it));
        if !idle.is_empty() && !rest.is_empty() {
            self.measures[wall].samples = rest;
            self.add_measure(Measure { event: Event::runtime_idle(), samples: idle });
        }
    }

    /// What the shown measure covers, if it is processor time and the elapsed time is known.
    pub fn coverage(&self) -> Option<Coverage> {
        let elapsed = Run::summary(&self.runs_with_elapsed()).elapsed.filter(|it| !it.is_zero())?;
        let is_estimated = !self.event().is_processor_clock();
        let nanoseconds = match is_estimated {
            false => self.total_weight(),
            true if self.event().follows_processor_time() && self.time_resolution == 0 => {
                self.usual_spacing()?.saturating_mul(self.sample_count())
            }
            true => return None,
        };
        Some(Coverage { processor_time: Duration::from_nanos(nanoseconds), is_estimated, elapsed })
    }

    /// The median time between two samples of a thread.
    fn usual_spacing(&self) -> Option<u64> {
        let mut last_times = FxHashMap::default();
        let spacing = |sample: &Sample| {
            sample.time.checked_sub(last_times.insert(sample.thread, sample.time)?)
        };
        let mut spacings: Vec<u64> = self.samples().iter().filter_map(spacing).collect();
        let middle = spacings.len().checked_sub(1)? / 2;
        Some(*spacings.select_nth_unstable(middle).1).filter(|&median| median > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_cover_the_time_in_which_their_samples_come_steadily() {
        // Two bursts of 100 ms, a second apart, sampled once a millisecond.
        let times = (1..=100).chain(1001..=1100).map(|time| time * 1_000_000);
        let mut profile = Profile::of(&[("f", 3_000_000); 200]).at_times(times);
        profile.measures[0].event = Event::new("cycles:u", true);
        let [processor_time, elapsed] = [200, 1099].map(Duration::from_millis);
        assert_eq!(
            profile.coverage(),
            Some(Coverage { processor_time, is_estimated: true, elapsed })
        );
        profile.measures[0].event = Event::new("cache-misses", true);
        assert_eq!(profile.coverage(), None);
    }
}
