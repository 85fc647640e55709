//! How true our stacks are, beside perf's. Prints Markdown tables.
//!
//! Arguments choose tables by name. With `explain`, each row is followed by its largest errors.
//! Recordings are kept in `target/bench`; remove that for fresh ones.

mod estimates;
mod regressions;
mod unwinding;

use lab::{Compiler, Workload};

/// Its name, and what prints it with or without explanations.
type Table = (&'static str, fn(bool));

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let explain = arguments.iter().any(|word| word == "explain");
    let tables: &[Table] = &[
        ("unwinding", unwinding::print),
        ("cut", estimates::print_cut),
        ("ocaml5", estimates::print_ocaml_5),
        ("flat", estimates::print_flat),
        ("regressions", regressions::print),
    ];
    let is_any_named = tables.iter().any(|(name, _)| arguments.iter().any(|word| word == name));
    for (name, print) in tables {
        if !is_any_named || arguments.iter().any(|word| word == name) {
            print(explain);
            println!();
        }
    }
}

fn own(compiler: Compiler, name: &str, arguments: &[&str]) -> Workload {
    Workload::own(
        compiler,
        &lab::bench_directory(&format!("{name}-{}", compiler.name())),
        name,
        arguments,
    )
}

fn compiling(compiler: Compiler) -> Workload {
    let directory = lab::bench_directory(&format!("ocamlopt-{}", compiler.name()));
    Workload::compiling(compiler, &directory, &["camlinternalFormat", "format", "scanf"], 5)
}

fn coq() -> Workload {
    Workload::coq(&lab::bench_directory("coqc"))
}

/// The compiler on other code, which takes other paths through it.
fn compiling_other(compiler: Compiler) -> Workload {
    let directory = lab::bench_directory(&format!("ocamlopt-other-{}", compiler.name()));
    Workload::compiling(
        compiler,
        &directory,
        &["map", "set", "arg", "list", "ephemeron", "filename"],
        12,
    )
}

fn held_out(workload: Workload) -> Workload {
    Workload { name: workload.name + " †", ..workload }
}
