//! A call with a timeout ends within twice that, however many ignored signals come.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::TOOL;
use crate::control::{Owned, send, status_field, wait_until};
use crate::modes::for_each_setup;
use crate::noise::with_repeats;
use crate::support::{Tool, scratch};

const IN_TIME: &str = "timed out in time\n";
const TIMEOUT_MILLISECONDS: u64 = 400;

fn assert_each_ends_in_time(calls: &[&str], rest: &str) {
    for_each_setup(|setup| {
        setup.build("timeouts");
        for call in calls {
            setup.assert_unharmed(
                &format!("./timeouts {call} {rest}"),
                IN_TIME,
                TIMEOUT_MILLISECONDS,
            );
        }
    });
}

#[test]
fn a_socket_or_a_terminal_times_out_while_children_end() {
    assert_each_ends_in_time(&["read", "recv", "accept", "terminal"], "children nothing");
}

#[test]
fn a_wait_times_out_while_children_end() {
    let calls = ["sigtimedwait", "epoll_wait", "epoll_pwait2", "semtimedop"];
    assert_each_ends_in_time(&calls, "children nothing");
}

#[test]
fn a_call_times_out_under_signals_from_elsewhere() {
    assert_each_ends_in_time(&["recv", "poll"], "resizes nothing");
}

#[test]
fn a_call_times_out_beside_a_busy_thread_that_the_signals_are_meant_for() {
    assert_each_ends_in_time(&["recv children"], "beside-busy-thread");
}

#[test]
fn a_call_beside_a_busy_thread_rarely_fails_under_signals_from_elsewhere() {
    // A signal from outside still gives `EINTR` in about one run of a hundred on a busy machine, as
    // docs/record.md says. So this shows only that it is rare.
    with_repeats(|| assert_each_ends_in_time(&["recv resizes"], "beside-busy-thread"));
}

#[test]
fn a_call_times_out_though_the_recording_ends_among_its_signals() {
    for_each_setup(|setup| {
        let program = setup.build("timeouts");
        let duration = format!("0.{:03}", fastrand::u64(10..TIMEOUT_MILLISECONDS));
        let arguments = ["recv", "children", "nothing"];
        let printed = lab::run(&mut setup.recorder(&["-q", "-d", &duration], &program, &arguments));
        assert_eq!(str::from_utf8(&printed), Ok(IN_TIME), "{setup:?} {duration}");
    });
}

#[test]
fn what_a_thread_does_after_such_a_call_is_recorded() {
    for_each_setup(|setup| {
        let program = setup.build("timeouts");
        for (action, function) in [
            ("work", "afterwards"),
            ("fork", "in_child"),
            ("thread", "in_thread"),
            ("exec", "after_exec"),
        ] {
            let printed =
                lab::run(&mut setup.recorder(&[], &program, &["recv", "resizes", action]));
            assert_eq!(str::from_utf8(&printed), Ok(IN_TIME), "{setup:?} {action}");
            if setup.measures_time() {
                // It works for a tenth of a second. Its share would vary with the cost of starting up.
                let seconds = seconds_in(setup.directory, &format!("Timeouts.{function}"));
                assert!(seconds > 0.08, "{setup:?} {action}: {seconds}");
                continue;
            }
            let share = setup.folded().share_with(&format!("Timeouts.{function};"));
            // Starting up touches a good part of this small program's pages.
            let least = if setup.mode == ["--faults"] { 20.0 } else { 80.0 };
            assert!(share > least, "{setup:?} {action}: {share}");
        }
    });
}

/// Records one act of `awkward.c`, and gives what that and the recorder printed.
fn record_awkward(directory: &Path, act: &str) -> (String, String) {
    lab::build_c(directory, "awkward");
    let script = format!("ulimit -t 20; exec ./awkward {act}");
    let mut recorder = Command::new(TOOL);
    let output =
        recorder.current_dir(directory).args(["record", "sh", "-c", &script]).output().unwrap();
    assert!(output.status.success(), "{act}: {output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn seconds_in(directory: &Path, function: &str) -> f64 {
    Tool::at(directory).report("profile.pb.gz").function(function)["inclusive"].as_f64().unwrap()
        / 1e9
}

#[test]
fn a_read_that_the_programs_own_signal_cuts_short_is_not_restarted() {
    assert_eq!(record_awkward(scratch().path(), "timer").0, "read\n");
}

#[test]
fn waking_inside_a_call_is_not_taken_for_its_return() {
    assert_eq!(record_awkward(scratch().path(), "empty-events").0, "in time\n");
}

#[test]
fn attaching_again_does_not_cut_a_sleeping_write_short() {
    assert_eq!(record_awkward(scratch().path(), "write").0, "in time\nstill writing\n");
}

#[test]
fn a_terminal_without_a_timeout_costs_no_samples() {
    let directory = scratch();
    record_awkward(directory.path(), "terminal");
    assert!((0.24..0.36).contains(&seconds_in(directory.path(), "compute")));
}

#[test]
fn children_that_end_beside_a_long_timeout_cost_few_samples() {
    with_repeats(|| {
        let directory = scratch();
        record_awkward(directory.path(), "fork");
        assert!((0.35..0.6).contains(&seconds_in(directory.path(), "compute")));
    });
}

#[test]
fn a_thread_that_begins_untraced_is_sampled_and_the_gap_is_told() {
    let directory = scratch();
    let (_, said) = record_awkward(directory.path(), "thread");
    assert!(said.contains("ms of processor time was not sampled"), "{said}");
    assert!((0.24..0.40).contains(&seconds_in(directory.path(), "compute")));
}

#[test]
fn ctrl_z_pauses_the_recorder_while_its_command_is_untraced() {
    let directory = scratch();
    lab::build_c(directory.path(), "awkward");
    let mut command = Command::new(TOOL);
    command.args(["record", "-q", "sh", "-c", "echo $$ > pid; exec ./awkward wait"]);
    let recorder = Owned(command.current_dir(directory.path()).process_group(0).spawn().unwrap());
    let pid =
        || std::fs::read_to_string(directory.path().join("pid")).ok()?.trim().parse::<u32>().ok();
    wait_until(|| pid().is_some());
    wait_until(|| {
        send("WINCH", pid().unwrap());
        status_field(pid().unwrap(), "TracerPid:") == "0"
    });
    send("TSTP", format!("-{}", recorder.0.id()));
    wait_until(|| status_field(recorder.0.id(), "State:").starts_with('T'));
    assert!(status_field(pid().unwrap(), "State:").contains("stop"));
    send("KILL", pid().unwrap());
}
