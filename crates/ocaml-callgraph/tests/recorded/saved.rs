use crate::on;
use crate::support::{Tool, scratch};

pub(crate) fn format_1() -> Vec<u8> {
    std::fs::read(lab::repository().join("testdata/saved/format-1.pb.gz")).unwrap()
}

#[test]
fn a_saved_profile_gives_the_same_figures_without_the_binary() {
    let elsewhere = scratch();
    for name in ["demo", "tour-5.3", "tour-5.3-fp"] {
        let saved = on(name).run("export --format pprof").stdout;
        for command in [
            "",
            "report --format json",
            "report --by line",
            "report --by thread",
            "report --by category",
            "report --function spin|helper",
            "export --format folded",
            "report --no-inline",
        ] {
            assert!(
                Tool::at(elsewhere.path()).piping(saved.clone()).run(command).text()
                    == on(name).run(command).text(),
                "{name}: {command}"
            );
        }
    }
}

#[test]
fn a_profile_of_format_1_opens_whole() {
    let directory = scratch();
    let expected =
        std::fs::read_to_string(lab::repository().join("testdata/saved/format-1.folded")).unwrap();
    let tool = || Tool::at(directory.path()).piping(format_1());
    assert_eq!(tool().run("export --format folded").text(), expected);
    assert_eq!(tool().report("").function("Tour.spin")["line"], 14);
    assert!(tool().report("--by thread").0["functions"][0]["name"].as_str().unwrap().contains('/'));
}

#[test]
fn a_later_format_is_refused_by_its_number() {
    let directory = scratch();
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&format_1()[..]), &mut bytes)
        .unwrap();
    let at = bytes.windows(8).position(|window| window == b"format 1").unwrap();
    bytes[at + 7] = b'9';
    Tool::at(directory.path()).piping(bytes).run("").fails_with(&["format 9", "later"]);
}

#[test]
fn mended_samples_read_back_as_perfs_text() {
    let directory = scratch();
    let text = on("tour-4.14").run("export --format perf-script").text();
    let (ours, again) =
        (on("tour-4.14").report(""), Tool::at(directory.path()).piping(text).report(""));
    assert_eq!(
        (&again.0["total"], again.inclusive("Tour.via_callback")),
        (&ours.0["total"], ours.inclusive("Tour.via_callback"))
    );
}
