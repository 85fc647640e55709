//! How true the profiles of allocation and growth are.

use lab::Compiler::{V4_14, V5_3};
use lab::perf;
use lab::recorder::Rights;
use lab::workloads::own;
use serde_json::Value;

use crate::recorder::{errors, field, number, record};

pub(crate) fn print() {
    println!(
        "| Program | Samples | Worst error | Share of `computing` | Our total over the runtime's |\n|---|--:|--:|--:|--:|"
    );
    for workload in [
        own(V4_14, "allocating", &["600"]),
        own(V5_3, "allocating", &["600"]),
        own(V5_3, "domains", &["2000"]),
    ] {
        let (truth, report) = record(Rights::User, &["--alloc"], &workload);
        let (worst, total) = errors(&truth, &report);
        let computing = truth.iter().filter(|(name, _)| name.ends_with(".computing"));
        let computing: f64 =
            computing.map(|(name, _)| field(&report, name, "inclusive_percent")).sum();
        println!(
            "| {} | {} | {worst:.2} | {computing:.2}% | {total:.3} |",
            workload.name, report["samples"]
        );
    }
    println!(
        "\n| Program | Recorded by | Major heap, of 200 MB | Its first two functions | malloc, of 350 MB | Its first two functions |"
    );
    println!("|---|---|--:|---|--:|---|");
    for workload in [V4_14, V5_3].map(|compiler| own(compiler, "resident", &["100"])) {
        print_growth(
            &workload.name,
            "`record --faults`",
            &record(Rights::User, &["--faults"], &workload).1,
        );
        for (name, buffer, copy) in
            [("perf, 2 kB copies", "64M", "dwarf,2048"), ("perf, 8 kB copies", "1G", "dwarf")]
        {
            let flags = ["-e", "page-faults", "-c", "1", "-d", "-m", buffer, "--call-graph", copy];
            let recording = perf::record(&workload, "faults.data", &flags);
            let report = lab::run(
                lab::ours(&workload.directory).args(["report", "--format", "json"]).arg(recording),
            );
            print_growth(
                &workload.name,
                name,
                &serde_json::from_slice(&report).expect("the report is JSON"),
            );
        }
    }
}

fn print_growth(program: &str, recorder: &str, report: &Value) {
    let cells = ["major heap", "malloc: C and Bigarray"].map(|name| {
        let kind =
            report["memory"].as_array().into_iter().flatten().find(|kind| kind["kind"] == name);
        let kind = kind.expect("the program touches both");
        let [first, second] =
            [0, 1].map(|at| kind["functions"][at]["name"].as_str().unwrap_or_default());
        format!("{:.1} | {first}, {second}", number(&kind["bytes"]) / 1e6)
    });
    println!("| {program} | {recorder} | {} |", cells.join(" | "));
}
