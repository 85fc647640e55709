//! Readers of profiler output, one module a format. The format is recognised by content.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod blocks;
mod change;
mod error;
pub mod folded;
mod lines;
pub mod opreport;
pub mod perf_data;
pub mod perf_script;
mod source;
mod split;
mod tokens;
mod unwrap;

pub use change::FileWatch;
pub use error::Error;
pub use source::{Input, Source};

/// The most frames in one stack of a text format.
const MAX_DEPTH: usize = 1_000_000;
/// A larger period or count is damage, and a few of them would overflow a sum.
const MAX_WEIGHT: u64 = 1 << 46;

type FxIndexSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
