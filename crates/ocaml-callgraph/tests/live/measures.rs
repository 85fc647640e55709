//! A recording of several events is one profile, which keeps them all and describes its run.

use std::time::SystemTime;

use lab::Compiler::V5_3;
use lab::perf;

use crate::record;
use crate::support::{Tool, scratch};

#[test]
fn each_event_is_saved_with_perfs_own_total() {
    let directory = scratch();
    let flags = [
        "-e",
        "cpu-clock/period=500000/,page-faults/period=7/",
        "-k",
        "mono",
        "-m",
        "32M",
        "--call-graph",
        "dwarf",
    ];
    let before = SystemTime::now();
    let recording = record(V5_3, &V5_3.build(directory.path(), "allocating", &[]), &["30"], &flags);
    let after = SystemTime::now();
    let tool = || Tool::at(directory.path());
    tool().run("export --format pprof perf.data --event page-faults -o saved.pb.gz").text();
    assert!(tool().report("saved.pb.gz").0["event"].as_str().unwrap().starts_with("page-faults"));
    let printed =
        String::from_utf8(perf::script(&recording, &["-G", "-F", "event,period"])).unwrap();
    // Page faults with addresses are measured in bytes, a page for each.
    for (event, scale) in [("cpu-clock", 1), ("page-faults", 4096)] {
        let lines = printed.lines().filter(|line| line.contains(event));
        let periods: Vec<u64> =
            lines.map(|line| line.split_whitespace().next().unwrap().parse().unwrap()).collect();
        let report = tool().report(&format!("saved.pb.gz --event {event}"));
        assert!(periods.len() > 10, "{printed}");
        assert_eq!(report.0["samples"], periods.len(), "{event}");
        assert_eq!(report.0["total"], scale * periods.iter().sum::<u64>(), "{event}");
        assert!(report.inclusive("caml_program") > 20.0, "{event}");
    }
    let saved = input::Unread::open(&directory.path().join("saved.pb.gz")).unwrap();
    let profile =
        lab::samples::load(saved, &Default::default(), Default::default()).unwrap().profile;
    let [run] = &profile.runs[..] else { panic!("{:?}", profile.runs) };
    let start = run.start.unwrap();
    assert!(
        before < start && start + run.elapsed.unwrap() < after && !run.is_start_estimated,
        "{run:?}"
    );
    assert!(
        run.command_line[0].ends_with("allocating") && run.command_line[1..] == ["30"],
        "{run:?}"
    );
    assert_eq!(run.compiler.as_deref(), Some("5.3.0"));
}
