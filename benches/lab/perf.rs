//! Running perf.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Workload;

/// The largest copy of the stack that perf can take.
pub const LARGE_STACKS: &[&str] =
    &["-e", "cpu-clock", "-F", "999", "-m", "8M", "--call-graph", "dwarf,65528"];

/// Two events that mostly fire at the same instruction: `copy` as users record, and `truth` by
/// frame pointers.
pub const PAIRED: &[&str] = &[
    "-m",
    "4M",
    "-c",
    "500000",
    "-e",
    "{cpu-clock/name=copy,call-graph=dwarf/u,cpu-clock/name=truth,call-graph=fp/u}",
];

/// perf, with a build-id cache in `directory` and not the user's.
pub fn command(directory: &Path) -> Command {
    let mut perf = crate::tool("perf");
    perf.current_dir(directory).arg("--buildid-dir").arg(directory.join("cache"));
    perf
}

/// Records the workload as `file` in its directory, unless that is there already.
pub fn record(workload: &Workload, file: &str, flags: &[&str]) -> PathBuf {
    let recording = workload.directory.join(file);
    if !recording.exists() {
        let mut perf = command(&workload.directory);
        workload
            .compiler
            .activate(&mut perf)
            .args(["record", "-q", "-o", "partial.data"])
            .args(flags);
        let printed = crate::run(perf.arg("--").arg(&workload.program).args(&workload.arguments));
        std::fs::write(recording.with_extension("out"), printed)
            .expect("the directory is writable");
        std::fs::rename(workload.directory.join("partial.data"), &recording)
            .expect("perf wrote its file");
    }
    recording
}

/// The output of `perf script`.
pub fn script(recording: &Path, flags: &[&str]) -> Vec<u8> {
    let directory = recording.parent().expect("a recording is in a directory");
    crate::run(command(directory).args(["script", "-i"]).arg(recording).args(flags))
}
