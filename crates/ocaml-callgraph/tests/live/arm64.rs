//! Real arm64 code and stacks, from the cross compiler under qemu. Its runtime can neither collect
//! nor print a call stack, so the truth is the source and the amd64 build's own account.

use std::path::Path;

use lab::Compiler::V5_3;
use lab::run;

use crate::support::{Tool, scratch, tour};

fn record_tour(directory: &Path) {
    let prefix = lab::tools().join("5.3-arm64");
    let compiler = prefix.join("bin/aarch64-conda-linux-gnu-ocamlopt");
    assert!(compiler.exists(), "the arm64 compiler is missing; .ci/install-tools installs it");
    let sources = ["tour.ml", "tour_stubs.c", "sampler.c"];
    for source in sources {
        std::fs::copy(
            lab::repository().join("testdata/programs").join(source),
            directory.join(source),
        )
        .unwrap();
    }
    let path = format!("{}/bin:{}", prefix.display(), std::env::var("PATH").unwrap());
    let mut ocamlopt = std::process::Command::new(compiler);
    ocamlopt
        .current_dir(directory)
        .env("PATH", path)
        .env("OCAML_PREFIX", &prefix)
        .env("CONDA_PREFIX", &prefix);
    run(ocamlopt
        .args(["-g", "-o", "tour", "-ccopt", &format!("-I{}/lib/ocaml", prefix.display())])
        .args(sources));
    let mut qemu = lab::tool("qemu-aarch64");
    run(qemu.current_dir(directory).env("OCAMLRUNPARAM", "s=64M").args([
        "-L",
        "/usr/aarch64-linux-gnu",
        "./tour",
        "60",
    ]));
}

#[test]
fn arm64_stacks_are_those_of_the_same_source_on_amd64() {
    let (directory, native) = (scratch(), scratch());
    record_tour(directory.path());
    let printed = run(std::process::Command::new(V5_3.build(native.path(), "tour", &[])).arg("0"));
    tour::assert_stacks_are_printed(
        &directory.path().join("perf.data"),
        &[],
        &String::from_utf8(printed).unwrap(),
    );
    assert!(Tool::at(directory.path()).run("inspect tour").text().contains("arm64"));
    let folded = Tool::at(directory.path()).folded("");
    // `churn` is a leaf, whose return address is only ever in the link register.
    for (inner, callers) in [
        ("tour_spin;churn", "Tour.in_c_[e];caml_c_call;"),
        ("tour_spin_noalloc;churn", "Tour.in_c_noalloc;"),
        ("Tour.thrower", "Tour.raise_often;"),
    ] {
        let is_right = |stack: &str| {
            stack.contains("Tour.main") && stack.contains(&format!("{callers}{inner}"))
        };
        assert!(
            folded.share_with(inner) > 0.0
                && folded.share(is_right) > 0.8 * folded.share_with(inner),
            "{inner}: {:?}",
            folded.stacks
        );
    }
}
