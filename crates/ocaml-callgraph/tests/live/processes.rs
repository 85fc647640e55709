use lab::Compiler::*;
use lab::{Workload, perf};

use crate::support::{Tool, scratch};
use crate::{DWARF, record};

#[test]
fn threads_forks_and_execs_are_followed() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        compiler.build(directory.path(), "workers", lab::Compiler::THREADS);
        let shell = Workload::new(
            compiler,
            directory.path(),
            "/bin/sh".into(),
            &["-c", "exec ./workers 1000"],
        );
        perf::record(&shell, "perf.data", DWARF);
        let folded = Tool::at(directory.path()).folded("--exact-only");
        for (root, worker) in [
            ("Thread.create.(fun:", "in_thread"),
            ("caml_program;Workers;", "in_child"),
            ("caml_program;Workers;", "in_main"),
        ] {
            let is_it = |stack: &str| {
                stack.starts_with(&format!("caml_start_program;{root}"))
                    && stack.contains(&format!("Workers.{worker};Workers.churn"))
            };
            assert!(
                (15.0..55.0).contains(&folded.share(is_it)),
                "{compiler:?} {worker}: {:?}",
                folded.stacks
            );
        }
        assert!(folded.commands.iter().any(|command| command == "workers"));
    }
}

#[test]
fn a_domain_is_whole_and_a_fiber_says_what_it_is() {
    let directory = scratch();
    record(V5_3, &V5_3.build(directory.path(), "fibers", &[]), &["4"], DWARF);
    let folded = Tool::at(directory.path()).folded("--exact-only");
    assert!(
        folded.share(|stack| stack
            .starts_with("caml_start_program;Stdlib.Domain.spawn.body;Fibers.second_domain"))
            > 0.1
    );
    assert!(
        folded.share(|stack| stack.starts_with("[unknown caller];[fiber];caml_runstack;Fibers."))
            > 2.0
    );
}

#[test]
fn depth_is_limited_only_by_the_bytes_in_the_sample() {
    let directory = scratch();
    record(V4_14, &V4_14.build(directory.path(), "deep", &[]), &["3000", "3"], perf::LARGE_STACKS);
    let folded = Tool::at(directory.path()).folded("--exact-only");
    assert!(
        folded.share(|stack| stack.starts_with("caml_start_program;")
            && stack.matches("Deep.dive").count() == 3000)
            > 80.0
    );
}
