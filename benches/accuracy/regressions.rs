//! How often `diff --fail-above 5` is right, with four runs a side.

use std::fs;
use std::path::Path;

use lab::release::{self, Edit};
use lab::{Compiler, perf};

const COMPARISONS: usize = 20;
const RUNS: usize = 4;
/// About a second a run.
const WORK: u32 = 400;
const FLAGS: &[&str] = &["-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf"];

/// Whether the gate tripped, what came first, and the whole program's change in percent.
fn compare(directory: &Path, round: usize, planted: Option<f64>) -> (bool, String, f64) {
    let compiler = [Compiler::V4_14, Compiler::V5_3][round % 2];
    let edits: Vec<Edit> =
        [Edit::Shift(round + 1)].into_iter().chain(planted.map(Edit::Checksum)).collect();
    let builds = [("old", &[][..]), ("new", &edits)].map(|(side, edits)| {
        let _stale = fs::remove_dir_all(directory.join(side));
        fs::create_dir(directory.join(side)).expect("the directory is writable");
        (side, release::build(compiler, directory, &format!("{side}.exe"), edits, WORK))
    });
    // In turn, as the manual advises.
    for run in 0..RUNS {
        builds.iter().for_each(|(side, build)| {
            _ = perf::record(build, &format!("{side}/{run}.data"), FLAGS)
        });
    }
    let mut diff = lab::ours(directory);
    let output = diff
        .args(["diff", "old", "new", "--fail-above", "5", "--format", "json"])
        .output()
        .expect("it runs");
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).expect("it prints JSON");
    let first = json["functions"][0]["name"].as_str().unwrap_or_default().to_owned();
    (
        output.status.code() == Some(1),
        first,
        json["total"]["change_percent"].as_f64().unwrap_or(0.0),
    )
}

pub(crate) fn print(_explain: bool) {
    let directory = lab::bench_directory("release");
    println!(
        "| The new build | Comparisons | Gate tripped | With `checksum` first | Mean change |\n|---|--:|--:|--:|--:|"
    );
    for (name, planted) in [
        ("Other stamps and lines", None),
        ("The same, and `checksum` slower by 20% of the run", Some(4.08)),
    ] {
        let results: Vec<_> =
            (0..COMPARISONS).map(|round| compare(&directory, round, planted)).collect();
        let tripped = || results.iter().filter(|result| result.0);
        let named = tripped().filter(|result| result.1 == "Release.checksum").count();
        let mean = results.iter().map(|result| result.2).sum::<f64>() / COMPARISONS as f64;
        println!("| {name} | {COMPARISONS} | {} | {named} | {mean:+.1}% |", tripped().count());
    }
}
