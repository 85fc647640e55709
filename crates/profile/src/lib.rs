//! The profile model: functions, frames, a call tree and weighted samples. No I/O.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod attribution;
mod awaits;
mod category;
pub mod compare;
mod estimated;
mod event;
mod evidence;
mod fates;
mod filter;
mod function;
mod heap;
mod hide;
mod kinds;
mod memory;
mod merge;
mod model;
mod own;
mod paths;
mod pattern;
mod reshape;
mod run;
mod times;
mod tree;
mod waiting;

pub use attribution::{Caused, Cost, Effect};
pub use awaits::{AWAITS_SUFFIX, UnderLwt};
pub use binary::{Helper, Wait};
pub use category::{Category, Charged, Work};
pub use estimated::{ESTIMATE_SUFFIX, Estimated};
pub use event::{Event, MILLION, Unit};
pub use evidence::Shares;
pub use fates::{Fates, Following, Lifetime, Outcome};
pub use filter::{Filter, Moment, Pattern, Problem, ThreadField};
pub use function::{Function, FunctionId, Language, Marker, SourceCheck};
pub use heap::{Held, size_class};
pub use kinds::KindCost;
pub use memory::Memory;
pub use model::{Frame, FrameId, MAX_TOTAL, Measure, Profile, Sample, Thread, ThreadId};
pub use own::Owner;
pub use paths::{Paths, Step};
pub use pattern::NamePattern;
pub use reshape::Reshaped;
pub use run::{Exit, Run};
pub use tree::{LastPath, NodeId, Tree};
pub use waiting::Coverage;
