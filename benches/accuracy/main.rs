//! How true our stacks are, beside perf's. Prints Markdown tables.
//!
//! Arguments choose tables by name. With `explain`, each row is followed by its largest errors.
//! Recordings are kept in `target/bench`; remove that for fresh ones.

mod estimates;
mod memory;
mod recorder;
mod regressions;
mod unwinding;

use lab::Workload;
use lab::workloads::{compiling, compiling_other, coq, own};

fn main() {
    let explain = std::env::args().any(|word| word == "explain");
    lab::print_tables(&[
        ("unwinding", &|| unwinding::print(explain)),
        ("cut", &|| estimates::print_cut(explain)),
        ("ocaml5", &|| estimates::print_ocaml_5(explain)),
        ("flat", &|| estimates::print_flat(explain)),
        ("regressions", &|| regressions::print(explain)),
        ("recorder", &recorder::print),
        ("memory", &memory::print),
    ]);
}

fn held_out(workload: Workload) -> Workload {
    Workload { name: workload.name + " †", ..workload }
}
