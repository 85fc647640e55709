//! Time and memory beside the peers, as ratios from one run. Prints Markdown tables.
//!
//! It measures `target/release/ocaml-callgraph`, which `make bench` builds first. Recordings are
//! kept in `target/bench`; remove that for fresh ones.

mod recorder;
mod timing;

use std::path::Path;

use lab::{Compiler, Workload, perf};
use timing::Race;

const DENSE: &[&str] = &["-e", "cpu-clock", "-c", "40000", "-m", "64M", "--call-graph", "dwarf"];

fn main() {
    lab::print_tables(&[
        ("reading", &print_reading),
        ("slowdown", &recorder::print_slowdown),
        ("size", &recorder::print_size),
        ("allocation", &recorder::print_allocation),
    ]);
}

fn print_reading() {
    let coq = Workload::coq(&lab::bench_directory("coqc"));
    let directory = lab::bench_directory("ocamlopt-5.3");
    let compiler = Workload::compiling(
        Compiler::V5_3,
        &directory,
        &["camlinternalFormat", "format", "scanf"],
        5,
    );
    let samply = format!(
        "{} import -s dense.data -o samply.json.gz",
        lab::tool("samply").get_program().display()
    );
    estimating(&coq, "dense.data", DENSE).enter("samply import -s", &samply).print();
    let outputs = [
        "report",
        "report --by line",
        "report --function caml_compare",
        "annotate --function Constr.map",
        "--inverted",
    ];
    let exports = ["pprof", "folded", "speedscope", "callgrind", "dot"]
        .map(|format| format!("export --format {format}"));
    let commands = [""].into_iter().chain(outputs).chain(exports.iter().map(String::as_str));
    let enter = |race: Race, command: &str| {
        race.enter(
            &format!("ocaml-callgraph {command}"),
            &ours(&format!("{command} dense.data >/dev/null")),
        )
    };
    commands.fold(Race::new(&coq.directory), enter).print();
    estimating(&compiler, "plain.data", &["-e", "cpu-clock", "--call-graph", "dwarf"]).print();
    estimating(&coq, "flat4k.data", &["-e", "cpu-clock"]).print();
}

fn ours(arguments: &str) -> String {
    format!("{} {arguments}", lab::repository().join("target/release/ocaml-callgraph").display())
}

fn heading(workload: &Workload, input: &Path) {
    let megabytes = input.metadata().expect("the input is there").len().div_ceil(1_000_000);
    println!(
        "{}, {}: {megabytes} MB\n",
        workload.name,
        input.file_name().unwrap_or_default().display()
    );
}

/// From a recording to its flamegraph, with estimates and without.
fn estimating(workload: &Workload, file: &str, flags: &[&str]) -> Race {
    heading(workload, &perf::record(workload, file, flags));
    Race::new(&workload.directory)
        .enter("ocaml-callgraph", &ours(&format!("{file} -o flame.svg")))
        .enter("ocaml-callgraph --exact-only", &ours(&format!("{file} --exact-only -o flame.svg")))
}
