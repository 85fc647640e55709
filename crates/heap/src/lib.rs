//! From a copy of a process's memory to a profile of its heap. `docs/memory.md` says what that shows.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.

mod bigarrays;
mod blocks;
mod budget;
mod core_file;
mod error;
mod holders;
mod labels;
mod malloc;
mod memory;
mod paths;
mod process;
mod resident;
mod roots;
mod snapshot;
mod sums;

pub use budget::check_room;
pub use core_file::read_core;
pub use error::Error;
pub use memory::Memory;
pub use snapshot::{Binary, Mapping, Place, Snapshot, Thread};

use blocks::Blocks;
use holders::Holders;
use process::Process;
use profile::{Profile, Run};
use roots::Roots;

/// Says for each of these values whether a root reaches it, and gives the bytes of all that one does.
pub fn reachable(snapshot: &Snapshot, values: &[u64]) -> Result<(Vec<bool>, u64), Error> {
    let process = Process::new(snapshot)?;
    let blocks = Blocks::find(&process)?;
    let holders = Holders::find(&process, &blocks, &Roots::find(&process, &blocks)?);
    let is_reached = |value: u64| {
        blocks.at(&process, value).is_some_and(|it| holders.path_of[it.number] != paths::UNREACHED)
    };
    let mut bytes = 0;
    blocks.visit(&process, |at, header, _| bytes += u64::from(is_reached(at + 8)) * header.bytes());
    Ok((values.iter().map(|&value| is_reached(value)).collect(), bytes))
}

/// Finds what is alive and who holds it. `progress` is told each step as it begins.
pub fn analyse(snapshot: &Snapshot, progress: &dyn Fn(&str)) -> Result<Profile, Error> {
    let process = Process::new(snapshot)?;
    progress("finding the blocks");
    let blocks = Blocks::find(&process)?;
    progress("naming the roots");
    let roots = Roots::find(&process, &blocks)?;
    progress("following the pointers");
    let holders = Holders::find(&process, &blocks, &roots);
    progress("adding up");
    let sums = sums::add_up(&process, &blocks, &holders);
    let mut profile = sums.to_profile(&process, &roots, &holders.paths);
    let fibers = roots.fibers.iter().chain(&holders.fibers);
    resident::add_to(&mut profile, &process, &blocks, fibers, &sums);
    let approximate = match (snapshot.is_core, roots.are_exact, blocks.unread_bytes) {
        (.., 1..) => Some("a part of the heap was being changed, and is left out"),
        (true, ..) => Some("a core file is not taken at a safe point"),
        (_, false, _) => Some("a thread came to no safe point in time"),
        _ => None,
    };
    let compiler = process.program.image.ocaml_version();
    profile.runs =
        vec![Run { compiler, approximate: approximate.map(String::from), ..snapshot.run.clone() }];
    let directories = process.ocaml_binaries().filter_map(|binary| binary.path.parent());
    profile.directories = directories.map(|path| path.to_string_lossy().into_owned()).collect();
    Ok(profile)
}
