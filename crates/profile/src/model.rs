//! The profile and its parts.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::function::Functions;
use crate::{Charged, Estimated, Event, Function, FunctionId, Helper, Marker, NodeId, Run, Tree};

type FxIndexSet<T> = IndexSet<T, FxBuildHasher>;

/// The most that a measure's weights may add up to. It is 36 years in nanoseconds, and leaves room
/// for arithmetic on totals.
pub const MAX_TOTAL: u64 = 1 << 60;

/// A frame of a [`Profile`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FrameId(u32);

impl FrameId {
    /// The frame's place in a table with one entry a frame.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A thread of a [`Profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(u32);

impl ThreadId {
    /// The thread's place in a table with one entry a thread.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A place in a function: where it was sampled, or where it made a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function.
    pub function: FunctionId,
    /// The line in the function's file; 0 if unknown.
    pub line: u32,
    /// The compiler merged this function into its caller.
    pub inlined: bool,
    /// The link-time address; 0 if unknown.
    pub address: u64,
    /// The work of the frames inside it, if they were taken out and were not OCaml code.
    pub charged: Option<Charged>,
}

/// A thread, under one of the names that it had.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    /// The thread's name, which is the program's unless the thread set its own.
    pub command: String,
    /// The process id, where the input has it.
    pub pid: Option<u32>,
    /// The thread id, where the input has it.
    pub tid: Option<u32>,
    /// Its domain, where that is known and its process has several.
    pub domain: Option<u32>,
    /// What it does, if the runtime started it for itself.
    pub helper: Option<Helper>,
}

/// One sample, or several with the same stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The innermost frame's node.
    pub stack: NodeId,
    /// Which of the stack's frames are estimates.
    pub estimated: Estimated,
    /// The thread that ran.
    pub thread: ThreadId,
    /// The amount that was measured, in the event's unit.
    pub weight: u64,
    /// How many samples this stands for.
    pub count: u64,
    /// When it was taken, in nanoseconds on the profiler's clock; 0 if unknown. A sum of several
    /// samples has the time of one of them.
    pub time: u64,
}

/// What was measured, and its samples.
#[derive(Clone, Debug, Default)]
pub struct Measure {
    /// What the weights measure.
    pub event: Event,
    /// The samples, in the input's order.
    pub samples: Vec<Sample>,
}

impl Measure {
    /// The sum of all weights.
    pub fn total_weight(&self) -> u64 {
        self.samples.iter().map(|sample| sample.weight).sum()
    }

    /// The number of samples that were taken.
    pub fn sample_count(&self) -> u64 {
        self.samples.iter().map(|sample| sample.count).sum()
    }
}

/// Call stacks, and for each of several measures, the samples that had them.
#[derive(Clone, Debug)]
pub struct Profile {
    /// There is always at least one measure, and the first is the one that is shown.
    pub(crate) measures: Vec<Measure>,
    /// The stacks, outermost frame first.
    pub tree: Tree<FrameId>,
    /// The runs that the samples are from, as far as the inputs describe them.
    pub runs: Vec<Run>,
    /// Samples of one stack and thread that lay within this many nanoseconds may have been added
    /// up. It is 0 if every sample has its own time.
    pub time_resolution: u64,
    /// The directories of the OCaml binaries, near which their sources may be.
    pub directories: Vec<String>,
    /// For each function and line that was seen to allocate, the sorted sizes of its blocks in bytes.
    blocks: BTreeMap<(FunctionId, u32), Vec<u32>>,
    /// How many samples were left when their times were last coarsened.
    pub(crate) coarsened_length: usize,
    functions: Functions,
    frames: FxIndexSet<Frame>,
    threads: FxIndexSet<Thread>,
}

impl Default for Profile {
    fn default() -> Profile {
        Profile::new(Event::default())
    }
}

impl Profile {
    /// A profile without samples.
    pub fn new(event: Event) -> Profile {
        Profile {
            measures: vec![Measure { event, samples: Vec::new() }],
            tree: Tree::default(),
            runs: Vec::new(),
            time_resolution: 0,
            directories: Vec::new(),
            blocks: BTreeMap::new(),
            coarsened_length: 0,
            functions: Functions::default(),
            frames: FxIndexSet::default(),
            threads: FxIndexSet::default(),
        }
    }

    /// All measures, of which the first is the one that is shown.
    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    /// Adds a measure that is not shown.
    pub fn add_measure(&mut self, measure: Measure) {
        self.measures.push(measure);
    }

    /// Makes the measure at this index the one that is shown.
    pub fn show(&mut self, index: usize) {
        self.measures[..=index].rotate_right(1);
    }

    /// The event of the measure that is shown.
    pub fn event(&self) -> &Event {
        &self.measures[0].event
    }

    /// The samples of the measure that is shown.
    pub fn samples(&self) -> &[Sample] {
        &self.measures[0].samples
    }

    /// The samples of the measure that is shown, for changing them.
    pub fn samples_mut(&mut self) -> &mut Vec<Sample> {
        &mut self.measures[0].samples
    }

    /// The id of the function, added if it is new.
    pub fn add_function(&mut self, function: Function) -> FunctionId {
        self.functions.intern(function)
    }

    /// Adds a function, and keeps it apart from any other of the same name.
    pub(crate) fn add_distinct_function(&mut self, function: Function) -> FunctionId {
        self.functions.push(function)
    }

    /// The id of the frame, added if it is new.
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.insert_full(frame).0 as u32)
    }

    /// The id of the marker's frame, added if it is new.
    pub fn add_marker(&mut self, marker: Marker) -> FrameId {
        let function = self.add_function(marker.into());
        self.add_frame(Frame { function, ..Frame::default() })
    }

    /// The id of the thread, added if it is new.
    pub fn add_thread(&mut self, thread: Thread) -> ThreadId {
        ThreadId(self.threads.insert_full(thread).0 as u32)
    }

    /// Notes that this line allocates a block of so many bytes, its header included.
    pub fn add_block(&mut self, function: FunctionId, line: u32, bytes: u32) {
        let sizes = self.blocks.entry((function, line)).or_default();
        if let Err(place) = sizes.binary_search(&bytes) {
            sizes.insert(place, bytes);
        }
    }

    /// The distinct sizes of the blocks that the line is known to allocate.
    pub fn blocks(&self, function: FunctionId, line: u32) -> &[u32] {
        self.blocks.get(&(function, line)).map_or(&[], Vec::as_slice)
    }

    /// Each line of the function that allocates, with each of its sizes.
    pub fn blocks_of(&self, function: FunctionId) -> impl Iterator<Item = (u32, u32)> {
        let lines = self.blocks.range((function, 0)..=(function, u32::MAX));
        lines.flat_map(|(&(_, line), sizes)| sizes.iter().map(move |&bytes| (line, bytes)))
    }

    /// The function with this id.
    pub fn function(&self, id: FunctionId) -> &Function {
        self.functions.get(id)
    }

    /// The function with this id, for changing anything but its name.
    pub fn function_mut(&mut self, id: FunctionId) -> &mut Function {
        self.functions.get_mut(id)
    }

    /// All functions, in the order of their indices.
    pub fn function_ids(&self) -> impl ExactSizeIterator<Item = FunctionId> + use<> {
        self.functions.ids()
    }

    /// The function's name, with its file or library if another function has that name too.
    pub fn label(&self, id: FunctionId) -> String {
        self.functions.label(id)
    }

    /// The innermost frame of a stack.
    pub fn frame_at(&self, node: NodeId) -> Frame {
        self.frame(self.tree.label(node))
    }

    /// All frames, in the order of their indices.
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        self.frames.iter().copied()
    }

    /// The frame with this id.
    pub fn frame(&self, id: FrameId) -> Frame {
        self.frames[id.0 as usize]
    }

    pub(crate) fn thread_ids(&self) -> impl Iterator<Item = ThreadId> + use<> {
        (0..self.threads.len() as u32).map(ThreadId)
    }

    /// The thread with this id.
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id.0 as usize]
    }

    /// The sum of the shown measure's weights.
    pub fn total_weight(&self) -> u64 {
        self.measures[0].total_weight()
    }

    /// The number of samples that were taken for the shown measure.
    pub fn sample_count(&self) -> u64 {
        self.measures[0].sample_count()
    }

    /// Keeps only the samples that `is_kept` picks, in every measure.
    pub(crate) fn retain_samples(&mut self, is_kept: impl Fn(&Sample) -> bool) {
        for measure in &mut self.measures {
            measure.samples.retain(&is_kept);
        }
    }

    /// Checks what the rest of the tool relies on, and says which rule is broken.
    pub fn check(&self) -> Result<(), &'static str> {
        let require = |holds: bool, rule| if holds { Ok(()) } else { Err(rule) };
        for frame in self.frames() {
            let is_known = frame.function.index() < self.function_ids().len();
            require(is_known, "a frame's function is not in the profile")?;
        }
        for node in self.tree.nodes() {
            let is_known = self.tree.label(node).index() < self.frames.len();
            require(is_known, "a stack's frame is not in the profile")?;
        }
        for sample in self.measures.iter().flat_map(|measure| &measure.samples) {
            let is_known = (1..self.tree.node_count()).contains(&sample.stack.index());
            require(is_known, "a sample has no stack in the profile")?;
            let is_known = sample.thread.index() < self.threads.len();
            require(is_known, "a sample's thread is not in the profile")?;
        }
        require(self.largest_total() <= MAX_TOTAL, "the samples add up to more than 2^60")
    }

    /// The largest sum of one measure's weights or counts. It saturates instead of overflowing.
    pub fn largest_total(&self) -> u64 {
        let total = |measure: &Measure| {
            let values = measure.samples.iter().map(|sample| sample.weight.max(sample.count));
            values.fold(0, u64::saturating_add)
        };
        self.measures.iter().map(total).max().unwrap_or(0)
    }
}

#[cfg(test)]
impl Profile {
    /// A profile from stacks such as `main;f_[e];g`.
    pub(crate) fn of(stacks: &[(&str, u64)]) -> Profile {
        let mut profile = Profile::default();
        let thread = profile.add_thread(Thread::default());
        for &(text, weight) in stacks {
            let mut stack = NodeId::ROOT;
            for name in text.split(';').map(|name| name.trim_end_matches("_[e]")) {
                let plain = || Function { name: name.into(), ..Function::default() };
                let function = Marker::named(name).map_or_else(plain, Function::from);
                let function = profile.add_function(function);
                let frame = profile.add_frame(Frame { function, ..Frame::default() });
                stack = profile.tree.child(stack, frame);
            }
            let estimated = Estimated::covering(text.rsplit(';').map(|f| f.ends_with("_[e]")));
            profile.samples_mut().push(Sample {
                stack,
                estimated,
                thread,
                weight,
                count: 1,
                time: 0,
            });
        }
        profile
    }

    /// The profile with a second measure, which has the samples of the first.
    pub(crate) fn with_copy(mut self, event: &str) -> Profile {
        let samples = self.samples().to_vec();
        self.add_measure(Measure { event: Event::new(event, true), samples });
        self
    }

    /// The profile with these times for its samples.
    pub(crate) fn at_times(mut self, times: impl IntoIterator<Item = u64>) -> Profile {
        for (sample, time) in self.samples_mut().iter_mut().zip(times) {
            sample.time = time;
        }
        self
    }

    /// Each sample's stack, such as `main;f;g`.
    pub(crate) fn stacks(&self) -> Vec<String> {
        let text = |sample: &Sample| {
            let nodes = self.tree.ancestry(sample.stack);
            let mut names: Vec<_> =
                nodes.map(|node| self.label(self.frame_at(node).function)).collect();
            names.reverse();
            names.join(";")
        };
        self.samples().iter().map(text).collect()
    }

    pub(crate) fn named(&self, name: &str) -> FunctionId {
        self.function_ids().find(|&id| self.function(id).name == name).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_finds_each_broken_sample_in_a_measure_that_is_not_shown() {
        type Damage = fn(&mut Sample);
        let damages: [(Damage, &str); 3] = [
            (|sample| sample.stack = NodeId::ROOT, "no stack"),
            (|sample| sample.thread = ThreadId(1), "thread"),
            (|sample| sample.weight = u64::MAX, "add up"),
        ];
        for (damage, rule) in damages {
            let mut profile = Profile::of(&[("main_[e];f", 1), ("g", 1)]).with_copy("faults");
            assert_eq!(profile.check(), Ok(()));
            damage(&mut profile.measures[1].samples[0]);
            assert!(profile.check().unwrap_err().contains(rule));
        }
    }
}
