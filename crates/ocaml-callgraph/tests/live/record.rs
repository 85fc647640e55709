//! What `record` finds.

use lab::Compiler::{self, *};
use lab::Workload;
use lab::recorder::{self, Rights, printed_truth};

use crate::support::{Folded, Tool, scratch, tour};
use crate::{TOOL, run_recorder};

const PROFILE: &str = "profile.pb.gz";

fn folded(workload: &Workload) -> Folded {
    run_recorder(Rights::Ours, &["-F", "2000"], workload);
    Tool::at(&workload.directory).folded(PROFILE)
}

#[track_caller]
fn assert_is_whole(folded: &Folded) {
    let broken = folded
        .share(|stack| stack.contains("[unknown caller]") || stack.contains("[missing frames]"));
    assert!(broken < 0.5, "{broken}% of stacks are not whole");
}

#[test]
fn stacks_are_those_that_the_program_prints() {
    for compiler in [V4_06, V4_14, V5_3, V5_4Fp] {
        let directory = scratch();
        let workload = Workload::own(compiler, directory.path(), "tour", &["40"]);
        let printed = run_recorder(Rights::Ours, &["-F", "2000"], &workload);
        tour::assert_stacks_are_printed(
            &directory.path().join(PROFILE),
            &[],
            str::from_utf8(&printed).unwrap(),
        );
    }
}

#[test]
fn fibers_lead_to_their_scheduler_through_c_and_callbacks() {
    for compiler in [V5_3, V5_3Fp] {
        let directory = scratch();
        let folded = folded(&Workload::own(compiler, directory.path(), "scheduler", &["15"]));
        assert_is_whole(&folded);
        let in_order = |stack: &str, parts: &[&str]| {
            parts.iter().try_fold(stack, |rest, part| Some(rest.split_once(part)?.1)).is_some()
        };
        let to_task = [".work", ".schedule", ".counting", ".answering", "Scheduler.task"];
        for inner in [
            &["scheduler_mix"][..],
            &[".nest", "caml_format_int"],
            &["scheduler_through_c", ".called_back"],
        ] {
            let whole = folded.share(|stack| in_order(stack, &[&to_task, inner].concat()));
            let all = folded.share(|stack| in_order(stack, inner));
            assert!(all > 3.0 && all - whole < 0.2, "{compiler:?} {inner:?}: {whole}% of {all}%");
        }
        assert!((20.0..80.0).contains(&folded.share_with("Domain.spawn.body;")));
    }
}

/// Each of these hides the way to the fibers in its own manner, and `split` blocks in C.
#[test]
fn no_call_of_c_loses_its_callers_however_the_runtime_is_linked() {
    for flags in [
        &[][..],
        &["-ccopt", "-s"],
        &["-ccopt", "-static"],
        &["-ccopt", "-s -static"],
        &["-ccopt", "-s -Wl,--no-export-dynamic"],
    ] {
        let directory = scratch();
        let program = V5_3.build(directory.path(), "split", &[lab::Compiler::UNIX, flags].concat());
        let folded = folded(&Workload::new(V5_3, directory.path(), program, &["10"]));
        assert!(
            folded.share(|stack| stack.contains("Split") && stack.contains("[kernel]")) > 5.0,
            "{flags:?}"
        );
        let lost = |stack: &str| stack.contains("[unknown caller]") && stack.contains("[kernel]");
        assert_eq!(folded.share(lost), 0.0, "{flags:?}");
    }
}

/// The program's code is first touched there, so it always has a fault.
#[test]
fn the_first_instruction_of_a_program_lacks_no_caller() {
    for flags in [&[][..], &["-ccopt", "-s"]] {
        let directory = scratch();
        let program = V5_3.build(directory.path(), "split", &[lab::Compiler::UNIX, flags].concat());
        let workload = Workload::new(V5_3, directory.path(), program, &["0"]);
        run_recorder(Rights::Ours, &["--faults"], &workload);
        let folded = Tool::at(directory.path()).folded(PROFILE);
        assert_eq!(folded.share_with("[unknown caller]"), 0.0, "{flags:?}");
    }
}

#[test]
fn a_program_that_ends_before_its_tables_are_read_has_whole_stacks() {
    let directory = scratch();
    let workload =
        Workload::new(V5_3, directory.path(), V5_3.program("ocamlopt.opt"), &["-version"]);
    run_recorder(Rights::Ours, &["-F", "10000"], &workload);
    let folded = Tool::at(directory.path()).folded(PROFILE);
    let in_runtime = folded.share_with("caml_");
    let rooted = |stack: &str| stack.contains("caml_") && !stack.contains("[unknown");
    assert!(in_runtime > 10.0 && folded.share(rooted) > 0.9 * in_runtime, "{in_runtime}");
}

#[test]
fn shares_are_those_of_the_programs_own_clock_with_any_rights() {
    for (compiler, rights) in [V5_3, V4_14, V5_3].into_iter().zip(Rights::WORKING) {
        let directory = scratch();
        let workload = Workload::own(compiler, directory.path(), "split", &["80"]);
        let truth = printed_truth(&run_recorder(rights, &[], &workload));
        let report = Tool::at(directory.path()).report(PROFILE);
        let ((_, seconds), shares) = truth.split_last().unwrap();
        assert_eq!(shares.len(), 4);
        for (name, share) in shares {
            let ours = report.inclusive(name);
            assert!((ours - share).abs() < 8.0, "{rights:?} {name}: {ours} for {share}");
        }
        let total = report.0["total"].as_f64().unwrap() / 1e9;
        assert!((total / seconds - 1.0).abs() < 0.2, "{rights:?}: {total} s for {seconds}");
    }
}

#[test]
fn recursion_of_any_depth_is_whole_and_keeps_its_share() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        let folded = folded(&Workload::own(compiler, directory.path(), "deep", &["100000", "8"]));
        assert_is_whole(&folded);
        assert!(folded.share(|stack| stack.matches("Deep.dive").count() == 100_000) > 80.0);
        // The shallow calls are a twentieth of the work, and many more of the samples.
        let shallow =
            folded.share(|stack| stack.contains("Deep.churn") && !stack.contains("Deep.dive"));
        assert!((2.0..9.0).contains(&shallow), "{shallow}");
        assert!((67.0..83.0).contains(&folded.share_with("Deep.heavy")));
    }
}

#[test]
fn no_depth_falls_between_a_copy_and_unwinding_in_place() {
    // A copy has room for 16,384 frames of `dive` on OCaml 4, and for twice as many on OCaml 5.
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        for depth in [15_000, 16_380, 24_000, 32_760, 40_000] {
            let arguments = [&depth.to_string(), "2"];
            let folded = folded(&Workload::own(compiler, directory.path(), "deep", &arguments));
            assert_is_whole(&folded);
            let at_bottom = folded.share(|stack| stack.matches("Deep.dive").count() == depth);
            assert!(at_bottom > 80.0, "{compiler:?} at {depth}: {at_bottom}");
        }
    }
}

#[test]
fn threads_forks_and_execs_are_followed() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        compiler.build(directory.path(), "workers", Compiler::THREADS);
        let folded = folded(&Workload::new(
            compiler,
            directory.path(),
            "sh".into(),
            &["-c", "./workers 1000; true"],
        ));
        assert_is_whole(&folded);
        for worker in ["in_thread", "in_child", "in_main"] {
            assert!((20.0..47.0).contains(&folded.share_with(worker)), "{compiler:?} {worker}");
        }
    }
}

#[test]
fn dune_exec_builds_and_runs_a_program_that_loads_a_plugin() {
    let directory = scratch();
    let write = |name: &str, text: &str| std::fs::write(directory.path().join(name), text).unwrap();
    write("dune-project", "(lang dune 2.7)");
    write(
        "dune",
        "(executable (name main) (modules main) (libraries dynlink))
        (executable (name late) (modules late) (modes plugin))
        (alias (name default) (deps main.exe late.cmxs))",
    );
    write(
        "main.ml",
        r#"let () = for _ = 1 to 50_000_000 do ignore (Sys.opaque_identity 0) done;
        Dynlink.loadfile "_build/default/late.cmxs""#,
    );
    write(
        "late.ml",
        "let[@inline never] spin n = for i = 1 to n do ignore (Sys.opaque_identity i) done
        let () = spin 1_000_000_000",
    );
    let script = "dune build --root . ./late.cmxs && dune exec --root . ./main.exe";
    let folded = folded(&Workload::new(System, directory.path(), "sh".into(), &["-c", script]));
    let whole =
        folded.share(|stack| stack.contains("caml_program;Main") && stack.contains("Late.spin"));
    assert!(whole > 10.0 && whole == folded.share_with("Late.spin"), "{whole}");
    assert!(folded.commands.iter().any(|command| command.starts_with("ocamlopt")));
}

#[test]
fn a_sample_in_ocaml_4s_stub_for_calling_c_is_whole() {
    let directory = scratch();
    let source =
        "let () = for i = 1 to 50_000_000 do ignore (Sys.opaque_identity (Bytes.create 1)) done";
    std::fs::write(directory.path().join("stub.ml"), source).unwrap();
    lab::run(lab::Compiler::System.ocamlopt(directory.path()).args(["stub.ml", "-o", "stub"]));
    Tool::at(directory.path()).run("record -F 1999 -- ./stub").text();
    let folded = Tool::at(directory.path()).folded("");
    assert!(folded.share(|stack| stack.ends_with("Stub;caml_c_call")) > 1.0);
    assert_eq!(folded.share_with("[missing frames]"), 0.0);
}

#[test]
fn it_says_what_it_wrote_or_what_to_change() {
    let directory = scratch();
    let workload = Workload::own(V5_3, directory.path(), "deep", &["10", "1"]);
    let run = |rights, flags: &[&str]| {
        let output = recorder::command(TOOL.as_ref(), rights, flags, &workload).output().unwrap();
        (
            output.status.code().unwrap(),
            output.stdout.len(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (status, _, said) = run(Rights::Ours, &[]);
    assert!(
        status == 0
            && said.contains("Deep.churn")
            && said.contains("`ocaml-callgraph profile.pb.gz -o"),
        "{said}"
    );
    run(Rights::Ours, &["-o", "flame.svg"]);
    assert!(
        std::fs::read_to_string(directory.path().join("flame.svg")).unwrap().contains("Deep.heavy")
    );
    for (rights, flags, remedy) in [
        (Rights::NoPtrace, &[][..], "SYS_PTRACE"),
        (Rights::Ours, &["-o", "no/such"], "directory exists"),
    ] {
        let (status, printed, said) = run(rights, flags);
        assert!((status, printed) == (2, 0) && said.contains(remedy), "{said}");
    }
    let saved = std::fs::read(directory.path().join(PROFILE)).unwrap();
    // Two threads wait for the child that fails to exec, so this is tried often.
    for _ in 0..50 {
        Tool::at(directory.path())
            .run("record -- ./absent")
            .fails_with(&["./absent", "check its path"]);
    }
    Tool::at(directory.path()).run("record --pid 99999999").fails_with(&["no process 99999999"]);
    assert_eq!(std::fs::read(directory.path().join(PROFILE)).unwrap(), saved);
}
