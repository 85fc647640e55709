//! Each output in the program that people open it with.

use std::fs;
use std::path::Path;

use lab::Compiler::V5_3;
use lab::{Workload, perf, run, tool};

use crate::support::{Tool, scratch};

/// Exports the `demo` recording as `file`, and gives our inclusive share of `Demo.fib`.
fn export(directory: &Path, format: &str, file: &str) -> f64 {
    let demo = lab::repository().join("testdata/recordings/demo");
    let tool =
        || Tool::at(directory).arg(demo.join("perf.data")).arg("--binary").arg(demo.join("demo"));
    tool().run(&format!("export --format {format} -o {file}")).text();
    tool().report("").inclusive("Demo.fib")
}

fn text(command: &mut std::process::Command) -> String {
    String::from_utf8(run(command)).unwrap()
}

/// The `index`th percentage in the line about `Demo.fib`.
fn share_of_fib(table: &str, index: usize) -> f64 {
    let line = table
        .lines()
        .find(|line| line.trim_end().ends_with("Demo.fib"))
        .unwrap_or_else(|| panic!("{table}"));
    line.split('%').nth(index).unwrap().rsplit([' ', '(']).next().unwrap().parse().unwrap()
}

#[test]
fn go_reads_our_pprof_and_we_read_gos() {
    let directory = scratch();
    let ours = export(directory.path(), "pprof", "saved.pb.gz");
    let go = |arguments: &[&str]| {
        text(tool("go").current_dir(&directory).env("CGO_ENABLED", "0").args(arguments))
    };
    assert!((share_of_fib(&go(&["tool", "pprof", "-top", "saved.pb.gz"]), 2) - ours).abs() < 0.01);
    let program = "package main\nimport (\"os\"; \"runtime/pprof\")\n//go:noinline\nfunc spin() (n int) { for i := 0; i < 2e9; i++ { n ^= i }; return }\n\
        func main() { f, _ := os.Create(\"go.pb.gz\"); pprof.StartCPUProfile(f); spin(); pprof.StopCPUProfile() }";
    fs::write(directory.path().join("main.go"), program).unwrap();
    go(&["run", "main.go"]);
    let report = Tool::at(directory.path()).report("go.pb.gz");
    assert!(report.inclusive("main.spin") > 80.0 && report.0["unit"] == "nanoseconds");
}

#[test]
fn go_gets_each_measure_and_the_run_and_we_read_what_it_merges() {
    let (directory, fixtures) = (scratch(), lab::repository().join("testdata/saved"));
    let merging = "export --format pprof format-2.pb.gz format-2.pb.gz";
    fs::write(directory.path().join("ours.pb.gz"), Tool::at(&fixtures).run(merging).stdout)
        .unwrap();
    let pprof = |words: &str| {
        text(
            tool("go")
                .current_dir(&directory)
                .env("TZ", "UTC")
                .args(["tool", "pprof"])
                .args(words.split(' ')),
        )
    };
    let raw = pprof("-raw ours.pb.gz");
    assert!(raw.contains("Time: 2026-01-02 03:04:05") && raw.contains("Duration: 3s"), "{raw}");
    let ours = Tool::at(directory.path()).report("ours.pb.gz").0;
    for (column, total, unit) in [
        ("samples", &ours["samples"], ""),
        ("cpu -unit=ns", &ours["total"], "ns"),
        ("page_faults_samples", &ours["measures"][1]["samples"], ""),
        ("page_faults", &ours["measures"][1]["total"], ""),
    ] {
        let top = pprof(&format!("-top -sample_index={column} ours.pb.gz"));
        assert!(top.contains(&format!("of {total}{unit} total")), "{top}");
    }
    fs::copy(fixtures.join("format-2.pb.gz"), directory.path().join("one.pb.gz")).unwrap();
    pprof("-proto -output=theirs.pb.gz one.pb.gz one.pb.gz");
    let theirs = Tool::at(directory.path()).report("theirs.pb.gz").0;
    assert_eq!(theirs["measures"], ours["measures"]);
    assert_eq!(theirs["runs"][0]["elapsed_nanoseconds"], 3_000_000_000_u64);
}

#[test]
fn callgrind_annotate_gets_our_inclusive_shares() {
    let directory = scratch();
    let ours = export(directory.path(), "callgrind", "callgrind.out");
    let table = text(tool("callgrind_annotate").current_dir(&directory).args([
        "--inclusive=yes",
        "--auto=no",
        "callgrind.out",
    ]));
    assert!((share_of_fib(&table, 0) - ours).abs() < 0.02, "{table}");
}

#[test]
fn graphviz_draws_the_graph_and_names_stay_text() {
    let directory = scratch();
    let ours = export(directory.path(), "dot", "graph.dot");
    let drawn = || text(tool("dot").current_dir(&directory).args(["-Tsvg", "graph.dot"]));
    assert!(drawn().contains(">Demo.fib<") && drawn().contains(&format!(">{ours:.1}% (")));
    Tool::at(directory.path())
        .piping("app;a\"]\\N<b> 1\n")
        .run("export --format dot -o graph.dot")
        .text();
    assert!(drawn().contains(">a&quot;]\\N&lt;b&gt;<"), "{}", drawn());
}

#[test]
fn speedscopes_schema_accepts_the_export() {
    let directory = scratch();
    let ours = export(directory.path(), "speedscope", "profile.json");
    let script = "const schema = require('speedscope/dist/release/file-format-schema.json'), file = require('./profile.json');\
        const check = new (require('ajv'))({strict: false}).compile(schema);\
        if (!check(file)) throw JSON.stringify(check.errors);\
        const p = file.profiles[0], has = s => s.some(f => file.shared.frames[f].name.startsWith('Demo.fib'));\
        console.log(100 * p.samples.reduce((sum, s, i) => sum + has(s) * p.weights[i], 0) / p.endValue)";
    let share = text(
        tool("node")
            .current_dir(&directory)
            .env("NODE_PATH", lab::tools().join("speedscope/node_modules"))
            .args(["-e", script]),
    );
    assert!((share.trim().parse::<f64>().unwrap() - ours).abs() < 0.01);
}

/// Loads the SVG, runs the script once it has settled, and gives what that returns.
fn in_browser(directory: &Path, svg: &str, script: &str) -> String {
    let probe = format!(
        "<script><![CDATA[setTimeout(() => {{ const box = name => [...document.querySelectorAll('#frames > g')].find(g => g.firstChild.textContent.startsWith(name + ' ('));\
         document.documentElement.setAttribute('result', (() => {{ {script} }})()) }}, 500)]]></script></svg>"
    );
    fs::write(
        directory.join("probe.svg"),
        format!("{}{probe}", svg.trim_end().strip_suffix("</svg>").unwrap()),
    )
    .unwrap();
    let mut chromium = tool("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args([
        "--disable-component-update",
        "--disable-sync",
        "--virtual-time-budget=3000",
        "--window-size=1200,900",
        "--dump-dom",
    ]);
    // Chromium will not start as root with its sandbox.
    chromium.args((text(tool("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
    let page = text(
        chromium
            .arg(format!("--user-data-dir={}/browser", directory.display()))
            .arg(directory.join("probe.svg")),
    );
    page.split_once(" result=\"")
        .unwrap_or_else(|| panic!("{page}"))
        .1
        .split('"')
        .next()
        .unwrap()
        .into()
}

#[test]
fn the_flamegraph_zooms_and_searches_and_names_stay_text() {
    let directory = scratch();
    let stacks = "app;main;<script>alert(1)</script>;inner 25\napp;main;other 75\n";
    for flag in ["", "--inverted"] {
        let svg = Tool::at(directory.path()).piping(stacks).run(flag).text();
        let script = "search('inner'); const matched = document.getElementById('matched').textContent;\
            const odd = box('<script>alert(1)</script>'); odd.querySelector('rect').dispatchEvent(new MouseEvent('click', {bubbles: true}));\
            return [matched, parseFloat(box('inner').querySelector('rect').getAttribute('width')), box('other').classList.contains('hide'),\
              odd.querySelector('text').textContent.trim() == '<script>alert(1)</script>', document.querySelectorAll('#frames script').length]";
        assert_eq!(in_browser(directory.path(), &svg, script), "Matched: 25.0%,100,true,true,0");
    }
}

#[test]
fn a_label_grows_back_when_its_box_is_zoomed() {
    let directory = scratch();
    let stacks = "app;caml_program;Stdlib.Hashtbl.find 4\napp;caml_program;M.rest 96\n";
    let svg = Tool::at(directory.path()).piping(stacks).run("").text();
    let script = "const small = box('Stdlib.Hashtbl.find'); const before = small.querySelector('text').textContent;\
        small.querySelector('rect').dispatchEvent(new MouseEvent('click', {bubbles: true}));\
        return [before, small.querySelector('text').textContent]";
    assert_eq!(in_browser(directory.path(), &svg, script), "find,Stdlib.Hashtbl.find");
}

#[test]
fn the_compilers_flamegraph_is_small_and_keeps_all_its_time() {
    let directory = scratch();
    perf::record(
        &Workload::compiling(V5_3, directory.path(), &["camlinternalFormat", "format"], 2),
        "perf.data",
        crate::DWARF,
    );
    let svg = Tool::at(directory.path()).run("").text();
    let total = Tool::at(directory.path()).report("").0["total"].to_string();
    assert!(
        svg.len() < 3_000_000
            && svg.contains("recursion folded")
            && svg.contains(&format!("total_samples=\"{total}\""))
    );
    assert_eq!(
        in_browser(
            directory.path(),
            &svg,
            "return document.documentElement.height.baseVal.value < 1200"
        ),
        "true"
    );
}

#[test]
fn a_terminal_gets_colour_its_width_and_a_file() {
    let directory = scratch();
    let demo = lab::repository().join("testdata/recordings/demo");
    let command = format!(
        "stty cols 80 rows 40; '{}' '{1}/perf.data' --binary '{1}/demo' --quiet",
        env!("CARGO_BIN_EXE_ocaml-callgraph"),
        demo.display()
    );
    let shown = text(
        tool("script").current_dir(&directory).env("TERM", "xterm").env_remove("NO_COLOR").args([
            "-qec",
            &command,
            "/dev/null",
        ]),
    );
    let plain = ["\x1b[0m", "\x1b[1m", "\x1b[2m", "\x1b[31m"]
        .iter()
        .fold(shown.clone(), |text, code| text.replace(code, ""));
    assert!(
        plain != shown
            && plain.contains("Demo.shared_helper")
            && plain.lines().all(|line| line.chars().count() <= 80),
        "{plain}"
    );
    assert!(directory.path().join("flamegraph.svg").exists());
}
