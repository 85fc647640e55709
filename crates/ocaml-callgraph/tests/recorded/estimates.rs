use std::collections::BTreeMap;

use lab::Withheld;
use lab::measure::{self, Errors};
use lab::samples;
use stacks::Options;

use crate::outputs::titles;
use crate::{fixture, on};

/// The demo recording with only so many bytes of each stack.
fn demo(stack_beyond: Option<usize>, exact_only: bool) -> Vec<samples::Sample> {
    let recording = fixture("demo").join("perf.data");
    let options = samples::options(&recording, None);
    samples::ours(
        &recording,
        &Options { binaries: vec![fixture("demo").join("demo").into()], exact_only, ..options },
        Withheld { stack_beyond, ..Withheld::default() },
    )
}

#[test]
fn cut_stacks_get_the_callers_that_the_full_copy_shows() {
    let (truth, cut, mended) = (demo(None, true), demo(Some(256), true), demo(Some(256), false));
    let error =
        |ours| Errors::of(&measure::whole(&measure::same_samples(ours, &truth)), 1.0).worst();
    assert!(
        error(&cut) > 15.0 && error(&mended) < error(&cut) / 10.0,
        "{} and {}",
        error(&cut),
        error(&mended)
    );
}

#[test]
fn a_first_order_program_needs_no_stack_bytes() {
    let (truth, flat, mended) = (demo(None, true), demo(Some(0), true), demo(Some(0), false));
    let pairs = |ours| measure::whole(&measure::same_samples(ours, &truth));
    assert!(Errors::of(&pairs(&mended), 1.0).sum() < 0.4 * Errors::of(&pairs(&flat), 1.0).sum());
    assert!(measure::added_frames(&pairs(&mended)).0 > 90.0);
}

#[test]
fn ocaml_5_samples_in_c_go_under_the_code_that_the_source_says() {
    for input in ["perf.data", "script.txt --no-perf-data"] {
        let folded = on("tour-5.3").folded(input);
        for (inner, caller) in [
            ("tour_spin;", "Tour.in_c_[e];"),
            ("tour_spin_eight;", "Tour.in_c_stack_arguments_[e];"),
            // Its return address is on the C stack.
            ("tour_spin_noalloc;", "Tour.in_c_noalloc;"),
        ] {
            let is_right = |stack: &str| {
                stack.contains(inner) && stack.contains(caller) && stack.contains("Tour.main_[e];")
            };
            assert!(folded.share(is_right) > 0.9 * folded.share_with(inner), "{input}: {inner}");
        }
    }
}

#[test]
fn the_collector_goes_under_the_code_that_allocated() {
    let folded = on("tour-5.3").folded("");
    let under_it = folded.share_with("Tour.allocate_in_handlers_[e];caml_call_gc;");
    assert!(under_it > 5.0 && under_it > 0.9 * folded.share_with("caml_call_gc;"));
}

#[test]
fn estimates_change_no_exclusive_weight_and_go_with_exact_only() {
    for (name, input) in
        [("tour-5.3", "perf.data"), ("tour-5.3-fp", "perf.data"), ("tour-4.14", "junk.data")]
    {
        let exclusive = |flag: &str| -> BTreeMap<String, u64> {
            let report = on(name).report(&format!("{input} {flag}")).0;
            let entries = report["functions"].as_array().unwrap().iter();
            entries
                .map(|f| (f["name"].to_string(), f["exclusive"].as_u64().unwrap()))
                .filter(|entry| entry.1 > 0)
                .collect()
        };
        assert_eq!(exclusive(""), exclusive("--exact-only"));
        assert!(on(name).folded(input).share_with("_[e]") > 5.0);
        assert_eq!(on(name).folded(input).share(|stack| stack.ends_with("_[e]")), 0.0);
        assert_eq!(on(name).folded(&format!("{input} --exact-only")).share_with("_[e]"), 0.0);
    }
}

#[test]
fn every_output_tells_estimates_from_observations() {
    let estimated = on("tour-5.3").folded("").share_with("Tour.main_[e]");
    let report = on("tour-5.3").report("");
    let in_json = 100.0 * report.function("Tour.main")["estimated"].as_f64().unwrap()
        / report.0["total"].as_f64().unwrap();
    assert!((in_json - estimated).abs() < 1e-6);
    let text = on("tour-5.3").run("report").text();
    assert!(
        text.lines().any(|row| row.contains(" Tour.main ")
            && row.split_whitespace().nth(2) == Some(&format!("{estimated:.2}%"))),
        "{text}"
    );
    let svg = on("tour-5.3").run("").text();
    assert!(svg.contains("pale~: estimated"));
    assert!(
        titles(&svg)
            .iter()
            .any(|title| title.starts_with("Tour.in_c~ (")
                && title.contains("100.0% of it estimated"))
    );
    assert!(!on("tour-5.3").run("--exact-only").text().contains("~ ("));
    assert!(on("tour-4.14").run("junk.data").stderr.contains("those shown are an estimate"));
}
