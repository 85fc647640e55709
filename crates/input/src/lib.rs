//! Readers of profiler output, one module a format, each of which gives events. The format is recognised by content.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod blocks;
mod change;
mod error;
mod folded;
mod legacy_pprof;
mod limits;
mod lines;
mod open;
mod opreport;
mod perf_data;
mod perf_script;
mod split;
mod tokens;
mod wrapping;

pub use change::FileWatch;
pub use error::Error;
pub use open::{Input, Unread};
pub use perf_data::PerfData;
pub use perf_script::PerfScript;
