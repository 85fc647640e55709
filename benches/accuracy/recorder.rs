//! How true the stacks and shares of `record` are.

use std::path::PathBuf;

use lab::Compiler::{V4_14, V5_3, V5_3Fp};
use lab::Workload;
use lab::measure::{Errors, inclusive_shares};
use lab::recorder::{self, Rights, printed_truth};
use lab::samples::{self, Sample};
use lab::workloads::{compiling, coq, own};
use serde_json::Value;

/// Records the workload, and gives the truth that it printed and our report.
pub(crate) fn record(
    rights: Rights,
    flags: &[&str],
    workload: &Workload,
) -> (Vec<(String, f64)>, Value) {
    let printed = lab::run(&mut recorder::command(&lab::release_build(), rights, flags, workload));
    let report = lab::run(lab::ours(&workload.directory).args([
        "report",
        "--format",
        "json",
        "profile.pb.gz",
    ]));
    (printed_truth(&printed), serde_json::from_slice(&report).expect("the report is JSON"))
}

pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

/// A field of a function's row; 0 if it has none.
pub(crate) fn field(report: &Value, name: &str, field: &str) -> f64 {
    let mut rows = report["functions"].as_array().into_iter().flatten();
    rows.find(|row| row["name"] == name).map_or(0.0, |row| number(&row[field]))
}

/// The largest error in the shares of a truth whose last line is its total, and our total over that.
pub(crate) fn errors(truth: &[(String, f64)], report: &Value) -> (f64, f64) {
    let ((_, total), shares) = truth.split_last().expect("the program prints its split");
    let each =
        shares.iter().map(|(name, share)| (field(report, name, "inclusive_percent") - share).abs());
    (each.fold(0.0, f64::max), number(&report["total"]) / total)
}

pub(crate) fn print() {
    println!("| Program | Samples | Observed and whole |\n|---|--:|--:|");
    let deep = |compiler| own(compiler, "deep", &["100000", "40"]);
    for workload in [
        compiling(V5_3),
        compiling(V4_14),
        coq(),
        deep(V5_3),
        deep(V4_14),
        own(V5_3, "scheduler", &["80"]),
    ] {
        let (_, report) = record(Rights::User, &[], &workload);
        let whole = 100.0 * number(&report["evidence"]["observed"]) / number(&report["total"]);
        println!("| {} | {} | {whole:.2}% |", workload.name, report["samples"]);
    }
    println!("\n| Program | Rights | Worst error | Our total over its own |\n|---|---|--:|--:|");
    for (compiler, rights) in
        [V5_3, V4_14].into_iter().flat_map(|c| Rights::WORKING.map(|rights| (c, rights)))
    {
        let workload = own(compiler, "split", &["150"]);
        let (truth, report) = record(rights, &[], &workload);
        let (worst, total) = errors(&truth, &report);
        println!("| {} | {} | {worst:.2} | {:.3} |", workload.name, rights.name(), total / 1e9);
    }
    println!(
        "\n| Program | Functions | Against `perf record -g` | Worst, in standard errors |\n|---|--:|--:|--:|"
    );
    [compiling(V5_3Fp), own(V5_3Fp, "fibers", &["40"])].iter().for_each(print_beside_perf);
}

/// One run's user-space samples by `record`, and perf's recording of that run with these flags.
/// They differ by sampling error alone.
pub(crate) fn record_beside_perf(workload: &Workload, flags: &str) -> (Vec<Sample>, PathBuf) {
    let mut both = Workload { program: lab::tool("perf").get_program().into(), ..workload.clone() };
    let flags = format!("--buildid-dir cache record -q -e cpu-clock:u {flags} -o beside.data --");
    let flags = flags.split(' ').map(String::from);
    both.arguments.splice(0..0, flags.chain([workload.program.display().to_string()]));
    record(Rights::Ours, &["-F", "1009"], &both);
    let saved = workload.directory.join("user.pb.gz");
    let command = workload.program.file_name().unwrap_or_default();
    let export =
        ["export", "--format", "pprof", "profile.pb.gz", "--ignore", r"^\[kernel\]$", "--comm"];
    lab::run(lab::ours(&workload.directory).args(export).arg(command).arg("-o").arg(&saved));
    let mut ours = samples::ours(&saved, &samples::options(&saved, None), Default::default());
    samples::name_by_symbols(&mut ours, &workload.program);
    (ours, workload.directory.join("beside.data"))
}

fn print_beside_perf(workload: &Workload) {
    let (ours, recording) = record_beside_perf(workload, "-F 997 -g");
    let _ = std::fs::remove_file(recording.with_extension("127.truth"));
    // The kernel's chain is not true in libc, nor whole beyond 127 frames.
    let comparable = |mut samples: Vec<Sample>| {
        samples.retain(|s| {
            s.frames.len() < 120
                && s.frames.first().is_some_and(|leaf| !leaf.is_library)
                && s.frames.iter().any(|f| f.is_ocaml)
        });
        samples
    };
    let (ours, perfs) = (comparable(ours), comparable(samples::perfs(&recording, None, 127)));
    let errors =
        Errors::between(&inclusive_shares(ours.iter()), &inclusive_shares(perfs.iter()), 1.0);
    let in_standard_errors = errors.each.iter().map(|(error, _, ours_has, perf_has)| {
        let share = (ours_has + perf_has) / 2.0;
        error
            / (share * (100.0 - share) * (1.0 / ours.len() as f64 + 1.0 / perfs.len() as f64))
                .sqrt()
    });
    println!(
        "| {} | {} | {errors} | {:.1} |",
        workload.name,
        errors.each.len(),
        in_standard_errors.fold(0.0, f64::max)
    );
}
