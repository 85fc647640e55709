//! From samples to a [`Profile`]: address spaces, unwinding, checking recorded chains, and
//! estimating what they lack.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod estimate;
mod events;
mod folded;
mod live;
mod naming;
mod oprofile;
mod pipeline;
mod recording;
mod replay;
mod script;
mod selection;
mod unwind;

use std::path::PathBuf;

use binary::BinaryFile;
pub use estimate::collect::Shortfall;
use input::Input;
pub use live::{Charge, CodeMapping, FileVersion, LiveProfile, Reach};
use profile::Profile;
pub use recording::from_perf_script_and_data;
pub use replay::faults::Backing;

type FxIndexSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;

/// How to turn samples into a profile.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Binaries to try before any other.
    pub binaries: Vec<BinaryFile>,
    /// A directory that stands for the recording machine's root.
    pub symfs: Option<PathBuf>,
    /// perf's build-id cache.
    pub build_id_cache: Option<PathBuf>,
    /// The event to keep; otherwise the first that has samples.
    pub event: Option<String>,
    /// Make no estimates.
    pub exact_only: bool,
    /// Leave out inlined frames.
    pub no_inline: bool,
    /// Name functions by their symbols.
    pub raw_names: bool,
    /// What to hide from the unwinder.
    pub withheld: Withheld,
}

/// Evidence that tests and benchmarks take away, to measure how well we do without it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Withheld {
    /// The call frame information of OCaml functions.
    pub ocaml_cfi: bool,
    /// Every binary without frame tables, such as libc.
    pub libraries: bool,
    /// The stack beyond this many bytes. At 0, a sample is its instruction alone.
    pub stack_beyond: Option<usize>,
}

/// A profile, and what to tell the user about it.
#[derive(Debug)]
pub struct Loaded {
    /// The profile.
    pub profile: Profile,
    /// Why stacks were not whole as recorded.
    pub shortfall: Shortfall,
    /// A binary was missing or refused, and no OCaml binary was found.
    pub lacks_program: bool,
    /// What was missing or wrong, each with its remedy.
    pub warnings: Vec<String>,
}

impl Loaded {
    /// For a format whose stacks are as complete as they will get.
    pub fn finished(
        mut profile: Profile,
        warnings: Vec<String>,
        options: &Options,
    ) -> Result<Loaded, Error> {
        if profile.samples().is_empty() {
            return Err(Error::NoSamples);
        }
        if options.no_inline {
            profile.hide_inlined();
        }
        if options.exact_only {
            profile.remove_estimates();
        }
        Ok(Loaded { profile, shortfall: Shortfall::default(), lacks_program: false, warnings })
    }
}

/// Frees many small things on another thread, if there is one to spare.
fn drop_aside(value: impl Send + 'static) {
    if rayon::current_num_threads() > 1 {
        rayon::spawn(move || drop(value));
    }
}

/// The profile of an input.
pub fn load(input: &mut Input, options: &Options) -> Result<Loaded, Error> {
    match input {
        Input::PerfData(data) => recording::from_perf_data(data, options),
        Input::PerfScript(script) => script::from_perf_script(script, options),
        Input::Opreport(report) => oprofile::from_opreport(report, options),
        Input::Pprof(_) => Err(Error::NoSamples),
        Input::Folded(folded) => folded::from_folded(folded, options),
    }
}

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input cannot be read.
    #[error(transparent)]
    Input(#[from] input::Error),
    /// The input is sound, but no sample is in it.
    #[error(
        "it holds no samples; let the program run longer, or raise the rate with `perf record -F`"
    )]
    NoSamples,
    /// `--event` names no event with samples.
    #[error("--event {wanted} is no event with samples; choose from {}", .present.join(", "))]
    Event {
        /// The option's value.
        wanted: String,
        /// The events that the input has.
        present: Vec<String>,
    },
    /// The perf.data is not the one that the text was printed from.
    #[error("{missing} of the text's {total} samples are not in it")]
    OtherRecording {
        /// How many samples were not found.
        missing: usize,
        /// How many the text has.
        total: usize,
    },
}
