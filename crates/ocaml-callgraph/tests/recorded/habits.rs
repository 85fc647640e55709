//! What people type without reading the manual, and the call tree.

use std::fs;

use crate::saved::format_2;
use crate::support::{Tool, scratch};

fn run(stacks: &str, words: &str) -> String {
    Tool::at(scratch().path()).piping(stacks).run(words).text()
}

#[test]
fn a_printed_name_can_be_pasted() {
    let stacks = "app;caml_program;M.run.(fun:4);M.(+!) 3\napp;[unknown caller];M.other 5\n";
    for (name, total) in [("M.run.(fun:4)", 3), ("M.(+!)", 3), ("[unknown caller]", 5)] {
        let tool = || Tool::at(scratch().path().parent().unwrap()).piping(stacks);
        assert_eq!(tool().arg("--focus").arg(name).report("").0["total"], total);
        assert_eq!(tool().arg("--ignore").arg(name).report("").0["total"], 8 - total);
        assert_eq!(tool().arg("--function").arg(name).report("").0["functions"][0]["name"], name);
    }
}

#[test]
fn the_saved_profile_and_folders_are_inputs() {
    let directory = scratch();
    let tool = || Tool::at(directory.path());
    fs::write(directory.path().join("profile.pb.gz"), format_2()).unwrap();
    let once = tool().report("").0["samples"].as_u64().unwrap();
    fs::write(directory.path().join("second.pb.gz"), format_2()).unwrap();
    fs::write(directory.path().join("notes"), "Run with a warm cache.\n").unwrap();
    assert_eq!(tool().report(".").0["samples"], 2 * once);
    tool().run("-o profile.pb.gz").fails_with(&["would be lost"]);
    Tool::at(scratch().path()).run("report .").fails_with(&["holds no recording"]);
}

#[test]
fn a_mistyped_command_and_a_misleading_ending_are_noticed() {
    let directory = scratch();
    Tool::at(directory.path()).run("reprot --by line").fails_with(&["`ocaml-callgraph report`"]);
    Tool::at(directory.path()).run("-q report").fails_with(&["goes before its options"]);
    let said = |words| Tool::at(directory.path()).piping("a;b 1\n").run(words).stderr;
    assert!(said("report -o a.json").contains("a.json is named like JSON, but gets text"));
    assert!(said("-o a.pb.gz").contains("named like pprof, but gets SVG"));
    for words in ["report --format json -o a.json", "export --format folded -o a.txt", "-o a.svg"] {
        assert!(!said(words).contains("named like"), "{words}");
    }
}

#[test]
fn empty_columns_are_left_out_and_counts_are_said_once() {
    let text = run("app;a;b 1\n", "report");
    assert!(text.contains("exclusive inclusive  function\n"), "{text}");
    let one = run("samples  %        symbol name\n1        100.000  f\n", "report");
    assert!(one.starts_with("1 sample\n"), "{one}");
}

#[test]
fn the_tree_is_cut_shortened_and_rooted() {
    let stacks = "app;a;b;c;d;e;f;caml_apply2;g 600\napp;a;b;c;d;e;f;g 100\n\
                  app;a;b;c;d;e;f;h;h;h 295\napp;a;tiny 5\n";
    let rows = |flags: &str| -> Vec<String> {
        let text = run(stacks, &format!("report --tree {flags}"));
        let rows = text.lines().skip(3).take_while(|line| !line.is_empty());
        rows.map(|row| row.split_whitespace().collect::<Vec<&str>>().join(" ")).collect()
    };
    let leaves = ["70.00% 70.00% ├ g", "29.50% 29.50% └ h"];
    assert_eq!(
        rows(""),
        [&["100.00% - a", "… 4 more lone callers", "99.50% - f"][..], &leaves].concat()
    );
    assert_eq!(rows("--function ^f$"), [&["99.50% - f"][..], &leaves].concat());
}
