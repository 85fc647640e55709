//! A recorded program runs as it would without us.

use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use lab::Compiler::{System, V5_3};
use lab::Workload;
use lab::recorder::{self, Rights};

use crate::control::{Owned, attach, send, status_field, wait_until};
use crate::modes::for_each_setup;
use crate::support::{Tool, scratch};
use crate::{TOOL, run_recorder};

const UNDISTURBED: &str = "0 interrupted, 0 short reads, 100 signals, 1 timeouts\n";
const SPIN: &str = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done";

/// A background job inherits `SIGINT` ignored, which no shell can then trap.
fn shell(directory: &Path, script: &str) -> Command {
    let mut command = Command::new("env");
    command.current_dir(directory).args([
        "--default-signal",
        TOOL,
        "record",
        "-q",
        "--",
        "sh",
        "-c",
        script,
    ]);
    command
}

fn samples(directory: &Path) -> u64 {
    Tool::at(directory).report("profile.pb.gz").0["samples"].as_u64().unwrap()
}

#[test]
fn no_call_is_interrupted_and_no_signal_lost() {
    let directory = scratch();
    let blocker = Workload::new(
        System,
        directory.path(),
        lab::build_c(directory.path(), "blocker"),
        &["1500"],
    );
    assert_eq!(lab::run(Command::new(&blocker.program).arg("100")), UNDISTURBED.as_bytes());
    for rights in Rights::WORKING {
        let printed = run_recorder(rights, &["-F", "5000"], &blocker);
        assert_eq!(str::from_utf8(&printed), Ok(UNDISTURBED), "{rights:?}");
    }
}

#[test]
fn a_childs_end_interrupts_no_wait_though_other_threads_are_sampled() {
    let directory = scratch();
    let parent = lab::build_c(directory.path(), "parent");
    assert_eq!(lab::run(Command::new(&parent).args(["1", "100"])), b"0 interrupted\n");
    let workload = Workload::new(System, directory.path(), parent, &["1", "500"]);
    for rights in Rights::WORKING {
        let printed = run_recorder(rights, &["-F", "2000"], &workload);
        assert_eq!(str::from_utf8(&printed), Ok("0 interrupted\n"), "{rights:?}");
    }
}

#[test]
fn a_burst_of_ignored_signals_interrupts_no_wait_though_other_threads_are_sampled() {
    let directory = scratch();
    let resized = lab::build_c(directory.path(), "resized");
    let undisturbed = "0 interrupted, 0 short reads\n";
    assert_eq!(lab::run(Command::new(&resized).arg("100")), undisturbed.as_bytes());
    let workload = Workload::new(System, directory.path(), resized, &["500"]);
    for rights in Rights::WORKING {
        let printed = run_recorder(rights, &["-F", "2000"], &workload);
        assert_eq!(str::from_utf8(&printed), Ok(undisturbed), "{rights:?}");
    }
}

#[test]
fn attaching_and_leaving_interrupt_nothing() {
    let directory = scratch();
    let blocker = lab::build_c(directory.path(), "blocker");
    for rights in Rights::WORKING {
        let program = rights
            .command(directory.path(), &blocker)
            .arg("4000")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until(|| status_field(program.id(), "Name:") == "blocker");
        for _ in 0..3 {
            assert!(
                attach(rights, directory.path(), program.id(), &["--duration", "0.1"])
                    .0
                    .wait()
                    .unwrap()
                    .success()
            );
        }
        assert_eq!(
            String::from_utf8(program.wait_with_output().unwrap().stdout).unwrap(),
            UNDISTURBED,
            "{rights:?}"
        );
    }
}

#[test]
fn a_sleeping_thread_is_not_woken() {
    let directory = scratch();
    let blocker = lab::build_c(directory.path(), "blocker");
    for rights in Rights::WORKING {
        let program =
            Owned(rights.command(directory.path(), &blocker).arg("9999999").spawn().unwrap());
        let pid = program.0.id();
        let sleepers = || -> Vec<u32> {
            let entries = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
            let tids =
                entries.map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap());
            tids.filter(|&tid| tid != pid && status_field(tid, "State:").starts_with('S')).collect()
        };
        wait_until(|| sleepers().len() == 4);
        let switches = || -> Vec<String> {
            sleepers()
                .into_iter()
                .map(|tid| status_field(tid, "voluntary_ctxt_switches:"))
                .collect()
        };
        sleep(Duration::from_millis(100));
        let before = switches();
        for flags in [&["-d", "0.3"][..], &["-d", "0.3", "--wall"]] {
            assert!(attach(rights, directory.path(), pid, flags).0.wait().unwrap().success());
        }
        lab::run(rights.command(directory.path(), TOOL.as_ref()).args([
            "dump",
            "-p",
            &pid.to_string(),
        ]));
        assert_eq!(switches(), before, "{rights:?}");
    }
}

#[test]
fn a_daemons_children_are_named_and_run_on() {
    for_each_setup(|setup| {
        let program = setup.build("daemon");
        let output = setup.recorder(&[], &program, &[]).output().unwrap();
        let pid = String::from_utf8(output.stdout).unwrap().trim().to_owned();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(status_field(pid.parse().unwrap(), "TracerPid:"), "0");
        send("KILL", &pid);
        assert!(output.status.success(), "{setup:?}");
        assert!(said.contains(&format!("on: {pid} (daemon). ")), "{setup:?}: {said}");
        assert!(said.contains(&format!("record --pid {pid}`")), "{setup:?}: {said}");
    });
    let directory = scratch();
    let mut waiting = Command::new(TOOL);
    waiting.current_dir(directory.path()).args([
        "record",
        "--no-inject",
        "sh",
        "-c",
        "sleep 0.1 & wait",
    ]);
    let output = waiting.output().unwrap();
    assert!(
        output.status.success() && !String::from_utf8(output.stderr).unwrap().contains("runs on")
    );
}

#[test]
fn input_output_and_status_are_the_programs() {
    let directory = scratch();
    let mut command = shell(directory.path(), &format!("{SPIN}; cat; echo two >&2; exit 7"));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"one\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(7), &b"one\n"[..], &b"two\n"[..])
    );
    assert_eq!(shell(directory.path(), "exit 3").status().unwrap().code(), Some(3));
    // glibc keeps signals 32 and 33 to itself, so only the first 28 are compared.
    let inherited =
        "grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -c 18-; ulimit -n; ls /proc/self/fd";
    let under = |recorder: &[&str]| {
        let mut ignoring = Command::new("env");
        ignoring.current_dir(directory.path()).arg("--ignore-signal=PIPE,HUP").args(recorder);
        String::from_utf8(lab::run(ignoring.args(["sh", "-c", inherited]))).unwrap()
    };
    assert_eq!(under(&[TOOL, "record", "-q", "--"]), under(&[]));
}

#[test]
fn a_crash_still_saves() {
    for (signal, number) in [("SEGV", 11), ("KILL", 9), ("TRAP", 5)] {
        let directory = scratch();
        let status = shell(directory.path(), &format!("ulimit -c 0; {SPIN}; kill -{signal} $$"))
            .status()
            .unwrap();
        assert_eq!(status.signal(), Some(number));
        assert!(samples(directory.path()) > 0);
    }
}

#[test]
fn ctrl_c_reaches_the_program_once_and_still_saves() {
    for to_group in [true, false] {
        let directory = scratch();
        let script = format!(
            "trap 'n=$((n+1))' INT; n=0; {SPIN}; : > ready; while [ $n = 0 ]; do :; done; sleep 0.5; exit $n"
        );
        let mut recorder =
            Owned(shell(directory.path(), &script).process_group(0).spawn().unwrap());
        wait_until(|| directory.path().join("ready").exists());
        send("INT", format!("{}{}", if to_group { "-" } else { "" }, recorder.0.id()));
        assert_eq!(recorder.0.wait().unwrap().code(), Some(1));
        assert!(samples(directory.path()) > 0);
    }
}

#[test]
fn each_of_several_signals_for_the_recorder_is_passed_on() {
    let directory = scratch();
    let script =
        "trap 'n=$((n+1)); : > $n' TERM USR1 ALRM; n=0; : > 0; while [ $n != 5 ]; do :; done";
    let mut recorder = Owned(shell(directory.path(), script).spawn().unwrap());
    for (count, signal) in ["TERM", "TERM", "TERM", "USR1", "ALRM"].into_iter().enumerate() {
        wait_until(|| directory.path().join(count.to_string()).exists());
        send(signal, recorder.0.id());
    }
    wait_until(|| directory.path().join("5").exists());
    assert!(recorder.0.wait().unwrap().success());
}

#[test]
fn ctrl_z_pauses_both_until_they_are_continued() {
    let directory = scratch();
    let script = format!("echo $$ > pid; while [ ! -e done ]; do :; done; {SPIN}");
    let mut recorder = Owned(shell(directory.path(), &script).process_group(0).spawn().unwrap());
    let pid =
        || std::fs::read_to_string(directory.path().join("pid")).ok()?.trim().parse::<u32>().ok();
    wait_until(|| pid().is_some());
    send("TSTP", format!("-{}", recorder.0.id()));
    wait_until(|| status_field(recorder.0.id(), "State:").starts_with('T'));
    assert!(status_field(pid().unwrap(), "State:").contains("stop"));
    std::fs::write(directory.path().join("done"), "").unwrap();
    send("CONT", format!("-{}", recorder.0.id()));
    assert!(recorder.0.wait().unwrap().success());
}

#[test]
fn the_command_runs_on_when_the_time_is_up() {
    let directory = scratch();
    let script = "while [ ! -e profile.pb.gz ]; do :; done; exit 5";
    let workload = Workload::new(System, directory.path(), "sh".into(), &["-c", script]);
    let mut recorder =
        recorder::command(TOOL.as_ref(), Rights::Ours, &["-q", "--duration", "0.3"], &workload);
    assert_eq!(recorder.status().unwrap().code(), Some(5));
}

#[test]
fn an_attached_process_outlives_the_recorder() {
    let directory = scratch();
    let scheduler = V5_3.build(directory.path(), "scheduler", &[]);
    let mut program = Owned(Command::new(scheduler).arg("1000000").spawn().unwrap());
    let pid = program.0.id();
    for round in 0..=20 {
        let mut recorder = attach(Rights::Ours, directory.path(), pid, &[]);
        wait_until(|| status_field(pid, "TracerPid:") != "0");
        sleep(Duration::from_millis(if round == 20 { 300 } else { 20 + round }));
        // The tracer's own process can be killed too. Stopped first, it surely leaves a signal on its way.
        if round % 2 == 1 {
            let tracer = status_field(status_field(pid, "TracerPid:").parse().unwrap(), "Tgid:");
            send("STOP", &tracer);
            send("KILL", &tracer);
        }
        send(if round == 20 { "INT" } else { "KILL" }, recorder.0.id());
        assert_eq!(recorder.0.wait().unwrap().success(), round == 20);
        wait_until(|| status_field(pid, "TracerPid:") == "0");
        wait_until(|| status_field(pid, "State:").starts_with('R'));
        assert_eq!(directory.path().join("profile.pb.gz").exists(), round == 20);
        assert!(program.0.try_wait().unwrap().is_none());
    }
    assert!(
        Tool::at(directory.path()).report("profile.pb.gz").inclusive("Scheduler.schedule") > 50.0
    );
}
