//! Why a heap cannot be shown, each time with the remedy.

use std::io;
use std::path::PathBuf;

use binary::heap::{Damage, UnknownRuntime};

/// Why a heap cannot be shown.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// None of the process's binaries holds a runtime.
    #[error(
        "it is no native OCaml program; give one that ocamlopt built (with dune, its .exe target), and not a script that starts it"
    )]
    NoRuntime,
    /// The program is one that we do not know.
    #[error("{}: {}", .0.display(), .1)]
    Unknown(PathBuf, UnknownRuntime),
    /// The program that a core is of is not at hand.
    #[error("the program {} {}; pass the very build that made the core with --binary", .0.display(), .1)]
    NoProgram(PathBuf, &'static str),
    /// The runtime's data makes no sense.
    #[error(
        "{0}; the program was starting, ending or collecting, or its memory is damaged. Take another snapshot"
    )]
    Damaged(#[from] Damage),
    /// Most of the heap's blocks could not be told apart.
    #[error(
        "the heap's blocks cannot be read; the program was compacting, or its memory is damaged. Take another snapshot"
    )]
    Unreadable,
    /// The file is no core that we can read, and at which byte that shows.
    #[error(
        "{0} at byte {1}; give a whole core file of an x86-64 or arm64 process, as `gcore PID` writes it"
    )]
    Core(&'static str, u64),
    /// There are so many megabytes to be had, and we need so many.
    #[error(
        "this needs about {1} MB of memory, and {0} MB are free; free some, or write a core with `gcore PID` and read that on another machine"
    )]
    NoRoom(u64, u64),
    /// The system refused something.
    #[error("cannot read the memory: {0}; check that you may, and that there is room for a copy")]
    System(#[from] io::Error),
}
