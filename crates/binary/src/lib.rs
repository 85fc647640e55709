//! One ELF image: symbols, OCaml frame tables and names, call frame information and call sites.
//!
//! Every address here is a link-time address. Internal to `ocaml-callgraph`; this API may change
//! in any release.

mod allocator;
mod amd64;
mod arm64;
mod buckets;
mod bytes;
mod callers;
mod calls;
mod cfi;
mod domain_state;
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

pub use allocator::{Allocator, Counter, MAX_SMALL_BYTES, MajorEntry, MinorHeap, TriggerFields};
pub use callers::Callers;
pub use calls::{Call, Callee, Exits};
pub use domain_state::DomainState;
pub use elf::{Arch, OpenError, PAGE, hex};
pub use file::BinaryFile;
pub use image::{CodeSegment, Image};
pub use memo::Memo;
pub use names::{SourceFrame, SourceFunction, SymbolName, readable_names, same_symbol};
pub use rule::{OcamlFrame, Rule, Saved, Value};
pub use runtime::{Runtime, StackModel, starts_stack};
pub use symbols::Function;
pub use tables::{DebugRecord, Descriptor, Format, FoundBy, FrameTables, UnknownLayout};
