//! Where the system denies the recorder something, it does without, or says the true cause.

use lab::recorder::Rights;

use crate::modes::{Setup, for_each_setup};

fn said(recorder: &mut std::process::Command) -> String {
    let output = recorder.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && !said.contains("ulimit"), "{said}");
    said
}

#[test]
fn without_process_vm_readv_stacks_are_as_whole() {
    for_each_setup(|setup| {
        let setup = Setup { rights: Rights::NoCopy, ..setup };
        let output = setup.recorder(&[], &setup.build("steady"), &["300"]).output().unwrap();
        assert!(output.status.success());
        let folded = setup.folded();
        assert!(folded.share_with("[unknown") < 1.0, "{setup:?}");
        assert!(folded.share_with("caml_program;Steady") > 5.0, "{setup:?}");
        if setup.mode == ["--alloc"] {
            assert!((2.7e8..3.3e8).contains(&(folded.total() as f64)), "{}", folded.total());
        }
    });
}

#[test]
fn a_process_that_cannot_be_read_is_said_to_be_so() {
    for_each_setup(|setup| {
        let setup = Setup { rights: Rights::User, ..setup };
        let said = said(&mut setup.recorder(&[], &setup.build("sandbox"), &["undumpable"]));
        assert!(said.contains("the memory of sandbox cannot be read"), "{setup:?}: {said}");
    });
}

#[test]
fn a_missing_schedstat_is_named_and_the_memory_modes_do_without_it() {
    for_each_setup(|setup| {
        let (source, library) = (
            lab::repository().join("testdata/programs/no_schedstat.c"),
            setup.directory.join("hide.so"),
        );
        lab::run(lab::tool("gcc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source));
        let mut recorder =
            setup.recorder(&[], &setup.build("timeouts"), &["recv", "resizes", "work"]);
        let said = said(recorder.env("LD_PRELOAD", library));
        if setup.measures_time() {
            assert!(said.contains("no /proc/PID/schedstat") && said.contains("gVisor"), "{said}");
        } else {
            assert!(setup.folded().share_with("Timeouts.afterwards") > 20.0, "{setup:?}");
        }
    });
}
