use std::path::PathBuf;

use serde_json::json;

use crate::support::{Tool, scratch};
use crate::{on, read};

fn fixtures() -> PathBuf {
    lab::repository().join("testdata/saved")
}

pub(crate) fn format_1() -> Vec<u8> {
    std::fs::read(fixtures().join("format-1.pb.gz")).unwrap()
}

/// The `tour-5.3` recording, with a made-up run and a made-up second measure. That measure has
/// every tenth sample, as 3 page faults.
pub(crate) fn format_2() -> Vec<u8> {
    std::fs::read(fixtures().join("format-2.pb.gz")).unwrap()
}

#[test]
fn a_saved_profile_gives_the_same_figures_without_the_binary() {
    let elsewhere = scratch();
    for name in ["demo", "tour-5.3", "tour-5.3-fp"] {
        let saved = on(name).run("export --format pprof").stdout;
        for command in [
            "",
            "report --format json",
            "report --by line",
            "report --by thread",
            "report --by category",
            "report --function spin|helper",
            "export --format folded",
            "report --no-inline",
            "export --format folded --time +0.01,+0.05",
            "export --format speedscope",
        ] {
            assert!(
                Tool::at(elsewhere.path()).piping(saved.clone()).run(command).text()
                    == on(name).run(command).text(),
                "{name}: {command}"
            );
        }
    }
}

#[test]
fn estimates_of_frames_that_are_not_shown_still_count_after_saving() {
    let tool = |input| Tool::at(&fixtures()).piping(input);
    let exported = tool(b"app;main;leaf 3\n".to_vec()).run("export --format pprof").stdout;
    let mut profile =
        ::saved::read(flate2::read::GzDecoder::new(&exported[..]), None, false).unwrap();
    // This is past the root, where the C start-up would be.
    profile.samples_mut()[0].estimated = profile::Estimated::beyond(5);
    let mut file = Vec::new();
    ::saved::write(&profile, &mut file).unwrap();
    assert_eq!(tool(file.clone()).report("").0["evidence"]["estimated"], 3);
    assert_eq!(tool(file).folded("").share_with("_[e]"), 0.0);
}

#[test]
fn a_profile_of_format_1_opens_whole() {
    let directory = scratch();
    let expected =
        std::fs::read_to_string(lab::repository().join("testdata/saved/format-1.folded")).unwrap();
    let tool = || Tool::at(directory.path()).piping(format_1());
    assert_eq!(tool().run("export --format folded").text(), expected);
    assert_eq!(tool().report("").function("Tour.spin")["line"], 14);
    assert!(tool().report("--by thread").0["functions"][0]["name"].as_str().unwrap().contains('/'));
}

#[test]
fn a_profile_of_format_2_opens_whole() {
    let expected = std::fs::read_to_string(fixtures().join("format-2.folded")).unwrap();
    let tool = || Tool::at(&fixtures()).arg("format-2.pb.gz");
    assert_eq!(tool().run("export --format folded").text(), expected);
    let run = json!({
        "command_line": ["./tour", "a b"], "start": "2026-01-02T03:04:05.000Z", "start_is_estimated": true,
        "elapsed_nanoseconds": 1_500_000_000, "processor_nanoseconds": 1_250_000_000,
        "exit_status": 3, "exit_signal": null, "compiler": "5.3.0", "approximate": null,
    });
    assert_eq!(tool().report("").0["runs"], json!([run]));
    let text = tool().run("report").text();
    for line in [
        "command:     ./tour 'a b'",
        "started:     2026-01-02T03:04:05.000Z (an estimate)",
        "time:        1.50 s elapsed, 1.25 s on the processor",
        "exit:        status 3",
        "OCaml:       5.3.0",
        "for --event: page-faults (",
    ] {
        assert!(text.contains(line), "{line} not in {text}");
    }
}

#[test]
fn a_profile_of_format_3_opens_whole() {
    let expected = std::fs::read_to_string(fixtures().join("format-3.folded")).unwrap();
    let tool = || Tool::at(&fixtures()).arg("format-3.pb.gz");
    assert_eq!(tool().run("export --format folded").text(), expected);
    let libraries = tool().report("--by library");
    assert_eq!(
        ["tally", "re"].map(|name| &libraries.function(name)["whose"]),
        ["own", "third-party"]
    );
    let checked = tool().run("annotate --function Tally.Core.kind --source-dir ../programs/tally");
    assert!(checked.text().contains("Re.exec compiled") && !checked.stderr.contains("warning"));
}

#[test]
fn event_chooses_a_measure_and_saving_again_keeps_all() {
    let script = String::from_utf8(read("tour-5.3", "script.txt")).unwrap();
    let samples = script.matches("cpu-clock").count();
    let tool = |input: &[u8]| Tool::at(&fixtures()).piping(input);
    let again = tool(&format_2()).run("export --format pprof --event page-faults").stdout;
    let faults = tool(&again).report("").0;
    assert_eq!(
        [&faults["samples"], &faults["total"]],
        [samples.div_ceil(10), 3 * samples.div_ceil(10)]
    );
    assert_eq!(faults["measures"][1]["samples"], samples);
    assert_eq!(
        tool(&again).folded("--event cpu-clock").stacks,
        tool(&format_2()).folded("").stacks
    );
    for saved in [format_1(), format_2()] {
        assert_eq!(
            tool(&saved).report("--event samples").0["total"],
            tool(&saved).report("").0["samples"]
        );
    }
    tool(&again).run("--event cycles").fails_with(&["\"page-faults\", \"cpu-clock"]);
}

#[test]
fn time_cuts_a_saved_profile_where_perf_prints_the_samples() {
    let times = crate::times::times(&String::from_utf8(read("tour-5.3", "script.txt")).unwrap());
    let report =
        Tool::at(&fixtures()).report(&format!("format-2.pb.gz --time {},{}", times[10], times[30]));
    assert_eq!([0, 1].map(|index| &report.0["measures"][index]["samples"]), [20, 2]);
    Tool::at(&fixtures()).run("format-1.pb.gz --time +0,+1").fails_with(&["needs times"]);
    let both = Tool::at(&fixtures()).run("report format-1.pb.gz format-2.pb.gz --time +0,");
    assert!(both.stderr.contains("with no time"), "{}", both.stderr);
}

#[test]
fn merging_keeps_the_runs_and_shows_no_partial_sum() {
    let twice = Tool::at(&fixtures()).run("report format-2.pb.gz format-2.pb.gz").text();
    assert!(twice.contains("3.00 s elapsed, 2.50 s") && twice.contains("page-faults"), "{twice}");
    let mixed = Tool::at(&fixtures()).run("report format-2.pb.gz format-1.pb.gz format-2.pb.gz");
    assert_eq!(mixed.stderr.matches("left out the measure \"page-faults\"").count(), 1);
    let text = mixed.text();
    assert!(text.contains("runs: 3\nexit: 2 of the runs failed\n\n"), "{text}");
}

#[test]
fn a_filtered_profile_is_saved_with_the_same_stacks() {
    let to_an_inlined_root = "--hide ^(caml_|Tour$|Tour.main|Stdlib|Tour.via_inlined)";
    for flags in ["--hide via_inlined", "--exact-only", to_an_inlined_root, "--fold-recursion"] {
        let saved = on("tour-5.3").run(&format!("export --format pprof {flags}")).stdout;
        let again = Tool::at(&fixtures()).piping(saved).folded("");
        assert_eq!(again.stacks, on("tour-5.3").folded(flags).stacks, "{flags}");
    }
}

#[test]
fn a_later_format_is_refused_by_its_number() {
    let directory = scratch();
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&format_1()[..]), &mut bytes)
        .unwrap();
    let at = bytes.windows(8).position(|window| window == b"format 1").unwrap();
    bytes[at + 7] = b'9';
    Tool::at(directory.path()).piping(bytes).run("").fails_with(&["format 9", "later"]);
}

#[test]
fn unwound_samples_read_back_as_perfs_text() {
    let directory = scratch();
    let text = on("tour-4.14").run("export --format perf-script").text();
    let (ours, again) =
        (on("tour-4.14").report(""), Tool::at(directory.path()).piping(text).report(""));
    assert_eq!(
        (&again.0["total"], again.inclusive("Tour.via_callback")),
        (&ours.0["total"], ours.inclusive("Tour.via_callback"))
    );
}
