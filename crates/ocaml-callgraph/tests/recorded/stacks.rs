use crate::support::tour::assert_stacks_are_printed;
use crate::{fixture, on, read};

const TOURS: [&str; 5] = ["tour-4.06", "tour-4.14", "tour-5.3", "tour-5.3-fp", "tour-5.5"];
const ROOT: &str = "caml_start_program;caml_program;";

#[test]
fn stacks_are_those_that_the_program_prints() {
    for name in TOURS {
        let printed = String::from_utf8(read(name, "printed.txt")).unwrap();
        let directory = fixture(name);
        assert_stacks_are_printed(
            &directory.join("perf.data"),
            &[&directory.join("tour")],
            &printed,
        );
    }
}

#[test]
fn arm64_stacks_are_those_that_the_program_prints() {
    // On OCaml 5, perf's own chains end at a callback, so the text lacks one of the printed stacks.
    for (name, inputs) in
        [("tour-arm64-4.13", &["perf.data", "script.txt"][..]), ("tour-arm64-5.3", &["perf.data"])]
    {
        let (printed, directory) =
            (String::from_utf8(read(name, "printed.txt")).unwrap(), fixture(name));
        for input in inputs {
            assert_stacks_are_printed(&directory.join(input), &[&directory.join("tour")], &printed);
        }
        // In the text of OCaml 5, perf ends each chain in C at its first signed return address.
        let folded = on(name).folded("script.txt --no-perf-data");
        assert!(folded.share_with("[unknown caller]") < 30.0, "{name}: {}", folded.stderr);
    }
}

#[test]
fn a_text_that_ends_at_a_callback_is_not_taken_for_whole() {
    for name in ["tour-5.3", "tour-arm64-5.3"] {
        let folded = on(name).folded("script.txt --no-perf-data");
        assert!(folded.share_with("caml_start_program;Tour.called_back") > 0.0, "{name}");
        let is_root = |stack: &str| stack.starts_with("caml_start_program;Tour.called_back");
        assert_eq!(folded.share(is_root), 0.0, "{name}");
    }
}

#[test]
fn true_chains_in_a_text_survive() {
    for name in ["tour-4.06", "tour-4.14", "tour-5.3-fp"] {
        let printed = String::from_utf8(read(name, "printed.txt")).unwrap();
        let directory = fixture(name);
        assert_stacks_are_printed(
            &directory.join("script.txt"),
            &[&directory.join("tour")],
            &printed,
        );
    }
}

#[test]
fn whole_stacks_share_one_root_on_every_version() {
    for name in TOURS {
        let folded = on(name).folded("--exact-only");
        assert_eq!(
            folded.share(|stack| stack.contains("Tour.main") && !stack.starts_with(ROOT)),
            0.0,
            "{name}"
        );
        assert!(folded.share(|stack| stack.starts_with(ROOT)) > 40.0, "{name}");
    }
}

#[test]
fn ocaml_4_stacks_cross_c_and_the_collector() {
    for input in ["perf.data", "script.txt --no-perf-data"] {
        let folded = on("tour-4.14").folded(&format!("{input} --exact-only"));
        for path in [
            "Tour.in_c;tour_spin;churn",
            "Tour.in_c_noalloc;tour_spin_noalloc;churn",
            "Tour.in_c_stack_arguments;tour_spin_eight;churn",
            "Tour.via_callback;tour_through_c;caml_callback;caml_callback_exn;caml_start_program;Tour.called_back",
            // Once, as in the source. perf has it twice.
            ");Tour.allocate_in_handlers;caml_call_gc",
        ] {
            assert!(
                folded.share(|stack| stack.starts_with(ROOT) && stack.contains(path)) > 1.0,
                "{input}: {path}"
            );
        }
        assert_eq!(folded.share_with("Tour.allocate_in_handlers;Tour."), 0.0);
    }
}

#[test]
fn an_ocaml_5_sample_in_c_is_not_drawn_under_main() {
    let folded = on("tour-5.3").folded("--exact-only");
    for in_c in ["caml_call_gc", "churn", "caml_modify"] {
        assert!(folded.share_with(in_c) > 1.0, "{in_c}");
        assert_eq!(
            folded.share(|stack| stack.contains(in_c) && !stack.starts_with("[unknown caller];")),
            0.0
        );
    }
    assert!(folded.share_with("[unknown caller];Tour.in_c_noalloc;tour_spin_noalloc;churn") > 1.0);
    assert!(
        folded.share_with("Tour.via_callback;[missing frames];caml_start_program;Tour.called_back")
            > 1.0
    );
}

#[test]
fn the_junk_of_a_chain_without_frame_pointers_goes() {
    for input in ["junk.data", "junk.txt"] {
        let folded = on("tour-4.14").folded(&format!("{input} --exact-only"));
        assert!(folded.share(|stack| stack == "[unknown caller];Tour.spin") > 30.0, "{input}");
        assert_eq!(folded.share_with("[unknown];"), 0.0, "{input}");
        assert!(folded.share(|stack| stack.split(';').count() == 2) > 99.0, "{input}");
        assert!(folded.stderr.contains("perf record --call-graph dwarf"), "{}", folded.stderr);
    }
}

#[test]
fn a_frame_pointer_chain_does_not_hide_the_frame_that_it_skips() {
    // `churn` has no frame, so the kernel goes from it straight to its caller's caller.
    let folded = on("tour-5.3-fp").folded("--exact-only");
    assert!(folded.share_with("Tour.in_c_noalloc;[missing frames];churn") > 1.0);
    assert_eq!(folded.share_with("Tour.in_c_noalloc;churn"), 0.0);
    assert!(
        on("tour-5.3-fp").folded("").share_with("Tour.in_c_noalloc;tour_spin_noalloc_[e];churn")
            > 1.0
    );
}

#[test]
fn a_known_split_of_work_is_found() {
    // demo.ml gives `heavy_caller` 19 parts of the helper's work and `light_caller` one.
    let report = on("demo").report("");
    let (heavy, light) =
        (report.inclusive("Demo.heavy_caller"), report.inclusive("Demo.light_caller"));
    assert!((0.90..0.99).contains(&(heavy / (heavy + light))), "{heavy} and {light}");
    assert!(report.inclusive("Demo.main") > 98.0);
    assert!(report.inclusive("Demo.fib") <= report.inclusive("Demo.phase_recursion"));
}

#[test]
fn functions_have_the_names_and_lines_of_the_source() {
    let source =
        std::fs::read_to_string(lab::repository().join("testdata/programs/demo.ml")).unwrap();
    let line_of = |text: &str| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    let report = on("demo").report("");
    for (name, text) in [
        ("Demo.(+!)".to_owned(), "( +! ) a b"),
        ("Demo.shared_helper".to_owned(), "shared_helper n seed"),
        (format!("Demo.scale.(fun:{})", line_of("(x * k) mod")), "(x * k) mod"),
        (format!("Demo.total.(fun:{})", line_of("s := !s +! x")), "s := !s +! x"),
    ] {
        assert_eq!(
            (&report.function(&name)["file"], &report.function(&name)["line"]),
            (&"demo.ml".into(), &line_of(text).into())
        );
    }
    assert!(report.inclusive("Stdlib.List.map") > 1.0);
}
