//! Gathering traces into a forest, in the order of their times.

use indexmap::IndexMap;
use profile::{Estimated, Marker, NodeId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Options;
use crate::estimate::forest::Forest;
use crate::shortfall::LARGEST_COPY;
use crate::unwind::trace::{End, Frame, Site};

/// Who a sample belongs to, and what it weighs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    pub(crate) thread: u32,
    pub(crate) event: u32,
    pub(crate) time: u64,
    pub(crate) weight: u64,
    /// How many samples it stands for.
    pub(crate) count: u64,
    /// What the page of a page fault is for, or what a waiting thread waits for.
    pub(crate) marker: Option<Marker>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Collected {
    pub(crate) tag: Tag,
    pub(crate) leaf: NodeId,
    pub(crate) end: End,
    /// The last observed frame before the estimates; the root if there are none.
    pub(crate) last_observed: NodeId,
    /// The first observed frame after them; the root if they go all the way out.
    pub(crate) observed_again: NodeId,
    /// Even the sampled frame is an estimate. `last_observed` is then that frame.
    pub(crate) is_leaf_estimated: bool,
    /// Its stack is known to be longer than perf can copy.
    pub(crate) is_past_any_copy: bool,
    /// The fragment that it hangs under.
    pub(crate) fragment: Option<u32>,
}

/// Stacks that share an outermost frame whose caller is still to be estimated.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fragment {
    pub(crate) outermost: NodeId,
    /// The indices of its first and last samples.
    pub(crate) first: usize,
    pub(crate) last: usize,
}

/// A thread's last stack, outermost first. The next one mostly starts alike.
#[derive(Default)]
struct LastStack {
    root: Option<NodeId>,
    /// The address at which the last whole stack ended; 0 if unknown.
    top: u64,
    frames: Vec<(Frame, NodeId)>,
    fragment: Option<u32>,
}

/// A live recording keeps so many samples with their own times. That is eight minutes of one busy thread.
const MAX_TIMED_SAMPLES: usize = 250_000;
/// The first span within which they are added up, in nanoseconds.
const FINEST_RESOLUTION: u64 = 10_000_000;

pub(crate) struct Collector {
    pub(crate) forest: Forest,
    pub(crate) samples: Vec<Collected>,
    pub(crate) fragments: Vec<Fragment>,
    /// The key is a thread, an event, and whether the stack is OCaml 5's C stack.
    last_stacks: FxHashMap<(u32, u32, bool), LastStack>,
    /// Whether neighbours in `samples` were neighbours in time.
    pub(crate) is_in_order: bool,
    estimates: bool,
    /// At this many samples, those that are close in time are added up.
    coarsen_at: usize,
    /// Samples within a span of so many nanoseconds may have been added up; 0 if none were.
    pub(crate) time_resolution: u64,
}

impl Collector {
    pub(crate) fn new(options: &Options) -> Collector {
        let (samples, fragments, last_stacks) = Default::default();
        Collector {
            forest: Forest::new(),
            samples,
            fragments,
            last_stacks,
            is_in_order: true,
            estimates: !options.exact_only,
            coarsen_at: usize::MAX,
            time_resolution: 0,
        }
    }

    /// One whose memory is bounded however long the recording runs. It leaves nothing to estimate from.
    pub(crate) fn bounded(options: &Options) -> Collector {
        Collector { coarsen_at: MAX_TIMED_SAMPLES, estimates: false, ..Collector::new(options) }
    }

    /// Adds up the samples of each stack within ever longer spans of time, until half of the room is free.
    fn coarsen(&mut self) {
        let times = self.samples.iter().map(|sample| sample.tag.time);
        let (start, end) = (times.clone().min().unwrap_or(0), times.max().unwrap_or(0));
        self.time_resolution = self.time_resolution.max(FINEST_RESOLUTION);
        loop {
            let mut sums: IndexMap<_, Collected, FxBuildHasher> = IndexMap::default();
            for sample in self.samples.drain(..) {
                let Tag { thread, event, time, weight, count, marker } = sample.tag;
                let span = time.saturating_sub(start) / self.time_resolution;
                let add = |sum: &mut Collected| {
                    (sum.tag.weight, sum.tag.count) =
                        (sum.tag.weight + weight, sum.tag.count + count)
                };
                sums.entry((thread, event, marker, sample.leaf, span))
                    .and_modify(add)
                    .or_insert(sample);
            }
            self.samples.extend(sums.into_values());
            if self.samples.len() <= self.coarsen_at / 2
                || self.time_resolution > end.saturating_sub(start)
            {
                break;
            }
            self.time_resolution *= 2;
        }
        // With more distinct stacks than that, even one span leaves no room.
        self.coarsen_at = self.coarsen_at.max(2 * self.samples.len());
    }

    /// Adds a sample whose frames are innermost first.
    ///
    /// A cut stack that continues the thread's last one is joined to it here and now. Left for
    /// later, each would take nodes of its own, and memory would grow with the stack bytes read.
    pub(crate) fn add(
        &mut self,
        tag: Tag,
        frames: &[Frame],
        end: End,
        estimated: Estimated,
    ) -> Collected {
        let last =
            self.last_stacks.entry((tag.thread, tag.event, end == End::OnCStack)).or_default();
        let is_past_any_copy = last.length_with(frames, end) > LARGEST_COPY;
        let index = self.samples.len();
        let is_open = self.estimates && matches!(end, End::Cut | End::OnCStack);
        let start = match end {
            End::Cut if is_open => last.join_point(frames),
            // One call of C can last for many samples, which then share a fragment.
            End::OnCStack if is_open => last.fragment.and_then(|fragment| {
                let is_next = self.fragments[fragment as usize].last + 1 == index;
                // The outermost frame may be the stub that every primitive is called through.
                let outer = last.frames.iter().map(|(frame, _)| frame).take(2);
                (is_next && outer.eq(frames.iter().rev().take(2))).then_some(0)
            }),
            _ => None,
        };
        if start.is_none() {
            let (fragment, root) = match end {
                _ if is_open => {
                    let (fragment, root) = self.forest.open_fragment();
                    (Some(fragment as u32), root)
                }
                End::Whole => (None, NodeId::ROOT),
                End::Fiber => (
                    None,
                    self.forest.child(self.forest.unknown, Site::Marker(Marker::Fiber).into()),
                ),
                _ => (None, self.forest.unknown),
            };
            if last.root != Some(root) {
                last.frames.clear();
            }
            (last.root, last.fragment) = (Some(root), fragment);
        }
        let start = start.unwrap_or(0);
        let shared = frames
            .iter()
            .rev()
            .zip(&last.frames[start..])
            .take_while(|(new, old)| **new == old.0)
            .count();
        last.frames.truncate(start + shared);
        let mut leaf =
            last.frames.last().map(|&(_, node)| node).or(last.root).unwrap_or(NodeId::ROOT);
        for &frame in frames.iter().rev().skip(shared) {
            leaf = self.forest.child(leaf, frame);
            last.frames.push((frame, leaf));
        }
        if let Some(fragment) = last.fragment {
            match self.fragments.get_mut(fragment as usize) {
                Some(fragment) => fragment.last = index,
                None => self.fragments.push(Fragment {
                    outermost: last.frames[0].1,
                    first: index,
                    last: index,
                }),
            }
        }
        let estimated = match is_open {
            true if estimated.is_empty() => Estimated::beyond(frames.len() as u32),
            true => Estimated::beyond(estimated.start),
            false => estimated,
        };
        let node = |distance: u32| {
            last.frames[start..]
                .iter()
                .rev()
                .nth(distance as usize)
                .map_or(NodeId::ROOT, |entry| entry.1)
        };
        let [last_observed, observed_again] = match estimated.is_empty() {
            true => [NodeId::ROOT; 2],
            false => [node(estimated.start.saturating_sub(1)), node(estimated.end)],
        };
        let sample = Collected {
            tag,
            leaf,
            end,
            last_observed,
            observed_again,
            is_leaf_estimated: estimated.contains(0),
            is_past_any_copy,
            fragment: last.fragment,
        };
        self.push(sample);
        sample
    }

    pub(crate) fn push(&mut self, sample: Collected) {
        self.samples.push(sample);
        if self.samples.len() >= self.coarsen_at {
            self.coarsen();
        }
    }
}

impl LastStack {
    /// The least bytes that the stack of the next sample, which has these frames, can have.
    fn length_with(&mut self, frames: &[Frame], end: End) -> u64 {
        let mut addresses = frames.iter().map(|frame| frame.address).filter(|&at| at != 0);
        let outermost = addresses.clone().next_back().unwrap_or(0);
        if end == End::Whole {
            self.top = outermost;
        }
        addresses.next().map_or(0, |innermost| outermost.max(self.top).saturating_sub(innermost))
    }

    /// Where in this stack the outermost of `frames` is, if they are clearly parts of one stack.
    fn join_point(&self, frames: &[Frame]) -> Option<usize> {
        /// Without stack addresses: how many frames must agree, and how far out to look for them.
        const OVERLAP: usize = 12;
        const SEARCHED: usize = 1000;
        let outermost = frames.last()?;
        let mut known = self.frames.iter().enumerate().rev();
        if outermost.address != 0 {
            let (at, _) = known.find(|(_, (frame, _))| frame.address >= outermost.address)?;
            return Some(at).filter(|&at| self.frames[at].0 == *outermost);
        }
        let overlap = |at: usize| {
            frames
                .iter()
                .rev()
                .zip(&self.frames[at..])
                .take_while(|(new, old)| **new == old.0)
                .count()
        };
        let (overlap, at) = known
            .take(SEARCHED)
            .map(|(at, _)| (overlap(at), at))
            .max_by_key(|&(overlap, _)| overlap)?;
        (overlap >= OVERLAP).then_some(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_stays_bounded_and_keeps_its_sums_and_its_phases() {
        // One stack runs for the first half of 100 seconds, and another for the second, at 1,000 Hz.
        let mut collector =
            Collector { coarsen_at: 1000, ..Collector::bounded(&Options::default()) };
        for tick in 1..=100_000 {
            let tag = Tag {
                thread: 0,
                event: 0,
                time: tick * 1_000_000,
                weight: 3,
                count: 1,
                marker: None,
            };
            let frames = [Site::Kernel(u64::from(tick > 50_000)).into()];
            collector.add(tag, &frames, End::Whole, Estimated::NONE);
            assert!(collector.samples.len() < 1000);
        }
        let weight_before = |time: u64| -> u64 {
            collector.samples.iter().filter(|it| it.tag.time <= time).map(|it| it.tag.weight).sum()
        };
        assert_eq!((weight_before(50_000_000_000), weight_before(u64::MAX)), (150_000, 300_000));
        assert!((100_000_000..1_000_000_000).contains(&collector.time_resolution));
        let error = weight_before(20_000_000_000).abs_diff(60_000);
        assert!(error <= 3 * collector.time_resolution / 1_000_000, "{error}");
    }
}
