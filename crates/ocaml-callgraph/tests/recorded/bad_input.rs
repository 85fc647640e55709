use std::fs;

use crate::support::{Tool, scratch};
use crate::{fixture, on, read};

#[test]
fn each_kind_of_bad_input_gets_its_cause_and_remedy() {
    let directory = scratch();
    let cases: [(&str, Vec<u8>, &[&str]); 5] = [
        ("empty", Vec::new(), &["empty: it is empty", "perf record"]),
        (
            "notes.txt",
            b"Dear reader,\nthis is prose.\n".into(),
            &["notes.txt: line 1 is not a sample", "perf script"],
        ),
        ("program", read("demo", "demo"), &["program: it is a program", "inspect"]),
        (
            "picture.png",
            b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".into(),
            &["picture.png: it is binary data"],
        ),
        (
            "stub.data",
            read("demo", "perf.data")[..60].into(),
            &["stub.data: damaged at byte 60", "record again"],
        ),
    ];
    for (name, bytes, message) in cases {
        fs::write(directory.path().join(name), bytes).unwrap();
        Tool::at(directory.path()).run(name).fails_with(message);
    }
    Tool::at(directory.path()).run("absent").fails_with(&["absent: no such file"]);
    Tool::at(directory.path())
        .run("")
        .fails_with(&["no perf.data or profile.pb.gz here", "perf record"]);
    Tool::at(directory.path())
        .run("inspect notes.txt")
        .fails_with(&["notes.txt: it is not an ELF"]);
    on("demo").run("--binary absent").fails_with(&["--binary absent"]);
}

#[test]
fn a_cut_recording_gives_what_is_whole() {
    let bytes = read("tour-4.14", "perf.data");
    let whole = on("tour-4.14").folded("");
    let half = on("tour-4.14").piping(&bytes[..bytes.len() / 2]).folded("");
    assert!(half.stderr.contains("cut short"), "{}", half.stderr);
    assert!((0.4..0.6).contains(&(half.total() as f64 / whole.total() as f64)));
    assert!(half.share_with("caml_program;Tour;") > 95.0);
}

#[test]
fn a_cut_text_loses_no_sample_and_invents_no_name() {
    let text = String::from_utf8(read("tour-4.14", "script.txt")).unwrap();
    let cut = &text[..text.find("fold_left").unwrap() + 4];
    let folded = on("tour-4.14").piping(cut).folded("--no-perf-data");
    assert!(folded.stderr.contains("ends in the middle of line"), "{}", folded.stderr);
    assert_eq!(folded.total() % cut.matches("cpu-clock").count() as u64, 0);
    assert_eq!(folded.share(|stack| stack.contains("fold") && !stack.contains("fold_left")), 0.0);
}

#[test]
fn a_binary_of_another_build_is_never_used() {
    // One with a build id, one without, and a text, which has none.
    for (name, other, input, cause) in [
        ("tour-5.3-fp", "tour-4.06", "perf.data", "build id"),
        ("tour-4.14", "tour-5.3", "perf.data", "not using"),
        ("tour-4.14", "tour-5.3", "script.txt", "another build"),
    ] {
        let directory = scratch();
        let bytes = read(name, input);
        let moved = bytes.windows(9).enumerate().filter(|(_, at)| *at == b"/srv/demo").fold(
            bytes.clone(),
            |mut all, (at, _)| {
                all[at..at + 9].copy_from_slice(b"/no/where");
                all
            },
        );
        let folded = Tool::at(directory.path())
            .arg("--binary")
            .arg(fixture(other).join("tour"))
            .piping(moved)
            .folded("");
        assert!(
            folded.stderr.contains(cause) && folded.stderr.contains("--binary"),
            "{}",
            folded.stderr
        );
        assert_eq!(folded.share_with("Tour.Sub.go"), 0.0, "only the binary has this name");
    }
}

#[test]
fn one_c_name_that_only_perf_has_does_not_condemn_a_binary() {
    let text = String::from_utf8(read("tour-4.14", "script.txt")).unwrap();
    let sample: Vec<&str> = text.lines().take(4).collect();
    let with_strays = |count: usize, ending: &str| {
        let strays = (0..count)
            .map(|at| format!("\t 9446{at} stray_{at}{ending}+0x1 (/srv/demo/tour-4.14/tour)"));
        let strays: String = strays.map(|frame| format!("{}\n{frame}\n\n", sample[0])).collect();
        on("tour-4.14").piping(strays + &sample.join("\n")).folded("--no-perf-data")
    };
    assert!(with_strays(1, "").share_with("Tour.Sub.go") > 0.0);
    assert!(with_strays(2, "").stderr.contains("another build"));
    assert!(with_strays(5, "@plt").share_with("Tour.Sub.go") > 0.0, "perf makes those names up");
}

#[test]
fn a_failed_run_leaves_the_output_file_as_it_was() {
    let directory = scratch();
    let output = directory.path().join("flame.svg");
    fs::write(&output, "before").unwrap();
    Tool::at(directory.path()).piping("prose").run("-o flame.svg").fails_with(&["standard input"]);
    assert_eq!(fs::read_to_string(&output).unwrap(), "before");
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_recording_is_not_overwritten() {
    let directory = scratch();
    fs::write(directory.path().join("perf.data"), read("demo", "perf.data")).unwrap();
    Tool::at(directory.path()).run("-o perf.data").fails_with(&["would be lost"]);
}
