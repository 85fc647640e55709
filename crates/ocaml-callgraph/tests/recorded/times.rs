//! Times and weights in the exports whose viewers have a timeline.

use serde_json::Value;

use crate::saved::{format_1, format_2};
use crate::support::{Outcome, Tool, scratch};
use crate::{on, read};

fn export(input: impl Into<Vec<u8>>, format: &str) -> Outcome {
    Tool::at(scratch().path()).piping(input).run(&format!("export --format {format}"))
}

fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.text()).unwrap()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

/// The time of each entry of `perf script` text, in seconds.
pub(crate) fn times(text: &str) -> Vec<f64> {
    let headers = text.lines().filter(|line| line.contains("cpu-clock"));
    let time = |line: &str| line.split_whitespace().nth(2)?.trim_end_matches(':').parse().ok();
    headers.map(|line| time(line).unwrap()).collect()
}

#[test]
fn a_saved_profile_is_exported_with_the_times_that_perf_prints() {
    let perfs = times(&String::from_utf8(read("tour-5.3", "script.txt")).unwrap());
    let text = export(format_2(), "perf-script");
    assert_eq!(times(&text.text()), perfs);
    assert!(!text.stderr.contains("warning"), "{}", text.stderr);
    let steps =
        numbers(&json(&export(format_2(), "firefox"))["threads"][0]["samples"]["timeDeltas"]);
    assert_eq!(steps.len(), perfs.len());
    for (step, pair) in steps[1..].iter().zip(perfs.windows(2)) {
        assert!((step - 1e3 * (pair[1] - pair[0])).abs() < 0.002);
    }
}

#[test]
fn without_times_an_export_warns_and_invents_none() {
    for format in ["perf-script", "firefox", "speedscope"] {
        assert!(export(format_1(), format).stderr.contains("samples have no time"), "{format}");
    }
    let samples = Tool::at(scratch().path()).piping(format_1()).report("").0["samples"].as_u64();
    let zeros = vec![0.0; samples.unwrap() as usize];
    assert_eq!(times(&export(format_1(), "perf-script").text()), zeros);
    let firefox = json(&export(format_1(), "firefox"));
    assert_eq!(firefox["meta"]["startTime"], 0.0);
    assert!(
        numbers(&firefox["threads"][0]["samples"]["timeDeltas"]).iter().all(|&step| step == 0.0)
    );
}

#[test]
fn entries_keep_unequal_weights_whether_they_are_counted_or_weighed() {
    let weights = [("a", 700_000), ("b", 280_000), ("c", 19_999), ("d", 1)];
    let sample =
        |(name, weight)| format!("app 7 1.000001: {weight} cycles:\n\t1a0 {name} (/absent)\n\n");
    let exported = export(weights.map(sample).concat(), "perf-script");
    let text = exported.text();
    let again = Tool::at(scratch().path()).piping(text.clone()).report("");
    for (name, weight) in weights {
        let counted = text.matches(&format!(" {name} (")).count() as f64;
        let share = 100.0 * counted / text.matches("cycles:").count() as f64;
        assert!((share - weight as f64 / 1e4).abs() < 0.5, "{name}: {share}");
        assert_eq!(again.function(name)["exclusive"], weight);
    }
    assert!(!exported.stderr.contains("unequal"));
}

#[test]
fn weights_too_unequal_to_count_are_warned_of() {
    let light = (0..3000).map(|index| format!("app;light;f{index} 1\n"));
    let stacks = light.collect::<String>() + "app;heavy 1000000000000\n";
    assert!(export(stacks, "perf-script").stderr.contains("--format firefox"));
}

#[test]
fn our_own_text_reads_back_with_the_same_shares() {
    for saved in [format_1(), format_2()] {
        // Estimated frames are exported under other names, so the observed ones are compared.
        let report = |input| Tool::at(scratch().path()).piping(input).report("--exact-only");
        let (ours, again) = (report(saved.clone()), report(export(saved, "perf-script").stdout));
        assert_eq!(ours.0["total"], again.0["total"]);
        for row in
            ours.0["functions"].as_array().unwrap().iter().filter(|row| row["kind"] != "marker")
        {
            let found = again.function(row["name"].as_str().unwrap());
            assert!(
                ["exclusive", "inclusive"].iter().all(|cost| row[cost] == found[cost]),
                "{row} {found}"
            );
        }
    }
}

#[test]
fn the_firefox_export_has_threads_lines_and_estimates() {
    let document = json(&on("demo").run("export --format firefox"));
    let thread = &document["threads"][0];
    let (functions, frames) = (&thread["funcTable"], &thread["frameTable"]);
    let string = |index: &Value| &thread["stringArray"][index.as_u64().unwrap() as usize];
    let is_caller = |name| string(name) == "Demo.heavy_caller";
    let caller = functions["name"].as_array().unwrap().iter().position(is_caller).unwrap();
    let frame = numbers(&frames["func"]).iter().position(|&func| func == caller as f64).unwrap();
    assert_eq!(string(&functions["fileName"][caller]), "demo.ml");
    assert_eq!([&functions["lineNumber"][caller], &frames["line"][frame]], [14, 14]);
    let text = "app 7/7 1.000001: 5 cycles:\n\t1a0 f (/absent)\n\nworker 7/8 1.000002: 5 cycles:\n\t1a0 f (/absent)\n\n";
    let threads = json(&export(text, "firefox"))["threads"].take();
    let described =
        [0, 1].map(|i| ["name", "pid", "tid"].map(|key| threads[i][key].as_str().unwrap()));
    assert_eq!(described, [["app", "7", "7"], ["worker", "7", "8"]]);
    let marked = json(&export("app;main_[e];f 1\n", "firefox"));
    assert_eq!(marked["threads"][0]["stringArray"], serde_json::json!(["main_[e]", "f"]));
}
