//! Time and memory beside the peers, as ratios from one run. Prints Markdown tables.
//!
//! It measures `target/release/ocaml-callgraph`, which `make bench` builds first. Recordings are
//! kept in `target/bench`; remove that for fresh ones.

mod timing;

use lab::{Workload, perf};
use timing::Race;

fn main() {
    let workload = Workload::coq(&lab::bench_directory("coqc"));
    let flags = ["-e", "cpu-clock", "-c", "40000", "-m", "64M", "--call-graph", "dwarf"];
    let recording = perf::record(&workload, "dense.data", &flags);
    let megabytes = recording.metadata().expect("perf wrote it").len() / 1_000_000;
    let ours = lab::repository().join("target/release/ocaml-callgraph");
    let samply = lab::tool("samply");
    println!("{megabytes} MB perf.data of coqc\n");
    Race::new(&workload.directory)
        .enter("ocaml-callgraph", &format!("{} dense.data -o flame.svg", ours.display()))
        .enter(
            "samply import -s",
            &format!("{} import -s dense.data -o samply.json.gz", samply.get_program().display()),
        )
        .print();
}
