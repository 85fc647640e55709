//! What `record` costs the program, and itself.

use std::process::Command;
use std::time::Instant;

use lab::Compiler::{V4_14, V5_3};
use lab::recorder::{self, Rights, printed_truth};
use lab::workloads::{compiling, own};
use lab::{Workload, perf};

use crate::timing::{median, median_with_error, seconds, stolen_seconds};
use crate::turns;

const ROUNDS: usize = 12;
/// For runs that are long, or whose slowdown is far larger than the noise.
const FEW_ROUNDS: usize = 5;
/// For the noisiest program.
const MANY_ROUNDS: usize = 20;

/// A way to run a workload.
type Runner<'a> = &'a dyn Fn(&Workload) -> Command;

fn plain(workload: &Workload) -> Command {
    let mut command = Command::new(&workload.program);
    workload
        .compiler
        .activate(&mut command)
        .current_dir(&workload.directory)
        .args(&workload.arguments);
    command
}

fn recording(rights: Rights, flags: &[&str], workload: &Workload) -> Command {
    recorder::command(&lab::release_build(), rights, flags, workload)
}

/// The seconds that the program itself takes under each runner, without the recorder's start and end.
fn round(workload: &Workload, runners: &[Runner]) -> Vec<f64> {
    let timed = |at: usize| {
        let script = format!("date +%s.%N > span-{at}; \"$@\" && date +%s.%N >> span-{at}");
        let mut timed = Workload { program: "sh".into(), ..workload.clone() };
        let flags = ["-c", &script, "sh", &workload.program.to_string_lossy()].map(String::from);
        timed.arguments.splice(0..0, flags);
        runners[at](&timed)
    };
    let own_seconds = |(at, turns): (usize, turns::Turns)| {
        let span = std::fs::read_to_string(workload.directory.join(format!("span-{at}")));
        let span = span.expect("date wrote it");
        let times: Vec<f64> = span.lines().map(|line| line.parse().expect("seconds")).collect();
        turns.seconds_within(times[0]..times[1])
    };
    turns::run((0..runners.len()).map(timed).collect())
        .into_iter()
        .enumerate()
        .map(own_seconds)
        .collect()
}

fn under_perf(workload: &Workload) -> Command {
    let mut perf = perf::command(&workload.directory);
    workload
        .compiler
        .activate(&mut perf)
        .args("record -q -N -o overhead.data -e cpu-clock --call-graph dwarf --".split(' '));
    perf.arg(&workload.program).args(&workload.arguments);
    perf
}

/// As table cells: the median seconds of the program alone, each runner's median ratio to them, and
/// the share of the time for which a hypervisor kept a processor from us. Also those seconds.
///
/// The first ratio is that of a second run alone, which shows the machine's noise.
fn slowdowns(workload: &Workload, rounds: usize, runners: &[Runner]) -> (String, f64) {
    let runners = [&[&plain as Runner, &plain], runners].concat();
    let (start, stolen_before) = (Instant::now(), stolen_seconds());
    let rounds: Vec<Vec<f64>> = (0..rounds).map(|_| round(workload, &runners)).collect();
    let stolen = 100.0 * (stolen_seconds() - stolen_before) / start.elapsed().as_secs_f64();
    let alone = median(rounds.iter().map(|round| round[0]));
    let ratios = |at: usize| rounds.iter().map(|round| round[at] / round[0]).collect::<Vec<f64>>();
    let ratios: Vec<String> =
        (1..rounds[0].len()).map(|at| median_with_error(&ratios(at))).collect();
    (format!("{alone:.2} | {} | {stolen:.0}%", ratios.join(" | ")), alone)
}

fn smaller(compiler: lab::Compiler) -> Workload {
    let directory = lab::bench_directory(&format!("ocamlopt-small-{}", compiler.name()));
    Workload::compiling(compiler, &directory, &["camlinternalFormat", "format", "scanf"], 2)
}

pub(crate) fn print_slowdown() {
    println!(
        "| Program | Seconds | Alone again | `record` as root | As a user | Without perf events | `perf record --call-graph dwarf` | Stolen |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let deep = |compiler| own(compiler, "deep", &["100000", "8"]);
    let [root, user, timer] =
        Rights::WORKING.map(|rights| move |workload: &Workload| recording(rights, &[], workload));
    for (workload, rounds) in [
        (smaller(V5_3), ROUNDS),
        (smaller(V4_14), ROUNDS),
        (own(V5_3, "scheduler", &["30"]), MANY_ROUNDS),
        (deep(V5_3), FEW_ROUNDS),
        (deep(V4_14), FEW_ROUNDS),
    ] {
        let (cells, _) = slowdowns(&workload, rounds, &[&root, &user, &timer, &under_perf]);
        println!("| {} | {cells} |", workload.name);
    }
    println!("\n| Depth | Median pause, µs | 99th percentile | Longest |\n|--:|--:|--:|--:|");
    for depth in ["100", "100000", "10000000"] {
        let printed = lab::run(&mut recording(Rights::Ours, &[], &own(V5_3, "pauses", &[depth])));
        let pauses: Vec<String> =
            printed_truth(&printed).iter().map(|(_, pause)| pause.to_string()).collect();
        println!("| {depth} | {} |", pauses.join(" | "));
    }
}

pub(crate) fn print_size() {
    println!("| Program | Seconds | Recorder's peak MB | Saved MB |\n|---|--:|--:|--:|");
    let compiler = compiling(V5_3);
    let once = format!("{} {}", compiler.program.display(), compiler.arguments.join(" "));
    let steady = own(V5_3, "scheduler", &[]);
    let runs = [
        (&compiler, once.clone()),
        (&compiler, format!("timeout 60 sh -c 'while {once}; do :; done'")),
    ];
    let steady_runs =
        [3, 30].map(|seconds| (&steady, format!("timeout {seconds} ./scheduler 1000000")));
    for (workload, script) in runs.into_iter().chain(steady_runs) {
        let script = format!("{script}; grep VmHWM /proc/$PPID/status | tr -dc 0-9 > peak");
        let shell = Workload::new(V5_3, &workload.directory, "sh".into(), &["-c", &script]);
        let elapsed = seconds(&mut recording(Rights::Ours, &[], &shell));
        let read =
            |name: &str| std::fs::read(workload.directory.join(name)).expect("the run wrote it");
        let peak: f64 = String::from_utf8_lossy(&read("peak")).parse().expect("kilobytes");
        println!(
            "| {} | {elapsed:.0} | {:.0} | {:.2} |",
            workload.name,
            peak / 1e3,
            read("profile.pb.gz").len() as f64 / 1e6
        );
    }
}

/// The recorder's share of a processor over ten seconds, once the threads have been found.
pub(crate) fn print_idle() {
    println!("| Program | Idle threads | Share of a processor |\n|---|--:|--:|");
    for compiler in [V4_14, V5_3] {
        let directory = lab::bench_directory(&format!("idle-{}", compiler.name()));
        compiler.build(&directory, "idle", lab::Compiler::THREADS);
        let used = "cat /proc/$PPID/task/*/schedstat | cut -d ' ' -f 1";
        let script =
            format!("./idle 1000 > /dev/null & sleep 5; {used}; echo; sleep 10; {used}; kill $!");
        let shell = Workload::new(compiler, &directory, "sh".into(), &["-c", &script]);
        let printed = lab::run(&mut recording(Rights::User, &["--wall"], &shell));
        let sum =
            |lines: &str| lines.lines().filter_map(|line| line.parse::<f64>().ok()).sum::<f64>();
        let sums: Vec<f64> = String::from_utf8_lossy(&printed).split("\n\n").map(sum).collect();
        println!("| idle ({}) | 1000 | {:.3} |", compiler.name(), (sums[1] - sums[0]) / 1e10);
    }
}

fn allocated_bytes(workload: &Workload) -> f64 {
    printed_truth(&lab::run(&mut plain(workload))).last().map_or(0.0, |(_, bytes)| *bytes)
}

/// The program with as much arithmetic as makes it allocate 1 GB a second on this machine.
fn paced(compiler: lab::Compiler, name: &str, size: &str) -> Workload {
    let with = |percent: f64| own(compiler, name, &[size, &format!("{percent:.0}")]);
    let [bare, usual] = [0.0, 100.0].map(|percent| {
        let workload = with(percent);
        median((0..3).map(|_| seconds(&mut plain(&workload))))
    });
    let wanted = allocated_bytes(&with(0.0)) / 1e9;
    with((100.0 * (wanted - bare) / (usual - bare)).max(0.0))
}

pub(crate) fn print_allocation() {
    println!(
        "| Program | GB a second | Seconds | Alone again | With `record --alloc` | With `--live` | Stolen |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let programs = [("steady", "5000"), ("allocating", "600")];
    for workload in
        programs.into_iter().flat_map(|(name, size)| [V4_14, V5_3].map(|c| paced(c, name, size)))
    {
        let [allocation, live] = ["--alloc", "--live"]
            .map(|mode| move |workload: &Workload| recording(Rights::User, &[mode], workload));
        // OCaml 5 would trap at each of its 12 million unmarshalled blocks, which takes minutes.
        let skips_live = workload.name == "allocating (5.3)";
        let runners: &[Runner] = if skips_live { &[&allocation] } else { &[&allocation, &live] };
        let (cells, alone) = slowdowns(&workload, FEW_ROUNDS, runners);
        let cells = match cells.rsplit_once(" | ").filter(|_| skips_live) {
            Some((ratios, stolen)) => format!("{ratios} | | {stolen}"),
            None => cells,
        };
        println!(
            "| {} | {:.2} | {cells} |",
            workload.name,
            allocated_bytes(&workload) / alone / 1e9
        );
    }
}

pub(crate) fn print_faults() {
    println!("| Program | Seconds alone | Seconds more for each GB |\n|---|--:|--:|");
    for workload in [V4_14, V5_3].map(|compiler| own(compiler, "resident", &["100"])) {
        let recorded = |workload: &Workload| recording(Rights::User, &["--faults"], workload);
        let rounds =
            Vec::from_iter((0..FEW_ROUNDS).map(|_| round(&workload, &[&plain, &recorded])));
        let alone = median(rounds.iter().map(|round| round[0]));
        // The program touches 0.55 GB.
        let more = median(rounds.iter().map(|round| round[1] - round[0])) / 0.55;
        println!("| {} | {alone:.2} | {more:.2} |", workload.name);
    }
}

/// What `--awaits` adds to a sample, and what a fleet's rate costs.
pub(crate) fn print_lwt() {
    println!(
        "| Seconds alone | `-F 49 --every 1` | `-F 2000` | `-F 2000 --awaits` | More for each sample, µs |\n|--:|--:|--:|--:|--:|"
    );
    let (source, directory) =
        (lab::repository().join("testdata/programs/relay.ml"), lab::bench_directory("relay"));
    let program = lab::build_with_packages(&source, &directory, "lwt.unix");
    let workload = Workload::new(lab::Compiler::System, &directory, program, &[]);
    let [fleet, physical, awaits] =
        ["-F 49 --every 1 -o all --keep 1", "-F 2000", "-F 2000 --awaits"].map(|flags| {
            move |workload: &Workload| {
                recording(Rights::User, &Vec::from_iter(flags.split(' ')), workload)
            }
        });
    let rounds = Vec::from_iter(
        (0..FEW_ROUNDS).map(|_| round(&workload, &[&plain, &fleet, &physical, &awaits])),
    );
    let ratios = [1, 2, 3]
        .map(|at| median_with_error(&Vec::from_iter(rounds.iter().map(|it| it[at] / it[0]))));
    let more = median(rounds.iter().map(|it| 1e6 * (it[3] - it[2]) / (2000.0 * it[0])));
    println!(
        "| {:.2} | {} | {more:.0} |",
        median(rounds.iter().map(|it| it[0])),
        ratios.join(" | ")
    );
}
