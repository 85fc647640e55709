//! Writers of flamegraphs, reports and exports, one module a format.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

pub mod annotate;
pub mod diff;
pub mod dump;
pub mod explorer;
pub mod export;
pub mod flamegraph;
pub mod report;
pub mod text;
pub mod top;
