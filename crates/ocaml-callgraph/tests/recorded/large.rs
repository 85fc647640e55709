//! Inputs that span many blocks.

use crate::support::{Tool, scratch};

#[test]
fn a_mapped_file_and_a_pipe_give_every_sample_on_any_threads() {
    let sample = |index: usize| {
        let frames = (0..index % 9 + 1).map(|depth| {
            format!("\t{:x} f{}+0x1 (/srv/demo/absent)\r\n", 0x1000 + depth, (index + depth) % 700)
        });
        format!("app 7 {}.000001: 3 cpu-clock:\r\n{}\r\n", index + 1, frames.collect::<String>())
    };
    let text: String = (0..50_000).map(sample).collect();
    assert!(text.len() > 9 << 20);
    let directory = scratch();
    std::fs::write(directory.path().join("large.txt"), text.trim_end()).unwrap();
    let piped = Tool::at(directory.path()).piping(text).folded("--exact-only --jobs 1");
    assert_eq!(piped.total(), 3 * 50_000);
    assert_eq!(
        piped.stacks,
        Tool::at(directory.path()).folded("--exact-only --jobs 5 large.txt").stacks
    );
}

#[test]
fn merging_many_saved_profiles_adds_them_up() {
    let directory = scratch();
    Tool::at(directory.path())
        .piping("app;main;f 2\napp;main;g 5\n")
        .run("export --format pprof -o one.pb.gz")
        .text();
    let report = Tool::at(directory.path()).report(&"one.pb.gz ".repeat(101));
    assert_eq!([&report.function("f")["exclusive"], &report.0["total"]], [202, 707]);
}
