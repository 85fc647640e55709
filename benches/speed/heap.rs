//! What `heap` costs the program, and itself.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use lab::Compiler::{V4_14, V5_3};
use lab::workloads::own;

use crate::timing::Race;

pub(crate) fn print() {
    println!("| Program | Live MB | Million blocks | Pause, s | In all, s | Peak MB |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (compiler, megabytes) in [(V4_14, "1000"), (V5_3, "1000"), (V5_3, "250")] {
        let workload = own(compiler, "large_heap", &[]);
        let started = Command::new(&workload.program).arg(megabytes).stdout(Stdio::piped()).spawn();
        let mut program = started.expect("it was built");
        let mut lines = BufReader::new(program.stdout.take().expect("it is piped")).lines();
        lines.next();
        let snapshot = format!("{} heap -q --pid {}", lab::release_build().display(), program.id());
        let (seconds, peak) = Race::new(&workload.directory).measure(&snapshot);
        lab::run(Command::new("kill").arg(program.id().to_string()));
        let pause: f64 =
            lines.map_while(Result::ok).find_map(|line| line.parse().ok()).expect("it prints");
        program.wait().expect("it is our child");
        let arguments = "report heap.pb.gz --format json".split(' ');
        let report = lab::run(lab::ours(&workload.directory).args(arguments));
        let report: serde_json::Value = serde_json::from_slice(&report).expect("it is JSON");
        let [live, blocks] =
            ["total", "samples"].map(|field| report[field].as_f64().expect("a number") / 1e6);
        println!(
            "| {} | {live:.0} | {blocks:.1} | {pause:.2} | {seconds:.1} | {peak:.0} |",
            workload.name
        );
    }
}
