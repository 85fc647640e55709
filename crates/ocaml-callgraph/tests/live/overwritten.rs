//! A binary that is overwritten in place during a recording keeps its own names.

use crate::modes::for_each_setup;

#[test]
fn a_program_keeps_its_names_when_it_is_overwritten_or_truncated() {
    for_each_setup(|setup| {
        setup.build("steady");
        setup.build("allocating");
        for afterwards in ["cp allocating p", ": > p"] {
            lab::run(&mut setup.shell(&[], &format!("cp steady p; ./p 100; {afterwards}")));
            let folded = setup.folded();
            assert!(folded.share_with("caml_program;Steady") > 5.0, "{setup:?} {afterwards}");
            assert_eq!(folded.share_with("Allocating"), 0.0, "{setup:?} {afterwards}");
        }
    });
}

#[test]
fn the_program_that_overwrote_it_has_its_own_names() {
    for_each_setup(|setup| {
        setup.build("steady");
        setup.build("allocating");
        // Each runs under a name of its own, which tells their samples apart.
        let script = "cp steady p; ln -sf p first; ln -sf p second; ./first 100; cp allocating p; ./second 10";
        lab::run(&mut setup.shell(&[], script));
        let folded = setup.folded();
        let has = |command: &str, unit: &str| {
            let mut stacks = folded.commands.iter().zip(&folded.stacks);
            stacks.any(|(ran, (frames, _))| {
                ran == command && frames.iter().any(|f| f.starts_with(unit))
            })
        };
        let found =
            ["first", "second"].map(|command| [has(command, "Steady"), has(command, "Allocating")]);
        assert_eq!(found, [[true, false], [false, true]], "{setup:?}");
    });
}
