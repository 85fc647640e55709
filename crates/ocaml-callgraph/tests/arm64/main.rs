//! The tool on arm64, under Debian's own kernels and compilers in qemu. `make test-arm64` runs this.

#[allow(dead_code, reason = "shared with the tests on recordings, which use all of it")]
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use support::Tool;

fn script(name: &str, suite: &str, directory: &Path) -> Command {
    let mut command = Command::new(lab::repository().join(".ci/arm64").join(name));
    command.current_dir(directory).arg(suite);
    command
}

/// Builds the programs, and runs `run` in the guest. The directory is kept, to look into a failure.
fn run_guest(suite: &str, is_ocaml_5: bool) -> PathBuf {
    let directory = lab::repository().join("target/arm64").join(suite);
    let _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    let programs = lab::repository().join("testdata/programs");
    for folder in [programs.join("holders"), programs] {
        lab::run(Command::new("cp").arg("-rT").args([&folder, &directory]));
    }
    let tool = std::env::var_os("OCAML_CALLGRAPH_ARM64").expect("run this with `make test-arm64`");
    fs::copy(tool, directory.join("ocaml-callgraph")).unwrap();
    fs::write(directory.join("run"), include_str!("run")).unwrap();
    let build = |words: &str| {
        lab::run(
            script("ocamlopt", suite, &directory)
                .args("-g -I +unix -I +threads".split(' '))
                .args(words.split_whitespace()),
        )
    };
    let names = ["tour", "runtime_heavy", "waiting", "timeouts", "deadlock", "survivors"];
    for name in names.into_iter().chain(is_ocaml_5.then_some("fibers")) {
        let stubs = Some(format!("{name}_stubs.c")).filter(|it| directory.join(it).exists());
        let threads =
            if ["waiting", "timeouts", "deadlock"].contains(&name) { "threads.cmxa" } else { "" };
        build(&format!("unix.cmxa {threads} {name}.ml {} -o {name}", stubs.unwrap_or_default()));
    }
    fs::remove_dir_all(directory.join("holders")).unwrap();
    let parallel = if is_ocaml_5 { "parallel.ml" } else { "" };
    build(&format!(
        "unix.cmxa threads.cmxa -linkall -I +dynlink dynlink.cmxa store.ml {parallel} holders.ml -o holders"
    ));
    build("-shared extension.ml -o extension.cmxs");
    lab::run(script("guest", suite, &directory).arg("."));
    directory
}

fn check(directory: &Path, is_ocaml_5: bool) {
    let read =
        |name: &str| String::from_utf8_lossy(&fs::read(directory.join(name)).unwrap()).into_owned();
    let tool = || Tool::at(directory);
    eprintln!("{}", read("console"));

    for name in ["tour", "runtime_heavy"].into_iter().chain(is_ocaml_5.then_some("fibers")) {
        let report = tool().report(&format!("{name}.pb.gz")).0;
        let whole = 100.0 * report["evidence"]["whole_observed"].as_f64().unwrap()
            / report["total"].as_f64().unwrap();
        eprintln!(
            "{}: {whole:.2}% of {} samples are whole",
            directory.join(name).display(),
            report["samples"]
        );
        assert!(whole >= 99.0);
    }
    support::tour::assert_stacks_are_printed(&directory.join("tour.pb.gz"), &[], &read("tour.out"));
    // The program's child is a stripped busybox, which nothing can unwind.
    assert!(
        tool()
            .folded("waiting.pb.gz --comm waiting")
            .share(|it| it.contains("[unknown caller]") && !it.contains("[unknown];"))
            < 1.0
    );
    let is_refused =
        |mode| read("refused.out").contains(&format!("--{mode} is not available on arm64"));
    assert!(["alloc", "live", "faults"].into_iter().all(is_refused));
    assert_eq!(read("timeouts.out"), "timed out in time\n".repeat(8));
    assert!(read("serial").contains("Tour.spin"), "{}", read("serial"));

    let dump: Value = serde_json::from_str(&read("dump.json")).unwrap();
    let lines = |thread: &Value| {
        let frames = thread["frames"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["kind"] == "ocaml" && it["line"].is_u64());
        frames
            .skip_while(|it| it["function"] != "Deadlock.take")
            .skip(1)
            .map(|it| it["line"].as_u64().unwrap() as u32)
            .collect()
    };
    let ours: Vec<Vec<u32>> = dump["threads"].as_array().unwrap().iter().map(lines).collect();
    for printed in support::tour::printed_stacks(&read("deadlock.out")) {
        assert!(
            ours.contains(&printed.iter().map(|call| call.1).collect()),
            "{printed:?} not in {ours:?}"
        );
    }

    let printed = |file: &str, name: &str| {
        lab::recorder::printed_truth(read(file).as_bytes())
            .into_iter()
            .find(|it| it.0 == name)
            .unwrap()
            .1
    };
    let heap = tool().report("heap.pb.gz --by block").0;
    let large = heap["functions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| is_ocaml_5 && row["sizes"][1].as_u64() > Some(1024));
    let uncounted: f64 = large.map(|row| 16.0 * row["count"].as_f64().unwrap()).sum();
    assert_eq!(heap["total"].as_f64().unwrap() + uncounted, printed("holders.out", "live"));
    let sessions =
        heap["roots"].as_array().unwrap().iter().find(|root| root["name"] == "Store.sessions");
    assert_eq!(sessions.unwrap()["retained"].as_f64().unwrap(), printed("holders.out", "sessions"));
    let in_core = tool().report("core.pb.gz").0["total"].as_f64().unwrap();
    assert!((in_core / printed("survivors.out", "live") - 1.0).abs() < 0.02, "{in_core}");
    assert!(tool().report("busy.pb.gz").0["total"].as_u64() > Some(0));
}

#[test]
fn ocaml_4_on_linux_6_1() {
    check(&run_guest("bookworm", false), false);
}

#[test]
fn ocaml_5_with_signed_return_addresses_on_linux_6_12() {
    check(&run_guest("trixie", true), true);
}
