//! The programs that the benchmarks share, each in a directory that is kept between runs.

use crate::{Compiler, Workload, bench_directory};

/// A program of `testdata/programs`.
pub fn own(compiler: Compiler, name: &str, arguments: &[&str]) -> Workload {
    Workload::own(
        compiler,
        &bench_directory(&format!("{name}-{}", compiler.name())),
        name,
        arguments,
    )
}

/// The compiler on a large file.
pub fn compiling(compiler: Compiler) -> Workload {
    let directory = bench_directory(&format!("ocamlopt-{}", compiler.name()));
    Workload::compiling(compiler, &directory, &["camlinternalFormat", "format", "scanf"], 5)
}

/// The compiler on other code, which takes other paths through it.
pub fn compiling_other(compiler: Compiler) -> Workload {
    let directory = bench_directory(&format!("ocamlopt-other-{}", compiler.name()));
    Workload::compiling(
        compiler,
        &directory,
        &["map", "set", "arg", "list", "ephemeron", "filename"],
        12,
    )
}

/// Coq on its own `List.v`.
pub fn coq() -> Workload {
    Workload::coq(&bench_directory("coqc"))
}
