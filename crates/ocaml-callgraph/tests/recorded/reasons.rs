//! `-v` says why a binary was refused or a stack stopped.

use crate::support::Tool;
use crate::{fixture, on};

#[test]
fn it_says_why_a_binary_was_refused() {
    let run = |words| Tool::at(&fixture("tour-5.3")).run(words).stderr;
    let said = run("report -v perf.data --binary ../demo/demo");
    let refusal = "not using ../demo/demo for /srv/demo/tour-5.3/tour: its code has another size";
    assert!(
        said.contains(refusal) && said.contains("there is no /srv/demo/tour-5.3/tour"),
        "{said}"
    );
    assert!(!run("report perf.data --binary ../demo/demo").contains("there is no"));
    let said = run("report -v perf.data --binary ../tour-4.14/tour");
    assert!(said.contains("sampled addresses are no instructions of it"), "{said}");
}

#[test]
fn it_says_once_why_stacks_stopped_and_changes_no_result() {
    let [plain, verbose] = ["perf.data", "perf.data -v"].map(|words| on("tour-5.3").run(words));
    let mut stops: Vec<&str> =
        verbose.stderr.lines().filter(|line| line.contains("a stack stops at")).collect();
    let count = stops.len();
    stops.sort_unstable();
    stops.dedup();
    assert!(count > 0 && stops.len() == count, "{}", verbose.stderr);
    assert_eq!(plain.text(), verbose.text());
}
