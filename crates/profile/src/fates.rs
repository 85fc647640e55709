//! What became of the sampled blocks, in a recording that followed them. Each outcome is a measure,
//! whose samples have the stack and the time of the allocation.

use std::time::Duration;

use crate::{Event, NodeId, Profile, Sample};

/// The measures of blocks that died, each with the time that they did not outlive.
const LIFETIMES: [(&str, Option<Duration>); 7] = [
    ("lived-under-1ms", Some(Duration::from_millis(1))),
    ("lived-under-10ms", Some(Duration::from_millis(10))),
    ("lived-under-100ms", Some(Duration::from_millis(100))),
    ("lived-under-1s", Some(Duration::from_secs(1))),
    ("lived-under-10s", Some(Duration::from_secs(10))),
    ("lived-under-100s", Some(Duration::from_secs(100))),
    ("lived-longer", None),
];

/// What can be said of a block. It has one of these for each measure that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was alive at the end.
    Alive,
    /// It was alive when the live bytes were at their peak.
    AliveAtPeak,
    /// It was made.
    Allocated,
    /// It did not survive its first minor collection.
    DiedYoung,
    /// It survived that collection.
    Promoted,
    /// It died, and its lifetime is in the class with this index.
    Lived(usize),
}

impl Outcome {
    /// All of them, in the order of their measures.
    pub fn all() -> impl Iterator<Item = Outcome> {
        use Outcome::*;
        let lifetimes = (0..LIFETIMES.len()).map(Lived);
        [Alive, AliveAtPeak, Allocated, DiedYoung, Promoted].into_iter().chain(lifetimes)
    }

    /// That of a block that died at this age.
    pub fn lived(age: Duration) -> Outcome {
        Outcome::Lived(LIFETIMES.partition_point(|(_, limit)| limit.is_some_and(|it| it <= age)))
    }

    /// How long its blocks lived, if it is one of those that tell.
    pub fn lifetime(self) -> Option<Lifetime> {
        let Outcome::Lived(class) = self else { return None };
        LIFETIMES[class]
            .1
            .map(Lifetime::Under)
            .or_else(|| LIFETIMES[class - 1].1.map(Lifetime::Over))
    }

    /// Its measure.
    pub fn event(self) -> Event {
        Event::in_bytes(match self {
            Outcome::Alive => "live",
            Outcome::AliveAtPeak => "live-peak",
            Outcome::Allocated => "allocation",
            Outcome::DiedYoung => "died-young",
            Outcome::Promoted => "promoted",
            Outcome::Lived(class) => LIFETIMES[class].0,
        })
    }

    /// The one that a measure is of, if any.
    pub fn of(event: &Event) -> Option<Outcome> {
        Outcome::all().find(|outcome| outcome.event() == *event)
    }
}

/// What a recording that followed blocks knows beside its samples.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Following {
    /// Times on the samples' clock, each with the sampled bytes that were alive then.
    pub live_bytes: Vec<(u64, u64)>,
    /// All the bytes that could be reached at the end, sampled or not, if they were counted.
    pub heap_at_end: Option<u64>,
    /// How many samples could not be followed.
    pub lost: u64,
    /// The program ran before the recording began.
    pub is_attached: bool,
    /// Some blocks count as alive only because the collector had yet to find them dead.
    pub may_have_garbage: bool,
}

/// What became of the bytes that some code allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fates {
    /// All of them.
    pub allocated: u64,
    /// Those that did not survive their first minor collection.
    pub died_young: u64,
    /// Those that did. A large block is never young.
    pub promoted: u64,
    /// Those that were alive at the end.
    pub alive: u64,
    lived: [u64; LIFETIMES.len()],
    /// The standard error of this code's share of the shown measure, in points.
    pub error: f64,
}

/// How long the median byte lived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Less than this, and more than a tenth of it unless it is the shortest.
    Under(Duration),
    /// Longer than this.
    Over(Duration),
    /// It was alive at the end.
    Alive,
}

impl Fates {
    /// The typical lifetime, unless no block's is known.
    pub fn lifetime(&self) -> Option<Lifetime> {
        let total = Some(self.lived.iter().sum::<u64>() + self.alive).filter(|&it| it > 0)?;
        let mut sum = 0;
        let median = self.lived.iter().position(|bytes| {
            sum += bytes;
            2 * sum > total
        });
        median.map_or(Some(Lifetime::Alive), |class| Outcome::Lived(class).lifetime())
    }
}

/// The sum of the squared weights of the samples that this one stands for.
fn square(sample: &Sample) -> f64 {
    (sample.weight as f64).powi(2) / sample.count.max(1) as f64
}

impl Profile {
    /// Whether the recording followed its blocks.
    pub fn has_fates(&self) -> bool {
        self.measures.iter().any(|measure| measure.event == Outcome::DiedYoung.event())
    }

    /// The samples of all allocations if blocks were followed, and else those of the shown measure.
    pub(crate) fn all_sampled(&self) -> &[Sample] {
        if self.has_fates() { self.samples_of(&Outcome::Allocated.event()) } else { self.samples() }
    }

    /// The fates of what each of `groups` groups allocated. `group_of` is given a sample's stack.
    pub fn fates(&self, groups: usize, group_of: impl Fn(NodeId) -> Option<usize>) -> Vec<Fates> {
        let mut all = vec![Fates::default(); groups];
        for measure in &self.measures {
            let Some(outcome) = Outcome::of(&measure.event) else { continue };
            for sample in &measure.samples {
                let Some(fates) = group_of(sample.stack).map(|it| &mut all[it]) else { continue };
                *match outcome {
                    Outcome::AliveAtPeak => continue,
                    Outcome::Alive => &mut fates.alive,
                    Outcome::Allocated => &mut fates.allocated,
                    Outcome::DiedYoung => &mut fates.died_young,
                    Outcome::Promoted => &mut fates.promoted,
                    Outcome::Lived(class) => &mut fates.lived[class],
                } += sample.weight;
            }
        }
        let mut sums = vec![(0.0, 0.0); groups];
        for sample in self.samples() {
            if let Some((weight, squares)) = group_of(sample.stack).map(|it| &mut sums[it]) {
                (*weight, *squares) = (*weight + sample.weight as f64, *squares + square(sample));
            }
        }
        let total = self.total_weight().max(1) as f64;
        let all_squares = self.error_of_total().powi(2);
        for (fates, (weight, squares)) in all.iter_mut().zip(sums) {
            let (share, others) = (weight / total, (all_squares - squares).max(0.0));
            let variance = squares * (1.0 - share).powi(2) + others * share.powi(2);
            fates.error = 100.0 * variance.sqrt() / total;
        }
        all
    }

    /// The standard error of the shown measure's total, if each sample was drawn by itself.
    pub fn error_of_total(&self) -> f64 {
        self.samples().iter().map(square).sum::<f64>().sqrt()
    }

    /// The fates of each function, when a block is charged to the innermost one of the user's.
    pub fn fates_of_own(&self) -> Vec<Fates> {
        let nearest = self.surely_nearest(&self.own_functions());
        let function =
            |stack: NodeId| Some(self.frame_at(nearest[stack.index()]?).function.index());
        self.fates(self.function_ids().len(), function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_samples_have_the_binomial_error() {
        let stacks: Vec<_> = (0..400).map(|it| (if it < 100 { "f" } else { "g" }, 7)).collect();
        let profile = Profile::of(&stacks);
        let fates = profile.fates(2, |stack| Some(profile.frame_at(stack).function.index()));
        let expected = 100.0 * (0.25_f64 * 0.75 / 400.0).sqrt();
        assert!(fates.iter().all(|it| (it.error - expected).abs() < 1e-9), "{fates:?}");
    }

    #[test]
    fn the_typical_lifetime_is_the_median_bytes() {
        let lifetime = |lived, alive| Fates { lived, alive, ..Fates::default() }.lifetime();
        let second = Duration::from_secs(1);
        assert_eq!(Outcome::lived(second / 2), Outcome::Lived(3));
        assert_eq!(lifetime([4, 0, 0, 2, 0, 0, 0], 4), Some(Lifetime::Under(second)));
        assert_eq!(lifetime([0, 0, 0, 0, 0, 0, 2], 1), Some(Lifetime::Over(100 * second)));
        assert_eq!(lifetime([4, 0, 0, 0, 0, 0, 0], 5), Some(Lifetime::Alive));
        assert_eq!(lifetime([0; 7], 0), None);
    }
}
