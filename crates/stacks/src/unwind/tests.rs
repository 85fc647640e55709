//! The unwinder and the chain checker on hand-made stacks.

use std::collections::HashMap;
use std::sync::Mutex;

use super::chain::{ChainChecker, Method};
use super::fixture::{BIAS, Build, Program, ROOT, names};
use super::trace::{End, Site, Trace};
use super::{Registers, Unwinder};
use crate::Options;

const SP: u64 = 0x7000_0000;

fn unwind_from(program: &Program, site: Site, words: &HashMap<u64, u64>) -> Trace {
    let (mut unwinder, mut trace) = (Unwinder::new(&Options::default()), Trace::new());
    unwinder.max_frames = 100;
    let mut general = [0; 16];
    general[7] = SP;
    // perf numbers the first eight registers in another order than DWARF, and the instruction pointer follows them.
    let low = [0, 3, 2, 1, 4, 5, 6, 7].map(|number| general[number]);
    let values = [&low[..], &[BIAS + site.address()], &general[8..]].concat();
    let values: Vec<[u8; 8]> = values.into_iter().map(u64::to_le_bytes).collect();
    let registers =
        Registers::from_perf(events::Registers { mask: 0xFF_01FF, values: &values }).unwrap();
    unwinder.unwind(&program.space, registers, |at| words.get(&at).copied(), &mut trace);
    trace
}

fn unwind(program: &Program, innermost: &str, words: &HashMap<u64, u64>) -> (String, End) {
    outcome(&unwind_from(program, program.sites(innermost)[0], words))
}

fn outcome(trace: &Trace) -> (String, End) {
    (names(trace.frames.iter().map(|frame| frame.site)), trace.end)
}

#[test]
fn each_frame_ends_where_the_sizes_add_up_to() {
    for build in [Build::Ocaml4, Build::Ocaml5, Build::Ocaml5FramePointers] {
        let (program, stack) = (Program::new(build), format!("Peek Token Parse Main {ROOT}"));
        let trace = unwind_from(&program, program.sites(&stack)[0], &program.words(&stack, SP));
        assert_eq!(outcome(&trace), (stack, End::Whole));
        let ends = trace.frames[..5].iter().map(|frame| frame.address - SP);
        assert_eq!(ends.collect::<Vec<u64>>(), [16, 32, 80, 112, 128]);
    }
}

#[test]
fn a_function_has_only_its_return_address_before_its_prologue() {
    let (program, stack) = (Program::new(Build::Ocaml4), format!("Parse Main {ROOT}"));
    let trace = unwind_from(&program, program.entry("Parse"), &program.words(&stack, SP - 40));
    assert_eq!(outcome(&trace), (stack, End::Whole));
    assert_eq!(trace.frames[0].address, SP + 8);
}

#[test]
fn a_short_copy_a_damaged_return_address_and_a_false_caller_end_the_stack_and_are_logged() {
    static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());
    struct Logger;
    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            LOG.lock().unwrap().push(record.args().to_string());
        }
        fn flush(&self) {}
    }
    log::set_logger(&Logger).unwrap();
    log::set_max_level(log::LevelFilter::Debug);
    let is_logged = |place: &str, reason: &str| {
        LOG.lock().unwrap().iter().any(|line| line.contains(place) && line.contains(reason))
    };

    let program = Program::new(Build::Ocaml4);
    let mut words = program.words(&format!("Peek Token Parse Main {ROOT}"), SP);
    words.retain(|&at, _| at < SP + 72);
    assert_eq!(unwind(&program, "Peek", &words), ("Peek Token Parse".into(), End::Cut));
    assert!(is_logged("camlT__Parse_1 in", "copy of the stack ends"));
    *words.get_mut(&(SP + 24)).unwrap() += 1;
    assert_eq!(unwind(&program, "Peek", &words), ("Peek Token".into(), End::Lost));
    assert!(is_logged("camlT__Token_1 (0x1409)", "not in the frame tables"));
    let mut checker = ChainChecker::new(&Options::default());
    check(&mut checker, &program, program.sites("Peek Closure Parse"), Method::Unwinding);
    assert!(is_logged("camlT__Closure_1 in", "cannot have called it"));
}

#[test]
fn ocaml_4_goes_from_a_callback_through_c_and_back() {
    let program = Program::new(Build::Ocaml4);
    let stack = format!("Peek Closure caml_start_program sort Parse Main {ROOT}");
    assert_eq!(unwind(&program, "Peek", &program.words(&stack, SP)), (stack, End::Whole));
}

#[test]
fn ocaml_5_marks_the_c_frames_that_a_copy_of_the_fiber_lacks() {
    let program = Program::new(Build::Ocaml5);
    let mut words = program.words("Closure caml_start_program", SP);
    // The marker's frame takes 32 bytes. Above it is the return address of the call of C.
    words.extend(program.words(&format!("sort Parse Main {ROOT}"), SP + 16 + 32 + 8 - 32));
    let expected = format!("Closure caml_start_program [missing frames] Parse Main {ROOT}");
    assert_eq!(unwind(&program, "Closure", &words), (expected, End::Whole));
}

#[test]
fn a_fiber_goes_on_in_its_parent_if_that_is_in_memory_and_a_cycle_of_fibers_ends() {
    let program = Program::new(Build::Ocaml5);
    let (parent, parent_sp) = (0x6000_0000, 0x6000_0800);
    let mut words = program.words("Closure caml_runstack", SP);
    words.insert(SP + 16 + 56, parent);
    assert_eq!(unwind(&program, "Closure", &words), ("Closure caml_runstack".into(), End::Fiber));

    words.insert(parent, parent_sp);
    words.extend(program.words(&format!("caml_runstack Main {ROOT}"), parent_sp + 8 - 32));
    let expected = format!("Closure caml_runstack Main {ROOT}");
    assert_eq!(unwind(&program, "Closure", &words), (expected, End::Whole));

    words.insert(parent, SP + 8);
    let trace = unwind_from(&program, program.sites("Closure")[0], &words);
    assert_eq!((trace.frames.len(), trace.end), (101, End::Lost));
}

#[test]
fn the_search_passes_over_the_return_address_of_a_finished_call() {
    let (program, stack) = (Program::new(Build::Ocaml4), format!("no_cfi Parse Main {ROOT}"));
    let mut words = program.words(&stack, SP);
    words.insert(SP, BIAS + program.sites("no_cfi Print")[1].address());
    // The old frame of `Print` even leads on to a descriptor, but that call is not of `Print`.
    words.insert(SP + 16, BIAS + program.sites("Peek Token")[1].address());
    assert_eq!(unwind(&program, "no_cfi", &words), (stack, End::Whole));
}

fn check(checker: &mut ChainChecker, program: &Program, chain: Vec<Site>, method: Method) -> Trace {
    let mut trace = Trace::new();
    checker.check(chain.into_iter(), method, &program.space, &mut trace);
    trace
}

#[test]
fn a_chain_is_kept_as_far_as_the_code_allows_whatever_chain_came_before() {
    let (program, mut checker) =
        (Program::new(Build::Ocaml5), ChainChecker::new(&Options::default()));
    let whole = format!("Number Parse Main {ROOT}");
    let cases = [
        (format!("{whole} sort"), &*whole, End::Whole),
        (
            format!("Peek Token Parse Main {ROOT}"),
            "Peek Token Parse Main caml_program caml_start_program",
            End::Whole,
        ),
        (format!("Peek Closure Parse Main {ROOT}"), "Peek Closure", End::Cut),
        (format!("Number Print Main {ROOT}"), "Number", End::NoCallers),
        ("Peek Token Print".into(), "Peek Token Print", End::Cut),
        ("Peek Closure caml_runstack".into(), "Peek Closure caml_runstack", End::Fiber),
    ];
    for (chain, kept, end) in cases.iter().chain(cases.iter().rev()) {
        let trace = check(&mut checker, &program, program.sites(chain), Method::Unwinding);
        assert_eq!(outcome(&trace), (kept.to_string(), *end), "{chain}");
    }
}

#[test]
fn frame_pointers_count_only_in_a_build_that_keeps_them() {
    let stack = format!("Number Parse Main {ROOT}");
    for (build, kept, end) in [
        (Build::Ocaml5FramePointers, &*stack, End::Whole),
        (Build::Ocaml5, "Number", End::NoCallers),
    ] {
        let (program, mut checker) = (Program::new(build), ChainChecker::new(&Options::default()));
        let trace = check(&mut checker, &program, program.sites(&stack), Method::FramePointers);
        assert_eq!(outcome(&trace), (kept.into(), end));
    }
}

#[test]
fn the_caller_that_a_prologue_hides_is_an_estimate_or_a_gap() {
    let program = Program::new(Build::Ocaml5FramePointers);
    let mut chain = program.sites(&format!("Number Parse Main {ROOT}"));
    // Until `Number` sets its frame pointer, that leads past `Parse`.
    chain.splice(..2, [program.entry("Number")]);
    for (exact_only, caller, estimated) in
        [(false, "Parse", Some(1..2)), (true, "[missing frames]", None)]
    {
        let mut checker = ChainChecker::new(&Options { exact_only, ..Options::default() });
        let trace = check(&mut checker, &program, chain.clone(), Method::FramePointers);
        assert_eq!(outcome(&trace), (format!("Number {caller} Main {ROOT}"), End::Whole));
        assert_eq!(trace.estimated, estimated);
    }
}
