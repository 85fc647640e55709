//! Recordings of `coqc`, and the same in each other format.

use std::fs;
use std::path::PathBuf;

use lab::{Workload, perf};

/// A perf.data, and its nanoseconds between samples.
const RECORDINGS: [(&str, &str); 3] =
    [("large", "35000"), ("tenth", "350000"), ("small", "600000")];

/// Makes those that are missing, and gives their directory.
pub(crate) fn prepare() -> PathBuf {
    let coq = lab::workloads::coq();
    for (name, period) in RECORDINGS {
        let flags = ["-e", "cpu-clock", "-c", period, "-m", "64M", "--call-graph", "dwarf"];
        let recording = perf::record(&coq, &format!("{name}.data"), &flags);
        if !recording.with_extension("txt").exists() {
            export(&coq, name, "folded", "folded");
            export(&coq, name, "pprof", "pb.gz");
            fs::write(recording.with_extension("txt"), perf::script(&recording, &["--no-inline"]))
                .expect("target/ is writable");
        }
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

fn export(workload: &Workload, name: &str, format: &str, extension: &str) {
    let [input, output] = ["data", extension].map(|extension| format!("{name}.{extension}"));
    lab::run(
        lab::ours(&workload.directory).args(["export", "--format", format, &input, "-o", &output]),
    );
}
