//! The user's choices.

use std::path::PathBuf;

use binary::BinaryFile;

/// How to turn samples into a profile.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Binaries to try before any other.
    pub binaries: Vec<BinaryFile>,
    /// A directory that stands for the recording machine's root.
    pub symfs: Option<PathBuf>,
    /// perf's build-id cache.
    pub build_id_cache: Option<PathBuf>,
    /// The event to show; otherwise the first that has samples.
    pub event: Option<String>,
    /// Keep the events that are not shown even if `event` is given, as a saved profile does.
    pub keeps_all_events: bool,
    /// Make no estimates.
    pub exact_only: bool,
    /// Leave out inlined frames.
    pub no_inline: bool,
    /// Name functions by their symbols.
    pub raw_names: bool,
}
