//! Wall-clock profiles, by `record` and by perf, and what domains do.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use lab::Compiler::{self, *};
use lab::recorder::{Rights, printed_truth};
use lab::{Workload, perf};

use crate::control::{Owned, attach};
use crate::noise::with_repeats;
use crate::run_recorder;
use crate::support::{Tool, scratch};

const BY_PERF: &str =
    "-e cpu-clock -e context-switches/period=1/ --switch-events -F 999 -m 8M --call-graph dwarf";

fn waiting(compiler: Compiler, directory: &Path) -> Workload {
    let program = compiler.build(directory, "waiting", Compiler::THREADS);
    Workload::new(compiler, directory, program, &["15"])
}

#[track_caller]
fn assert_agrees_with_its_clock(directory: &Path, input: &str, printed: &[u8], case: &str) {
    let folded = Tool::at(directory).folded(&format!("{input} --comm waiting"));
    let share = |parts: &[&str]| folded.share(|it| parts.iter().all(|part| it.contains(part)));
    let (truth, main) = (printed_truth(printed), share(&["caml_program"]));
    assert_eq!(truth.len(), 5);
    for (name, expected) in truth {
        let found = 100.0 * share(&[&name]) / main;
        assert!((found - expected).abs() < 3.0, "{case} {name}: {found} for {expected}");
    }
    let kinds =
        [("sleeping", "sleep"), ("reading", "I/O"), ("locking", "lock"), ("spawning", "child")];
    for (name, kind) in kinds {
        let of_kind = share(&[name, &format!(";[waiting: {kind}]")]);
        assert!(of_kind > 0.5 * share(&[name]), "{case} {name}: {of_kind}");
    }
    assert_eq!(share(&["caml_thread_tick", "[waiting"]), 0.0);
    assert!(folded.stderr.contains("tick and backup threads were idle"), "{}", folded.stderr);
    let idle = Tool::at(directory).folded(&format!("{input} --event runtime-idle"));
    // A wait that is too short to read has no stack.
    assert!(idle.share_with("caml_thread_tick") > 99.0 && idle.share_with("Waiting") == 0.0);
}

#[test]
fn each_functions_wall_share_is_that_of_its_own_clock() {
    for (compiler, rights) in
        [(V4_14, &Rights::WORKING[..2]), (V5_3, &Rights::WORKING[..]), (V5_3Fp, &[Rights::User])]
    {
        let directory = scratch();
        let workload = waiting(compiler, directory.path());
        for &rights in rights {
            let printed = run_recorder(rights, &["--wall"], &workload);
            let case = format!("{compiler:?} {rights:?}");
            assert_agrees_with_its_clock(directory.path(), "profile.pb.gz", &printed, &case);
            let report = Tool::at(directory.path()).report("--comm waiting");
            let [whole, total] = [&report.0["evidence"]["whole_observed"], &report.0["total"]];
            assert!(whole.as_f64().unwrap() > 0.98 * total.as_f64().unwrap(), "{case}");
            let busy = Tool::at(directory.path()).folded("--event cpu-clock --comm waiting");
            assert!(busy.share_with("Waiting.computing") > 70.0, "{case}");
            assert!(busy.stderr.contains("`--event wall` shows"), "{}", busy.stderr);
            std::fs::remove_file(directory.path().join("profile.pb.gz")).unwrap();
        }
    }
}

#[test]
fn a_thread_gets_its_elapsed_time_though_most_of_its_deep_stacks_are_skipped() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        let workload = Workload::own(compiler, directory.path(), "deep", &["100000", "16"]);
        run_recorder(Rights::Ours, &["--wall", "-F", "2000"], &workload);
        let report = Tool::at(directory.path()).report("");
        let [total, elapsed] = [&report.0["total"], &report.0["runs"][0]["elapsed_nanoseconds"]];
        let ratio = total.as_f64().unwrap() / elapsed.as_f64().unwrap();
        assert!((0.8..1.2).contains(&ratio), "{compiler:?}: {ratio}");
        let in_io =
            Tool::at(directory.path()).folded("--fold-recursion").share_with("[waiting: I/O]");
        assert!(in_io < 2.0, "{compiler:?}: {in_io}");
    }
}

#[test]
fn perfs_context_switches_give_the_same_measure() {
    with_repeats(|| {
        for compiler in [V4_14, V5_3] {
            let directory = scratch();
            let flags: Vec<&str> = BY_PERF.split(' ').collect();
            let recording = perf::record(&waiting(compiler, directory.path()), "perf.data", &flags);
            let printed = std::fs::read(recording.with_extension("out")).unwrap();
            assert_agrees_with_its_clock(directory.path(), "perf.data", &printed, compiler.name());
        }
    });
}

#[test]
fn a_text_of_a_part_of_the_run_has_only_that_parts_wall_time() {
    let directory = scratch();
    let flags: Vec<&str> = BY_PERF.split(' ').collect();
    let recording = perf::record(&waiting(V4_14, directory.path()), "perf.data", &flags);
    let total = |tool: Tool| tool.report("--focus caml_program").0["total"].as_f64().unwrap();
    let text = perf::script(&recording, &["--time", "30%-60%", "--no-inline"]);
    let tool = || Tool::at(directory.path());
    let part = total(tool().piping(text.clone())) / total(tool());
    assert!((0.15..0.45).contains(&part), "{part}");
    assert!(tool().piping(text).folded("--comm waiting").share_with("[unknown]") < 2.0);
}

/// Starts `idle.ml`, and returns once its threads all wait.
fn idle_program(directory: &Path, threads: &str) -> Owned {
    let program = V5_3.build(directory, "idle", Compiler::THREADS);
    let mut idle =
        Owned(Command::new(program).arg(threads).stdout(Stdio::piped()).spawn().unwrap());
    BufReader::new(idle.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    idle
}

#[test]
fn each_of_many_idle_threads_gets_the_elapsed_time_and_none_is_told_to_raise_the_rate() {
    let directory = scratch();
    let idle = idle_program(directory.path(), "200");
    let mut recorder = attach(Rights::Ours, directory.path(), idle.0.id(), &["--wall", "-d", "1"]);
    assert!(recorder.0.wait().unwrap().success());
    let report = Tool::at(directory.path()).report("");
    let elapsed = report.0["runs"][0]["elapsed_nanoseconds"].as_f64().unwrap();
    let resting = report.function("Idle.rest")["waiting"].as_f64().unwrap();
    assert!((resting / elapsed / 201.0 - 1.0).abs() < 0.03, "{resting} in {elapsed}");
    let half = Tool::at(directory.path()).report("--time +0.25,+0.75").0["total"].as_f64().unwrap();
    assert!((half / 201e9 - 0.5).abs() < 0.1, "{half}");
    let said = Tool::at(directory.path()).run(&format!("record -F 1 -d 0.2 --pid {}", idle.0.id()));
    said.fails_with(&["idle", "--wall"]);
    assert!(!said.stderr.contains("-F"));
}

#[test]
fn perfs_domains_are_numbered_though_they_never_leave_ocaml_code() {
    let directory = scratch();
    let workload = Workload::own(V5_3, directory.path(), "in_turn", &[]);
    // At this rate a domain's start, in C, seldom gets a sample.
    let flags = ["-e", "cpu-clock:u", "-F", "200", "--call-graph", "dwarf"];
    let recording = perf::record(&workload, "perf.data", &flags);
    let printed = std::fs::read_to_string(recording.with_extension("out")).unwrap();
    assert_eq!(printed.lines().count(), 3);
    for (function, domain) in printed.lines().filter_map(|line| line.split_once(' ')) {
        let report = Tool::at(directory.path()).report(&format!("--focus {function} --by domain"));
        assert_eq!(report.0["functions"][0]["name"], format!("domain {domain}"));
    }
}

#[test]
fn a_domain_that_faults_while_it_is_set_up_has_its_own_number() {
    let directory = scratch();
    let workload = Workload::own(V5_3, directory.path(), "in_turn", &[]);
    let printed = String::from_utf8(run_recorder(Rights::User, &["--faults"], &workload)).unwrap();
    let report = Tool::at(directory.path()).report("--by domain");
    for (_, domain) in printed.lines().filter_map(|line| line.split_once(' ')) {
        assert!(report.inclusive(&format!("domain {domain}")) > 0.0, "{}", report.0);
    }
}

#[test]
fn domains_that_spin_or_block_for_each_other_are_waiting() {
    let directory = scratch();
    let program = V5_3.build(directory.path(), "contention", Compiler::UNIX);
    let workload = |what| Workload::new(V5_3, directory.path(), program.clone(), &[what]);
    let share = |input: &str, domain: &str, part: &str| {
        let report = Tool::at(directory.path()).report(&format!("{input} --by domain"));
        let row = report.function(domain);
        row[part].as_f64().unwrap() / row["exclusive"].as_f64().unwrap()
    };
    // The program prints the ids that `Domain.self` gives to the one that computes, and the other.
    assert_eq!(run_recorder(Rights::User, &["--wall"], &workload("lock")), b"2 3\n");
    assert!(share("profile.pb.gz", "domain 0", "waiting") > 0.9);
    assert!(share("profile.pb.gz", "domain 2", "running") > 0.5);
    assert!(share("profile.pb.gz", "domain 3", "waiting") > 0.9);
    let folded = Tool::at(directory.path()).folded("profile.pb.gz");
    assert!(folded.share(|it| it.contains("Domain.join") && it.ends_with("other domains]")) > 25.0);
    assert!(folded.share(|it| it.contains("Contention.blocked") && it.ends_with("lock]")) > 25.0);
    let idle = Tool::at(directory.path()).run("report --by thread --event runtime-idle").text();
    assert!(idle.contains("(domain 2 backup)"), "{idle}");

    // The collections have next to nothing to do, and each waits for a domain that is in C.
    run_recorder(Rights::User, &[], &workload("collect"));
    perf::record(&workload("collect"), "perf.data", crate::DWARF);
    assert!(share("profile.pb.gz", "domain 3", "collecting") < 0.3);
    for input in ["profile.pb.gz", "perf.data"] {
        let folded = Tool::at(directory.path()).folded(&format!("{input} --focus caml_gc_minor"));
        let report = Tool::at(directory.path())
            .report(&format!("{input} --focus caml_gc_minor --by domain"));
        let row = &report.0["functions"][0];
        assert!(row["name"].as_str().unwrap().starts_with("domain "), "{row}");
        let waiting = 100.0 * row["waiting"].as_f64().unwrap() / folded.total() as f64;
        assert!(waiting > 50.0, "{input}: {waiting}");
    }
}
