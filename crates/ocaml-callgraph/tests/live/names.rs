//! Functions have the names of their source, and those of two programs stay apart.

use std::fs;

use lab::Compiler::{System, V4_14, V5_3};
use lab::recorder::Rights;
use lab::{Workload, perf};

use crate::support::{Tool, scratch};
use crate::{DWARF, record, run_recorder};

#[test]
fn a_unit_may_have_a_lower_case_part() {
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        let library = lab::repository().join("testdata/programs/my__core.ml");
        fs::copy(library, directory.path().join("my__core.ml")).unwrap();
        let program = compiler.build(directory.path(), "my__core__Cancel", &["my__core.ml"]);
        record(compiler, &program, &[], DWARF);
        let path = "My.Core.Cancel;My.Core.Cancel.run;My.Core.Cancel.with_cc;My.Core.spin__twice";
        assert!(Tool::at(directory.path()).folded("").share_with(path) > 80.0, "{compiler:?}");
    }
}

#[test]
fn a_units_name_may_end_in_an_underscore() {
    let directory = scratch();
    let source =
        "let[@inline never] spin n = for i = 1 to n do ignore (Sys.opaque_identity (i / 7)) done
                  let () = spin 100_000_000";
    fs::write(directory.path().join("set_.ml"), source).unwrap();
    lab::run(V4_14.ocamlopt(directory.path()).args(["-g", "set_.ml", "-o", "set"]));
    record(V4_14, &directory.path().join("set"), &[], DWARF);
    assert!(Tool::at(directory.path()).folded("").share_with(";Set_;Set_.spin") > 80.0);
}

#[test]
fn two_programs_keep_their_own_main() {
    let directory = scratch();
    // perf prints no binary for a frame that it calls inlined, so the loops must lie apart.
    for (folder, rounds, start) in
        [("one", 100_000_000, ""), ("two", 300_000_000, "let f x = x * x / 7")]
    {
        let folder = directory.path().join(folder);
        fs::create_dir(&folder).unwrap();
        let source = format!(
            "{start} let[@inline never] spin () = for i = 1 to {rounds} do ignore (Sys.opaque_identity (i / 7)) done
             let () = spin ()"
        );
        fs::write(folder.join("main.ml"), source).unwrap();
        lab::run(System.ocamlopt(&folder).args(["-g", "main.ml", "-o", "main.exe"]));
    }
    let both =
        Workload::new(System, directory.path(), "sh".into(), &["-c", "one/main.exe; two/main.exe"]);
    run_recorder(Rights::Ours, &["-q"], &both);
    let script = perf::script(&perf::record(&both, "perf.data", DWARF), &[]);
    fs::write(directory.path().join("script.txt"), script).unwrap();
    for input in
        ["profile.pb.gz", "perf.data", "perf.data --by module", "script.txt --no-perf-data"]
    {
        let report = Tool::at(directory.path()).report(input);
        let [one, two] =
            ["one", "two"].map(|it| report.inclusive(&format!("Main [{it}/main.exe]")));
        assert!(one > 10.0 && two > one, "{input}: {one} and {two}");
    }
    let diff = Tool::at(directory.path()).diff("profile.pb.gz profile.pb.gz");
    diff.function("Main.spin [one/main.exe]");
    let annotated = Tool::at(directory.path()).run("annotate profile.pb.gz --function two/").text();
    assert!(annotated.contains("300000000"), "{annotated}");
}
