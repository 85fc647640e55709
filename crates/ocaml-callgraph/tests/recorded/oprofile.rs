use std::io::Read;

use crate::shared;
use crate::support::{Report, Tool, scratch};

pub(crate) fn unpacked(path: &std::path::Path) -> Vec<u8> {
    let mut bytes = std::fs::read(path).unwrap();
    if path.extension().is_some_and(|extension| extension == "xz") {
        let packed = std::mem::take(&mut bytes);
        liblzma::read::XzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    }
    bytes
}

pub(crate) fn report(name: &str) -> Vec<u8> {
    unpacked(&lab::repository().join("testdata/oprofile").join(format!("{name}.xz")))
}

/// A directory with the `demo` binary.
fn with_demo() -> tempfile::TempDir {
    let directory = scratch();
    std::fs::write(directory.path().join("prog"), report("demo")).unwrap();
    directory
}

fn read(directory: &tempfile::TempDir, name: &str, flags: &str) -> Report {
    Tool::at(directory.path()).piping(report(name)).report(&format!("--binary prog {flags}"))
}

/// The sum of a column of the functions' own rows, which are the only ones not indented.
fn printed_total(text: &[u8], column: usize) -> u64 {
    let text = String::from_utf8_lossy(text);
    let column = column + usize::from(text.lines().any(|line| line.starts_with("vma")));
    let rows = text
        .lines()
        .filter(|line| line.starts_with(|c: char| c.is_ascii_digit() || c.is_ascii_lowercase()));
    rows.filter_map(|line| line.split_whitespace().nth(column)?.parse::<u64>().ok()).sum()
}

#[test]
fn every_form_of_report_keeps_its_samples_and_no_total_passes_all() {
    let directory = with_demo();
    for entry in lab::repository().join("testdata/oprofile").read_dir().unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let Some(name) = file.strip_suffix(".xz").filter(|name| name.ends_with(".txt")) else {
            continue;
        };
        if name.contains("summary") || name.starts_with("diff") {
            Tool::at(directory.path())
                .piping(report(name))
                .run("")
                .fails_with(&["run `opreport -d`"]);
            continue;
        }
        let has_two_columns =
            name.starts_with("cpus") || name.starts_with("threads") && !name.contains("merged");
        let expected = printed_total(&report(name), 0)
            + if has_two_columns { printed_total(&report(name), 2) } else { 0 };
        let ours = read(&directory, name, "").0;
        assert_eq!(ours["total"], expected, "{name}");
        assert!(
            ours["functions"]
                .as_array()
                .unwrap()
                .iter()
                .all(|f| f["inclusive"].as_u64().unwrap() <= expected)
        );
    }
}

#[test]
fn xml_says_what_the_text_says() {
    let directory = with_demo();
    for name in [
        "apps-l",
        "c-c",
        "cg-c",
        "cpus-l",
        "events-l",
        "flat-d",
        "flat-d-g",
        "flat-l",
        "fp53-c",
        "threads-c",
        "threads-l",
    ] {
        let own = |form: &str| {
            let report = read(&directory, &format!("{name}.{form}"), "").0;
            let mut own: Vec<u64> = report["functions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|f| f["exclusive"].as_u64().unwrap())
                .collect();
            own.retain(|&samples| samples > 0);
            own
        };
        assert_eq!(own("xml"), own("txt"), "{name}");
    }
}

#[test]
fn own_samples_are_the_reports_for_each_event() {
    let directory = with_demo();
    assert_eq!(
        read(&directory, "events-d.txt", "").function("Demo.shared_helper")["exclusive"],
        2350
    );
    assert_eq!(
        read(&directory, "events-d.txt", "--event INST_RETIRED_ANY_P")
            .function("Demo.shared_helper")["exclusive"],
        1175
    );
    assert_eq!(read(&directory, "flat-l-n.txt", "").function("Demo.(+!)")["exclusive"], 599);
    // Without symbols the report has only offsets, which the binary names.
    assert!(read(&directory, "apps-d.txt", "").inclusive("Demo.fib") > 5.0);
}

#[test]
fn true_arcs_give_the_known_split() {
    let directory = scratch();
    for name in ["fp53-c.txt", "fp53-c.xml"] {
        let report = Tool::at(directory.path()).piping(report(name)).report("");
        let ratio = report.inclusive("Demo.heavy_caller") / report.inclusive("Demo.light_caller");
        assert!((17.0..21.0).contains(&ratio), "{ratio}");
        // Its 13,894 arcs to itself are turns of a recursion, in 923 samples of 6,530.
        assert!((report.inclusive("Demo.fib") - 14.1).abs() < 0.5);
        assert!(report.inclusive("caml_program") > 99.0);
    }
}

#[test]
fn false_arcs_go_and_callers_come_from_the_binary() {
    let directory = with_demo();
    let truth = std::fs::read_to_string(lab::repository().join("testdata/oprofile/demo-truth.tsv"))
        .unwrap();
    let true_share = |phase: &str| -> f64 {
        truth
            .lines()
            .find(|line| line.contains(&format!("Demo__{phase}")))
            .unwrap()
            .split('\t')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let folded = Tool::at(directory.path()).piping(report("cg-c.txt")).folded("--binary prog");
    assert_eq!(folded.share_with("do_compare_val_[e];do_compare_val"), 0.0);
    let report = read(&directory, "cg-d.txt", "");
    for phase in ["phase_shared", "phase_closures", "phase_recursion"] {
        assert!(
            (report.inclusive(&format!("Demo.{phase}")) - true_share(phase)).abs() < 5.0,
            "{phase}"
        );
    }
    // Nothing in the report says whose the collector's time is, so this falls short.
    assert!((8.0..true_share("phase_tables")).contains(&report.inclusive("Demo.phase_tables")));
}

#[test]
fn old_public_reports_keep_their_samples() {
    let Some(folder) = shared("oprofile/public") else { return };
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let (name, bytes) = (path.to_string_lossy(), unpacked(&path));
        if name.contains("summary") {
            Tool::at(&folder).arg(&path).run("").fails_with(&["summary"]);
        } else if name.contains(".xml") {
            let text = String::from_utf8(bytes).unwrap().replace('\n', "");
            let own = text
                .split("</callees><count>")
                .skip(1)
                .map(|rest| rest.split('<').next().unwrap().trim().parse::<u64>().unwrap());
            assert_eq!(Tool::at(&folder).arg(&path).report("").0["total"], own.sum::<u64>());
        } else {
            assert_eq!(
                Tool::at(&folder).arg(&path).report("").0["total"],
                printed_total(&bytes, 0),
                "{name}"
            );
        }
    }
}

#[test]
fn joined_reports_are_not_misread() {
    let report = |event| {
        format!(
            "CPU: x\nCounted {event} events (x)\nsamples  %        symbol name\n10       100.000  foo\n"
        )
    };
    let joined = crate::inputs().piping(report("CYCLES") + &report("MISSES")).run("report");
    joined.fails_with(&["line 6", "another event"]);
    let fewer_columns = "CPU: x\nCounted A events (x)\nCounted B events (x)\n\
        vma      samples  %        samples  %        symbol name\n00400000 10       100.000  5        100.000  foo\n\
        vma      samples  %        symbol name\n  00400001 10       100.000\n";
    assert_eq!(crate::inputs().piping(fewer_columns).report("").0["total"], 10);
}

#[test]
fn the_program_is_the_image_with_most_samples() {
    let report = "CPU: x\nsamples  %        image name               symbol name\n30       37.5000  other                    foo\n\
        25       31.2500  demo                     a\n25       31.2500  demo                     b\n";
    assert!(
        crate::inputs().piping(report).run("export --format folded").text().starts_with("demo;")
    );
}
