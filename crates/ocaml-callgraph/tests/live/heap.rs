//! `heap`, against what the runtime and the kernel count.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

use lab::Compiler::{self, *};
use lab::recorder::Rights;
use serde_json::Value;

use crate::TOOL;
use crate::control::{Owned, status_field, wait_until};
use crate::support::{Report, Tool, scratch};

/// A program that prints a name and a number on each line.
struct Running(Owned, BufReader<ChildStdout>);

impl Running {
    fn start(command: &mut Command) -> Running {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let printed = BufReader::new(child.stdout.take().unwrap());
        Running(Owned(child), printed)
    }

    fn pid(&self) -> u32 {
        self.0.0.id()
    }

    fn read(&mut self, name: &str) -> u64 {
        let mut lines = (&mut self.1).lines().map(Result::unwrap);
        lines.find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
    }

    fn go_on(&mut self) {
        writeln!(self.0.0.stdin.as_ref().unwrap()).unwrap();
    }

    fn wait_until_asleep(&self) {
        let call = || std::fs::read_to_string(format!("/proc/{}/syscall", self.pid())).unwrap();
        wait_until(|| call().starts_with("0 0x0 "));
    }
}

fn build_holders(compiler: Compiler, directory: &Path, is_stripped: bool) -> Command {
    lab::run(
        Command::new("cp")
            .arg("-rT")
            .arg(lab::repository().join("testdata/programs/holders"))
            .arg(directory),
    );
    let mut ocamlopt = compiler.ocamlopt(directory);
    ocamlopt
        .args(Compiler::THREADS)
        .args("-g -linkall -ccopt -Wl,-E -I +dynlink dynlink.cmxa store.ml".split(' '));
    ocamlopt.args(compiler.is_ocaml_5().then_some("parallel.ml")).args([
        "holders.ml",
        "-o",
        "holders",
    ]);
    lab::run(&mut ocamlopt);
    lab::run(
        compiler
            .ocamlopt(directory)
            .args("-g -I +unix -I +threads -shared extension.ml -o extension.cmxs".split(' ')),
    );
    if is_stripped {
        lab::run(lab::tool("strip").current_dir(directory).args(["holders", "extension.cmxs"]));
    }
    let mut command = Command::new(directory.join("holders"));
    compiler.activate(&mut command).current_dir(directory).arg("./extension.cmxs");
    command
}

fn snapshot(directory: &Path, pid: u32, file: &str) -> Report {
    Tool::at(directory).run(&format!("heap --pid {pid} -o {file}")).text();
    Tool::at(directory).report(&format!("{file} --by block"))
}

#[track_caller]
fn root<'a>(report: &'a Report, name: &str) -> &'a Value {
    let roots = report.0["roots"].as_array().unwrap();
    roots.iter().find(|root| root["name"] == name).unwrap_or_else(|| panic!("no root {name}"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// OCaml 5 counts two more words for each block that is too large for a pool.
fn as_the_runtime_counts(report: &Report, compiler: Compiler) -> u64 {
    let large = report.0["functions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| number(&row["sizes"][1]) > 1024);
    number(&report.0["total"])
        + large
            .map(|row| 16 * number(&row["count"]) * u64::from(compiler.is_ocaml_5()))
            .sum::<u64>()
}

#[test]
fn the_heap_is_what_the_runtime_counts_and_each_root_holds_its_own() {
    for (compiler, is_stripped) in
        [System, V4_14, V5_3, V5_4Fp].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let (directory, case) = (scratch(), format!("{compiler:?}, stripped: {is_stripped}"));
        let mut program =
            Running::start(&mut build_holders(compiler, directory.path(), is_stripped));
        let (sessions, live) = (program.read("sessions"), program.read("live"));
        program.wait_until_asleep();
        let report = snapshot(directory.path(), program.pid(), "early.pb.gz");
        assert_eq!(as_the_runtime_counts(&report, compiler), live, "{case}");
        assert!(report.0["runs"][0]["approximate"].is_null(), "{case}");
        let table = root(&report, "Store.sessions");
        assert_eq!(
            (number(&table["bytes"]), number(&table["retained"]), number(&table["line"])),
            (sessions, sessions, 3)
        );
        let mut expected = vec![
            ("Store.first", 10_000),
            ("Store.chosen", 40_000),
            ("Store.Inner.queue", 400_000),
            ("Holders.main (stack)", 400_000),
            ("Holders.in_thread (stack)", 200_000),
            ("Extension.in_plugin (stack)", 60_000),
            ("Extension.table", 72_000),
            ("Holders.ephemerons", 170_000),
            ("C's global roots", 70_000),
            ("finalisers", 50_000),
        ];
        if compiler.is_ocaml_5() {
            expected.extend([
                ("Parallel.suspended", 300_000),
                ("Parallel.in_domain (stack)", 280_000),
                ("Parallel.orphaned", 200_000),
            ]);
        }
        for (name, bytes) in expected {
            let retained = number(&root(&report, name)["retained"]);
            assert!((bytes..bytes + 3000).contains(&retained), "{case}: {name} retains {retained}");
        }
        // A value that a pattern binds has the name of its first, and so must go by its index.
        for bytes in [20_000, 30_000] {
            let mut roots = report.0["roots"].as_array().unwrap().iter();
            let root =
                roots.find(|root| (bytes..bytes + 100).contains(&number(&root["bytes"]))).unwrap();
            assert!(root["name"].as_str().unwrap().starts_with("Store.(field "), "{case}: {root}");
        }
        let shared = ["Store.left", "Store.right"].map(|name| root(&report, name));
        assert!(shared.iter().map(|it| number(&it["bytes"])).sum::<u64>() < 501_000);
        assert!(shared.iter().all(|it| number(&it["retained"]) < 100), "{case}");
        assert!(
            (8_000_000..8_010_000).contains(&number(&root(&report, "Store.slices")["bigarrays"])),
            "{case}"
        );
        let folded = Tool::at(directory.path()).folded("early.pb.gz");
        assert!(
            folded
                .share(|it| it.starts_with("Store.hooks;") && it.contains(";closure Store.watch."))
                > 4.0,
            "{case}"
        );
        assert_eq!(
            folded.share_with("Parallel.task (suspended);string") > 5.0,
            compiler.is_ocaml_5()
        );

        let parts = report.0["resident"].as_array().unwrap();
        let part = |name: &str| {
            number(&parts.iter().find(|it| it["part"] == name).unwrap()["bytes"]) as f64
        };
        let all: f64 = parts.iter().map(|it| number(&it["bytes"]) as f64).sum();
        let rollup =
            std::fs::read_to_string(format!("/proc/{}/smaps_rollup", program.pid())).unwrap();
        let kernel = rollup
            .split_whitespace()
            .skip_while(|&it| it != "Rss:")
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            * 1024.0;
        assert!(
            (all / kernel - 1.0).abs() < 0.01 && part("remainder") < 0.02 * kernel,
            "{case}: {parts:?} of {kernel}"
        );
        assert!((part("Bigarrays") / 8e6 - 1.0).abs() < 0.01, "{case}");

        program.go_on();
        let grown = program.read("sessions") - sessions;
        program.wait_until_asleep();
        snapshot(directory.path(), program.pid(), "late.pb.gz");
        let diff = Tool::at(directory.path()).diff("early.pb.gz late.pb.gz");
        assert_eq!(diff.0["causes"][0]["name"], "Store.sessions", "{case}");
        let change = &diff.function("Store.sessions")["inclusive"];
        assert_eq!(change["interval"], serde_json::json!([grown as f64, grown as f64]));
        let mut saved = Vec::new();
        let file = std::fs::File::open(directory.path().join("late.pb.gz")).unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(file), &mut saved).unwrap();
        assert!(!saved.windows(6).any(|it| it == b"secret"));
    }
}

/// It holds a Bigarray of as many megabytes as it is told, if any.
const FRAMES: &str = "
let make size = Bigarray.(Array1.create char c_layout (size * 1_000_000))
let frames = List.map make (List.filter (( < ) 0) [ int_of_string Sys.argv.(1) ])
let () = at_exit (fun () -> ignore (Sys.opaque_identity frames))
";

#[test]
fn a_diff_advises_a_command_that_works_when_bigarrays_grew() {
    let directory = scratch();
    std::fs::write(directory.path().join("frames.ml"), FRAMES).unwrap();
    lab::run(V5_3.ocamlopt(directory.path()).args(["-g", "frames.ml", "-o", "frames"]));
    let tool = || Tool::at(directory.path());
    for size in [0, 1, 40] {
        tool().run(&format!("heap -o {size}.pb.gz -- ./frames {size}")).text();
    }
    let said = |old| tool().run(&format!("diff {old}.pb.gz 40.pb.gz")).stderr;
    assert!(said(0).contains("40.0 MB; `report --event bigarrays`"), "{}", said(0));
    assert!(said(1).contains("39.0 MB; `--event bigarrays`"), "{}", said(1));
    assert_eq!(tool().report("40.pb.gz --event bigarrays").inclusive("Frames.frames"), 100.0);
    assert_eq!(tool().diff("1.pb.gz 40.pb.gz --event bigarrays").0["total"]["change"], 39e6);
}

fn survivors(compiler: Compiler, directory: &Path) -> PathBuf {
    compiler.build(directory, "survivors", &[])
}

#[test]
fn a_busy_program_comes_to_a_safe_point_and_one_without_perf_events_is_approximate() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        let program = survivors(compiler, directory.path());
        for rights in
            [Rights::User, Rights::NoPerf].into_iter().take(1 + usize::from(compiler == V5_3))
        {
            let mut running =
                Running::start(rights.command(directory.path(), &program).args(["10", "forever"]));
            let (small, live) = (running.read("Survivors.keep_small"), running.read("live"));
            let mut heap = rights.command(directory.path(), TOOL.as_ref());
            lab::run(heap.args(["heap", "--pid", &running.pid().to_string()]));
            let report = Tool::at(directory.path()).report("heap.pb.gz --by block");
            assert!(
                as_the_runtime_counts(&report, compiler).abs_diff(live) < 200,
                "{compiler:?} {rights:?}"
            );
            assert_eq!(number(&root(&report, "Survivors.small")["bytes"]), small + 16);
            assert_eq!(report.0["runs"][0]["approximate"].is_null(), rights != Rights::NoPerf);
        }
    }
}

#[test]
fn a_commands_heap_is_taken_as_it_exits_and_its_status_is_kept() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        survivors(compiler, directory.path());
        let outcome =
            Tool::at(directory.path()).run("heap -o heap.pb.gz -o heap.svg -- ./survivors 10");
        let live: u64 = outcome.text().rsplit(' ').next().unwrap().trim().parse().unwrap();
        let report = Tool::at(directory.path()).report("heap.pb.gz --by block");
        assert!(as_the_runtime_counts(&report, compiler).abs_diff(live) < 200, "{compiler:?}");
        assert!(
            outcome.stderr.contains("Survivors.small")
                && directory.path().join("heap.svg").exists()
        );
        assert_eq!(Tool::at(directory.path()).run("heap -- ./survivors no-number").status, 2);
    }
}

#[test]
fn the_leaks_of_the_shared_cases_are_named() {
    let Some(cases) = lab::shared("cases") else { return };
    let directory = scratch();
    for (name, leak) in [("leak", "Leak.kept"), ("lwt_leak", "Lwt_leak.never")] {
        lab::build_with_packages(&cases.join(format!("{name}.ml")), directory.path(), "lwt.unix");
        Tool::at(directory.path()).run(&format!("heap -- ./{name}")).text();
        assert_eq!(Tool::at(directory.path()).report("heap.pb.gz").0["roots"][0]["name"], leak);
    }
}

#[test]
fn the_compilers_names_are_those_of_its_interfaces() {
    let directory = scratch();
    let lister = System.build(
        directory.path(),
        "field_names",
        &["-I", "+compiler-libs", "ocamlcommon.cmxa"],
    );
    let listed = String::from_utf8(lab::run(
        Command::new(lister).arg(System.library().join("compiler-libs")),
    ))
    .unwrap();
    let compiler = Path::new("/usr/bin/ocamlopt.opt");
    let symbols = String::from_utf8(lab::run(lab::tool("nm").arg("-D").arg(compiler))).unwrap();
    let address = |line: &'_ str| {
        Some((line.get(19..)?.to_owned(), u64::from_str_radix(line.get(..16)?, 16).ok()?))
    };
    let symbols: std::collections::HashMap<String, u64> =
        symbols.lines().filter_map(address).collect();
    let (globals, mut named, mut wrong) =
        (binary::Image::open(compiler).unwrap().globals(), 0, Vec::new());
    for line in listed.lines() {
        let [unit, index, name] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let Some(&block) = symbols.get(&format!("caml{unit}")) else { continue };
        let global = globals.at(block, block + 8 * index.parse::<u64>().unwrap());
        named += usize::from(global.is_named);
        wrong.extend(
            (global.is_named && global.name != format!("{unit}.{name}"))
                .then_some((line, global.name)),
        );
    }
    println!("{} of {named} names differ: {wrong:?}", wrong.len());
    assert!(named > 250 && 100 * wrong.len() <= named);
}

#[test]
fn a_core_gives_the_same_heap_and_a_damaged_one_an_error_at_worst() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        let mut program = Running::start(&mut build_holders(compiler, directory.path(), true));
        let live = program.read("live");
        program.wait_until_asleep();
        lab::run(lab::tool("gcore").current_dir(directory.path()).arg(program.pid().to_string()));
        let core = directory.path().join("core");
        std::fs::rename(core.with_extension(program.pid().to_string()), &core).unwrap();
        drop(program);
        let heap = |more: &str| Tool::at(directory.path()).run(&format!("heap --core core {more}"));
        assert!(heap("").text().contains("approximate"));
        assert_eq!(
            as_the_runtime_counts(
                &Tool::at(directory.path()).report("heap.pb.gz --by block"),
                compiler
            ),
            live
        );
        std::fs::rename(directory.path().join("holders"), directory.path().join("moved")).unwrap();
        heap("").fails_with(&["holders is not here", "--binary"]);
        heap("--binary /usr/bin/ocamlopt.opt").fails_with(&["--binary"]);
        damage(&core, || {
            let outcome = heap("-q --binary moved");
            assert!(
                outcome.status == 0 || outcome.status == 2 && outcome.stderr.contains("core: "),
                "{}",
                outcome.stderr
            );
        });
        let file = std::fs::File::options().write(true).open(&core).unwrap();
        file.set_len(file.metadata().unwrap().len() / 2).unwrap();
        heap("").fails_with(&["core: ", "at byte"]);
        Tool::at(directory.path())
            .run("heap --core moved")
            .fails_with(&["moved: ", "no core file's header"]);
    }
}

/// Overwrites ever more of the file's words that are not zero, and calls `check` after each round.
fn damage(path: &Path, check: impl Fn()) {
    use std::os::unix::fs::FileExt;
    let (file, mut random) = (
        std::fs::File::options().read(true).write(true).open(path).unwrap(),
        fastrand::Rng::with_seed(1),
    );
    let length = file.metadata().unwrap().len();
    for round in 0..14 {
        let (mut word, mut last, mut left) = ([0; 8], [0; 8], 1 << round);
        while left > 0 {
            let at = random.u64(..length / 8) * 8;
            file.read_exact_at(&mut word, at).unwrap();
            if word != [0; 8] && word != [b'x'; 8] {
                let any = (random.u64(..) >> random.u32(..64)).to_le_bytes();
                file.write_all_at(if random.bool() { &last } else { &any }, at).unwrap();
                (last, left) = (word, left - 1);
            }
        }
        check();
    }
}

#[test]
fn what_we_cannot_read_is_refused_by_name_without_a_pause() {
    let directory = scratch();
    for (program, said) in [
        (V4_06.build(directory.path(), "split", Compiler::UNIX), "OCaml 4.06.1"),
        ("sleep".into(), "no native OCaml"),
    ] {
        let running = Owned(Command::new(program).arg("100000").spawn().unwrap());
        std::thread::sleep(Duration::from_millis(50));
        Tool::at(directory.path())
            .run(&format!("heap --pid {}", running.0.id()))
            .fails_with(&[said]);
    }
}

#[test]
fn the_program_goes_on_if_we_are_killed_at_any_moment() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        let mut program = Running::start(&mut build_holders(compiler, directory.path(), false));
        let (sessions, pid) = (program.read("sessions"), program.pid());
        program.read("live");
        let mut killed_while_attached = 0;
        for round in 0..10 {
            let mut heap = Command::new(TOOL);
            let mut heap = Owned(
                heap.current_dir(directory.path())
                    .args(["heap", "-q", "-p", &pid.to_string()])
                    .spawn()
                    .unwrap(),
            );
            let mut tracer = String::new();
            while heap.0.try_wait().unwrap().is_none() && tracer.len() < 2 {
                tracer = status_field(pid, "TracerPid:");
            }
            std::thread::sleep(Duration::from_micros(fastrand::u64(..5000)));
            killed_while_attached += u32::from(status_field(pid, "TracerPid:") != "0");
            match round % 2 {
                0 if tracer.len() > 1 => {
                    _ = Command::new("sh")
                        .args(["-c", &format!("kill -KILL {tracer} 2>&-")])
                        .status()
                }
                _ => _ = heap.0.kill(),
            }
            wait_until(|| status_field(pid, "TracerPid:") == "0");
        }
        program.go_on();
        assert!(killed_while_attached > 0 && program.read("sessions") > sessions + 1_000_000);
    }
}
