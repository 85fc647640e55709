//! `record --every`, its folder, and `--push`.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use lab::Compiler::V5_3;

use crate::TOOL;
use crate::pyroscope::{Fault, Pprof, Server};
use crate::support::{Report, Tool, scratch};

const TOKEN: &str = "s3cret-t0ken";
/// It computes for two seconds of processor time.
const PROGRAM: &str = "let () = while Sys.time () < 2.0 do for i = 1 to 100_000 do ignore (Sys.opaque_identity (ref i)) done done";

/// Gives what the recorder said.
fn record(directory: &Path, flags: &str) -> String {
    record_program(directory, PROGRAM, flags)
}

fn record_program(directory: &Path, source: &str, flags: &str) -> String {
    std::fs::write(directory.join("busy.ml"), source).unwrap();
    lab::run(V5_3.ocamlopt(directory).args(["-g", "busy.ml", "-o", "busy"]));
    let mut recorder = Command::new(TOOL);
    recorder.current_dir(directory).env("PYROSCOPE_AUTH_TOKEN", TOKEN).env("NO_PROXY", "127.0.0.1");
    let output = recorder
        .arg("record")
        .args(flags.split(' '))
        .args(["--", "./busy", "private-argument"])
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && !said.contains(TOKEN), "{said}");
    said
}

fn files(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> = folder
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[track_caller]
fn assert_is_two_seconds(nanoseconds: u64) {
    assert!((1.8e9..2.2e9).contains(&(nanoseconds as f64)), "{nanoseconds}");
}

#[test]
fn the_intervals_leave_no_gap_and_the_server_gets_each() {
    let (directory, server) =
        (scratch(), Server::start(vec![Fault::Status(503), Fault::Status(429)]));
    let said = record(
        directory.path(),
        &format!("--every 0.4 -o all --push {} --label region=eu", server.url),
    );
    let (names, taken) = (files(&directory.path().join("all")), server.taken.lock().unwrap());
    assert!(
        names.len() >= 5 && taken.len() == names.len() && said.contains("will try again"),
        "{said}"
    );
    let total = |input: &str| Tool::at(directory.path()).report(input).0["total"].as_u64().unwrap();
    assert_is_two_seconds(total("all"));
    assert_eq!(taken.iter().map(|it| it.profile.total()).sum::<u64>(), total("all"));
    for pair in taken.windows(2) {
        assert!(
            (pair[0].profile.start + pair[0].profile.duration).abs_diff(pair[1].profile.start)
                < 20_000_000
        );
    }
    assert_eq!(
        (&*taken[0].name, &*taken[0].headers["authorization"]),
        ("busy{region=eu}", &*format!("Bearer {TOKEN}"))
    );
    assert!(!taken[0].profile.strings.concat().contains("private-argument"));

    let third = format!("{}{}", &names[2][..11], names[2][11..23].replace('-', ":"));
    assert_eq!(
        total(&format!("all@,{third}")),
        total(&format!("all/{} all/{}", names[0], names[1]))
    );
    assert_eq!(total("all@1h"), total("all"));
    assert_eq!(
        Tool::at(directory.path()).diff(&format!("all@,{third} all@{third},")).0["old"]["runs"],
        2
    );
    Tool::at(directory.path())
        .run("report all@2h,1h")
        .fails_with(&["no profile starts in all@2h,1h"]);
    Tool::at(directory.path()).run("report all@noon").fails_with(&["cannot read the span"]);
}

#[test]
fn a_stalled_server_delays_nothing_and_what_is_dropped_is_said() {
    let (directory, server) = (scratch(), Server::start(vec![Fault::Status(401), Fault::Stall]));
    let start = Instant::now();
    let said = record(directory.path(), &format!("-q --every 0.2 -o all --push {}", server.url));
    assert!(start.elapsed() < Duration::from_secs(25));
    assert!(
        said.contains("unsent: the server answered 401") && said.contains("took 0 of"),
        "{said}"
    );
    assert!(files(&directory.path().join("all")).len() >= 8);
    assert_is_two_seconds(Tool::at(directory.path()).report("all").0["total"].as_u64().unwrap());
}

#[test]
fn only_the_newest_profiles_are_kept_and_no_other_file_is_touched() {
    let directory = scratch();
    let folder = directory.path().join("last");
    std::fs::create_dir(&folder).unwrap();
    for name in ["2020-01-01T00-00-00.000Z.pb.gz", "mine.pb.gz"] {
        std::fs::write(folder.join(name), "").unwrap();
    }
    record(directory.path(), "--every 0.2 -o last --keep 3 --alloc");
    let names = files(&folder);
    assert!(
        names.len() == 4 && !names[0].starts_with("2020") && names[3] == "mine.pb.gz",
        "{names:?}"
    );
    let refused = Tool::at(directory.path())
        .run("record --every 1 --push http://me:hunter2@127.0.0.1:1 -- true");
    refused.fails_with(&["PYROSCOPE_BASIC_AUTH_PASSWORD"]);
    assert!(!refused.stderr.contains("hunter2"));
}

#[test]
fn an_idle_interval_does_not_take_processor_time_from_the_folder() {
    let directory = scratch();
    record_program(
        directory.path(),
        &format!("{PROGRAM}; ignore (Sys.command \"sleep 1.5\")"),
        "--every 0.4 -o all --wall",
    );
    let total = |input: &str| Tool::at(directory.path()).report(input).0["total"].as_u64().unwrap();
    assert_is_two_seconds(total("all --event cpu-clock"));
    assert!(!Tool::at(directory.path()).run("report all").stderr.contains("left out"));
    assert_eq!(total("all@2001-02,"), total("all"));
    // An idle interval is a run that cost nothing, so it counts in the mean.
    let diff = Tool::at(directory.path()).diff("all all --event cpu-clock").0;
    let intervals = directory.path().join("all").read_dir().unwrap().count();
    assert_eq!(diff["old"]["runs"], intervals);
}

#[test]
fn an_interval_without_samples_is_a_run_that_cost_nothing() {
    let directory = scratch();
    record_program(
        directory.path(),
        &format!("let _ = Sys.command \"sleep 2\" {PROGRAM}"),
        "--every 0.4 -o all",
    );
    let Report(report) = Tool::at(directory.path()).report("all");
    assert_is_two_seconds(report["total"].as_u64().unwrap());
    let runs = report["runs"].as_array().unwrap();
    let elapsed: u64 = runs.iter().map(|run| run["elapsed_nanoseconds"].as_u64().unwrap()).sum();
    assert!(elapsed > 3_700_000_000, "{elapsed}");
    assert_eq!(Tool::at(directory.path()).diff("all all").0["old"]["runs"], runs.len());
    let idle = &files(&directory.path().join("all"))[2];
    Tool::at(directory.path()).run(&format!("report all/{idle}")).fails_with(&["no samples"]);
}

#[test]
fn an_export_of_any_size_passes_the_servers_rules_with_its_estimates_marked() {
    let directory = scratch();
    let rare = (0..40_000)
        .map(|it| format!("app;main;guess_[e];a{};b{};c{};leaf 1\n", it % 200, it / 200, it % 7));
    let stacks = rare.collect::<String>() + "app;main;common 5000\n";
    let exported = Tool::at(directory.path()).piping(stacks).run("export --format pyroscope");
    let profile = Pprof::accept(&exported.stdout).unwrap();
    assert!(
        profile.strings.contains(&"guess_[e]".into())
            && exported.stderr.contains("[missing frames]")
    );
    assert_eq!(profile.total(), 45_000);
}
