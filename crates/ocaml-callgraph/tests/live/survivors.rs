//! `record --live`, against what a program is known to keep and what the runtime counts.

use std::path::Path;
use std::process::{Command, Stdio};

use lab::Compiler::{self, *};
use lab::Workload;
use lab::recorder::{Rights, printed_truth};

use crate::control::{Owned, attach, wait_until};
use crate::run_recorder;
use crate::support::{Report, Tool, scratch};

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap()
}

fn build_with_domains(directory: &Path) {
    let source = std::fs::read_to_string(lab::repository().join("testdata/programs/survivors.ml"));
    let parallel = "let other = Domain.spawn g in f (); Domain.join other";
    let source = source.unwrap().replace("f (); g ()", parallel);
    std::fs::write(directory.join("survivors.ml"), source).unwrap();
    lab::run(V5_3.ocamlopt(directory).args(["-g", "survivors.ml", "-o", "survivors"]));
}

/// The greatest error of a share, in the report's own standard errors.
fn record_and_check(compiler: Compiler, directory: &Path) -> f64 {
    let workload = Workload::own(compiler, directory, "survivors", &["200", "compact"]);
    let truth = printed_truth(&run_recorder(Rights::User, &["--live"], &workload));
    let ((_, live), kept) = truth.split_last().unwrap();
    let report = Tool::at(directory).report("--only-own");
    assert!((number(&report.0["total"]) / live - 1.0).abs() < 0.15, "{compiler:?}: {}", report.0);
    assert_eq!(report.0["runs"][0]["following"]["lost_samples"], 0);
    let share = |name: &str, field: &str| {
        let row = report.function(&format!("Survivors.{name}"));
        number(&row[field]) / number(&row["allocated"])
    };
    for name in ["die_young", "die_old", "die_large"] {
        assert!(report.inclusive(&format!("Survivors.{name}")) < 1.0, "{compiler:?} {name}");
    }
    assert!(share("die_young", "died_young") > 0.98 && share("die_old", "promoted") > 0.98);
    assert!(share("keep_small", "promoted") > 0.98 && share("keep_large", "promoted") < 0.05);
    assert_eq!(report.function("Survivors.keep_small")["lifetime"], "alive");
    let error = |(name, bytes): &(String, f64)| {
        let row = report.function(name);
        let difference = number(&row["exclusive_percent"]) - 100.0 * bytes / live;
        difference.abs() / number(&row["standard_error_percent"])
    };
    kept.iter().map(error).fold(0.0, f64::max)
}

#[test]
fn live_shares_are_those_of_the_known_survivors() {
    for (compiler, has_domains) in [(V4_14, false), (V5_3, false), (V5_3, true), (V5_4Fp, false)] {
        let directory = scratch();
        if has_domains {
            build_with_domains(directory.path());
        }
        // A true sampler passes three standard errors in up to one run of a hundred.
        let is_right = (0..2).any(|_| record_and_check(compiler, directory.path()) < 3.0);
        assert!(is_right, "{compiler:?}, with domains: {has_domains}");
    }
}

#[test]
fn a_collection_that_another_domain_begins_during_a_sample_promotes_nothing_more() {
    for compiler in [V5_3, V5_4Fp] {
        let directory = scratch();
        let workload = Workload::own(compiler, directory.path(), "temporaries", &[]);
        let truth = printed_truth(&run_recorder(Rights::User, &["--live"], &workload))[0].1;
        let report = Tool::at(directory.path()).report("--event allocation --only-own");
        let row = report.function("Temporaries.make");
        let promoted = 100.0 * number(&row["promoted"]) / number(&row["allocated"]);
        assert!((promoted - truth).abs() < 3.0, "{compiler:?}: {promoted} for {truth}");
    }
}

#[test]
fn several_processes_are_said_to_be_added_up() {
    let directory = scratch();
    V5_3.build(directory.path(), "survivors", &[]);
    let arguments = ["-c", "./survivors 5 end; ./survivors 5 end; true"];
    let workload = Workload::new(V5_3, directory.path(), "sh".into(), &arguments);
    run_recorder(Rights::User, &["--live"], &workload);
    let text = Tool::at(directory.path()).run("report").text();
    assert!(text.contains("adds up 2 processes") && text.contains("largest process"), "{text}");
}

/// It holds a list of 48 MB for a while, and then one of 12 MB to the end.
const PHASES: &str = r#"
let[@inline never] early () = List.init 2_000_000 (fun i -> i)
let[@inline never] late () = List.init 500_000 (fun i -> i)
let () =
  let list = early () in
  Gc.full_major ();
  ignore (Sys.opaque_identity list);
  Gc.full_major ();
  Unix.sleepf 1.0
let kept = late ()
"#;

#[test]
fn the_peak_and_a_span_show_what_was_alive_then() {
    for compiler in [V4_14, V5_3] {
        let scratch = scratch();
        let directory = scratch.path();
        std::fs::write(directory.join("phases.ml"), PHASES).unwrap();
        let build = ["-g", "phases.ml", "-o", "phases"];
        lab::run(compiler.ocamlopt(directory).args(Compiler::UNIX).args(build));
        run_recorder(Rights::User, &["--live"], &Workload::own(compiler, directory, "phases", &[]));
        let tool = || Tool::at(directory);
        for (event, megabytes) in [("live", 12.0), ("live-peak", 48.0)] {
            let total = number(&tool().report(&format!("--event {event}")).0["total"]);
            assert!((total / 1e6 / megabytes - 1.0).abs() < 0.3, "{compiler:?} {event}: {total}");
        }
        let Report(early) = tool().report("--event allocation --time +0,+0.9");
        let live = early["measures"].as_array().unwrap().iter().find(|it| it["event"] == "live");
        assert!(number(&live.unwrap()["total"]) < 1e5, "{early}");
        assert!(tool().run("report").text().contains("Live bytes of the whole process"));
        let annotated = tool().run("annotate --only-own --function Phases").text();
        assert!(annotated.contains("promoted"), "{annotated}");
    }
}

#[test]
fn blocks_that_are_older_than_the_recording_are_said_to_be_missing() {
    for compiler in [V4_14, V5_3] {
        let scratch = scratch();
        let (directory, printed) = (scratch.path(), scratch.path().join("printed"));
        let mut program = Command::new(compiler.build(directory, "survivors", &[]));
        program
            .args(["20", "forever"])
            .stdout(Stdio::from(std::fs::File::create(&printed).unwrap()));
        let mut program = Owned(program.spawn().unwrap());
        wait_until(|| printed.metadata().unwrap().len() > 0);
        let mut recorder =
            attach(Rights::Ours, directory, program.0.id(), &["--live", "-d", "0.5"]);
        assert!(recorder.0.wait().unwrap().success() && program.0.try_wait().unwrap().is_none());
        let report = Tool::at(directory).report("--event allocation");
        assert!(report.inclusive("Survivors.die_young") > 99.0);
        assert_eq!(report.function("Survivors.die_young")["alive"], 0);
        assert!(Tool::at(directory).run("report").text().contains("older than the recording"));
    }
}
