//! Help, man pages and completions.

use crate::support::{Tool, scratch};

#[test]
fn each_command_has_an_example_a_man_page_and_completions() {
    let directory = scratch();
    Tool::at(directory.path()).run("manual share").text();
    let read =
        |file: &str| std::fs::read_to_string(directory.path().join("share").join(file)).unwrap();
    let completions = [
        "bash-completion/completions/ocaml-callgraph.bash",
        "zsh/vendor-completions/_ocaml-callgraph",
    ]
    .map(read);
    for command in ["report", "annotate", "export", "diff", "record", "inspect"] {
        let example = format!("Example:\n  ocaml-callgraph {command}");
        assert!(
            Tool::at(directory.path()).run(&format!("{command} --help")).text().contains(&example)
        );
        assert!(read(&format!("man/man1/ocaml-callgraph-{command}.1")).contains(".SH SYNOPSIS"));
        assert!(completions.iter().all(|script| script.contains(command)));
    }
}
