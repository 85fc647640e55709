//! The profile and its parts.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::function::Functions;
use crate::{Estimated, Event, Function, FunctionId, FxIndexSet, Marker, NodeId, Run, Tree};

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
    /// In the event's unit.
    pub weight: u64,
    /// How many samples this stands for.
    pub count: u64,
    /// Nanoseconds on the profiler's clock; 0 if unknown.
    pub time: u64,
}

/// What was measured, and its samples.
#[derive(Clone, Debug, Default)]
pub struct Measure {
    /// What the weights are of.
    pub event: Event,
    /// In the input's order.
    pub samples: Vec<Sample>,
}

/// Call stacks, and for each of several measures, the samples that had them.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The first is the one that is shown. There is always one.
    pub(crate) measures: Vec<Measure>,
    /// The stacks, outermost frame first.
    pub tree: Tree<FrameId>,
    /// The runs that the samples are from, as far as the inputs describe them.
    pub runs: Vec<Run>,
    /// The directories of the OCaml binaries, near which their sources may be.
    pub directories: Vec<String>,
    /// By function and line: the bytes of the blocks that the allocations seen there make, sorted.
    blocks: BTreeMap<(FunctionId, u32), Vec<u32>>,
    /// How many samples there were when they were last added up.
    summed_length: usize,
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
        let (tree, runs, directories, blocks, summed_length, functions, frames, threads) =
            Default::default();
        let measures = vec![Measure { event, samples: Vec::new() }];
        Profile {
            measures,
            tree,
            runs,
            directories,
            blocks,
            summed_length,
            functions,
            frames,
            threads,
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

    /// What the measure that is shown is of.
    pub fn event(&self) -> &Event {
        &self.measures[0].event
    }

    /// The samples of the measure that is shown.
    pub fn samples(&self) -> &[Sample] {
        &self.measures[0].samples
    }

    /// The same, to change.
    pub fn samples_mut(&mut self) -> &mut Vec<Sample> {
        &mut self.measures[0].samples
    }

    /// The id of the function, added if it is new.
    pub fn add_function(&mut self, function: Function) -> FunctionId {
        self.functions.intern(function)
    }

    /// Adds a function that is not any of its namesakes.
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

    /// The sum of all weights.
    pub fn total_weight(&self) -> u64 {
        self.samples().iter().map(|sample| sample.weight).sum()
    }

    /// The number of samples taken.
    pub fn sample_count(&self) -> u64 {
        self.samples().iter().map(|sample| sample.count).sum()
    }

    /// Adds the samples of `other`, whose event the caller has found to be alike.
    pub fn merge(&mut self, other: &Profile) {
        let new =
            other.directories.iter().filter(|&directory| !self.directories.contains(directory));
        self.directories.extend(new.cloned().collect::<Vec<String>>());
        let functions: Vec<FunctionId> =
            other.function_ids().map(|id| self.add_function(other.function(id).clone())).collect();
        for (theirs, &ours) in other.function_ids().zip(&functions) {
            other.blocks_of(theirs).for_each(|(line, bytes)| self.add_block(ours, line, bytes));
        }
        let frames: Vec<FrameId> = (other.frames.iter())
            .map(|&f| self.add_frame(Frame { function: functions[f.function.index()], ..f }))
            .collect();
        let threads: Vec<ThreadId> =
            other.threads.iter().map(|thread| self.add_thread(thread.clone())).collect();
        self.add_samples(other, &frames, |sample| Sample {
            thread: threads[sample.thread.index()],
            ..sample
        });
        // Each time the samples have doubled, those that no time tells apart are added up.
        if self.samples().len() > 2 * self.summed_length
            && other.samples().iter().all(|sample| sample.time == 0)
        {
            self.add_up();
            self.summed_length = self.samples().len();
        }
    }

    /// Adds the samples of `other`, whose frames are `frames` here, as `adapt` changes them.
    pub(crate) fn add_samples(
        &mut self,
        other: &Profile,
        frames: &[FrameId],
        adapt: impl Fn(Sample) -> Sample,
    ) {
        let nodes = self.tree.absorb(&other.tree, |frame| [frames[frame.index()]]);
        let moved = other
            .samples()
            .iter()
            .map(|&sample| Sample { stack: nodes[sample.stack.index()], ..sample });
        self.samples_mut().extend(moved.map(adapt));
    }

    /// Adds up the samples that differ only in their times, which are lost.
    pub fn forget_times(&mut self) {
        self.samples_mut().iter_mut().for_each(|sample| sample.time = 0);
        self.add_up();
    }

    fn add_up(&mut self) {
        let mut places = FxHashMap::default();
        let mut sums: Vec<Sample> = Vec::new();
        for sample in self.samples() {
            let place = *places
                .entry((sample.stack, sample.estimated, sample.thread, sample.time))
                .or_insert(sums.len());
            match sums.get_mut(place) {
                Some(sum) => {
                    (sum.weight, sum.count) = (sum.weight + sample.weight, sum.count + sample.count)
                }
                None => sums.push(*sample),
            }
        }
        *self.samples_mut() = sums;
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
                let function = match name == Marker::UnknownCaller.name() {
                    true => Marker::UnknownCaller.into(),
                    false => Function { name: name.into(), ..Function::default() },
                };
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

    pub(crate) fn named(&self, name: &str) -> FunctionId {
        self.function_ids().find(|&id| self.function(id).name == name).unwrap()
    }
}
