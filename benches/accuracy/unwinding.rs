//! Our frames against perf's own DWARF unwinding, on 64 KB copies of OCaml 4 stacks.

use std::collections::BTreeMap;

use lab::Compiler::{System, V4_06, V4_14};
use lab::Withheld;
use lab::measure::{self, Errors, Pair};
use lab::{perf, samples};
use stacks::Options;

use crate::{compiling, coq, own};

pub(crate) fn print(explain: bool) {
    println!(
        "| Program | Samples | Whole by perf | Whole by us | Same frames | Same but for a handler | Worst error | Same, no OCaml CFI | Same, no libc |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let workloads = [
        own(System, "demo", &[]),
        own(V4_14, "tour", &["800"]),
        own(V4_06, "tour", &["800"]),
        own(V4_14, "runtime_heavy", &["40"]),
        compiling(System),
        coq(),
    ];
    for workload in workloads {
        let recording = perf::record(&workload, "whole.data", perf::LARGE_STACKS);
        let truth = samples::perfs(&recording, None, 8000);
        let read = |withheld| {
            samples::ours(
                &recording,
                &Options { exact_only: true, ..samples::options(&recording, None) },
                withheld,
            )
        };
        let ours = read(Withheld::default());
        let all = measure::same_samples(&ours, &truth);
        let pairs = measure::whole(&all);
        let without_cfi = read(Withheld { ocaml_cfi: true, ..Withheld::default() });
        let without_libraries = read(Withheld { libraries: true, ..Withheld::default() });
        let percent = |count: usize| 100.0 * count as f64 / truth.len() as f64;
        println!(
            "| {} | {} | {:.2}% | {:.2}% | {:.2}% | {:.2}% | {:.2} | {:.2}% | {:.2}% |",
            workload.name,
            truth.len(),
            percent(pairs.len()),
            percent(ours.iter().filter(|sample| sample.is_whole()).count()),
            measure::agreement(&pairs),
            agreement_without_handlers(&pairs),
            Errors::of(&pairs, 0.0).worst(),
            measure::agreement(&measure::whole(&measure::same_samples(&without_cfi, &truth))),
            ocaml_agreement(&measure::whole(&measure::same_samples(&without_libraries, &truth))),
        );
        if explain {
            explain_differences(&all);
        }
    }
}

/// The agreement when perf may repeat a function that we have once. Inside a `try` the CFI of a
/// collector call is off by the handler's 16 bytes, and perf takes the handler for a caller.
fn agreement_without_handlers(pairs: &[Pair<'_>]) -> f64 {
    let is_same = |(ours, perfs): &&Pair<'_>| {
        let mut mended = (*perfs).clone();
        let first = perfs.frames.iter().position(|frame| frame.is_ocaml).unwrap_or(0);
        while mended.frames.len() > ours.frames.len()
            && mended
                .frames
                .get(first + 1)
                .is_some_and(|next| next.name == perfs.frames[first].name)
        {
            mended.frames.remove(first + 1);
        }
        ours.has_frames_of(&mended)
    };
    100.0 * pairs.iter().filter(is_same).count() as f64 / pairs.len() as f64
}

/// The percentage of pairs with the same OCaml frames.
fn ocaml_agreement(pairs: &[Pair<'_>]) -> f64 {
    let ocaml = |sample: &samples::Sample| {
        let frames = sample.frames.iter().filter(|frame| frame.is_ocaml).cloned().collect();
        samples::Sample { frames, ..*sample }
    };
    let same = pairs.iter().filter(|(ours, truth)| ocaml(ours).has_frames_of(&ocaml(truth)));
    100.0 * same.count() as f64 / pairs.len() as f64
}

/// Counts the samples that differ, by the last frame that both have and the next of each.
fn explain_differences(pairs: &[Pair<'_>]) {
    let mut kinds: BTreeMap<String, usize> = BTreeMap::new();
    for (ours, perfs) in pairs
        .iter()
        .filter(|(ours, perfs)| !ours.has_frames_of(perfs) && (ours.is_whole() || perfs.is_whole()))
    {
        let frames = ours.frames.iter().zip(&perfs.frames);
        let shared =
            frames.take_while(|(a, b)| a.address.wrapping_sub(b.address) & 0xFFF <= 1).count();
        let name = |sample: &samples::Sample, at: usize| {
            sample.frames.get(at).map_or("nothing".into(), |f| f.name.clone())
        };
        let verdict = if perfs.is_whole() { "whole" } else { "not whole" };
        let last = name(ours, shared.wrapping_sub(1));
        *kinds
            .entry(format!(
                "after {last}: we have {}, perf ({verdict}) {}",
                name(ours, shared),
                name(perfs, shared)
            ))
            .or_default() += 1;
    }
    let mut kinds: Vec<(String, usize)> = kinds.into_iter().collect();
    kinds.sort_by_key(|(kind, count)| (kind.contains("not whole"), std::cmp::Reverse(*count)));
    kinds.iter().take(12).for_each(|(kind, count)| println!("    {count} {kind}"));
}
