//! From events to a [`Profile`](profile::Profile): replaying processes, unwinding, estimating what
//! stacks lack, and naming their frames. It knows no file format.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod awaits;
mod builder;
mod estimate;
mod live;
mod loaded;
mod measures;
mod naming;
mod options;
mod pipeline;
mod replay;
mod shortfall;
mod unwind;

pub use builder::load;
pub use live::{Added, ProfileBuilder, Unwound};
pub use loaded::{Error, Loaded};
pub use options::Options;
pub use replay::locate::with_debug_file;
pub use shortfall::Shortfall;

type FxIndexSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
