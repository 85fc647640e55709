//! What a source of samples can say, whether it is a file of some format or a live process.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod event;
mod named;
mod sample;
mod source;

pub use event::{CodeFile, Event};
pub use named::{CallArc, ChainFrame, FinalFrame, NamedFrames, NamedSample, NamedSamples, Symbol};
pub use sample::{Addresses, Detail, KernelStack, Registers, Sample, Stack, ThreadRef};
pub use source::{Batch, Error, NamedSource, Source, Summary};
