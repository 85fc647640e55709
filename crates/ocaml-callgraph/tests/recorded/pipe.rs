use crate::support::{Tool, scratch};
use crate::{fixture, on, read};

fn samples(name: &str) -> Vec<String> {
    String::from_utf8(read(name, "script.txt"))
        .unwrap()
        .split_inclusive("\n\n")
        .map(String::from)
        .collect()
}

/// The sum of the periods, as perf printed them.
fn printed_weight(samples: &[String]) -> u64 {
    samples
        .iter()
        .map(|sample| sample.split_whitespace().nth(3).unwrap().parse::<u64>().unwrap())
        .sum()
}

#[test]
fn the_pipe_is_as_good_as_the_recording() {
    for name in ["tour-4.14", "tour-5.3", "tour-5.3-fp"] {
        let piped = on(name).piping(read(name, "script.txt")).folded("");
        assert!(piped.stderr.contains("their stacks come from there"), "{}", piped.stderr);
        assert_eq!(piped.stacks, on(name).folded("").stacks);
        assert_eq!(piped.total(), printed_weight(&samples(name)));
    }
}

#[test]
fn the_text_chooses_the_samples() {
    let mut chosen = samples("tour-5.3");
    chosen.retain(|sample| sample.contains("called_back"));
    let folded = on("tour-5.3").piping(chosen.concat()).folded("");
    assert_eq!(folded.total(), printed_weight(&chosen));
    // perf stops at the callback, so these callers are not in the text.
    assert_eq!(folded.share_with("Tour.via_callback;"), 100.0);
}

#[test]
fn another_recording_is_not_used() {
    let text = read("tour-4.14", "junk.txt");
    let alone = on("tour-4.14").piping(text.clone()).folded("--no-perf-data");
    let beside = on("tour-4.14").piping(text.clone()).folded("");
    assert!(beside.stderr.contains("using the text alone"), "{}", beside.stderr);
    assert_eq!(beside.stacks, alone.stacks);
    on("tour-4.14")
        .piping(text)
        .run("--perf-data perf.data")
        .fails_with(&["--perf-data perf.data", "not in it"]);
}

#[test]
fn a_recording_can_be_piped_too() {
    assert_eq!(
        on("tour-4.14").piping(read("tour-4.14", "perf.data")).folded("").stacks,
        on("tour-4.14").folded("").stacks
    );
}

#[test]
fn a_text_without_its_binary_is_still_drawn() {
    let directory = scratch();
    let text = samples("tour-4.14").concat().replace("/srv/demo", "/nowhere");
    let folded = Tool::at(directory.path()).piping(text).folded("");
    assert!(
        folded.stderr.contains("cannot find /nowhere/tour-4.14/tour")
            && folded.stderr.contains("--binary")
    );
    assert!(folded.share_with("caml_program;Tour;Tour.main;Stdlib.List.fold_left") > 90.0);
}

#[test]
fn inputs_are_merged() {
    let single = on("tour-4.14").folded("perf.data").total();
    let junk = on("tour-4.14").folded("junk.data").total();
    assert_eq!(on("tour-4.14").folded("perf.data junk.data").total(), single + junk);
}

#[test]
fn unlike_events_are_never_summed() {
    let directory = scratch();
    let sample = |event: &str, period: u32| {
        format!("prog 12 1.000001: {period} {event}: \n\t 1a0 work+0x1 (/nowhere/prog)\n\n")
    };
    let text = sample("cycles:u", 100) + &sample("page-faults", 7) + &sample("cycles:u", 20);
    let tool = || Tool::at(directory.path()).piping(text.clone());
    let first = tool().folded("");
    assert_eq!(first.total(), 120);
    assert!(first.stderr.contains("page-faults (1 samples)"), "{}", first.stderr);
    assert_eq!(tool().folded("--event page-faults").total(), 7);
    assert_eq!(tool().folded("--event cycles").total(), 120);
    tool().run("--event branches").fails_with(&["cycles:u", "page-faults"]);
    tool().arg(fixture("demo").join("perf.data")).run("-").fails_with(&["cannot be added"]);
}
