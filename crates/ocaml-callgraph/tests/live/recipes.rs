//! The rules and the job of `docs/dune-and-ci.md`, as they are written there.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use crate::TOOL;
use crate::support::scratch;

const PROGRAM: &str = "let[@inline never] build n = List.length (List.init n succ)
let () = for _ = 1 to 3000 do ignore (Sys.opaque_identity (build 5_000)) done";

/// The page's blocks of code in this language.
fn blocks(language: &str) -> Vec<String> {
    let page = fs::read_to_string(lab::repository().join("docs/dune-and-ci.md")).unwrap();
    page.split("```")
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")))
        .map(String::from)
        .collect()
}

fn shell(directory: &Path, script: &str) -> Output {
    let path = format!(
        "{}:{}",
        Path::new(TOOL).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut shell = Command::new("sh");
    shell.current_dir(directory).env("PATH", path).env("GITHUB_BASE_REF", "main");
    shell.args(["-ec", script]).output().unwrap()
}

#[test]
fn the_rules_and_the_job_catch_a_regression() {
    let scratch = scratch();
    let root = scratch.path().join("project");
    fs::create_dir_all(root.join("bin")).unwrap();
    fs::write(root.join("dune-project"), "(lang dune 2.9)").unwrap();
    fs::write(
        root.join("bin/dune"),
        format!("(executable (name main))\n{}", blocks("dune").concat()),
    )
    .unwrap();
    fs::write(root.join("bin/main.ml"), PROGRAM).unwrap();
    let commit = "git init -qb main; git add .; git -c user.name=test -c user.email=test@example.com commit -qm first; git remote add origin .";
    for script in [
        commit,
        &blocks("sh").concat(),
        "dune build @profile @gate; test -s _build/default/bin/profile.html",
    ] {
        let output = shell(&root, script);
        assert!(output.status.success(), "{script}: {output:?}");
    }

    fs::write(root.join("bin/main.ml"), PROGRAM.replace("List.init n", "List.init (8 * n)"))
        .unwrap();
    let gate = shell(&root, "dune build @gate");
    assert!(
        !gate.status.success() && String::from_utf8_lossy(&gate.stderr).contains("Cause: Main"),
        "{gate:?}"
    );
    let job = blocks("yaml").concat();
    let step = job.split_once("run: |").unwrap().1.split_once("\n- ").unwrap().0;
    let output = shell(&root, step);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(
        fs::read_to_string(root.join("comment.md")).unwrap().contains("Failed")
            && root.join("diff.html").exists()
    );
}
