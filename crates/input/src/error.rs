//! Why an input cannot be read. Each message gives the place and the remedy; the caller adds the
//! input's name.

use std::io;

/// Why an input cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system or a decompressor refused.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// Someone wrote to the file meanwhile.
    #[error(
        "it was overwritten or cut while it was being read; run this again once it is complete"
    )]
    Changed,
    /// There are no bytes, or only blank lines.
    #[error(
        "it is empty. If it comes from `perf script`, see what perf printed; \
         record with `perf record --call-graph dwarf ./program`"
    )]
    Empty,
    /// It is in no format that we read.
    #[error(
        "{what}; give a perf.data file, the output of `perf script` or `opreport`, folded stacks, or a pprof file"
    )]
    Foreign {
        /// What it is instead, or where that showed.
        what: String,
    },
    /// It is in a format that we know, but holds nothing that we can use.
    #[error("{0}")]
    Unusable(String),
    /// A binary format does not hold what it should.
    #[error("damaged at byte {offset}: {what}. Copy the file again, or record again")]
    Damaged {
        /// From the start of the file.
        offset: u64,
        /// What is wrong there.
        what: &'static str,
    },
    /// A perf.data is not the one that a text was printed from.
    #[error("{missing} of the text's {total} samples are not in it")]
    OtherRecording {
        /// How many samples were not found.
        missing: usize,
        /// How many the text has.
        total: usize,
    },
    /// A text format is past one of the stated limits.
    #[error("line {line}: {what}. Check that this is the right file, and that it is intact")]
    Limit {
        /// From 1.
        line: u64,
        /// Which limit.
        what: String,
    },
}

impl Error {
    pub(crate) fn too_heavy(line: u64) -> Error {
        Error::Limit { line, what: "a count or period is past the limit of 2^46".into() }
    }

    pub(crate) fn too_deep(line: u64) -> Error {
        Error::Limit {
            line,
            what: format!(
                "a stack is deeper than the limit of {} frames",
                crate::limits::MAX_DEPTH
            ),
        }
    }
}

pub(crate) fn lost_warning(lost: u128) -> Option<String> {
    (lost > 0).then(|| {
        format!(
            "perf lost {lost} samples, which the shares do not cover; \
             give perf a larger -m, a smaller copy (`--call-graph dwarf,2048`) or a lower rate, or use `ocaml-callgraph record`"
        )
    })
}
