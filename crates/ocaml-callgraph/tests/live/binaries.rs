use std::fs;

use lab::Compiler::*;
use lab::recorder::Rights;
use lab::{Workload, run};

use crate::control::{Owned, status_field, wait_until};
use crate::support::{Tool, scratch};
use crate::{DWARF, TOOL, assert_tour_is_right, record, run_recorder};

#[test]
fn any_linker_and_any_kind_of_executable_will_do() {
    for flags in
        ["-no-pie", "-fuse-ld=gold", "-fuse-ld=lld", "-Wl,-z,pack-relative-relocs", "-static"]
    {
        let directory = scratch();
        assert_tour_is_right(System, &System.build(directory.path(), "tour", &["-ccopt", flags]));
    }
}

#[test]
fn a_stripped_binary_has_its_names_in_its_tables() {
    for (compiler, flags) in [
        (System, "-s"),
        (System, "-s -static"),
        (System, "-s -fuse-ld=lld -Wl,--no-export-dynamic"),
        (V5_3, "-s -static"),
    ] {
        let directory = scratch();
        let tour = compiler.build(directory.path(), "tour", &["-ccopt", flags]);
        assert_tour_is_right(compiler, &tour);
        let text = Tool::at(directory.path()).run("inspect tour").text();
        assert_eq!(text.contains("searching the data"), flags != "-s", "{flags}: {text}");
    }
}

#[test]
fn a_stripped_program_keeps_its_entry_whichever_function_is_named_first() {
    let directory = scratch();
    let tour = System.build(directory.path(), "tour", &["-ccopt", "-s -static"]);
    let image = binary::Image::open(&tour).unwrap();
    let program = image.runtime().unwrap().program.unwrap();
    for helper in image.functions(program + 1..program + 5000) {
        image.source(helper);
    }
    assert_eq!(image.source(image.function_at(program).unwrap()).name, "caml_program");
}

#[test]
fn a_shared_object_is_unwound() {
    let directory = scratch();
    let flags = ["-output-complete-obj", "-runtime-variant", "_pic", "-ccopt", "-shared"];
    let sources = lab::repository().join("testdata/programs");
    for source in ["tour.ml", "tour_stubs.c"] {
        fs::copy(sources.join(source), directory.path().join(source)).unwrap();
    }
    run(System.ocamlopt(directory.path()).args(flags).args([
        "-g",
        "-o",
        "libtour.so",
        "tour.ml",
        "tour_stubs.c",
    ]));
    fs::write(
        directory.path().join("main.c"),
        "void caml_startup(char **);\nint main(int n, char **v) { caml_startup(v); }",
    )
    .unwrap();
    run(lab::tool("gcc").current_dir(&directory).args([
        "main.c",
        "-o",
        "host",
        "-L.",
        "-ltour",
        "-Wl,-rpath,$ORIGIN",
        "-lm",
    ]));
    assert_tour_is_right(System, &directory.path().join("host"));
}

#[test]
fn a_plugin_is_unwound_into_its_host() {
    for (compiler, include) in [(System, "."), (V5_3, "+dynlink")] {
        let directory = scratch();
        let host =
            compiler.build(directory.path(), "host", &["-linkall", "-I", include, "dynlink.cmxa"]);
        fs::rename(
            compiler.build(directory.path(), "plugin", &["-shared"]),
            directory.path().join("plugin.cmxs"),
        )
        .unwrap();
        record(compiler, &host, &["plugin.cmxs"], DWARF);
        let folded = Tool::at(directory.path()).folded("--exact-only");
        let is_whole = |stack: &str| {
            stack.contains("caml_program;Host;Host.load;")
                && stack.contains(";Plugin;Plugin.run;Plugin.churn")
        };
        assert!(folded.share(is_whole) > 30.0, "{compiler:?}");
        assert_eq!(Tool::at(directory.path()).report("").function("Plugin.run")["line"], 10);
    }
}

#[test]
fn a_dune_project_reads_as_its_source() {
    let directory = scratch();
    let spin = "let[@inline never] ( >>= ) n f = let a = ref 0 in for i = 1 to n do a := !a + f i done; !a";
    for (path, text) in [
        ("dune-project", "(lang dune 2.0)"),
        ("lib/dune", "(library (name my_lib))"),
        ("lib/parser.ml", spin),
        ("bin/dune", "(executable (name main) (libraries my_lib))"),
        (
            "bin/main.ml",
            "module Sub = struct\nlet[@inline never] go k =\n1 + My_lib.Parser.(100_000_000 >>= fun i -> i mod k)\nend\nlet () = print_int (Sub.go 7); flush stdout",
        ),
    ] {
        fs::create_dir_all(directory.path().join(path).parent().unwrap()).unwrap();
        fs::write(directory.path().join(path), text).unwrap();
    }
    run(lab::tool("dune").current_dir(&directory).args(["build", "--root", ".", "./bin/main.exe"]));
    let program = directory.path().join("_build/default/bin/main.exe");
    record(System, &program, &[], DWARF);
    let folded = Tool::at(program.parent().unwrap()).folded("");
    assert!(
        folded.share_with("My_lib.Parser.(>>=);Main.Sub.go.(fun:3)") > 20.0,
        "{:?}",
        folded.stacks
    );
    assert!(folded.share_with("caml_program;Main;Main.Sub.go;") > 90.0);
    let elsewhere = scratch();
    let annotated = Tool::at(elsewhere.path())
        .arg(program.with_file_name("perf.data"))
        .run("annotate --function Parser")
        .text();
    assert!(
        annotated.lines().any(|line| line.contains('%') && line.ends_with(spin)),
        "{annotated}"
    );
}

#[test]
fn a_rebuilt_binary_comes_from_the_cache_or_is_refused() {
    // The system's linker writes build ids, and conda-forge's does not.
    for (compiler, is_cached) in [(System, true), (V4_14, false)] {
        let directory = scratch();
        let tour = compiler.build(directory.path(), "tour", &[]);
        let text = lab::perf::script(&record(compiler, &tour, &["20"], DWARF), &[]);
        let before = Tool::at(directory.path()).folded("");
        compiler.build(directory.path(), "tour", &["-inline", "200", "-unsafe"]);
        let after = Tool::at(directory.path()).folded("");
        let from_text = Tool::at(directory.path()).piping(text).folded("--no-perf-data");
        assert_eq!(after.stacks == before.stacks, is_cached);
        for folded in [after, from_text] {
            assert_eq!(folded.stderr.contains("not using"), !is_cached, "{}", folded.stderr);
            assert_eq!(folded.share_with("Tour.Sub.go") > 0.0, is_cached);
        }
    }
}

#[test]
fn a_moved_binary_is_found_by_symfs_and_its_lines_in_a_debug_file() {
    let directory = scratch();
    let tour = System.build(directory.path(), "tour", &[]);
    run(lab::tool("objcopy").current_dir(&directory).args([
        "--only-keep-debug",
        "tour",
        "tour.debug",
    ]));
    run(lab::tool("objcopy").current_dir(&directory).args([
        "--strip-all",
        "--add-gnu-debuglink=tour.debug",
        "tour",
    ]));
    record(System, &tour, &["20"], &[DWARF, &["-N"]].concat());
    let moved = directory.path().join("root").join(directory.path().strip_prefix("/").unwrap());
    fs::create_dir_all(&moved).unwrap();
    for file in ["tour", "tour.debug"] {
        fs::rename(directory.path().join(file), moved.join(file)).unwrap();
    }
    let without = Tool::at(directory.path()).folded("");
    assert!(
        without.stderr.contains("cannot find") && without.share_with("[tour]") > 50.0,
        "{}",
        without.stderr
    );
    // `churn` is static, so only the debug file names it.
    let report = Tool::at(directory.path()).report("--symfs root");
    assert!(report.function("churn")["file"].as_str().unwrap().ends_with("tour_stubs.c"));
}

#[test]
fn bytecode_gets_the_advice_to_build_natively() {
    let directory = scratch();
    fs::write(directory.path().join("a.ml"), "let () = for _ = 1 to 30_000_000 do () done")
        .unwrap();
    run(lab::tool("ocamlc").current_dir(&directory).args(["a.ml", "-o", "a.byte"]));
    record(System, &directory.path().join("a.byte"), &[], DWARF);
    assert!(Tool::at(directory.path()).run("report").stderr.contains("build the program natively"));
    Tool::at(directory.path()).run("inspect a.byte").fails_with(&["bytecode", "natively"]);
}

#[test]
fn an_unknown_layout_is_reported_and_not_guessed() {
    let directory = scratch();
    let source = ".data\n.globl camlFuture.frametable\ncamlFuture.frametable: .quad 2\n.fill 64, 1, 0x11\n.section .note.GNU-stack,\"\"\n";
    fs::write(directory.path().join("future.s"), source).unwrap();
    run(lab::tool("gcc").current_dir(&directory).args([
        "-shared",
        "future.s",
        "-o",
        "future.cmxs",
    ]));
    assert!(
        Tool::at(directory.path()).run("inspect future.cmxs").text().contains("unknown layout")
    );
    fs::write(
        directory.path().join("ox.s"),
        format!(".text\n.globl camlFuture.f_1_2_code\ncamlFuture.f_1_2_code: ret\n{source}"),
    )
    .unwrap();
    run(lab::tool("gcc").current_dir(&directory).args(["-shared", "ox.s", "-o", "ox.cmxs"]));
    assert!(Tool::at(directory.path()).run("inspect ox.cmxs").text().contains("OxCaml"));
    Tool::at(directory.path()).run("inspect future.s").fails_with(&["not an ELF"]);
}

/// Whatever the code goes on to do, a call has just pushed the return address and nothing else.
#[test]
fn every_function_of_the_compilers_begins_with_an_empty_frame() {
    const RSP: u8 = 7;
    for compiler in [V4_06, V4_14, V5_3, V5_4Fp] {
        let image = binary::Image::open(&compiler.program("ocamlopt.opt")).unwrap();
        let mut right = 0;
        for function in image.named_functions(0..u64::MAX).filter(|&f| image.is_ocaml(f)) {
            if let binary::OcamlFrame::At(end) = image.ocaml_frame(function, function.start) {
                assert_eq!(end, binary::Value::new(RSP, 8), "{:?}", image.symbol(function));
                right += 1;
            }
        }
        assert!(right > 5000, "{compiler:?}: {right}");
    }
}

#[test]
fn musl_is_unwound_without_cfi() {
    lab::tool("musl-gcc");
    for linking in ["-static", "-static -s", "-pie"] {
        let directory = scratch();
        let stubs = lab::repository().join("testdata/programs/musl_stubs.c");
        fs::copy(stubs, directory.path().join("stubs.c")).unwrap();
        let flags = ["-cc", "musl-gcc", "-ccopt", linking, "stubs.c"];
        let program = V5_3.build(directory.path(), "libc_calls", &flags);
        let workload = Workload::new(V5_3, directory.path(), program, &[]);
        run_recorder(Rights::Ours, &["-q", "-F", "1999"], &workload);
        let folded = Tool::at(directory.path()).folded("profile.pb.gz");
        let broken =
            folded.share(|it| it.contains("[unknown caller]") || it.contains("[missing frames]"));
        assert!(broken < 1.0, "{linking}: {broken}");
        assert!(folded.share_with("Libc_calls;Libc_calls.blitting;") > 3.0, "{linking}");
    }
}

#[test]
fn the_vdso_has_names_without_a_build_id() {
    let directory = scratch();
    let program = V4_14.build(directory.path(), "clock", lab::Compiler::UNIX);
    record(V4_14, &program, &[], &["-e", "cpu-clock:u", "--no-buildid", "--call-graph", "dwarf"]);
    let report = Tool::at(directory.path()).report("");
    assert!(report.inclusive("gettimeofday") > 5.0);
}

#[test]
fn a_debug_file_is_found_in_debuginfods_cache() {
    let directory = scratch();
    let tour = System.build(directory.path(), "tour", &["-ccopt", "-Wl,--build-id"]);
    let build_id = binary::hex(binary::Image::open(&tour).unwrap().build_id().unwrap());
    let entry = directory.path().join("xdg/debuginfod_client").join(build_id);
    fs::create_dir_all(&entry).unwrap();
    run(lab::tool("objcopy").arg("--only-keep-debug").arg(&tour).arg(entry.join("debuginfo")));
    run(lab::tool("strip").arg(&tour));
    record(System, &tour, &["40"], DWARF);
    let has_static_function = |cache: &str| {
        let mut tool = std::process::Command::new(TOOL);
        tool.current_dir(&directory).env("XDG_CACHE_HOME", directory.path().join(cache));
        String::from_utf8(run(tool.args(["report", "perf.data"]))).unwrap().contains(" churn ")
    };
    assert_eq!(["xdg", "elsewhere"].map(has_static_function), [true, false]);
}

#[test]
fn a_live_containers_program_is_found_under_its_root() {
    let directory = scratch();
    let program = V4_14.build(directory.path(), "deep", &[]);
    fs::create_dir(directory.path().join("inside")).unwrap();
    let script = "mount -t tmpfs none inside && mv deep inside && exec inside/deep 10 1000000";
    let mut unshare = lab::tool("unshare");
    let container =
        Owned(unshare.current_dir(&directory).args(["-rm", "sh", "-c", script]).spawn().unwrap());
    let pid = container.0.id();
    wait_until(|| status_field(pid, "Name:") == "deep");
    assert!(!program.exists());
    let mut perf = lab::perf::command(directory.path());
    run(perf
        .args(["record", "-q", "-o", "perf.data", "--no-buildid", "-p", &pid.to_string()])
        .args(DWARF)
        .args(["sleep", "0.3"]));
    let text = lab::perf::script(&directory.path().join("perf.data"), &["--no-inline"]);
    let from_text = Tool::at(directory.path()).piping(text).report("--no-perf-data");
    for report in [Tool::at(directory.path()).report(""), from_text] {
        assert_eq!(report.function("Deep.heavy")["file"], "deep.ml");
    }
}
