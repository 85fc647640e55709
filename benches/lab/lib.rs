//! Builds OCaml programs, records them with the real perf, and reads the truth about their
//! stacks. Shared by the benchmarks and the live tests, so a failure here is a panic.

mod compiler;
pub mod measure;
pub mod perf;
pub mod recorder;
pub mod release;
pub mod samples;
mod withheld;
mod workload;
pub mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use compiler::Compiler;
pub use withheld::Withheld;
pub use workload::Workload;

/// The checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("benches/ is in the checkout")
}

/// A folder of the data that lies beside the checkout. A test that lacks it says so, and fails in CI.
pub fn shared(folder: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(folder);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
    }
    path.exists().then_some(path)
}

/// Where `.ci/install-tools` puts what Debian does not package.
pub fn tools() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".cache/ocaml-callgraph");
    std::env::var_os("OCAML_CALLGRAPH_TOOLS").map_or_else(default, PathBuf::from)
}

/// The program on the `PATH`. Its absence ends the test or the benchmark, with the remedy.
pub fn tool(name: &str) -> Command {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let package = name.split('-').next().unwrap_or(name);
    let directories = std::env::split_paths(&path).chain([tools().join(package).join("bin")]);
    let found = directories.map(|directory| directory.join(name)).find(|file| file.is_file());
    Command::new(
        found.unwrap_or_else(|| panic!("{name} is missing; .ci/install-tools --bench installs it")),
    )
}

/// Runs a command that must succeed, and gives its standard output.
pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// Prints the tables that the arguments name, or all of them.
pub fn print_tables(tables: &[(&str, &dyn Fn())]) {
    let is_named = |name: &str| std::env::args().skip(1).any(|word| word == name);
    let is_any_named = tables.iter().any(|(name, _)| is_named(name));
    for (_, print) in tables.iter().filter(|(name, _)| !is_any_named || is_named(name)) {
        print();
        println!();
    }
}

/// Builds `testdata/programs/NAME.c` as `directory/NAME`.
pub fn build_c(directory: &Path, name: &str) -> PathBuf {
    let source = repository().join(format!("testdata/programs/{name}.c"));
    run(tool("gcc").args(["-O2", "-g", "-pthread", "-o"]).arg(directory.join(name)).arg(source));
    directory.join(name)
}

/// Builds a copy of the source in `directory`, with the system's compiler and these of its libraries.
pub fn build_with_packages(source: &Path, directory: &Path, packages: &str) -> PathBuf {
    let copy = directory.join(source.file_name().expect("the source is a file"));
    std::fs::copy(source, &copy).expect("the directory is writable");
    let mut ocamlfind = tool("ocamlfind");
    ocamlfind
        .current_dir(directory)
        .args(["ocamlopt", "-g", "-thread", "-linkpkg", "-package", packages]);
    run(ocamlfind.arg(copy.file_name().unwrap_or_default()).arg("-o").arg(copy.with_extension("")));
    copy.with_extension("")
}

/// A directory under `target/` in which a benchmark keeps its recordings between runs.
pub fn bench_directory(name: &str) -> PathBuf {
    let directory = repository().join("target/bench").join(name);
    std::fs::create_dir_all(&directory).expect("target/ is writable");
    directory
}

/// The release build of the tool, which `make bench` makes first.
pub fn release_build() -> PathBuf {
    repository().join("target/release/ocaml-callgraph")
}

/// That build, to run in `directory`.
pub fn ours(directory: &Path) -> Command {
    let mut command = Command::new(release_build());
    command.current_dir(directory).env("PERF_BUILDID_DIR", directory.join("cache"));
    command
}
