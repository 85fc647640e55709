//! Why a pprof file cannot be read.

/// Each message gives the remedy, and the caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system or a decompressor refused.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// The file is damaged, past a limit, or holds nothing that we can use.
    #[error("{0}")]
    Unusable(String),
}

pub(crate) fn damaged(what: &str) -> Error {
    Error::Unusable(format!(
        "it is a damaged or cut pprof file: {what}. Copy it again, or export it again"
    ))
}

pub(crate) fn past_limits() -> Error {
    let why = "it is a pprof file past the limits of 256 MiB, 8 million entries, 32 million samples, \
        4,096 measures and 8 MB a sample; split it";
    Error::Unusable(why.into())
}
