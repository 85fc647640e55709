//! Comparing real builds of `release.ml`, whose split of work is known.

use std::path::Path;

use lab::release::{self, Edit};
use lab::{Compiler, perf};

use crate::DWARF;
use crate::support::{Report, Tool, scratch};

fn record(compiler: Compiler, directory: &Path, program: &str, edits: &[Edit], file: &str) {
    perf::record(&release::build(compiler, directory, program, edits, 200), file, DWARF);
}

fn with_status(diff: &Report, status: &str) -> Vec<String> {
    let functions = diff.0["functions"].as_array().unwrap().iter();
    let names = functions
        .filter(|entry| entry["status"] == status)
        .map(|entry| entry["name"].as_str().unwrap().to_owned());
    names.filter(|name| name.starts_with("Release")).collect()
}

/// Each of these has a line in its name, which moves by `shift`.
#[track_caller]
fn assert_namesakes_match(diff: &Report, shift: usize) {
    let source =
        std::fs::read_to_string(lab::repository().join("testdata/programs/release.ml")).unwrap();
    for (name, text) in [
        ("stages.(fun:N)", "let short"),
        ("stages.(fun:N)", "let long"),
        ("step:N", "step () = 1 +"),
        ("step:N", "step () ="),
    ] {
        let line = 1 + source.lines().position(|line| line.contains(text)).unwrap();
        let [old, new] = [line, line + shift]
            .map(|line| format!("Release.{}", name.replace('N', &line.to_string())));
        let entry = diff.function(&new);
        assert_eq!(entry["old_name"], old);
        assert!(entry["inclusive"]["before"].as_f64().unwrap() > 0.0, "{entry}");
    }
    assert_eq!((with_status(diff, "new"), with_status(diff, "vanished")), (vec![], vec![]));
}

#[test]
fn functions_keep_their_identity_when_lines_move_and_the_binary_is_overwritten() {
    let directory = scratch();
    let at = directory.path();
    record(Compiler::V4_14, at, "release", &[], "old.data");
    std::fs::copy(at.join("release"), at.join("kept")).unwrap();
    Tool::at(at).run("export --format pprof old.data -o old.pb.gz").text();
    // One line apart, each lambda lands on the old line of the next but one.
    record(Compiler::V4_14, at, "release", &[Edit::Shift(1)], "new.data");
    assert_namesakes_match(&Tool::at(at).diff("old.data new.data"), 2);
    std::fs::remove_dir_all(at.join("cache")).unwrap();
    assert_namesakes_match(&Tool::at(at).diff("old.pb.gz new.data"), 2);
    assert_namesakes_match(&Tool::at(at).diff("old.data new.data --old-binary kept"), 2);
    Tool::at(at).run("diff old.data new.data").fails_with(&["old.data", "--old-binary"]);
}

#[test]
fn another_compiler_another_file_name_and_inlining_change_no_identity() {
    let directory = scratch();
    let at = directory.path();
    record(Compiler::V4_14, at, "before", &[], "old.data");
    record(Compiler::V5_3, at, "after", &[Edit::Shift(3), Edit::Inline], "new.data");
    let diff = Tool::at(at).diff("old.data new.data --normalize");
    assert_namesakes_match(&diff, 6);
    let wrapper = &diff.function("Release.wrapper")["inclusive"];
    assert!(
        ["before", "after"].iter().all(|side| wrapper[side].as_f64().unwrap() > 8.0),
        "{wrapper}"
    );
    assert!(Tool::at(at).folded("new.data").share_with("Release.wrapper_[i]") > 8.0);
    let categories = diff.0["categories"].as_array().unwrap();
    assert!(categories.iter().any(|category| category["name"] == "OCaml code"));
}

#[test]
fn a_planted_slowdown_comes_first_and_trips_the_gate() {
    let directory = scratch();
    let at = directory.path();
    record(Compiler::V5_3, at, "release", &[], "old.data");
    record(
        Compiler::V5_3,
        at,
        "release",
        &[Edit::Shift(2), Edit::Checksum(22.0), Edit::Replace],
        "new.data",
    );
    let diff = Tool::at(at).diff("old.data new.data");
    assert_eq!(diff.0["functions"][0]["name"], "Release.checksum");
    assert_eq!(
        (with_status(&diff, "new"), with_status(&diff, "vanished")),
        (vec!["Release.modern".into()], vec!["Release.legacy".into()])
    );
    let outcome = Tool::at(at).run("diff old.data new.data --fail-above 5");
    assert!(
        outcome.status == 1 && outcome.stderr.contains("Release.checksum"),
        "{}",
        outcome.stderr
    );
    assert_eq!(Tool::at(at).run("diff new.data new.data --fail-above 0").status, 0);
}
