//! What comes of a source: a profile, or the reason why there is none.

use binary::LinkedBinary;
use profile::Profile;

use crate::Options;
use crate::shortfall::Shortfall;

/// A profile, and what to tell the user about it.
#[derive(Debug)]
pub struct Loaded {
    /// The profile.
    pub profile: Profile,
    /// Why stacks were not whole as recorded.
    pub shortfall: Shortfall,
    /// A binary was missing or refused, and no OCaml binary was found.
    pub lacks_program: bool,
    /// The OCaml binaries that the samples were in.
    pub binaries: Vec<LinkedBinary>,
    /// What was missing or wrong, each with its remedy.
    pub warnings: Vec<String>,
}

impl Loaded {
    /// For a profile whose stacks were complete as they came.
    pub fn finished(mut profile: Profile, options: &Options) -> Loaded {
        if options.no_inline {
            profile.hide_inlined();
        }
        if options.exact_only {
            profile.remove_estimates();
        }
        Loaded {
            profile,
            shortfall: Shortfall::default(),
            lacks_program: false,
            binaries: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The source cannot be read.
    #[error(transparent)]
    Source(#[from] events::Error),
    /// The input is sound, but no sample is in it.
    #[error(
        "it holds no samples; let the program work for longer, or if it was idle, see where it waits with \
         `ocaml-callgraph record --wall`"
    )]
    NoSamples,
    /// The weights are past the limit on their sum.
    #[error(
        "its weights add up to more than the limit of 2^60; check that it is intact, or split it"
    )]
    Total,
    /// `--event` names no event with samples.
    #[error("--event {wanted} is no event with samples; choose from {}", .present.join(", "))]
    Event {
        /// The option's value.
        wanted: String,
        /// The events that the input has.
        present: Vec<String>,
    },
}
