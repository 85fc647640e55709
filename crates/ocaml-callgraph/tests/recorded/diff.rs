//! `diff` on runs whose counts we choose.

use std::fs;

use tempfile::TempDir;

use crate::support::{Tool, scratch};

/// Folders `old` and `new`, with a file for each run.
fn sides(old: &[String], new: &[String]) -> TempDir {
    let directory = scratch();
    for (side, runs) in [("old", old), ("new", new)] {
        fs::create_dir(directory.path().join(side)).unwrap();
        for (index, run) in runs.iter().enumerate() {
            fs::write(directory.path().join(format!("{side}/{index}.folded")), run).unwrap();
        }
    }
    directory
}

fn run(parse: u32, check: u32) -> String {
    format!("prog;caml_program;Main.parse {parse}\nprog;caml_program;Main.check {check}\n")
}

#[test]
fn an_innocent_function_looks_faster_only_in_shares() {
    let directory = sides(&[run(5000, 5000)], &[run(5000, 15000)]);
    let absolute = Tool::at(directory.path()).diff("old new");
    assert_eq!(absolute.0["total"]["change_percent"], 100.0);
    assert_eq!(absolute.0["functions"][0]["name"], "Main.check");
    assert_eq!(absolute.function("Main.parse")["exclusive"]["verdict"], "noise");
    let shares = Tool::at(directory.path()).diff("old new --normalize");
    let parse = &shares.function("Main.parse")["exclusive"];
    assert_eq!(
        (&parse["before"], &parse["after"], &parse["verdict"]),
        (&50.0.into(), &25.0.into(), &"shrank".into())
    );
    assert!(
        Tool::at(directory.path())
            .run("diff old new")
            .text()
            .contains("cannot see a noisy machine")
    );
}

#[test]
fn the_gate_needs_both_significance_and_size() {
    let status = |old: &[u32], new: &[u32], limit: &str| {
        let [old, new] =
            [old, new].map(|side| side.iter().map(|&check| run(50_000, check)).collect::<Vec<_>>());
        Tool::at(sides(&old, &new).path()).run(&format!("diff old new --fail-above {limit}")).status
    };
    let steady = [50_000, 50_100, 49_900];
    assert_eq!(status(&steady, &[60_000, 60_100, 59_900, 60_000], "5"), 1);
    assert_eq!(status(&steady, &[60_000, 60_100, 59_900, 60_000], "15%"), 0);
    assert_eq!(status(&[30_000, 70_000, 50_000], &[40_000, 80_000, 60_000], "5"), 0);
    assert_eq!(status(&steady, &[20_000], "5"), 0);
}

#[test]
fn a_function_trips_the_gate_though_the_total_stands() {
    let directory = sides(&[run(5000, 5000)], &[run(3000, 7000)]);
    let outcome = Tool::at(directory.path()).run("diff old new --fail-above 5 --format markdown");
    assert_eq!(outcome.status, 1);
    assert!(String::from_utf8_lossy(&outcome.stdout).contains("Main.check (+20.0%)"));
}

#[test]
fn many_unchanged_functions_raise_few_alarms() {
    let mut state = 1_u64;
    let mut noisy_run = |_| -> String {
        let mut counts = [0; 300];
        for _ in 0..20_000 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            counts[(state >> 33) as usize % 300] += 1;
        }
        counts
            .iter()
            .enumerate()
            .map(|(index, count)| format!("prog;caml_program;Main.f{index}x {count}\n"))
            .collect()
    };
    let mut alarm = |_: &u32| {
        let [old, new] = [0, 1].map(&mut noisy_run);
        Tool::at(sides(&[old], &[new]).path()).run("diff old new --fail-above 0").status == 1
    };
    // Uncorrected, each comparison would have some seven.
    assert!((0..20).filter(&mut alarm).count() <= 2);
}

#[test]
fn the_picture_has_what_vanished_and_colours_only_what_changed() {
    let gone = run(5000, 5000) + "prog;caml_program;Main.<old>|x 900\n";
    let directory = sides(&[gone], &[run(5020, 8000) + "other;caml_program;Main.fresh 700\n"]);
    let markdown =
        Tool::at(directory.path()).run("diff old new -o diff.svg --format markdown").text();
    assert!(markdown.contains("| Main.&lt;old&gt;\\|x | 900 | 0 |"), "{markdown}");
    let svg = fs::read_to_string(directory.path().join("diff.svg")).unwrap();
    let boxes = crate::flamegraph::boxes(&svg);
    let fill = |title: &str| boxes.iter().find(|b| b.title.starts_with(title)).unwrap().fill;
    assert!(
        ["grew", "new", "vanished", "noise"]
            .iter()
            .all(|it| svg.contains(&format!("■</tspan>{it}")))
    );
    let [red, green, blue] = fill("Main.parse (5,000 → 5,020");
    assert!(red == green && green == blue, "grey");
    let [red, green, blue] = fill("Main.<old>|x (900 → 0");
    assert!(green.min(blue) > red + 80, "teal");
    let [red, green, blue] = fill("Main.fresh (0 → 700");
    assert!(red.min(blue) > green + 80, "pink");
    let [red, green, blue] = fill("Main.check (5,000 → 8,000");
    assert!(red > green.max(blue) + 80, "red");
}

#[test]
fn unlike_evidence_is_said_and_leaves_inclusive_costs_out_of_the_gate() {
    let directory = sides(
        &["prog;[unknown caller];Main.check 5000\n".into()],
        &["prog;caml_program;Main.check 5000\n".into()],
    );
    let outcome = Tool::at(directory.path()).run("diff old new --fail-above 5");
    assert!(
        outcome.status == 0 && outcome.stderr.contains("100.0% unknown, and the new"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn an_empty_side_and_unlike_events_are_errors() {
    let directory = sides(&[run(1, 1)], &[]);
    let tool = || Tool::at(directory.path());
    fs::write(directory.path().join("new/notes.txt"), "Recorded on Monday.\n").unwrap();
    tool()
        .run("diff old new --fail-above 5")
        .fails_with(&["skipped new/notes.txt", "the new side is empty"]);
    tool().run("diff old old --focus nothing").fails_with(&["the old side is empty", "--focus"]);
    tool().run("diff old absent").fails_with(&["absent", "no such file"]);
    let saved = lab::repository().join("testdata/saved/format-1.pb.gz");
    tool().arg(saved).run("diff old").fails_with(&["cannot be compared", "cpu-clock"]);
}

#[test]
fn the_causes_are_the_innermost_functions_that_explain_the_change() {
    let run = |shared: u32, spread: u32| {
        let small = (0..40)
            .map(|n| format!("prog;caml_program;Main.run;Main.spread;Main.small{n} {spread}\n"));
        let callers = ["a", "b"].map(|it| {
            format!("prog;caml_program;Main.run;Main.{it};Main.shared;Stdlib.List.map {shared}\n")
        });
        small.chain(callers).collect::<String>()
    };
    let causes = |new: String| -> Vec<(String, f64)> {
        let diff = Tool::at(sides(&[run(1000, 100)], &[new]).path()).diff("old new");
        let cause = |it: &serde_json::Value| {
            (it["name"].as_str().unwrap().into(), it["explained_percent"].as_f64().unwrap())
        };
        diff.0["causes"].as_array().unwrap().iter().map(cause).collect()
    };
    assert_eq!(causes(run(2000, 100)), [("Main.shared".into(), 100.0)]);
    assert_eq!(
        causes(run(2500, 150)),
        [("Main.shared".into(), 60.0), ("Main.spread".into(), 40.0)]
    );
    assert_eq!(causes(run(1000, 100)), []);
}

#[test]
fn the_limit_holds_for_new_functions_too_and_sort_orders_them() {
    let directory =
        sides(&["app;z;a 1000\napp;z;b 2000\n".into()], &["app;z;c 3000\napp;z;d 4000\n".into()]);
    for (flags, expected) in
        [("", ["d", "c"]), ("--sort inclusive", ["d", "z"]), ("--sort name", ["a", "b"])]
    {
        let diff = Tool::at(directory.path()).diff(&format!("old new -n 2 {flags}"));
        let names: Vec<&str> = diff.0["functions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap())
            .collect();
        assert_eq!(names, expected);
    }
}

#[test]
fn a_margin_wider_than_the_limit_is_inconclusive_until_there_are_enough_runs() {
    let gate = |runs: usize| {
        let directory = sides(&vec![run(500, 500); runs], &vec![run(500, 500); runs]);
        let outcome = Tool::at(directory.path()).run("diff old new --fail-above 5");
        let json = Tool::at(directory.path()).diff("old new --fail-above 5").0["gate"].take();
        assert_eq!(
            (outcome.status, json["inconclusive"].as_bool()),
            (0, Some(outcome.stderr.contains("inconclusive")))
        );
        json["runs_needed"].as_u64()
    };
    let needed = gate(1).unwrap() as usize;
    assert!(gate(needed).is_none() && gate(needed - 1).is_some(), "{needed}");
}

#[test]
fn margins_from_folded_periods_are_said_to_be_a_guess() {
    let says_so = |runs: &[String]| {
        Tool::at(sides(runs, runs).path()).run("diff old new").stderr.contains("are a guess")
    };
    let periods = || run(30_000_001, 4096);
    assert!(says_so(&[periods()]));
    assert!(!says_so(&[periods(), periods()]) && !says_so(&[run(5000, 5000)]));
}
