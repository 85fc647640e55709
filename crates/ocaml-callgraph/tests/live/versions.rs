use lab::Compiler::{self, *};
use lab::Withheld;
use lab::{measure, perf, samples};
use stacks::Options;

use crate::support::{Tool, scratch};
use crate::{DWARF, assert_tour_is_right, record};

const ALL: [Compiler; 6] = [System, V4_06, V4_14, V5_3, V5_3Fp, V5_4Fp];

#[test]
fn every_compiler_gives_the_stacks_that_the_program_prints() {
    for compiler in ALL {
        let directory = scratch();
        assert_tour_is_right(compiler, &compiler.build(directory.path(), "tour", &[]));
        let folded = Tool::at(directory.path()).folded("--exact-only");
        let is_misplaced = |stack: &str| {
            stack.contains("churn")
                && !stack.contains("Tour.in_c")
                && !stack.starts_with("[unknown caller];caml_c_call")
        };
        assert_eq!(folded.share(is_misplaced), 0.0, "{compiler:?}");
    }
}

#[test]
fn frames_are_perfs_with_or_without_cfi_and_libc() {
    let directory = scratch();
    let recording =
        record(V4_14, &V4_14.build(directory.path(), "runtime_heavy", &[]), &["10"], DWARF);
    let truth = samples::perfs(&recording, None, 8000);
    let agreement = |withheld| {
        let ours = samples::ours(
            &recording,
            &Options { exact_only: true, ..samples::options(&recording, None) },
            withheld,
        );
        measure::agreement(&measure::whole(&measure::same_samples(&ours, &truth)))
    };
    assert!(agreement(Withheld::default()) >= 99.5);
    assert!(agreement(Withheld { ocaml_cfi: true, ..Withheld::default() }) >= 99.5);
    let options = samples::options(&recording, None);
    let ours =
        samples::ours(&recording, &options, Withheld { libraries: true, ..Withheld::default() });
    assert!(
        measure::Errors::of(&measure::whole(&measure::same_samples(&ours, &truth)), 0.0).worst()
            < 0.5
    );
}

#[test]
fn the_documented_pipe_works_with_and_without_chains() {
    for flags in [DWARF, &["-e", "cpu-clock"]] {
        let directory = scratch();
        let recording =
            record(System, &System.build(directory.path(), "tour", &[]), &["40"], flags);
        let text = perf::script(&recording, &[]);
        let direct = Tool::at(directory.path()).report("");
        assert_eq!(Tool::at(directory.path()).piping(text.clone()).report("").0, direct.0);
        let alone = Tool::at(directory.path()).piping(text).report("--no-perf-data");
        assert_eq!(
            alone.function("Tour.spin")["exclusive"],
            direct.function("Tour.spin")["exclusive"]
        );
        assert!(direct.inclusive("Tour.spin") > 20.0);
    }
}

#[test]
fn a_string_of_the_users_is_not_taken_for_the_compilers_release() {
    for compiler in [V4_06, V5_3] {
        let directory = scratch();
        let program = compiler.build(directory.path(), "own_version", &[]);
        let printed =
            String::from_utf8(lab::run(&mut std::process::Command::new(program))).unwrap();
        let release = printed.lines().last().unwrap();
        let inspected = Tool::at(directory.path()).run("inspect own_version").text();
        assert!(inspected.contains(release), "{release}: {inspected}");
    }
}
