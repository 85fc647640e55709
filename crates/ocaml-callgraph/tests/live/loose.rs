//! Threads that sample themselves, untraced, are followed as well and harmed as little as others.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use lab::Compiler::{self, V4_14, V5_3};
use lab::Workload;
use lab::recorder::{self, Rights};

use crate::control::{Owned, attach, send, status_field, wait_until};
use crate::support::{Tool, scratch};
use crate::{TOOL, run_recorder};

const PROFILE: &str = "profile.pb.gz";
const SETUPS: [(Compiler, Rights); 2] = [(V4_14, Rights::Ours), (V5_3, Rights::User)];
const SIGURG: u64 = 1 << 22;

fn restless(compiler: Compiler, directory: &Path, arguments: &[&str]) -> Workload {
    if !directory.join("restless").exists() {
        compiler.build(directory, "restless", Compiler::THREADS);
    }
    Workload::new(compiler, directory, directory.join("restless"), arguments)
}

/// By the profile, in functions that took 0.1 by their own clock.
#[track_caller]
fn assert_worked_a_tenth(directory: &Path, functions: &[&str]) {
    let report = Tool::at(directory).report(PROFILE);
    for function in functions {
        let share = report.inclusive(&format!("Restless.{function}")) / 100.0;
        let seconds = share * report.0["total"].as_f64().unwrap() / 1e9;
        assert!((0.06..0.15).contains(&seconds), "{function}: {seconds}");
    }
    assert!(Tool::at(directory).folded(PROFILE).share_with("[unknown") < 1.0);
}

/// In a group of its own, with `SIGINT` not ignored, once it says that it is ready.
fn start(directory: &Path, act: &str) -> (Owned, u32) {
    let program = restless(V5_3, directory, &[]).program;
    let script = format!("echo $$ > pid; exec {} {act}", program.display());
    let mut command = Command::new("env");
    command.args(["--default-signal", TOOL, "record", "-q", "--", "sh", "-c", &script]);
    let _ = std::fs::remove_file(directory.join("ready"));
    let recorder = Owned(command.current_dir(directory).process_group(0).spawn().unwrap());
    wait_until(|| directory.join("ready").exists());
    (recorder, std::fs::read_to_string(directory.join("pid")).unwrap().trim().parse().unwrap())
}

fn mappings(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap()
}

fn catches_our_signal(pid: u32) -> bool {
    u64::from_str_radix(&status_field(pid, "SigCgt:"), 16).unwrap() & SIGURG != 0
}

#[test]
fn its_waits_its_handler_its_mask_and_its_filter_are_undisturbed() {
    for (compiler, rights) in SETUPS {
        let directory = scratch();
        for (act, expected) in [
            ("waits", "0 interrupted, mostly untraced\n"),
            ("handler", "1 handled\n"),
            ("blocked", "timed out\n"),
            ("confined", "alive\n"),
            ("confined-later", "alive\n"),
            ("confined-as-nobody", "alive\n"),
        ] {
            let workload = restless(compiler, directory.path(), &[act]);
            let printed = run_recorder(rights, &["-F", "2000"], &workload);
            assert_eq!(str::from_utf8(&printed), Ok(expected), "{compiler:?}");
        }
    }
}

#[test]
fn beside_another_thread_it_stays_untraced_until_it_uses_epoll() {
    for (compiler, rights) in SETUPS {
        let directory = scratch();
        for (act, expected) in [("threaded", "mostly untraced\n"), ("polling", "mostly traced\n")] {
            let printed = run_recorder(rights, &[], &restless(compiler, directory.path(), &[act]));
            assert_eq!(str::from_utf8(&printed), Ok(expected), "{compiler:?}");
        }
    }
}

#[test]
fn its_threads_children_and_successor_are_followed() {
    for (compiler, rights) in SETUPS {
        let directory = scratch();
        run_recorder(rights, &["-F", "2000"], &restless(compiler, directory.path(), &["family"]));
        let functions = ["in_child", "in_orphan", "in_command", "in_thread", "after_exec"];
        assert_worked_a_tenth(directory.path(), &functions);
    }
}

#[test]
fn an_exec_that_waits_for_the_recorder_is_not_waited_for() {
    let directory = scratch();
    run_recorder(
        Rights::User,
        &["-F", "10000"],
        &restless(V5_3, directory.path(), &["execs", "60"]),
    );
    let report = Tool::at(directory.path()).report(PROFILE);
    assert!(report.inclusive("Restless.await_freedom") > 40.0);
}

#[test]
fn a_stack_that_outgrows_its_box_is_whole() {
    for (compiler, rights) in SETUPS {
        let directory = scratch();
        run_recorder(rights, &["-F", "2000"], &restless(compiler, directory.path(), &["deep"]));
        let folded = Tool::at(directory.path()).folded(PROFILE);
        let whole = folded.share(|stack| stack.matches("Restless.dive").count() == 300_000);
        assert!(whole > 20.0 && folded.share_with("[unknown") < 1.0, "{compiler:?}: {whole}");
    }
}

#[test]
fn it_recovers_from_overflowing_its_stack() {
    for (compiler, rights) in SETUPS {
        let directory = scratch();
        let workload = restless(compiler, directory.path(), &["overflow"]);
        let mut command = recorder::command(TOOL.as_ref(), rights, &["-F", "5000"], &workload);
        assert_eq!(lab::run(command.env("OCAMLRUNPARAM", "l=1M")), b"20 overflows\n");
    }
}

#[test]
fn its_last_samples_outlast_a_crash() {
    let directory = scratch();
    let workload = restless(V5_3, directory.path(), &["crash"]);
    let status = recorder::command(TOOL.as_ref(), Rights::Ours, &["-q"], &workload).status();
    assert_eq!(status.unwrap().signal(), Some(9));
    assert_worked_a_tenth(directory.path(), &["at_last"]);
}

#[test]
fn an_interrupt_reaches_it_once() {
    let directory = scratch();
    for group in ["-", ""] {
        let (mut recorder, _) = start(directory.path(), "interrupt");
        send("INT", format!("{group}{}", recorder.0.id()));
        assert_eq!(recorder.0.wait().unwrap().code(), Some(1), "{group:?}");
    }
}

#[test]
fn ctrl_z_pauses_it_and_the_recorder() {
    let directory = scratch();
    let (mut recorder, pid) = start(directory.path(), "ready");
    send("TSTP", format!("-{}", recorder.0.id()));
    wait_until(|| status_field(recorder.0.id(), "State:").starts_with('T'));
    assert!(status_field(pid, "State:").contains("stop"));
    sleep(Duration::from_millis(200));
    send("CONT", format!("-{}", recorder.0.id()));
    sleep(Duration::from_millis(200));
    std::fs::write(directory.path().join("done"), "").unwrap();
    wait_until(|| recorder.0.try_wait().unwrap().is_some());
    assert!(recorder.0.wait().unwrap().success());
}

#[test]
fn recorders_come_and_go_and_the_last_ends_with_it() {
    let directory = scratch();
    let workload = restless(V5_3, directory.path(), &[]);
    let mut command = Rights::User.command(directory.path(), &workload.program);
    let mut program = Owned(command.arg("attached").spawn().unwrap());
    let pid = program.0.id();
    wait_until(|| directory.path().join("ready").exists());
    let mut recorder = attach(Rights::User, directory.path(), pid, &["-d", "0.3", "--no-inject"]);
    assert!(recorder.0.wait().unwrap().success() && !mappings(pid).contains("/SYSV"));
    // These are killed before, while and after they bring in the handler.
    for round in 0..60 {
        let mut recorder = attach(Rights::User, directory.path(), pid, &[]);
        sleep(Duration::from_micros(5000 + 500 * round));
        recorder.0.kill().unwrap();
        assert!(recorder.0.wait().is_ok() && program.0.try_wait().unwrap().is_none());
    }
    let mut recorder = attach(Rights::User, directory.path(), pid, &["--duration", "0.3"]);
    assert!(recorder.0.wait().unwrap().success());
    assert!(Tool::at(directory.path()).report(PROFILE).inclusive("Restless.await_file") > 99.0);
    let segments = mappings(pid).matches("/SYSV").count();
    assert!(!catches_our_signal(pid) && segments > 0);

    let mut recorder = attach(Rights::User, directory.path(), pid, &[]);
    wait_until(|| catches_our_signal(pid) && status_field(pid, "TracerPid:") == "0");
    assert_eq!(mappings(pid).matches("/SYSV").count(), segments);
    std::fs::write(directory.path().join("done"), "").unwrap();
    assert!(recorder.0.wait().unwrap().success() && program.0.wait().unwrap().success());
}
