//! The gate passes nothing that it cannot know.

use lab::Compiler::{self, V4_14, V5_3};

use crate::support::{Tool, scratch};

fn recorded(compiler: Compiler, flags: &str, endings: &[&str]) -> tempfile::TempDir {
    let directory = scratch();
    compiler.build(directory.path(), "endings", Compiler::UNIX);
    for (number, ending) in endings.iter().enumerate() {
        Tool::at(directory.path())
            .run(&format!("record {flags} -o {number} -- ./endings {ending}"));
    }
    directory
}

#[test]
fn a_failed_run_is_an_error_and_a_longer_wait_a_warning() {
    let directory = recorded(V4_14, "", &["0", "fail", "sleep", "fail"]);
    let diff = |words: &str| Tool::at(directory.path()).run(&format!("diff {words}"));
    diff("0 1 --fail-above 5").fails_with(&["status 0", "status 3"]);
    diff("1 0 --fail-above 5").fails_with(&["status 0", "status 3"]);
    assert!(diff("0 1").status == 0 && diff("0 1").stderr.contains("status 3"));
    let both = diff("1 3 --fail-above 500");
    assert!(both.status != 2 && both.stderr.contains("failed on both sides"));
    assert!(
        diff("0 2").stderr.contains("elapsed time grew")
            && !diff("2 0").stderr.contains("elapsed time grew")
    );
    let elapsed = Tool::at(directory.path()).diff("0 2").0["elapsed"]["change"].as_f64().unwrap();
    assert!((1e9..2.5e9).contains(&elapsed), "{elapsed}");
}

#[test]
fn one_run_a_side_sees_48_megabytes_grow_to_67() {
    for compiler in [V4_14, V5_3] {
        let directory = recorded(compiler, "--alloc", &["48", "67", "48"]);
        let status =
            |new| Tool::at(directory.path()).run(&format!("diff 0 {new} --fail-above 10")).status;
        assert_eq!([1, 2].map(status), [1, 0], "{compiler:?}");
    }
}
