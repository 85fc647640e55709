//! Adding one profile to another.

use crate::{
    Event, Frame, FrameId, FunctionId, MILLION, Measure, NodeId, Profile, Sample, ThreadId, Unit,
};

impl Profile {
    /// Adds the samples and runs of `other`, whose shown measure the caller has found to be like
    /// ours. A measure that only one of the two has would be a partial sum, so it is dropped, and
    /// its event is returned. Times stay on the clocks that they were taken by.
    pub fn merge(&mut self, other: &Profile) -> Vec<Event> {
        if self.runs.len() <= 1 {
            self.runs = self.runs_with_elapsed();
        }
        self.runs.extend(other.runs_with_elapsed());
        self.time_resolution = self.time_resolution.max(other.time_resolution);
        for directory in &other.directories {
            if !self.directories.contains(directory) {
                self.directories.push(directory.clone());
            }
        }
        let frames = self.add_frames_of(other);
        let nodes = self.add_stacks_of(other, &frames);
        let threads: Vec<ThreadId> =
            other.thread_ids().map(|id| self.add_thread(other.thread(id).clone())).collect();
        let partners = partners(&self.measures, &other.measures);
        let mut dropped = Vec::new();
        for (mut ours, partner) in std::mem::take(&mut self.measures).into_iter().zip(&partners) {
            let Some(partner) = *partner else {
                dropped.push(ours.event);
                continue;
            };
            ours.samples.extend(other.measures[partner].samples.iter().map(|&sample| Sample {
                stack: nodes[sample.stack.index()],
                thread: threads[sample.thread.index()],
                ..sample
            }));
            self.measures.push(ours);
        }
        let unpaired = (0..other.measures.len()).filter(|&index| !partners.contains(&Some(index)));
        dropped.extend(unpaired.map(|index| other.measures[index].event.clone()));
        self.bound_times();
        dropped
    }

    /// Puts whole weights in the unit of a profile that has fractions, so that the two can be added.
    /// Says whether they changed.
    pub fn convert_to(&mut self, unit: Unit) -> bool {
        let Measure { event, samples } = &mut self.measures[0];
        let is_due = unit == Unit::Millionths && event.unit != unit;
        if is_due {
            event.unit = unit;
            samples
                .iter_mut()
                .for_each(|sample| sample.weight = sample.weight.saturating_mul(MILLION));
        }
        is_due
    }

    /// Adds the shown samples of `other`, whose frames are `frames` here, as `adapt` changes them.
    pub(crate) fn add_samples(
        &mut self,
        other: &Profile,
        frames: &[FrameId],
        adapt: impl Fn(Sample) -> Sample,
    ) {
        let nodes = self.add_stacks_of(other, frames);
        let moved = |&sample: &Sample| Sample { stack: nodes[sample.stack.index()], ..sample };
        self.samples_mut().extend(other.samples().iter().map(moved).map(adapt));
    }

    fn add_stacks_of(&mut self, other: &Profile, frames: &[FrameId]) -> Vec<NodeId> {
        self.tree.absorb(&other.tree, |frame| [frames[frame.index()]])
    }

    fn add_frames_of(&mut self, other: &Profile) -> Vec<FrameId> {
        let functions: Vec<FunctionId> =
            other.function_ids().map(|id| self.add_function(other.function(id).clone())).collect();
        for (theirs, &ours) in other.function_ids().zip(&functions) {
            other.blocks_of(theirs).for_each(|(line, bytes)| self.add_block(ours, line, bytes));
        }
        let ours = |frame: Frame| Frame { function: functions[frame.function.index()], ..frame };
        other.frames().map(|frame| self.add_frame(ours(frame))).collect()
    }
}

/// For each of our measures, the index of the one of theirs that is added to it. The two that are
/// shown go together, then those with equal events, and then those that are merely alike.
fn partners(ours: &[Measure], theirs: &[Measure]) -> Vec<Option<usize>> {
    let mut partners = vec![None; ours.len()];
    partners[0] = Some(0);
    let mut unpaired: Vec<usize> = (1..theirs.len()).collect();
    for is_match in [Event::eq, Event::is_like] {
        for (ours, partner) in ours.iter().zip(&mut partners).filter(|(_, p)| p.is_none()) {
            let found = unpaired.iter().position(|&i| is_match(&ours.event, &theirs[i].event));
            *partner = found.map(|found| unpaired.remove(found));
        }
    }
    partners
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Run;

    #[test]
    fn like_measures_are_added_and_one_that_an_input_lacks_is_dropped() {
        let mut profile = Profile::of(&[("main;f", 5)]).with_copy("cycles").with_copy("faults:u");
        let other = Profile::of(&[("g", 2)]).with_copy("faults").with_copy("branches");
        let dropped: Vec<String> = profile.merge(&other).into_iter().map(|e| e.name).collect();
        assert_eq!(dropped, ["cycles", "branches"]);
        profile.show(1);
        assert_eq!((profile.measures().len(), profile.event().name.as_str()), (2, "faults:u"));
        assert_eq!((profile.total_weight(), profile.check()), (7, Ok(())));
        assert_eq!(profile.stacks(), ["main;f", "g"]);
    }

    #[test]
    fn each_input_keeps_its_own_duration_or_makes_the_sum_unknown() {
        let untimed = Profile::of(&[("f", 1), ("f", 1)]);
        let mut profile = untimed.clone().at_times([1000, 1030]);
        profile.merge(&untimed.clone().at_times([5000, 5004]));
        assert_eq!(Run::summary(&profile.runs).elapsed, Some(Duration::from_nanos(34)));
        profile.merge(&untimed);
        assert_eq!((profile.runs.len(), Run::summary(&profile.runs).elapsed), (3, None));
    }
}
