use lab::Compiler::*;
use lab::Withheld;
use lab::measure::{self, Errors};
use lab::{perf, samples};

use crate::noise::with_repeats;
use crate::support::{Tool, scratch};
use crate::{DWARF, record};

#[test]
fn recursion_deeper_than_the_copy_keeps_its_known_split() {
    with_repeats(|| {
        for compiler in [V4_14, V5_3] {
            let directory = scratch();
            record(
                compiler,
                &compiler.build(directory.path(), "deep", &[]),
                &["100000", "12"],
                DWARF,
            );
            let report = Tool::at(directory.path()).report("");
            let (heavy, light) = (report.inclusive("Deep.heavy"), report.inclusive("Deep.light"));
            assert!(
                heavy + light > 85.0 && (0.65..0.85).contains(&(heavy / (heavy + light))),
                "{compiler:?}: {heavy} and {light}"
            );
        }
    });
}

#[test]
fn c_and_the_collector_get_the_callers_of_the_kernels_chain() {
    let directory = scratch();
    let recording = record(
        V5_3Fp,
        &V5_3Fp.build(directory.path(), "runtime_heavy", &[]),
        // In a shorter run, one wrong graft can be worth ten points.
        &["125"],
        perf::PAIRED,
    );
    let truth = samples::perfs(&recording, Some("truth"), 127);
    let ours =
        samples::ours(&recording, &samples::options(&recording, Some("copy")), Withheld::default());
    let pairs = measure::same_moments(&ours, &truth);
    let errors = Errors::of(&pairs, 1.0);
    assert!(
        pairs.len() > 100 && errors.worst() <= 6.0 && errors.mean() <= 1.2,
        "{} pairs: {errors}",
        pairs.len()
    );
}

#[test]
fn fibers_that_move_on_two_domains_keep_their_own_callers() {
    let directory = scratch();
    // At this rate each turn of a task has a sample in OCaml code. Without one, it can be taken for another task.
    let flags = ["-e", "cpu-clock", "-F", "8000", "-m", "64M", "--call-graph", "dwarf"];
    record(V5_3, &V5_3.build(directory.path(), "fibers", &[]), &["30"], &flags);
    let folded = Tool::at(directory.path()).folded("");
    let hashing = |stack: &str| stack.contains("caml_hash");
    let in_task = folded.share(|stack| {
        hashing(stack) && stack.contains("[fiber]") && stack.contains("Fibers.hashing_task")
    });
    let in_domain = folded.share(|stack| {
        hashing(stack) && stack.contains("Fibers.first_domain") && !stack.contains("[fiber]")
    });
    // fibers.ml hashes 400,000 keys a round in tasks, and 100,000 outside them.
    assert!((0.65..0.92).contains(&(in_task / (in_task + in_domain))), "{in_task} and {in_domain}");
    assert!(in_task + in_domain > 0.9 * folded.share(hashing));
    let in_other_task = folded.share(|stack| hashing(stack) && stack.contains("listing_task"));
    assert!(in_other_task < 0.05 * in_task, "{in_other_task} and {in_task}");
}

#[test]
fn a_lambda_is_never_put_under_a_function_that_did_not_make_it() {
    let directory = scratch();
    record(V5_3, &V5_3.build(directory.path(), "lambdas", &[]), &[], DWARF);
    let folded = Tool::at(directory.path()).folded("");
    for (maker, other) in [("first", "second"), ("second", "first")] {
        let under = |caller: &str| {
            let (caller, lambda) =
                (format!("Lambdas.{caller}_[e];"), format!("Lambdas.{maker}.(fun"));
            folded.share(|stack| stack.contains(&caller) && stack.contains(&lambda))
        };
        assert!(
            under(other) == 0.0 && under(maker) > 5.0,
            "{maker}: {} {}",
            under(other),
            under(maker)
        );
    }
}

#[test]
fn a_primitive_is_never_put_under_a_lambda_that_cannot_call_it() {
    let directory = scratch();
    record(V5_3, &V5_3.build(directory.path(), "primitives", &[]), &[], DWARF);
    let folded = Tool::at(directory.path()).folded("");
    assert!(folded.share_with("caml_md5_string") > 10.0);
    for (primitive, others) in [
        ("caml_md5_string", ["marshalling", "printing"]),
        ("extern_value", ["hashing", "printing"]),
    ] {
        let is_impossible = |stack: &str| {
            stack.contains(primitive)
                && !stack.contains("[missing frames]")
                && others.iter().any(|other| stack.contains(other))
        };
        assert_eq!(folded.share(is_impossible), 0.0, "{primitive}");
    }
}

#[test]
fn one_early_graft_is_not_handed_down_through_the_run() {
    let (directory, compiler) = (scratch(), lab::Compiler::V4_14);
    record(compiler, &compiler.build(directory.path(), "writers", lab::Compiler::UNIX), &[], DWARF);
    let second = Tool::at(directory.path()).report("").inclusive("Writers.second");
    assert!((55.0..90.0).contains(&second), "{second}");
}
