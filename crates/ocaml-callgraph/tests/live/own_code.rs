//! The user's code in a dune project that uses Re and Yojson: its libraries, its sources, and a diff's cause.

use std::fs;
use std::path::Path;

use lab::Compiler::System;

use crate::support::{Report, Tool, scratch};

const PROGRAM: &str = "_build/default/bin/main.exe";

fn build(project: &Path) {
    lab::run(lab::tool("dune").current_dir(project).args([
        "build",
        "--root",
        ".",
        "./bin/main.exe",
    ]));
}

fn record(project: &Path, words: &str) -> String {
    let outcome = Tool::at(project).run(&format!("record -F 1999 {words}"));
    outcome.text() + &outcome.stderr
}

fn project() -> tempfile::TempDir {
    let directory = scratch();
    let sources = lab::repository().join("testdata/programs/tally/.");
    lab::run(lab::tool("cp").arg("-r").arg(sources).arg(directory.path()));
    build(directory.path());
    directory
}

fn edit(project: &Path, old: &str, new: &str) {
    let path = project.join("lib/core.ml");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
}

#[track_caller]
fn assert_whose(report: &Report, expected: &[(&str, &str)]) {
    for (library, whose) in expected {
        assert_eq!(report.function(library)["whose"], *whose, "{library}");
    }
}

#[test]
fn libraries_are_told_apart_with_no_option_and_stay_in_the_saved_profile() {
    let project = project();
    let said = record(project.path(), &format!("-o a.pb.gz -o a.svg -- {PROGRAM}"));
    let own_table = said.split_once("Your own code").unwrap().1;
    assert!(own_table.contains("Tally.Core.count") && !own_table.contains("Re.Core"), "{said}");
    assert!(fs::read_to_string(project.path().join("a.svg")).unwrap().contains("</tspan>yojson"));
    fs::copy(project.path().join(PROGRAM), project.path().join("copy.exe")).unwrap();
    record(project.path(), "-o b.pb.gz -- ./copy.exe");
    fs::remove_dir_all(project.path().join("_build")).unwrap();
    let tool = || Tool::at(project.path());
    for file in ["a.pb.gz", "b.pb.gz"] {
        let libraries = tool().report(&format!("{file} --by library"));
        assert_whose(&libraries, &[("tally", "own"), ("main.exe", "own"), ("stdlib", "standard")]);
        assert_whose(&libraries, &["re", "yojson", "pad"].map(|name| (name, "third-party")));
    }
    assert_whose(
        &tool().report("a.pb.gz --by library --own re"),
        &[("re", "own"), ("tally", "third-party")],
    );
    let (all, own) = (tool().report("a.pb.gz"), tool().report("a.pb.gz --only-own"));
    let (kind, charged) = (all.function("Tally.Core.kind"), own.function("Tally.Core.kind"));
    assert_eq!((&own.0["total"], &charged["exclusive"]), (&all.0["total"], &kind["inclusive"]));
    // `count` calls no C itself, and Yojson's lexer is C.
    let in_c = [&all, &own].map(|it| it.function("Tally.Core.count")["runtime"].as_u64().unwrap());
    assert!(
        in_c[0] == in_c[1]
            && in_c[0] >= all.function("caml_lex_engine")["inclusive"].as_u64().unwrap() * 9 / 10
    );
}

#[test]
fn without_dune_only_what_is_installed_and_linked_is_a_library() {
    let directory = scratch();
    // The compiler's own libraries are installed, and have a `Parser` too.
    let parser = "let[@inline never] run r = 1 + List.length (Re.all r (String.make 2000 'a'))
                  let () = let r = Re.(compile (char 'a')) in for _ = 1 to 1000 do ignore (run r) done";
    fs::write(directory.path().join("parser.ml"), parser).unwrap();
    let flags = ["ocamlopt", "-g", "-package", "re", "-linkpkg", "parser.ml", "-o", "parser"];
    lab::run(lab::tool("ocamlfind").current_dir(&directory).args(flags));
    crate::record(System, &directory.path().join("parser"), &[], crate::DWARF);
    let report = Tool::at(directory.path()).report("--by library");
    assert_whose(&report, &[("[program]", "own"), ("re", "third-party")]);
}

#[test]
fn the_diff_names_the_function_that_changed_and_annotate_notices_the_edit() {
    let project = project();
    let (root, tool) = (project.path(), || Tool::at(project.path()));
    record(root, &format!("-o old.pb.gz -- {PROGRAM}"));
    let annotate = |pattern: &str| {
        tool().run(&format!("annotate old.pb.gz --source-dir . --function {pattern}"))
    };
    let library = annotate(r"^Re\.Core\.").text();
    assert!(library.contains("loop2 info s") && !library.contains("Yojson"), "{library}");
    edit(root, "Re.exec compiled", "\n  Re.exec (pattern ())");
    // dune still has its copy of the old text.
    assert!(annotate("Core.kind").text().contains("Re.exec compiled"));
    build(root);
    let stale = annotate("Core.kind");
    assert!(stale.stderr.contains("core.ml differs") && !stale.text().contains("Re.exec"));
    record(root, &format!("-o new.pb.gz -- {PROGRAM}"));
    let cause = &tool().diff("old.pb.gz new.pb.gz").0["causes"][0];
    assert_eq!(
        (cause["name"].as_str(), cause["file"].as_str()),
        (Some("Tally.Core.kind"), Some("lib/core.ml"))
    );
    assert!(
        tool()
            .run("diff new.pb.gz old.pb.gz")
            .text()
            .contains("Cause: Tally.Core.kind (lib/core.ml:6), -")
    );
}

#[test]
fn a_source_that_was_edited_after_the_build_is_not_shown() {
    let directory = scratch();
    crate::record(
        System,
        &System.build(directory.path(), "deep", &[]),
        &["1000", "20"],
        crate::DWARF,
    );
    let annotate = || Tool::at(directory.path()).run("annotate --function Deep.heavy");
    assert!(annotate().text().contains("heavy "), "{}", annotate().stderr);
    let source = directory.path().join("deep.ml");
    fs::write(&source, format!("\n\n{}", fs::read_to_string(&source).unwrap())).unwrap();
    assert!(annotate().stderr.contains("deep.ml is newer") && !annotate().text().contains("let"));
    // A copy of the program is newer than the edit.
    fs::copy(directory.path().join("deep"), directory.path().join("copy")).unwrap();
    record(directory.path(), "-o copy.pb.gz -- ./copy 1000 20");
    let copied = Tool::at(directory.path()).run("annotate copy.pb.gz --function Deep.heavy");
    assert!(copied.stderr.contains("deep.ml is newer"), "{}", copied.stderr);
}

#[test]
fn a_copied_program_vouches_only_for_the_tree_that_still_has_it() {
    let project = project();
    let root = project.path();
    let said_of_copy = |from: &str, to: &str| {
        fs::copy(root.join(from), root.join(to)).unwrap();
        record(root, &format!("-- ./{to}"));
        Tool::at(root).run("annotate --function Core.kind").stderr
    };
    assert!(!said_of_copy(PROGRAM, "first.exe").contains("core.ml"));
    edit(root, "Re.exec compiled", "\n  Re.exec compiled");
    build(root);
    assert!(said_of_copy("first.exe", "second.exe").contains("core.ml"));
}

#[test]
fn recording_dune_exec_warns_when_it_mostly_caught_the_build() {
    let project = project();
    fs::write(project.path().join("bin/main.ml"), "let () = ignore Tally.Core.compiled").unwrap();
    fs::remove_dir_all(project.path().join("_build")).unwrap();
    let said = record(project.path(), "-- dune exec --root . ./bin/main.exe");
    assert!(said.contains("is dune and the build"), "{said}");
}
