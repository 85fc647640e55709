//! What the disk says of a profile's OCaml code: whose it is, in which library, and where its source is.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod build_time;
mod dune;
mod installed;
mod libraries;
mod project;
mod sources;
mod units;

pub use project::Project;
pub use sources::Source;
