//! Readers of profiler output, one module a format. The format is recognised by content.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod error;
mod lines;
pub mod perf_data;
pub mod perf_script;
mod source;

pub use error::Error;
pub use source::{Input, Source};

/// The most frames in one stack of a text format.
pub const MAX_DEPTH: usize = 1_000_000;

type FxIndexSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
