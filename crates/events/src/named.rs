//! Samples whose frames are names. Such a source has no mappings, so its frames can only be found in
//! their binaries all together, and it gives them before its first event.

use profile::{NodeId, Thread, Tree};

/// All samples of a source, with each distinct frame and stack stored once.
#[derive(Debug, Default)]
pub struct NamedSamples {
    /// What the samples measure.
    pub measures: Vec<profile::Event>,
    /// The distinct threads.
    pub threads: Vec<Thread>,
    /// The distinct frames.
    pub frames: NamedFrames,
    /// The stacks, as paths of indices into the frames, outermost first.
    pub paths: Tree<u32>,
    /// In the source's order.
    pub samples: Vec<NamedSample>,
    /// What the user should know of the source.
    pub warnings: Vec<String>,
}

impl NamedSamples {
    /// The weight of each sample, and the count of each arc.
    pub fn values(&self) -> impl Iterator<Item = u64> {
        let arcs = if let NamedFrames::Symbols(_, arcs) = &self.frames { &arcs[..] } else { &[] };
        self.samples.iter().map(|sample| sample.weight).chain(arcs.iter().map(|arc| arc.count))
    }
}

/// A sample of [`NamedSamples`].
#[derive(Clone, Copy, Debug)]
pub struct NamedSample {
    /// Its innermost frame; the root if it has none.
    pub stack: NodeId,
    /// With [`NamedFrames::Symbols`], the instruction: a link-time address, or without a symbol a file offset.
    pub address: Option<u64>,
    /// An index into the measures.
    pub measure: u32,
    /// An index into the threads.
    pub thread: u32,
    /// Nanoseconds; 0 if unknown.
    pub time: u64,
    /// In the measure's unit.
    pub weight: u64,
    /// How many samples it stands for.
    pub count: u64,
}

/// The frames of a source, by how far its stacks can be trusted.
#[derive(Debug)]
pub enum NamedFrames {
    /// The stacks are call chains as a profiler recorded them, which may be cut or wrong.
    Chains(Vec<ChainFrame>),
    /// Each stack is one function, and the arcs count who called whom.
    Symbols(Vec<Symbol>, Vec<CallArc>),
    /// The stacks are to be taken as they are.
    Final(Vec<FinalFrame>),
}

impl Default for NamedFrames {
    fn default() -> NamedFrames {
        NamedFrames::Final(Vec::new())
    }
}

/// A frame of a recorded call chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChainFrame {
    /// An offset into the binary's file, or the address in the process. The two agree within a page.
    pub address: u64,
    /// Empty if the profiler knew none.
    pub symbol: String,
    /// From the start of the function that holds the code.
    pub offset: Option<u64>,
    /// The binary's path; empty if it is not given.
    pub binary: Vec<u8>,
    /// The name comes from debug information. Such a frame names no binary, and there may be no other
    /// frame for its address.
    pub is_inlined: bool,
    /// It is the kernel's.
    pub is_kernel: bool,
}

/// A function of a binary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// The binary's path or file name; empty if the source has only one and does not name it.
    pub image: String,
    /// Empty if the binary has no symbols.
    pub name: String,
    /// Its link-time address.
    pub address: Option<u64>,
    /// Its source file; empty if not given.
    pub file: String,
    /// Its first line; 0 if not given.
    pub line: u32,
    /// It is the kernel's.
    pub is_kernel: bool,
}

/// How often two functions were next to each other in the sampled stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallArc {
    /// An index into the symbols.
    pub caller: u32,
    /// An index into the symbols.
    pub callee: u32,
    /// An index into the measures.
    pub measure: u32,
    /// An index into the threads.
    pub thread: u32,
    /// A recursion counts many times in one sample.
    pub count: u64,
}

/// A frame of which only the name is known.
#[derive(Clone, Debug)]
pub struct FinalFrame {
    /// A symbol, or a name that is readable already.
    pub name: String,
    /// It is the kernel's.
    pub is_kernel: bool,
    /// The compiler merged it into its caller.
    pub is_inlined: bool,
    /// It was not observed.
    pub is_estimated: bool,
}
