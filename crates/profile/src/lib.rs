//! The profile model: functions, frames, a call tree and weighted samples. No I/O.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod attribution;
mod category;
pub mod compare;
mod event;
mod evidence;
mod filter;
mod function;
mod memory;
mod model;
mod paths;
mod reshape;
mod run;
mod tree;

pub use attribution::{Caused, Cost};
pub use category::{Category, Work};
pub use event::{Event, Unit};
pub use evidence::{Estimated, Shares};
pub use function::{Function, FunctionId, Language, Marker};
pub use memory::{Growth, Memory};
pub use model::{Frame, FrameId, Measure, Profile, Sample, Thread, ThreadId};
pub use paths::{Paths, Step};
pub use reshape::Reshaped;
pub use run::{Exit, Run};
pub use tree::{LastPath, NodeId, Tree};

type FxIndexSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
