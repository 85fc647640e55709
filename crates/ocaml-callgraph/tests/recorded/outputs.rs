use quick_xml::events::Event;

use crate::support::{Tool, scratch};
use crate::{fixture, on, read};

/// The text of each `<title>` of a well-formed SVG.
pub(crate) fn titles(svg: &str) -> Vec<String> {
    let mut reader = quick_xml::Reader::from_str(svg);
    let mut titles = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) if tag.name().as_ref() == b"title" => {
                let raw = reader.read_text(tag.name()).unwrap();
                titles.push(
                    quick_xml::escape::unescape(&raw.decode().unwrap()).unwrap().into_owned(),
                );
            }
            Event::Eof => return titles,
            _ => {}
        }
    }
}

#[test]
fn the_flamegraph_agrees_with_the_report() {
    let titles = titles(&on("demo").run("").text());
    let share = on("demo").report("").inclusive("Demo.heavy_caller");
    let title = titles.iter().find(|title| title.starts_with("Demo.heavy_caller (")).unwrap();
    assert!(title.contains(&format!("{share:.2}%")) && title.contains("demo.ml:14"), "{title}");
}

#[test]
fn names_stay_text_everywhere() {
    let directory = scratch();
    let text = "a;b 12 1.000001: 5 cycles: \n\t 1a0 <script>&\x1b[2J;x+0x1 (/nowhere/prog)\n\n";
    let tool = || Tool::at(directory.path()).piping(text);
    assert!(
        titles(&tool().run("").text())
            .iter()
            .any(|title| title.starts_with("<script>&\\u{1b}[2J;x ("))
    );
    assert_eq!(
        tool().run("export --format folded").text(),
        "a:b;[unknown caller];<script>&\\u{1b}[2J:x 5\n"
    );
    assert!(!tool().run("report").text().contains('\x1b'));
}

#[test]
fn exclusive_weights_add_up_to_perfs_total() {
    let text = String::from_utf8(read("tour-4.14", "script.txt")).unwrap();
    let report = on("tour-4.14").report("").0;
    let functions = report["functions"].as_array().unwrap();
    let period: u64 = text.split_whitespace().nth(3).unwrap().parse().unwrap();
    let total = period * text.matches("cpu-clock").count() as u64;
    assert_eq!(
        (&report["schema"], &report["total"], &report["unit"]),
        (&1.into(), &total.into(), &"nanoseconds".into())
    );
    assert_eq!(functions.iter().map(|f| f["exclusive"].as_u64().unwrap()).sum::<u64>(), total);
    assert!(functions.iter().all(|f| f["inclusive"].as_u64().unwrap() <= total));
}

#[test]
fn raw_names_and_no_inline_show_the_binary_as_it_is() {
    assert!(
        on("tour-4.14").folded("").share_with("Tour.via_inlined;Tour.wrapper_[i];Tour.spin") > 1.0
    );
    assert!(on("tour-4.14").folded("--no-inline").share_with("Tour.via_inlined;Tour.spin") > 1.0);
    assert!(on("tour-4.14").folded("--raw-names").share_with(";camlTour__$3e$3e$3d_") > 1.0);
    assert!(on("tour-5.3").folded("--raw-names").share_with(";camlStdlib__List.fold_left_") > 1.0);
}

#[test]
fn output_is_the_same_on_any_number_of_threads() {
    for command in ["", "report", "export --format folded"] {
        assert_eq!(
            on("demo").run(&format!("{command} --jobs 1")).text(),
            on("demo").run(&format!("{command} --jobs 7")).text()
        );
    }
}

#[test]
fn a_run_ends_with_the_shares_unless_quiet() {
    let folded = on("tour-5.3").folded("--exact-only");
    let unknown = folded.share(|stack| stack.starts_with("[unknown caller]"));
    let gaps = folded.share(|it| it.contains("[missing frames]") && !it.starts_with("[unknown"));
    let expected = format!(
        "{:.1}% observed, 0.0% estimated, {gaps:.1}% with missing frames, {unknown:.1}% unknown",
        100.0 - gaps - unknown
    );
    assert!(folded.stderr.lines().last().unwrap().contains(&expected), "{}", folded.stderr);
    assert_eq!(folded.commands[0], "tour");
    assert_eq!(on("tour-5.3").folded("--quiet").stderr, "");
}

#[test]
fn inspect_says_what_a_binary_is() {
    for (name, version, layout, frame_pointers) in [
        ("tour-4.06", "4.06.1", "4.04 to 4.10", "no"),
        ("tour-4.14", "4.14.2", "4.11 to 5.1", "no"),
        ("tour-5.3", "5.3.0", "5.2 to 5.5", "no"),
        ("tour-5.3-fp", "5.3.0", "5.2 to 5.5", "yes"),
        ("tour-5.5", "5.5.2", "5.2 to 5.5", "no"),
    ] {
        let text = Tool::at(&fixture(name))
            .run("inspect tour")
            .text()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        for fact in [
            format!("version: {version}"),
            format!("layout: OCaml {layout}"),
            format!("frame pointers: {frame_pointers}"),
        ] {
            assert!(text.contains(&fact), "{fact} not in {text}");
        }
    }
}
