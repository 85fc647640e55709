//! The closing line tells the kinds of stack apart, and advises only what would help.

use lab::Compiler::{self, V4_14, V5_3};

use crate::support::{Tool, scratch};
use crate::{DWARF, record};

const LARGEST: &[&str] =
    &["-e", "cpu-clock", "-F", "199", "-m", "8M", "--call-graph", "dwarf,65528"];

fn closing_line(compiler: Compiler, name: &str, arguments: &[&str], flags: &[&str]) -> String {
    let directory = scratch();
    record(compiler, &compiler.build(directory.path(), name, Compiler::UNIX), arguments, flags);
    Tool::at(directory.path()).folded("").stderr.lines().last().unwrap().into()
}

#[test]
fn a_larger_copy_is_advised_only_where_it_would_hold_the_stack() {
    let advised = closing_line(V4_14, "deep", &["1500", "20"], DWARF);
    assert!(advised.contains("dwarf,65528"), "{advised}");
    let followed = closing_line(V4_14, "deep", &["1500", "20"], LARGEST);
    assert!(followed.ends_with("unknown"), "{followed}");
    for line in [
        closing_line(V4_14, "deep", &["100000", "5"], LARGEST),
        closing_line(V4_14, "clock", &[], DWARF),
        closing_line(V5_3, "clock", &[], DWARF),
    ] {
        assert!(!line.contains("65528") && line.contains("ocaml-callgraph record"), "{line}");
    }
}

#[test]
fn stacks_that_are_whole_up_to_their_fiber_have_a_share_of_their_own() {
    let directory = scratch();
    record(V5_3, &V5_3.build(directory.path(), "fibers", &[]), &["10"], DWARF);
    let folded = Tool::at(directory.path()).folded("--exact-only");
    let fiber =
        folded.share(|it| it.starts_with("[unknown caller];[fiber]") && !it.contains("[missing"));
    let said = format!(" {fiber:.1}% observed up to a fiber's start");
    assert!(fiber > 0.5 && folded.stderr.contains(&said), "{said}: {}", folded.stderr);
    assert!(
        Tool::at(directory.path()).run("--exact-only").text().contains(&said[..said.len() - 9])
    );
    let evidence = &Tool::at(directory.path()).report("--exact-only").0["evidence"];
    let sum =
        |fields: &[&str]| fields.iter().map(|field| evidence[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!(sum(&["observed", "estimated", "unknown"]), folded.total());
    let finer = ["whole_observed", "whole_estimated", "missing_frames", "fiber", "unknown_caller"];
    assert_eq!(sum(&finer), folded.total());
}
