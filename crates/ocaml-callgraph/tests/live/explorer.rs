//! The explorer in Chromium. `explorer.cjs` has the checks.

use std::path::Path;
use std::process::Command;

use lab::Compiler::{self, V4_14, V5_3};
use lab::Workload;
use lab::recorder::Rights;

use crate::support::{Tool, scratch};
use crate::{DWARF, TOOL, record, run_recorder};

const BOTH: [&str; 4] = ["-o", "page.html", "-o", "profile.pb.gz"];

/// Runs a check on the directory's `page.html`.
#[track_caller]
fn check(directory: &Path, arguments: &[&str]) {
    let modules = lab::tools().join("playwright/node_modules");
    assert!(modules.exists(), "Playwright is missing; .ci/install-tools installs it");
    let mut node = Command::new(lab::tools().join("node/bin/node"));
    node.current_dir(directory).env("NODE_PATH", modules);
    node.arg(lab::repository().join("crates/ocaml-callgraph/tests/live/explorer.cjs"));
    lab::run(node.arg(lab::tool("chromium").get_program()).arg(TOOL).args(arguments));
}

#[test]
fn figures_with_estimates_equal_the_reports() {
    let scratch = scratch();
    let directory = scratch.path();
    record(V5_3, &V5_3.build(directory, "tour", Compiler::UNIX), &["30"], DWARF);
    Tool::at(directory).run("export --format pprof -o profile.pb.gz").text();
    assert!(
        Tool::at(directory).report("profile.pb.gz").0["evidence"]["estimated"].as_u64() > Some(0)
    );
    Tool::at(directory).run("profile.pb.gz -o page.html").text();
    check(directory, &["figures", "profile.pb.gz"]);
}

#[test]
fn figures_of_waits_and_of_followed_blocks_equal_the_reports() {
    for (name, argument, mode, event) in
        [("split", "20", "--wall", "cpu-clock"), ("survivors", "40", "--live", "promoted")]
    {
        let directory = scratch();
        let workload = Workload::own(V4_14, directory.path(), name, &[argument]);
        run_recorder(Rights::Ours, &[&BOTH[..], &[mode]].concat(), &workload);
        check(directory.path(), &["figures", "profile.pb.gz", event]);
    }
}

#[test]
fn a_heap_shows_its_parts_and_holders() {
    let directory = scratch();
    V5_3.build(directory.path(), "survivors", &[]);
    Tool::at(directory.path()).run(&format!("heap {} -- ./survivors 5", BOTH.join(" "))).text();
    check(directory.path(), &["figures", "profile.pb.gz", "retained"]);
}

#[test]
fn a_comparison_shows_its_cause_its_verdicts_and_both_sides() {
    let directory = scratch();
    for (file, weight) in [("old", 1000), ("new", 3000)] {
        let stacks = format!(
            "camlMain__entry;camlMain__parse_1 {weight}\ncamlMain__entry;camlMain__print_2 2000\n"
        );
        std::fs::write(directory.path().join(file), stacks).unwrap();
    }
    assert!(
        Tool::at(directory.path()).run("diff old new -o page.html").text().contains("Main.parse")
    );
    check(directory.path(), &["comparison", "old", "new"]);
}

#[test]
fn it_works_by_keyboard_and_by_address_and_names_stay_text() {
    let directory = scratch();
    let stacks = "main;</script><script>alert(1)</script>;inner 25\nmain;other 75\n";
    Tool::at(directory.path()).piping(stacks).run("export --format html -o page.html").text();
    check(directory.path(), &["keyboard"]);
}

#[test]
fn source_stays_text_and_can_be_left_out() {
    const MARKUP: &str = "(* </script><img src=x onerror=alert(1)> *)";
    let scratch = scratch();
    let directory = scratch.path();
    let source = format!(
        "let () = for i = 1 to 50_000_000 do ignore (Sys.opaque_identity (ref i)) done {MARKUP}\n"
    );
    std::fs::write(directory.join("spin.ml"), source).unwrap();
    lab::run(V5_3.ocamlopt(directory).args(["-g", "spin.ml", "-o", "spin"]));
    let said = Tool::at(directory).run(&format!("record {} -- ./spin", BOTH.join(" "))).stderr;
    assert!(said.contains("source file") && said.contains("--no-source"), "{said}");
    check(directory, &["source", "Spin", MARKUP]);
    Tool::at(directory).run("profile.pb.gz -o page.html --no-source").text();
    check(directory, &["source", "Spin", "--no-source was given"]);
}
