//! Recordings by perf 7.2, against its own text of each, and the names of perf's events.

use crate::support::{Report, Tool};
use crate::{fixture, inputs, on, oprofile, read};

const CLOCK: &str = "clock-5.3-fp";

fn text(file: &str) -> String {
    String::from_utf8(read(CLOCK, file)).unwrap()
}

/// The number and the sum of the periods that perf printed for the event.
fn printed(file: &str, event: &str) -> (u64, u64) {
    let text = text(file);
    let before = text.lines().filter_map(|line| Some(line.split_once(&format!(" {event}: "))?.0));
    let periods =
        before.map(|start| start.split_whitespace().last().unwrap().parse::<u64>().unwrap());
    periods.fold((0, 0), |(count, sum), period| (count + 1, sum + period))
}

fn totals(report: &Report) -> (u64, u64) {
    (report.0["samples"].as_u64().unwrap(), report.0["total"].as_u64().unwrap())
}

#[test]
fn deferred_chains_join_their_samples() {
    let report = on(CLOCK).report("defer.data");
    assert_eq!(totals(&report), printed("defer.txt", "task-clock:ppp"));
    let samples = text("defer.txt");
    let in_write =
        samples.split("\n\n").filter(|sample| sample.contains(" caml_unix_write+")).count();
    let observed = on(CLOCK).folded("defer.data --exact-only").share_with("caml_unix_write");
    assert!(
        (observed - 100.0 * in_write as f64 / totals(&report).0 as f64).abs() < 2.0,
        "{observed}"
    );
    assert!(report.inclusive("Clock.writing") >= observed && observed > 5.0);
    let piped = on(CLOCK).piping(samples).report("--perf-data defer.data");
    assert_eq!(piped.0["functions"], report.0["functions"]);
    on(CLOCK).run("unmerged.txt").fails_with(&["unmerged.txt", "line ", "--no-merge-callchains"]);
}

#[test]
fn each_member_of_a_group_gets_its_counters_changes() {
    for event in ["cpu-clock", "page-faults"] {
        for input in ["leader.data", "leader.txt --perf-data leader.data"] {
            let report = on(CLOCK).report(&format!("{input} --event {event}"));
            assert_eq!(totals(&report), printed("leader.txt", event), "{input} {event}");
        }
    }
}

#[test]
fn events_that_overlap_are_not_added() {
    for input in ["overlap.data", "overlap.txt"] {
        assert_eq!(totals(&on(CLOCK).report(input)), printed("overlap.txt", "cpu-clock"));
        let user = on(CLOCK).report(&format!("{input} --event cpu-clock:u"));
        assert_eq!(totals(&user), printed("overlap.txt", "cpu-clock:u"));
        assert!(on(CLOCK).folded(input).stderr.contains("left out cpu-clock:u"));
    }
}

#[test]
fn a_hybrid_processors_cycles_are_one_measure() {
    let report = inputs().report("hybrid.txt");
    assert_eq!((report.0["event"].as_str(), totals(&report)), (Some("cycles"), (2, 4_000_000)));
    assert!(!inputs().folded("hybrid.txt --symfs .").stderr.contains("--event"));
    assert_eq!(totals(&inputs().report("hybrid.txt --event cpu_atom/cycles/P")), (1, 1_000_000));
}

#[test]
fn the_two_processor_clocks_can_be_merged_and_compared() {
    let [task, cpu] = [printed("defer.txt", "task-clock:ppp"), printed("leader.txt", "cpu-clock")];
    assert_eq!(
        totals(&on(CLOCK).report("defer.data leader.data")),
        (task.0 + cpu.0, task.1 + cpu.1)
    );
    assert_eq!(on(CLOCK).run("diff defer.data leader.data").status, 0);
    let user = on(CLOCK).run("export --format perf-script overlap.data --event cpu-clock:u").stdout;
    let unlike = on(CLOCK).piping(user).run("diff - leader.data").stderr;
    assert!(unlike.contains("do not count the same parts"), "{unlike}");
}

#[test]
fn a_tracepoints_samples_count_without_frames() {
    let report = inputs().report("tracepoint.txt");
    assert_eq!(
        (report.0["event"].as_str(), totals(&report)),
        (Some("syscalls:sys_enter_read"), (2, 2))
    );
}

/// A piped recording as older perfs wrote it: without the records of these kinds, and with `more`
/// after those of the kind `after`.
fn older_pipe(without: &[u32], after: u32, more: &[u8]) -> Vec<u8> {
    let pipe = oprofile::unpacked(&fixture(CLOCK).join("tracepoints.pipe.xz"));
    let (mut older, mut rest) = (pipe[..16].to_vec(), &pipe[16..]);
    while !rest.is_empty() {
        let word = |at: usize| u32::from_le_bytes(*rest[at..].first_chunk().unwrap());
        let (kind, size) = (word(0), word(4) >> 16);
        let record;
        (record, rest) = rest.split_at((size + if kind == 66 { word(8) } else { 0 }) as usize);
        older.extend(record.iter().filter(|_| !without.contains(&kind)));
        if kind == after {
            older.extend(more.iter().enumerate().map(|(at, &byte)| match at {
                8..16 => record[at + 8],
                _ => byte,
            }));
        }
    }
    older
}

#[test]
fn events_keep_their_names_in_old_pipes() {
    let event =
        |pipe: Vec<u8>| Tool::at(&fixture(CLOCK)).piping(pipe).report("").0["event"].clone();
    let (attr, tracing_data, update, feature) = (64, 66, 78, 80);
    assert_eq!(event(older_pipe(&[update, feature], 0, &[])), "sched:sched_process_exec");
    let event_type = b"\x41\0\0\0\0\0\x18\0(number)old:name";
    assert_eq!(event(older_pipe(&[tracing_data, update, feature], attr, event_type)), "old:name");
}
