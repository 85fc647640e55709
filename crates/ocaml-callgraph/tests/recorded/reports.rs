use crate::outputs::titles;
use crate::support::{Tool, scratch};
use crate::{on, read};

/// Made-up stacks with a known split of 100 samples.
const KNOWN: &str = "\
app;caml_program;Main;Main.sort;Stdlib.List.sort;caml_compare;compare_val 30
app;caml_program;Main;Main.build;caml_call_gc;caml_empty_minor_heap;caml_oldify_one 20
app;caml_program;Main;Main.build;caml_call_gc;caml_major_collection_slice;page_fault_[k] 10
app;caml_program;Main;Main.ping;Main.pong;Main.ping;Main.pong;Main.ping;Main.pong 25
tool;caml_program;Main;caml_apply2;Main.build;caml_modify 15
";

fn known(flags: &str) -> Vec<(String, u64)> {
    let directory = scratch();
    let report = Tool::at(directory.path()).piping(KNOWN).report(flags).0;
    let column = ["inclusive", "gc", "runtime"]
        .into_iter()
        .find(|column| flags.contains(&format!("--sort {column}")))
        .unwrap_or("exclusive");
    let rows = report["functions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row["name"].as_str().unwrap().into(), row[column].as_u64().unwrap()));
    rows.filter(|row| row.1 > 0).collect()
}

#[track_caller]
fn assert_rows(flags: &str, expected: &[(&str, u64)]) {
    assert_eq!(
        known(flags).iter().map(|(name, weight)| (name.as_str(), *weight)).collect::<Vec<_>>(),
        expected,
        "{flags}"
    );
}

#[test]
fn each_grouping_gives_the_known_split() {
    assert_rows(
        "--by category",
        &[
            ("polymorphic compare and hash", 30),
            ("OCaml code", 25),
            ("minor GC", 20),
            ("write barrier", 15),
            ("kernel", 10),
        ],
    );
    assert_rows("--by module", &[("[runtime and C]", 65), ("Main", 25), ("[kernel]", 10)]);
    assert_rows("--by process", &[("app", 85), ("tool", 15)]);
    assert_rows("--limit 1", &[("compare_val", 30)]);
}

#[test]
fn runtime_work_leads_back_to_the_programs_own_code() {
    assert_rows("--sort gc", &[("Main.build", 30)]);
    assert_rows(
        "--sort runtime",
        &[("Main.sort", 30), ("Stdlib.List.sort", 30), ("Main.build", 15)],
    );
}

#[test]
fn filters_have_pprofs_meanings() {
    assert_rows("--focus sort", &[("compare_val", 30)]);
    assert_rows("--ignore build|ping", &[("compare_val", 30)]);
    assert_rows("--focus sort --hide compare", &[("Stdlib.List.sort", 30)]);
    assert_rows("--comm tool", &[("caml_modify", 15)]);
    let directory = scratch();
    let tool = || Tool::at(directory.path()).piping(KNOWN);
    assert_eq!(
        tool().run("export --format folded --fold-recursion --focus ping").text(),
        "app;caml_program;Main;Main.ping;Main.pong 25\n"
    );
    for (flags, message) in [
        ("--focus absent", "--focus absent matches no"),
        ("--comm absent", "has app, tool"),
        ("--pid 1", "no such column"),
        ("--time 1,2", "needs times"),
        ("report --function absent", "matches no"),
        ("--focus (", "no regular expression"),
    ] {
        tool().run(flags).fails_with(&[message]);
    }
    assert!(tool().run("--hide absent").stderr.contains("--hide absent matches no"));
}

#[test]
fn time_and_thread_filters_keep_the_samples_that_perf_prints() {
    let text = String::from_utf8(read("tour-4.14", "script.txt")).unwrap();
    let headers: Vec<Vec<&str>> = text
        .lines()
        .filter(|line| line.contains("cpu-clock"))
        .map(|line| line.split_whitespace().collect())
        .collect();
    let time = |index: usize| headers[index][2].trim_end_matches(':');
    assert_eq!(
        on("tour-4.14").report(&format!("--time {},{}", time(10), time(30))).0["samples"],
        20
    );
    assert_eq!(
        on("tour-4.14").report(&format!("--pid {0} --tid {0} --time +0,", headers[0][1])).0["samples"],
        headers.len()
    );
    on("tour-4.14").run("--time 0,1").fails_with(&[time(0).split('.').next().unwrap()]);
}

#[test]
fn callers_come_with_their_shares_and_call_sites() {
    let report = on("demo").report("--function shared_helper");
    let helper = report.function("Demo.shared_helper");
    let callers = helper["callers"].as_array().unwrap();
    let summary: Vec<_> = callers
        .iter()
        .map(|caller| {
            (caller["name"].as_str().unwrap(), caller["sites"][0]["position"].as_str().unwrap())
        })
        .collect();
    assert_eq!(summary, [("Demo.heavy_caller", "demo.ml:14"), ("Demo.light_caller", "demo.ml:15")]);
    assert_eq!(
        callers.iter().map(|caller| caller["weight"].as_u64().unwrap()).sum::<u64>(),
        helper["inclusive"]
    );
    // Through `caml_c_call`, and only by an estimate.
    let report = on("tour-5.3").report("--function ^tour_spin$");
    let caller = &report.function("tour_spin")["callers"][0];
    assert_eq!((&caller["name"], &caller["estimated"]), (&"Tour.in_c".into(), &caller["weight"]));
}

#[test]
fn annotate_puts_the_cost_on_the_line_that_loops() {
    let sources = lab::repository().join("testdata/programs");
    let text =
        on("demo").arg("--source-dir").arg(sources).run("annotate --function shared_helper").text();
    let cost = |line: &&str| {
        line.split_whitespace()
            .next()
            .and_then(|cost| cost.strip_suffix('%')?.parse::<f64>().ok())
            .unwrap_or(0.0) as u64
    };
    assert!(text.lines().max_by_key(cost).unwrap().contains("1103515245"), "{text}");
    let without = on("demo").run("annotate --function shared_helper");
    assert!(without.text().contains(" 10\n") && without.stderr.contains("--source-dir"));
    assert_eq!(on("demo").report("--by line").0["functions"][0]["name"], "demo.ml:10");
}

#[test]
fn csv_cells_stay_text() {
    let directory = scratch();
    let text = Tool::at(directory.path())
        .piping("app;=cmd(\"a,b\") 2\n")
        .run("report --format csv")
        .text();
    assert!(text.lines().nth(1).unwrap().starts_with("\"'=cmd(\"\"a,b\"\")\",,,2,2,"), "{text}");
}

#[test]
fn categories_mean_the_same_on_both_runtimes() {
    for name in ["tour-4.14", "tour-5.3"] {
        // Only `allocate_in_handlers` collects or writes to the heap, but for one large string.
        let report = on(name).report("--by category");
        assert!(
            ["minor GC", "major GC", "write barrier"]
                .iter()
                .all(|category| report.inclusive(category) > 0.5),
            "{name}"
        );
        let elsewhere = on(name)
            .report("--by category --ignore allocate_in_handlers|caml_alloc_string")
            .0
            .to_string();
        assert!(!elsewhere.contains("GC") && !elsewhere.contains("barrier"), "{name}");
    }
}

#[test]
fn the_picture_starts_at_the_programs_own_code_or_inverted_at_its_leaves() {
    let directory = scratch();
    let svg = on("demo").run("").text();
    assert!(
        !titles(&svg).iter().any(|title| title.starts_with("caml_program"))
            && svg.contains(">demo, cpu-clock:u: ")
    );
    let inverted = titles(&Tool::at(directory.path()).piping(KNOWN).run("--inverted").text());
    assert!(
        inverted.iter().any(|title| title.starts_with("Main.build (20.00%"))
            && inverted.iter().any(|title| title.starts_with("Main.build (15.00%"))
    );
}

#[test]
fn a_threads_row_has_the_collectors_time() {
    let stacks = "camlA__f_1;caml_call_gc;caml_empty_minor_heap 3\ncamlA__f_1 7\n";
    assert_eq!(crate::inputs().piping(stacks).report("--by thread").0["functions"][0]["gc"], 3);
}
