//! From a recording to a result.

use std::path::Path;

use lab::{Compiler, perf};

use crate::inputs;
use crate::timing::Race;

fn ours(arguments: &str) -> String {
    format!("{} {arguments}", lab::release_build().display())
}

fn peer(name: &str) -> String {
    lab::tool(name).get_program().display().to_string()
}

fn heading(input: &Path) {
    let megabytes = input.metadata().expect("the input is there").len().div_ceil(1_000_000);
    println!("{}: {megabytes} MB\n", input.file_name().unwrap_or_default().display());
}

pub(crate) fn print_peers() {
    let directory = inputs::prepare();
    let (collapse, draw) = (peer("inferno-collapse-perf"), peer("inferno-flamegraph"));
    for file in ["large.data", "small.data"] {
        heading(&directory.join(file));
        let race = Race::new(&directory)
            .enter("ocaml-callgraph", &ours(&format!("{file} -o flame.svg")))
            .enter(
                "samply import -s",
                &format!("{} import -s {file} -o samply.json.gz", peer("samply")),
            );
        let script = format!(
            "perf --buildid-dir cache script --no-inline -i {file} | {collapse} | {draw} > inferno.svg"
        );
        if file == "small.data" {
            race.enter("perf script --no-inline, into inferno", &script)
        } else {
            race
        }
        .print();
    }
    heading(&directory.join("large.txt"));
    Race::new(&directory)
        .enter("ocaml-callgraph, from a file", &ours("large.txt -o flame.svg"))
        .enter(
            "inferno's two programs, from a file",
            &format!("{collapse} large.txt | {draw} > inferno.svg"),
        )
        .print();
    Race::new(&directory)
        .enter("ocaml-callgraph, from a pipe", &format!("cat large.txt | {}", ours("-o flame.svg")))
        .enter(
            "inferno's two programs, from a pipe",
            &format!("cat large.txt | {collapse} | {draw} > inferno.svg"),
        )
        .print();
}

/// The last column is the most that the machine gives: the gain from two separate runs at once.
pub(crate) fn print_threads() {
    let directory = inputs::prepare();
    println!(
        "| Input | Seconds on one thread | On two | Gain | Two processes' gain |\n|---|--:|--:|--:|--:|"
    );
    for file in ["large.data", "large.txt"] {
        let [one, two] = [1, 2].map(|threads| ours(&format!("-j {threads} {file} >/dev/null")));
        let race = Race::new(&directory).enter("", &one).enter("", &two);
        let medians = race.enter("", &format!("{one} & {one}; wait")).rounds(21).medians();
        let [(alone, ..), (shared, ratio, _), (_, pair_ratio, _)] = medians[..] else { return };
        println!(
            "| {file} | {alone:.2} | {shared:.2} | {:.2} | {:.2} |",
            1.0 / ratio,
            2.0 / pair_ratio
        );
    }
}

pub(crate) fn print_outputs() {
    let directory = inputs::prepare();
    let outputs = [
        "",
        "report",
        "report --by line",
        "report --function caml_compare",
        "annotate --function Constr.map",
        "--inverted",
    ];
    let exports = ["pprof", "folded", "speedscope", "callgrind", "dot"]
        .map(|format| format!("export --format {format}"));
    let enter = |race: Race, command: &str| {
        race.enter(
            format!("ocaml-callgraph {command}").trim(),
            &ours(&format!("{command} large.data >/dev/null")),
        )
    };
    outputs
        .into_iter()
        .chain(exports.iter().map(String::as_str))
        .fold(Race::new(&directory), enter)
        .print();
    let read = ours("report --by thread large.data >/dev/null");
    Race::new(&directory)
        .enter("reading it twice", &format!("{read}; {read}"))
        .enter("diff against itself", &ours("diff large.data large.data >/dev/null"))
        .print();
}

pub(crate) fn print_scaling() {
    let directory = inputs::prepare();
    for file in ["tenth.data", "large.data"] {
        heading(&directory.join(file));
    }
    println!(
        "| Work | Seconds | At ten times | Time ratio | Peak MB | At ten times | Memory ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let row = |name: &str, [tenth, whole]: [String; 2]| {
        let [tenth, whole] =
            [tenth, whole].map(|arguments| ours(&format!("{arguments} >/dev/null")));
        let medians = Race::new(&directory).enter("", &tenth).enter("", &whole).medians();
        let [(seconds, _, peak), (more_seconds, ratio, more_peak)] = medians[..] else { return };
        println!(
            "| {name} | {seconds:.2} | {more_seconds:.2} | {ratio:.1} | {peak:.0} | {more_peak:.0} | {:.1} |",
            more_peak / peak
        );
    };
    for (name, extension) in [
        ("perf.data", "data"),
        ("perf script", "txt"),
        ("Folded stacks", "folded"),
        ("A saved profile", "pb.gz"),
    ] {
        row(name, ["tenth", "large"].map(|size| format!("{size}.{extension}")));
    }
    row(
        "opreport, 10 and 100 reports",
        [10, 100].map(|copies| "--binary demo".to_owned() + &" opreport.xz".repeat(copies)),
    );
    row("diff", ["tenth", "large"].map(|size| format!("diff {size}.data {size}.data")));
    row(
        "Merging 100 and 1,000 saved profiles",
        [100, 1000].map(|copies| " small.pb.gz".repeat(copies)),
    );
}

/// From a recording to its flamegraph, with estimates and without.
pub(crate) fn print_estimating() {
    for (workload, file, flags) in [
        (
            lab::workloads::compiling(Compiler::V5_3),
            "plain.data",
            &["-e", "cpu-clock", "--call-graph", "dwarf"][..],
        ),
        (lab::workloads::coq(), "flat4k.data", &["-e", "cpu-clock"]),
    ] {
        print!("{}, ", workload.name);
        heading(&perf::record(&workload, file, flags));
        Race::new(&workload.directory)
            .enter(
                "ocaml-callgraph --exact-only",
                &ours(&format!("{file} --exact-only -o flame.svg")),
            )
            .enter("ocaml-callgraph", &ours(&format!("{file} -o flame.svg")))
            .print();
    }
}
