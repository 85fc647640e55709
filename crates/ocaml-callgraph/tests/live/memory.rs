//! Who allocates, and what makes the process grow.

use std::path::Path;

use lab::Compiler::*;
use lab::recorder::{self, Rights, printed_truth};
use lab::{Workload, perf};

use crate::support::{Report, Tool, scratch};
use crate::{TOOL, run_recorder};

const PROFILE: &str = "profile.pb.gz";
/// Enough samples to put three points at five standard errors.
const ALLOC: &[&str] = &["--alloc", "-F", "10000"];

#[track_caller]
fn assert_split_is_printed(rights: Rights, workload: &Workload) {
    let truth = printed_truth(&run_recorder(rights, ALLOC, workload));
    let ((_, bytes), shares) = truth.split_last().unwrap();
    let folded = Tool::at(&workload.directory).folded(PROFILE);
    assert!(shares.len() > 3);
    for (name, share) in shares {
        let ours = folded.share_with(name);
        assert!(
            if *share < 0.01 { ours < 0.01 } else { (ours - share).abs() < 3.0 },
            "{workload:?} {name}: {ours} for {share}"
        );
    }
    assert!(
        (folded.total() as f64 / bytes - 1.0).abs() < 0.1,
        "{workload:?}: {} for {bytes}",
        folded.total()
    );
}

#[test]
fn allocation_is_split_as_the_runtime_counts_it() {
    for compiler in [System, V4_14, V5_3, V5_4Fp] {
        let directory = scratch();
        assert_split_is_printed(
            Rights::User,
            &Workload::own(compiler, directory.path(), "allocating", &["100"]),
        );
        let report = Tool::at(directory.path()).report("profile.pb.gz --focus unmarshalled");
        let stops = report.0["samples"].as_u64().unwrap();
        assert!(stops < 200, "{compiler:?}: {stops} samples of 100 values of 20,000 blocks");
    }
}

#[test]
fn forced_collections_and_other_domains_do_not_skew_it() {
    for (compiler, name, arguments) in
        [(V4_14, "allocating", &["100", "full"][..]), (V5_3, "domains", &["400"])]
    {
        let directory = scratch();
        assert_split_is_printed(
            Rights::Ours,
            &Workload::own(compiler, directory.path(), name, arguments),
        );
    }
}

#[test]
fn samples_that_are_several_minor_heaps_apart_do_not_skew_it() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        compiler.build(directory.path(), "allocating", &[]);
        let arguments = ["OCAMLRUNPARAM=s=8k", "./allocating", "150"];
        let small_heap = Workload::new(compiler, directory.path(), "env".into(), &arguments);
        assert_split_is_printed(Rights::User, &small_heap);
    }
}

#[test]
fn a_single_giant_block_counts_once_and_outside_memory_not_at_all() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        run_recorder(
            Rights::Ours,
            &["--alloc"],
            &Workload::own(compiler, directory.path(), "resident", &["20"]),
        );
        let report = Tool::at(directory.path()).report(PROFILE);
        // Its 16,000,000 bytes, a header and a word of padding.
        assert_eq!(report.function("Resident.load_text")["inclusive"], 16_000_016);
        assert!(report.0["total"].as_u64().unwrap() < 50_000_000);
    }
}

#[test]
fn a_merged_allocation_is_split_among_its_lines() {
    let directory = scratch();
    run_recorder(
        Rights::Ours,
        ALLOC,
        &Workload::own(V5_3, directory.path(), "allocating", &["100"]),
    );
    let lines = Tool::at(directory.path()).report("profile.pb.gz --by line --focus merged");
    // An option has two words with its header, and a tuple of five has six.
    for (line, bytes, share) in [("allocating.ml:14", 16, 25.0), ("allocating.ml:15", 48, 75.0)] {
        assert!((lines.inclusive(line) - share).abs() < 7.0, "{line}: {}", lines.inclusive(line));
        assert_eq!(lines.function(line)["blocks"], serde_json::json!([bytes]));
    }
    let text = Tool::at(directory.path()).run("annotate profile.pb.gz --function merged").text();
    assert!(text.contains("let small = Some i in  ← blocks of 16 bytes"), "{text}");
    assert!(Tool::at(directory.path()).run(PROFILE).text().contains("allocation: "));
    let diff = Tool::at(directory.path()).diff("profile.pb.gz profile.pb.gz");
    assert_eq!(diff.0["unit"], "bytes");
}

#[test]
fn collection_time_goes_to_the_allocation_that_set_it_off() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        run_recorder(
            Rights::Ours,
            &[],
            &Workload::own(compiler, directory.path(), "resident", &["100"]),
        );
        let lines = Tool::at(directory.path()).report("profile.pb.gz --by line --sort gc");
        let first = &lines.0["functions"][0];
        assert_eq!(
            (&first["name"], &first["blocks"]),
            (&"resident.ml:11".into(), &serde_json::json!([24]))
        );
    }
}

#[test]
fn it_says_what_a_binary_or_the_system_lacks() {
    let said = |rights, workload: &Workload| {
        let output =
            recorder::command(TOOL.as_ref(), rights, &["--alloc"], workload).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let directory = scratch();
    let old = Workload::own(V4_06, directory.path(), "steady", &["300"]);
    assert!(said(Rights::Ours, &old).contains("before 4.11"));
    let report = Tool::at(directory.path()).report(PROFILE);
    assert!(
        report.inclusive("Steady.build") > 95.0
            && (2.7e8..3.3e8).contains(&report.0["total"].as_f64().unwrap())
    );
    lab::run(V5_3.ocamlopt(directory.path()).args(["steady.ml", "-o", "steady"]));
    assert!(said(Rights::Ours, &old).contains("build it with -g"));
    assert!(Tool::at(directory.path()).report(PROFILE).inclusive("Steady.build") > 95.0);
    assert!(said(Rights::NoPerf, &old).contains("perf_event_paranoid"));
    let mixed = Workload::own(V5_3, directory.path(), "allocating", &["5"]);
    assert!(!said(Rights::Ours, &mixed).contains("-g"));
    lab::run(V5_3.ocamlopt(directory.path()).args(["allocating.ml", "-o", "allocating"]));
    assert!(said(Rights::Ours, &mixed).contains("build it with -g"));
}

/// `resident.ml` at a fifth of its size.
#[track_caller]
fn assert_growth_is_as_built(directory: &Path, input: &str) {
    let Report(report) = Tool::at(directory).report(input);
    let named = |list: &serde_json::Value, key: &str, name: &str| {
        list.as_array()
            .unwrap()
            .iter()
            .find(|entry| entry[key] == name)
            .unwrap_or_else(|| panic!("no {name} in {list}"))
            .clone()
    };
    let is_near = |entry: &serde_json::Value, megabytes: f64, slack: f64| {
        (entry["bytes"].as_f64().unwrap() / 1e6 - megabytes).abs() < slack
    };
    for (kind, causes) in [
        ("major heap", [("[promotion]", 24.0), ("Resident.load_text", 16.0)]),
        ("malloc: C and Bigarray", [("Resident.load_matrix", 50.0), ("Resident.warm_cache", 20.0)]),
    ] {
        let (entry, total) = (named(&report["memory"], "kind", kind), causes[0].1 + causes[1].1);
        assert!(is_near(&entry, total, total / 10.0), "{input}: {entry}");
        assert!(
            causes.iter().all(|&(name, megabytes)| is_near(
                &named(&entry["functions"], "name", name),
                megabytes,
                3.0
            )),
            "{input}: {entry}"
        );
    }
    assert!(is_near(&named(&report["memory"], "kind", "minor heap"), 2.1, 0.2), "{input}");
    assert!(
        Tool::at(directory)
            .run(&format!("report {input}"))
            .text()
            .contains("not what is resident now")
    );
}

#[test]
fn growth_is_sorted_by_kind_and_cause() {
    for (compiler, rights) in [(System, Rights::User), (V4_14, Rights::Ours), (V5_3, Rights::User)]
    {
        let directory = scratch();
        let workload = Workload::own(compiler, directory.path(), "resident", &["20"]);
        run_recorder(rights, &["--faults"], &workload);
        assert_growth_is_as_built(directory.path(), PROFILE);
        let flags =
            ["-e", "page-faults", "-c", "1", "-d", "-m", "128M", "--call-graph", "dwarf,2048"];
        perf::record(&workload, "perf.data", &flags);
        assert_growth_is_as_built(directory.path(), "perf.data");
    }
}

#[test]
fn one_read_into_many_fresh_pages_counts_them_all() {
    let directory = scratch();
    let record = "record --faults -- dd if=/dev/zero of=/dev/null bs=64M count=1";
    let said = Tool::at(directory.path()).run(record).stderr;
    let megabytes = Tool::at(directory.path()).report(PROFILE).0["total"].as_u64().unwrap() >> 20;
    assert!((64..68).contains(&megabytes) || said.contains("are not counted"), "{megabytes}");
}

#[test]
fn a_childs_copy_of_the_heap_is_still_the_heap() {
    let directory = scratch();
    let workload = Workload::own(V4_14, directory.path(), "copying_child", &[]);
    run_recorder(Rights::User, &["--faults"], &workload);
    let kinds = Tool::at(directory.path()).report(&format!("{PROFILE} --by category"));
    // Parent and child each touch 40 MB.
    assert!(kinds.function("major heap")["exclusive"].as_f64().unwrap() > 75e6, "{}", kinds.0);
}

#[test]
fn promoted_pages_are_not_blamed_on_whoever_set_off_the_collection() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        let workload = Workload::own(compiler, directory.path(), "survivors", &["60"]);
        run_recorder(Rights::User, &["--faults"], &workload);
        let folded = Tool::at(directory.path()).folded(PROFILE);
        // Seven tenths of what it keeps are promoted, and `die_young` sets off most collections.
        assert!(folded.share_with("[promotion];[major heap]") > 45.0, "{:?}", folded.stacks);
        assert!(folded.share(|it| it.contains("die_young") && it.contains("[major heap]")) < 2.0);
        assert!(Tool::at(directory.path()).run("report").text().contains("record --live"));
    }
}

#[test]
fn a_memory_profile_reads_back_from_perf_script_text() {
    let directory = scratch();
    let workload = Workload::own(V5_3, directory.path(), "deep", &["10", "1"]);
    for mode in ["--alloc", "--faults"] {
        run_recorder(Rights::Ours, &["-q", mode], &workload);
        let text =
            Tool::at(directory.path()).run("export --format perf-script profile.pb.gz").stdout;
        let [saved, read] = [
            Tool::at(directory.path()).arg("profile.pb.gz"),
            Tool::at(directory.path()).piping(text),
        ]
        .map(|tool| tool.report("").0);
        assert_eq!(read["unit"], "bytes");
        for field in ["event", "total"] {
            assert_eq!(read[field], saved[field], "{mode} {field}");
        }
        assert_eq!(read["memory"][0]["bytes"], saved["memory"][0]["bytes"]);
    }
}

#[test]
fn neither_memprof_nor_resizing_the_minor_heap_skews_it() {
    for (program, function) in [("memprof", "Memprof.watched"), ("resizing", "Resizing.in_large")] {
        for compiler in [V4_14, V5_3] {
            let directory = scratch();
            let workload = Workload::own(compiler, directory.path(), program, &[]);
            run_recorder(Rights::User, &["--alloc"], &workload);
            let report = Tool::at(directory.path()).report("");
            let bytes = report.function(function)["inclusive"].as_f64().unwrap();
            assert!((bytes / 320e6 - 1.0).abs() < 0.3, "{compiler:?} {program}: {bytes}");
        }
    }
}
