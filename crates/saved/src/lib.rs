//! pprof files: our saved profile, read and written, and other tools' files. `docs/saved-profile.md`
//! describes the format.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod proto;
mod read;
mod write;

pub use read::{read, recognise};
pub use write::write;

/// Why a pprof file cannot be read. Each message gives the remedy; the caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system or a decompressor refused.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// It is damaged, past a limit, or holds nothing that we can use.
    #[error("{0}")]
    Unusable(String),
}
