//! Programs that a recorder could easily harm run as they would alone, even if it is killed.

use std::process::Stdio;
use std::time::Duration;

use lab::recorder::Rights;

use crate::control::{Owned, attach, status_field, wait_until};
use crate::modes::{Setup, for_each_setup};
use crate::support::scratch;

#[test]
fn a_program_with_two_timers_survives() {
    for_each_setup(|setup| {
        setup.build("two_timers");
        setup.assert_unharmed("./two_timers 300000", "", 300);
        if setup.mode.is_empty() {
            let often = Setup { mode: &["-F", "4999"], ..setup };
            often.assert_unharmed("./two_timers 300000", "", 300);
        }
    });
}

#[test]
fn a_program_with_a_seccomp_filter_survives() {
    for_each_setup(|setup| {
        setup.build("sandbox");
        setup.assert_unharmed("./sandbox no-new-privs", "", 200);
        Setup { rights: Rights::User, ..setup }.assert_unharmed("./sandbox filter", "", 200);
    });
}

#[test]
fn no_byte_of_a_stream_is_repeated_or_lost() {
    for_each_setup(|setup| {
        setup.build("stream");
        for command in ["./stream pipe", "./stream socket"] {
            setup.assert_unharmed(command, "intact\n", 150);
        }
    });
}

#[test]
fn no_signal_is_lost_with_a_recorder_that_was_passing_it_on() {
    let directory = scratch();
    let counter = lab::build_c(directory.path(), "counter");
    let mut command = Rights::Ours.command(directory.path(), &counter);
    let mut program = Owned(command.stdout(Stdio::piped()).spawn().unwrap());
    let pid = program.0.id();
    for _ in 0..40 {
        let recorder = attach(Rights::Ours, directory.path(), pid, &[]);
        wait_until(|| status_field(pid, "TracerPid:") != "0");
        std::thread::sleep(Duration::from_micros(fastrand::u64(20_000..40_000)));
        drop(recorder);
        wait_until(|| status_field(pid, "TracerPid:") == "0");
    }
    std::fs::write(directory.path().join("done"), "").unwrap();
    assert_eq!(std::io::read_to_string(program.0.stdout.take().unwrap()).unwrap(), "0 lost\n");
}
