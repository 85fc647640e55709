//! One ELF image: symbols, OCaml frame tables and names, call frame information and call sites.
//!
//! Every address here is a link-time address. Internal to `ocaml-callgraph`; this API may change
//! in any release.

mod amd64;
mod arm64;
mod buckets;
mod bytes;
mod call;
mod callers;
mod calls;
mod cfi;
mod elf;
mod file;
mod image;
mod isa;
mod lines;
mod memo;
mod names;
mod references;
mod relocations;
mod rule;
mod runtime;
mod symbols;
mod tables;

pub use call::{Call, Callee, Exits};
pub use callers::Callers;
pub use elf::{Arch, OpenError, PAGE, hex};
pub use file::BinaryFile;
pub use image::{CodeSegment, Image};
pub use memo::Memo;
pub use names::globals::{Global, Globals};
pub use names::parts::SymbolName;
pub use names::source::{SourceFrame, SourceFunction};
pub use names::symbol::{readable_names, same_symbol};
pub use rule::{OcamlFrame, Rule, Saved, Value};
pub use runtime::allocator::{Allocator, Counter, MajorEntry, MinorHeap, TriggerFields};
pub use runtime::domain_state::{DomainRecord, DomainState, StateSlot};
pub use runtime::fibers::{Fiber, FiberLayout, Parent};
pub use runtime::find::starts_stack;
pub use runtime::heap;
pub use runtime::landmarks::Runtime;
pub use runtime::lwt;
pub use runtime::names as runtime_names;
pub use runtime::threads::Helper;
pub use runtime::units::{LinkedBinary, UnitDigest};
pub use runtime::values::{MAX_SMALL_BYTES, field_count};
pub use runtime::versions::{Format, STACK_PROBE_BYTES, STATE_WORDS};
pub use runtime::waits::Wait;
pub use symbols::Function;
pub use tables::{DebugRecord, Descriptor, FoundBy, FrameTables, UnknownLayout};
