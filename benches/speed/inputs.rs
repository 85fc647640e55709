//! Recordings of `coqc`, and the same in each other format.

use std::fs;
use std::path::PathBuf;

use lab::{Workload, perf};

const RECORDINGS: [(&str, u64); 3] =
    [("large", 1_300_000_000), ("small", 57_000_000), ("tenth", 130_000_000)];
/// Nanoseconds between samples.
const FIRST_PERIOD: u64 = 300_000;
const MOST_TRIES: usize = 12;

/// Makes those that are missing, and gives their directory.
pub(crate) fn prepare() -> PathBuf {
    let coq = lab::workloads::coq();
    for (name, bytes) in RECORDINGS {
        record_about(&coq, name, bytes);
        convert(&coq, name);
    }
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

/// Makes a perf.data, and gives its bytes.
fn record(workload: &Workload, name: &str, period: u64) -> u64 {
    let period = period.to_string();
    let flags = ["-e", "cpu-clock", "-c", &period, "-m", "64M", "--call-graph", "dwarf"];
    perf::record(workload, &format!("{name}.data"), &flags).metadata().expect("perf wrote it").len()
}

/// Seeks the period that gives this size within 3%. Sampling slows the program, so no formula does.
fn record_about(workload: &Workload, name: &str, bytes: u64) {
    let recording = workload.directory.join(format!("{name}.data"));
    if recording.exists() {
        return;
    }
    let mut period = FIRST_PERIOD;
    for tries in 1.. {
        let made = record(workload, name, period);
        if made.abs_diff(bytes) <= bytes * 3 / 100 || tries == MOST_TRIES {
            return;
        }
        fs::remove_file(&recording).expect("target/ is writable");
        // Only part of the way: a shorter period also makes the run longer.
        period = (period as f64 * (made as f64 / bytes as f64).powf(0.7)) as u64;
    }
}

/// Writes a recording in the other formats.
fn convert(workload: &Workload, name: &str) {
    let text = workload.directory.join(format!("{name}.txt"));
    if !text.exists() {
        export(workload, name, "folded", "folded");
        export(workload, name, "pprof", "pb.gz");
        fs::write(&text, perf::script(&text.with_extension("data"), &["--no-inline"]))
            .expect("target/ is writable");
    }
}

fn export(workload: &Workload, name: &str, format: &str, extension: &str) {
    let [input, output] = ["data", extension].map(|extension| format!("{name}.{extension}"));
    lab::run(
        lab::ours(&workload.directory).args(["export", "--format", format, &input, "-o", &output]),
    );
}
