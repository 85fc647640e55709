//! Estimated callers against the truth. Rows marked † had no part in tuning.

use std::path::Path;

use lab::Compiler::{System, V4_14, V5_3, V5_3Fp, V5_4Fp};
use lab::Withheld;
use lab::measure::{self, Errors, Pair};
use lab::samples::{self, Sample};
use lab::{Workload, perf};
use stacks::Options;

use crate::recorder::record_beside_perf;

use crate::{compiling, compiling_other, coq, held_out, own};

/// Functions count if they have this many percent on either side.
const FLOOR: f64 = 1.0;

fn explain_errors(errors: &Errors) {
    for (_, name, ours, truth) in errors.each.iter().take(5) {
        println!("    {name}: {ours:.1} against {truth:.1}");
    }
}

fn read(
    recording: &Path,
    event: Option<&str>,
    stack_beyond: Option<usize>,
    exact_only: bool,
) -> Vec<Sample> {
    let options = samples::options(recording, event);
    samples::ours(
        recording,
        &Options { exact_only, ..options },
        Withheld { stack_beyond, ..Withheld::default() },
    )
}

/// The pairs whose truth is whole, and in the recorded program rather than the assembler.
fn against<'a>(ours: &'a [Sample], truth: &'a [Sample]) -> Vec<Pair<'a>> {
    measure::whole(&measure::same_samples(ours, truth))
}

pub(crate) fn print_cut(explain: bool) {
    println!(
        "| Program | Cut at 8 KB | perf | Ours | True frames added | Text cut at 127 frames: perf | Ours |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for workload in [
        compiling(System),
        coq(),
        own(V4_14, "deep", &["3000", "40"]),
        held_out(compiling_other(V4_14)),
    ] {
        let recording = perf::record(&workload, "whole.data", perf::LARGE_STACKS);
        let truth = samples::perfs(&recording, None, 8000);
        // What is observed in 8 KB is what perf shows of it, given no limit on frames.
        let (exact, ours) =
            (read(&recording, None, Some(8192), true), read(&recording, None, Some(8192), false));
        let (exact, ours) = (against(&exact, &truth), against(&ours, &truth));
        let text = recording.with_extension("txt");
        if !text.exists() {
            std::fs::write(&text, perf::script(&recording, &["--no-inline", "--ns"]))
                .expect("the directory is writable");
        }
        let (perfs_text, our_text) =
            (samples::perfs(&recording, None, 127), read(&text, None, None, false));
        println!(
            "| {} | {:.0}% | {} | {} | {:.1}% | {} | {} |",
            workload.name,
            100.0 * exact.iter().filter(|pair| !pair.0.is_whole()).count() as f64
                / exact.len() as f64,
            Errors::of(&exact, FLOOR),
            Errors::of(&ours, FLOOR),
            measure::added_frames(&ours).0,
            Errors::of(&against(&perfs_text, &truth), FLOOR),
            Errors::of(&against(&our_text, &truth), FLOOR),
        );
        if explain {
            explain_errors(&Errors::of(&ours, FLOOR));
        }
    }
}

pub(crate) fn print_ocaml_5(explain: bool) {
    println!(
        "| Program | Pairs | In C or the GC | perf | Ours | True frames added | From text alone |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let heavy = |compiler| own(compiler, "runtime_heavy", &["60"]);
    let workloads = [
        compiling(V5_3Fp),
        heavy(V5_3Fp),
        own(V5_3Fp, "lambdas", &[]),
        held_out(own(V5_4Fp, "demo", &["3"])),
        held_out(compiling_other(V5_4Fp)),
    ];
    for workload in workloads {
        let recording = perf::record(&workload, "paired.data", perf::PAIRED);
        let (truth, perfs) = (
            samples::perfs(&recording, Some("truth"), 127),
            samples::perfs(&recording, Some("copy"), 127),
        );
        let ours = read(&recording, Some("copy"), None, false);
        let pairs = measure::same_moments(&ours, &truth);
        let text = recording.with_extension("txt");
        if !text.exists() {
            std::fs::write(&text, perf::script(&recording, &["--no-inline", "--ns"]))
                .expect("the directory is writable");
        }
        println!(
            "| {} | {} | {:.0}% | {} | {} | {:.1}% | {} |",
            workload.name,
            pairs.len(),
            100.0 * pairs.iter().filter(|pair| !pair.1.frames[0].is_ocaml).count() as f64
                / pairs.len() as f64,
            Errors::of(&measure::same_moments(&perfs, &truth), FLOOR),
            Errors::of(&pairs, FLOOR),
            measure::added_frames(&pairs).0,
            Errors::of(
                &measure::same_moments(&read(&text, Some("copy"), None, false), &truth),
                FLOOR
            ),
        );
        if explain {
            explain_errors(&Errors::of(&pairs, FLOOR));
        }
    }
    for workload in [compiling(V5_3), heavy(V5_3)] {
        print_without_frame_pointers(&workload, explain);
    }
}

/// The kernel has no true stacks for such a build, so the truth is `record`'s, from the same run.
fn print_without_frame_pointers(workload: &Workload, explain: bool) {
    let (truth, recording) = record_beside_perf(workload, "-F 1999 -m 16M --call-graph dwarf");
    let _ = std::fs::remove_file(recording.with_extension("127.truth"));
    let shares = |mut samples: Vec<Sample>| {
        // The assembler's samples are in perf's recording only.
        samples.retain(|sample| sample.frames.first().is_some_and(|leaf| !leaf.is_library));
        measure::inclusive_shares(samples.iter())
    };
    let truth = shares(truth);
    let [perfs, ours] =
        [samples::perfs(&recording, None, 127), read(&recording, None, None, false)]
            .map(|samples| Errors::between(&shares(samples), &truth, FLOOR));
    println!("| {}, beside `record` | | | {perfs} | {ours} | | |", workload.name);
    if explain {
        explain_errors(&ours);
    }
}

pub(crate) fn print_flat(explain: bool) {
    println!(
        "| Program | Summed error: perf | Ours | Ratio | True frames added | Callers recovered | Samples that gain one | Without times: ratio | True frames added |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    );
    let workloads = [
        own(System, "demo", &[]),
        own(V4_14, "pipeline", &["1500"]),
        compiling(System),
        coq(),
        held_out(own(V4_14, "maze", &["400"])),
        held_out(compiling_other(V4_14)),
    ];
    for workload in workloads {
        let recording = perf::record(&workload, "whole.data", perf::LARGE_STACKS);
        let truth = samples::perfs(&recording, None, 8000);
        let (exact, ours) =
            (read(&recording, None, Some(0), true), read(&recording, None, Some(0), false));
        let pairs = against(&ours, &truth);
        let (perfs, errors) =
            (Errors::of(&against(&exact, &truth), FLOOR).sum(), Errors::of(&pairs, FLOOR));
        let (precision, recall) = measure::added_frames(&pairs);
        let gains = |pair: &&Pair<'_>| measure::added_frames(&[**pair]).0 > 0.0;
        let gaining = 100.0 * pairs.iter().filter(gains).count() as f64 / pairs.len() as f64;
        let ratio = 100.0 * errors.sum() / perfs;
        let withheld = Withheld { stack_beyond: Some(0), order: true, ..Withheld::default() };
        let untimed = samples::ours(&recording, &samples::options(&recording, None), withheld);
        let untimed = against(&untimed, &truth);
        println!(
            "| {} | {perfs:.0} | {:.0} | {ratio:.0}% | {precision:.1}% | {recall:.1}% | {gaining:.0}% | {:.0}% | {:.1}% |",
            workload.name,
            errors.sum(),
            100.0 * Errors::of(&untimed, FLOOR).sum() / perfs,
            measure::added_frames(&untimed).0,
        );
        if explain {
            explain_errors(&errors);
            explain_false_frames(&pairs);
        }
    }
}

/// The calls that we most often add wrongly.
fn explain_false_frames(pairs: &[Pair<'_>]) {
    let mut counts: std::collections::BTreeMap<String, usize> = Default::default();
    for (ours, truth) in pairs {
        let is_false = |frame: &samples::Frame| {
            frame.is_estimated && truth.frames.iter().all(|other| other.name != frame.name)
        };
        for pair in ours
            .frames
            .windows(2)
            .filter(|pair| is_false(&pair[1]) && !pair[1].name.starts_with('['))
        {
            *counts.entry(format!("{} calls {}", pair[1].name, pair[0].name)).or_default() += 1;
        }
    }
    let mut counts: Vec<(String, usize)> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts.iter().take(8).for_each(|(call, count)| println!("    {count} times wrong: {call}"));
}
