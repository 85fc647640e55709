//! What was estimated or missing stays marked so, whatever is done with it.

use crate::support::{Tool, scratch};

fn given(stacks: &str) -> Tool {
    crate::inputs().piping(stacks)
}

#[test]
fn hiding_leaves_the_markers_of_missing_frames() {
    let stacks = "[unknown caller];caml_call_gc;f 6\nmain;[missing frames];h 4\n";
    let hidden = given(stacks).run("export --format folded --hide call|miss").text();
    assert_eq!(hidden, "[unknown caller];f 6\nmain;[missing frames];h 4\n");
}

#[test]
fn a_file_for_a_server_reads_back_with_its_estimates() {
    let stacks = "main;f 5\nmain_[e];g 5\n";
    let exported = given(stacks).run("export --format pyroscope").stdout;
    let read = Tool::at(scratch().path()).piping(exported).run("export --format folded").text();
    assert_eq!(read, stacks);
}

#[test]
fn a_call_from_an_estimated_caller_is_an_estimate_in_each_export() {
    let export =
        |format| given("main;a_[e];b 10\n").run(&format!("export --format {format}")).text();
    assert_eq!(export("dot").matches("color=grey60").count(), 2);
    assert_eq!(export("callgrind").matches("\n0 10 10\n").count(), 2);
}

#[test]
fn a_sample_under_missing_frames_is_charged_to_no_function_of_the_users() {
    let stacks = "camlA__f_1;[missing frames];memcpy 5\ncamlA__g_1;memcpy 5\n";
    let text = given(stacks).run("report").text();
    let own = text.split_once("Your own code").unwrap().1;
    assert!(own.contains("A.g") && !own.contains("A.f"), "{text}");
    assert_eq!(given(stacks).report("--only-own").function("A.f")["exclusive"], 0);
}
