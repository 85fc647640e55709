//! Recordings of `coqc`, and the same in each other format.

use std::fs;
use std::path::PathBuf;

use lab::{Workload, perf};

/// Nanoseconds between samples.
const LARGE_PERIOD: u64 = 35_000;
const TRIAL_PERIOD: u64 = 200_000;
const SMALL_PERIOD: u64 = 600_000;

/// Makes those that are missing, and gives their directory.
pub(crate) fn prepare() -> PathBuf {
    let coq = lab::workloads::coq();
    let large = record(&coq, "large", LARGE_PERIOD);
    record(&coq, "small", SMALL_PERIOD);
    // Dense sampling slows the program, so ten times the period gives far less than a tenth.
    let trial = record(&coq, "trial", TRIAL_PERIOD);
    record(&coq, "tenth", TRIAL_PERIOD * trial * 10 / large);
    fs::copy(
        lab::repository().join("testdata/oprofile/cg-d.txt.xz"),
        coq.directory.join("opreport.xz"),
    )
    .expect("the fixture is there");
    fs::write(
        coq.directory.join("demo"),
        lab::run(
            lab::tool("xz").arg("-dc").arg(lab::repository().join("testdata/oprofile/demo.xz")),
        ),
    )
    .expect("target/ is writable");
    coq.directory
}

/// Makes a perf.data and its other formats, and gives its bytes.
fn record(workload: &Workload, name: &str, period: u64) -> u64 {
    let period = period.to_string();
    let flags = ["-e", "cpu-clock", "-c", &period, "-m", "64M", "--call-graph", "dwarf"];
    let recording = perf::record(workload, &format!("{name}.data"), &flags);
    if !recording.with_extension("txt").exists() {
        export(workload, name, "folded", "folded");
        export(workload, name, "pprof", "pb.gz");
        fs::write(recording.with_extension("txt"), perf::script(&recording, &["--no-inline"]))
            .expect("target/ is writable");
    }
    recording.metadata().expect("perf wrote it").len()
}

fn export(workload: &Workload, name: &str, format: &str, extension: &str) {
    let [input, output] = ["data", extension].map(|extension| format!("{name}.{extension}"));
    lab::run(
        lab::ours(&workload.directory).args(["export", "--format", format, &input, "-o", &output]),
    );
}
