//! A call with a timeout ends within twice that, however many ignored signals come.

use crate::modes::for_each_setup;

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
    assert_each_ends_in_time(&["recv children", "recv resizes"], "beside-busy-thread");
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
            let share = setup.folded().share_with(&format!("Timeouts.{function};"));
            // Starting up touches a good part of this small program's pages.
            let least = if setup.mode == ["--faults"] { 20.0 } else { 80.0 };
            assert!(share > least, "{setup:?} {action}: {share}");
        }
    });
}
