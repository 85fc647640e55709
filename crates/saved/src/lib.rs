//! pprof files: our saved profile, read and written, and other tools' files. `docs/saved-profile.md`
//! describes the format.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod columns;
mod error;
mod file;
mod frames;
mod proto;
mod read;
#[cfg(test)]
mod round_trip;
mod run;
mod server;
mod timeline;
mod write;

pub use error::Error;
pub use file::recognise;
pub use read::read;
pub use server::write_for_server;
pub use write::write;
