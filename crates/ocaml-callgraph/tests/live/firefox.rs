//! Our two exports for the Firefox Profiler, loaded by Mozilla's command line for it.

use std::fs;
use std::path::Path;
use std::process::Command;

use lab::Compiler::V5_3;
use lab::recorder::Rights;
use lab::{Workload, perf};
use serde_json::Value;

use crate::run_recorder;
use crate::support::{Tool, scratch};

const FORMATS: [&str; 2] = ["firefox", "perf-script"];

/// A loaded profile. The command line keeps it in a daemon, which ends when this is dropped.
struct Viewer(tempfile::TempDir);

impl Viewer {
    fn load(directory: &Path, input: &str, format: &str) -> Viewer {
        let viewer = Viewer(scratch());
        let export = Tool::at(directory).run(&format!("export --format {format} {input}")).text();
        fs::write(viewer.0.path().join("export"), export).unwrap();
        lab::run(&mut viewer.command("load export"));
        viewer
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(lab::tools().join("node/bin/node"));
        command.arg(lab::tools().join("firefox/node_modules/.bin/profiler-cli"));
        command.args(words.split(' ')).current_dir(self.0.path());
        // The daemon is this test's own, and asks no symbol server.
        command.env("PROFILER_CLI_SESSION_DIR", self.0.path());
        command.env("PROFILER_CLI_NO_SYMBOLICATE", "1");
        command
    }

    fn ask(&self, words: &str) -> Value {
        serde_json::from_slice(&lab::run(self.command(words).arg("--json"))).unwrap()
    }

    fn functions(&self) -> Vec<Value> {
        self.ask("thread functions --thread t-0 --limit 0")["functions"].as_array().unwrap().clone()
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.command("stop").output();
    }
}

/// The viewer's `name` is cut at a `!`, which in `nameWithLibrary` follows the library.
fn share(functions: &[Value], name: &str, column: &str) -> f64 {
    let is_named = |function: &&Value| {
        let full = function["nameWithLibrary"].as_str().unwrap();
        full.strip_suffix(name).is_some_and(|library| library.is_empty() || library.ends_with('!'))
    };
    functions.iter().filter(is_named).map(|function| function[column].as_f64().unwrap()).sum()
}

#[track_caller]
fn assert_shares_agree(directory: &Path, input: &str) {
    let report = Tool::at(directory).report(input).0;
    for format in FORMATS {
        let functions = Viewer::load(directory, input, format).functions();
        for row in report["functions"].as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            let ours = |column: &str| {
                100.0 * row[column].as_f64().unwrap() / report["total"].as_f64().unwrap()
            };
            // The viewer takes a function's estimated frames for another function. Markers are
            // never marked.
            let estimated = if row["kind"] == "marker" { 0.0 } else { ours("estimated") };
            let marked = share(&functions, &format!("{name}_[e]"), "totalPercentage");
            let differences = [
                share(&functions, name, "selfPercentage") - ours("exclusive"),
                share(&functions, name, "totalPercentage") - (ours("inclusive") - estimated),
                (estimated - marked).max(0.0),
            ];
            assert!(
                differences.iter().all(|d| d.abs() < 0.5),
                "{format}: {differences:?} in {row}"
            );
        }
    }
}

#[test]
fn shares_agree_for_a_recording() {
    let demo = lab::repository().join("testdata/recordings/demo");
    assert_shares_agree(&demo, "perf.data --binary demo");
}

#[test]
fn shares_agree_for_saved_profiles_with_and_without_times() {
    for input in ["format-1.pb.gz", "format-2.pb.gz"] {
        assert_shares_agree(&lab::repository().join("testdata/saved"), input);
    }
}

#[test]
fn shares_agree_for_unequal_weights() {
    let directory = scratch();
    let sample = |index: u64| {
        let (function, period) = (index % 7, 3_u64.pow(index as u32 % 7) + index);
        format!("app 7 1.{index:06}: {period} cycles:\n\t1a0 f{function} (/srv/demo/absent)\n\n")
    };
    fs::write(directory.path().join("cycles.txt"), (0..100).map(sample).collect::<String>())
        .unwrap();
    assert_shares_agree(directory.path(), "cycles.txt");
    let allocating = Workload::own(V5_3, directory.path(), "allocating", &["30"]);
    run_recorder(Rights::Ours, &["--alloc"], &allocating);
    assert_shares_agree(directory.path(), "profile.pb.gz");
}

#[test]
fn the_viewer_has_our_categories() {
    let demo = lab::repository().join("testdata/recordings/demo");
    let viewer = Viewer::load(&demo, "perf.data --binary demo", "firefox");
    let theirs =
        viewer.ask("thread samples --thread t-0")["categoryBreakdown"]["categories"].take();
    let ours = Tool::at(&demo).report("perf.data --binary demo --by category");
    for row in ours.0["functions"].as_array().unwrap() {
        let name = row["name"].as_str().unwrap();
        let found = theirs.as_array().unwrap().iter().find(|category| category["name"] == name);
        let found = found.unwrap()["percentage"].as_f64().unwrap();
        assert!((found - ours.inclusive(name)).abs() < 0.01, "{name}: {found}");
    }
}

#[test]
fn a_recorded_run_shows_its_rounds_and_pauses() {
    let directory = scratch();
    run_recorder(Rights::Ours, &[], &Workload::own(V5_3, directory.path(), "phases", &[]));
    assert_rounds_and_pauses(directory.path());
}

#[test]
fn a_saved_recording_by_perf_shows_its_rounds_and_pauses() {
    let directory = scratch();
    perf::record(&Workload::own(V5_3, directory.path(), "phases", &[]), "perf.data", crate::DWARF);
    Tool::at(directory.path()).run("export --format pprof -o profile.pb.gz").text();
    assert_rounds_and_pauses(directory.path());
}

/// Checks the timeline of `profile.pb.gz`, a recording of `phases.ml`.
fn assert_rounds_and_pauses(directory: &Path) {
    let export = Tool::at(directory).run("export --format perf-script profile.pb.gz");
    assert!(!export.stderr.contains("no time"), "{}", export.stderr);
    let text = export.text();
    let time = |entry: &str| -> f64 {
        entry.split_whitespace().nth(2).unwrap().trim_end_matches(':').parse().unwrap()
    };
    let phase = |entry: &str| {
        let name = ["Phases.a", "Phases.b"].into_iter().find(|name| entry.contains(name))?;
        Some((name, time(entry)))
    };
    let samples: Vec<(&str, f64)> = text.split("\n\n").filter_map(phase).collect();
    let phases: Vec<_> = samples.chunk_by(|a, b| a.0 == b.0).collect();
    let names: Vec<&str> = phases.iter().map(|phase| phase[0].0).collect();
    assert_eq!(names, ["Phases.a", "Phases.b"].repeat(3));
    for round in phases.chunks(2) {
        let pause = round[1][0].1 - round[0].last().unwrap().1;
        assert!((0.3..1.0).contains(&pause), "{pause}");
    }
    // The viewer counts from the start of the run, which is a moment before the first sample.
    let (from, to) =
        (phases[0].last().unwrap().1 - time(&text), phases[1].last().unwrap().1 - time(&text));
    for format in FORMATS {
        let viewer = Viewer::load(directory, "profile.pb.gz", format);
        lab::run(&mut viewer.command(&format!("zoom push {},{to}", from + 0.25)));
        assert!(share(&viewer.functions(), "Phases.b", "totalPercentage") > 90.0, "{format}");
    }
}
