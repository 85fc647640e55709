//! `record --awaits`, on programs whose waiters are known.

use std::path::Path;

use lab::Compiler::System;
use lab::Workload;
use lab::recorder::Rights;

use crate::run_recorder;
use crate::support::{Folded, Tool, scratch};

fn build(directory: &Path, source: &str) {
    let sources = scratch();
    std::fs::write(sources.path().join("main.ml"), source).unwrap();
    lab::build_with_packages(&sources.path().join("main.ml"), directory, "lwt.unix");
}

fn record(directory: &Path, flags: &[&str], arguments: &[&str]) -> Folded {
    run_recorder(
        Rights::User,
        flags,
        &Workload::new(System, directory, "./main".into(), arguments),
    );
    Tool::at(directory).folded("")
}

fn shared_case(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(lab::shared("cases")?.join(name)).unwrap())
}

/// The top-level functions of the program whose continuations wait, outermost first.
fn waiters(frames: &[String]) -> Vec<&str> {
    let own = frames.iter().filter_map(|it| it.strip_prefix("Main.")?.strip_suffix(" [awaits]"));
    own.map(|name| name.split(['.', ':']).next().unwrap()).collect()
}

fn share_of(folded: &Folded, waiter: &str) -> f64 {
    folded.share(|stack| stack.split(';').any(|it| waiters(&[it.into()]) == [waiter]))
}

#[test]
fn work_is_split_among_those_that_wait_for_it() {
    let (Some(source), directory) = (shared_case("promises.ml"), scratch()) else { return };
    build(directory.path(), &source);
    for mode in [&["--awaits", "-F", "4000"][..], &["--awaits", "--wall", "-F", "4000"]] {
        let folded = record(directory.path(), mode, &[]);
        let [upload, search] = ["upload", "search"].map(|name| share_of(&folded, name));
        // On a busy machine, the wall clock also counts the start and waits for a processor.
        assert!(upload + search > 80.0, "{mode:?}: {upload} and {search}");
        let slack = if mode.contains(&"--wall") { 8.0 } else { 3.0 };
        assert!(
            (100.0 * upload / (upload + search) - 75.0).abs() < slack,
            "{mode:?}: {upload} and {search}"
        );
        assert!(folded.stderr.contains("keeps its physical stack"), "{}", folded.stderr);
    }
    assert!(Tool::at(directory.path()).run("").text().contains("awaits, not calls"));
    let plain = record(directory.path(), &[], &[]);
    assert!(plain.share_with("[awaits]") == 0.0 && plain.stderr.contains("record --awaits"));
}

/// `keeper` asks for lists of 24 MB in all and keeps them, and `dropper` for 72 MB. `chain` waits 1,000 deep.
const MEMORY: &str = r#"
open Lwt.Infix
let[@inline never] make n = Lwt.pause () >|= fun () -> let l = ref [] in for i = 1 to n do l := i :: !l done; !l
let kept = ref []
let rec keeper k = if k = 0 then Lwt.return_unit else make 1000 >>= fun l -> kept := l :: !kept; keeper (k - 1)
let rec dropper k = if k = 0 then Lwt.return_unit else make 3000 >>= fun _ -> dropper (k - 1)
let rec chain k = if k = 0 then make 1_000_000 else chain (k - 1) >|= fun l -> k :: l
let rec nap () = Lwt.pause () >|= fun () -> Unix.sleepf 0.3
let sleeper () = nap () >|= fun () -> kept := []
let () = Lwt_main.run (match Sys.argv.(1) with
  | "deep" -> chain 1000 >|= ignore
  | "sleep" -> sleeper ()
  | _ -> Lwt.join [keeper 1000; dropper 1000])
"#;

#[test]
fn memory_and_waits_have_their_waiters_and_a_long_chain_is_cut() {
    let directory = scratch();
    build(directory.path(), MEMORY);
    let record =
        |mode, argument| record(directory.path(), &["--awaits", mode, "-F", "4000"], &[argument]);
    let allocated = record("--alloc", "both");
    assert!(
        (share_of(&allocated, "keeper") - 25.0).abs() < 6.0
            && (share_of(&allocated, "dropper") - 75.0).abs() < 6.0
    );
    assert!(share_of(&record("--live", "both"), "keeper") > 95.0);
    assert!(share_of(&record("--wall", "sleep"), "sleeper") > 60.0);
    let deep = record("--alloc", "deep");
    assert!(deep.share_with("[Lwt promises];[more waiters];Main.chain") > 90.0);
    assert!(deep.stacks.iter().all(|(frames, _)| waiters(frames).len() <= 128));
}

/// For each of the numbered patterns in `lwt_patterns.ml`, from 1, what may wait for its work, as its source shows.
const PATTERNS: [&str; 24] = [
    "s_bind",
    "s_map",
    "s_catch",
    "s_finalize",
    "s_try",
    "s_iter_p item",
    "s_iter_s item",
    "s_map_p",
    "s_pick",
    "s_choose",
    "s_both",
    "s_async",
    "",
    "",
    "s_lock_a",
    "s_lock_b",
    "consumer",
    "sleeper",
    "",
    "first second",
    "reply",
    "s_loop",
    "",
    "s_stream",
];

#[test]
fn no_pattern_gets_a_wrong_waiter() {
    let (Some(source), directory) = (shared_case("lwt_patterns.ml"), scratch()) else { return };
    // The work of each pattern runs under a function of its own, which puts the truth on the stack.
    let numbers = || 0..=PATTERNS.len();
    let own = numbers().map(|it| format!("let[@inline never] pattern_{it} n = 1 + burn {it} n\n"));
    let names = numbers().map(|it| format!("pattern_{it};")).collect::<String>();
    let tagged = format!(
        "{}let patterns = [|{names}|]\nlet burn tag n = patterns.(tag) n\nlet n =",
        own.collect::<String>()
    );
    let source = source
        .replacen("let n =", &tagged, 1)
        .replace(r#""set_truth" [@@noalloc]"#, r#""%ignore""#);
    build(directory.path(), &format!("let () = Sys.set_signal Sys.sigalrm (Signal_handle exit); ignore (Unix.alarm 4)\n{source}").replace("Signal_handle exit", "Signal_handle (fun _ -> exit 0)"));
    let folded = record(directory.path(), &["--awaits", "-F", "3000"], &[]);
    let (mut all, mut chained, mut seen) = (0, 0, [false; PATTERNS.len()]);
    for (frames, weight) in &folded.stacks {
        let number =
            frames.iter().find_map(|it| it.strip_prefix("Main.pattern_")?.parse::<usize>().ok());
        let Some(index) = number.map(|number| number - 1) else { continue };
        let mut own = waiters(frames);
        own.retain(|name| !["session", "main"].contains(name));
        assert!(
            own.iter().all(|name| PATTERNS[index].split(' ').any(|it| it == *name)),
            "{frames:?}"
        );
        seen[index] |= !own.is_empty() || PATTERNS[index].is_empty();
        all += weight;
        chained += weight * u64::from(frames.iter().any(|it| it == "[Lwt promises]"));
    }
    eprintln!("{}{chained} of {all} have a chain", folded.stderr);
    assert_eq!(seen, [true; PATTERNS.len()]);
    assert!(10 * chained > 9 * all);
    let is_oldest = |stack: &str| {
        stack.contains("Main.first.") && stack.contains("[awaits];[one of several waiters]")
    };
    assert!(folded.share(is_oldest) > 0.0 && folded.share_with("Main.second.(fun") < 0.5);
}
