//! `dump`, against the stacks that a program prints of itself.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use lab::Compiler::{self, *};
use lab::recorder::Rights;
use serde_json::Value;

use crate::TOOL;
use crate::control::{Owned, send, status_field, wait_until};
use crate::support::tour::printed_stacks;
use crate::support::{Tool, scratch};

const DOMAINS: &str = "let spawn, join = (Domain.spawn, Domain.join)";

fn threads(rights: Rights, directory: &Path, pid: u32) -> Vec<Value> {
    let mut dump = rights.command(directory, TOOL.as_ref());
    let printed = lab::run(dump.args(["dump", "--format", "json", "--pid", &pid.to_string()]));
    serde_json::from_slice::<Value>(&printed).unwrap()["threads"].as_array().unwrap().clone()
}

fn frames(thread: &Value) -> impl Iterator<Item = &Value> + Clone {
    thread["frames"].as_array().unwrap().iter()
}

#[test]
fn a_deadlock_has_the_stacks_that_its_threads_printed() {
    for (compiler, has_domains) in [(V4_14, false), (V5_3, false), (V5_3, true)] {
        let directory = scratch();
        let program = compiler.build(directory.path(), "deadlock", Compiler::THREADS);
        if has_domains {
            let source = std::fs::read_to_string(program.with_extension("ml")).unwrap();
            let line = source.lines().find(|line| line.starts_with("let spawn, join")).unwrap();
            std::fs::write(program.with_extension("ml"), source.replace(line, DOMAINS)).unwrap();
            let mut ocamlopt = compiler.ocamlopt(directory.path());
            lab::run(ocamlopt.args(Compiler::UNIX).args(["-g", "-o", "deadlock", "deadlock.ml"]));
        }
        for rights in [Rights::Ours, Rights::User] {
            let mut command = rights.command(directory.path(), &program);
            let mut stuck = Owned(command.stdout(Stdio::piped()).spawn().unwrap());
            let (pid, mut found) = (stuck.0.id(), Vec::new());
            wait_until(|| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().count() > 2);
            let is_stuck = |thread: &&Value| {
                frames(thread).any(|it| it["function"] == "Deadlock.take" && it["line"] == 15)
            };
            wait_until(|| {
                found = threads(rights, directory.path(), pid);
                found.iter().filter(is_stuck).filter(|it| it["waits_for"] == "lock").count() == 2
            });
            let text = Tool::at(directory.path()).run(&format!("dump --pid {pid}")).text();
            assert!(
                text.contains("deadlock.ml:22 (inlined)") && text.contains("(3 times)"),
                "{text}"
            );
            let (mut pipe, mut printed) = (stuck.0.stdout.take().unwrap(), String::new());
            drop(stuck);
            pipe.read_to_string(&mut printed).unwrap();
            let callers = |thread: &Value| {
                let in_source =
                    frames(thread).filter(|it| it["kind"] == "ocaml" && !it["line"].is_null());
                let call = |it: &Value| {
                    let name = it["function"].as_str().unwrap().split_once(':');
                    let name = name
                        .map_or(it["function"].as_str().unwrap().into(), |it| format!("{})", it.0));
                    (Some(name), it["line"].as_u64().unwrap() as u32, it["inlined"] == true)
                };
                in_source.skip(1).map(call).collect()
            };
            let ours: BTreeSet<Vec<_>> = found.iter().filter(is_stuck).map(callers).collect();
            assert_eq!(ours, printed_stacks(&printed), "{compiler:?} {rights:?}");
            let domains =
                Vec::from_iter(found.iter().filter(is_stuck).map(|it| it["domain"].as_u64()));
            assert_eq!(domains, if has_domains { [Some(1), Some(2)] } else { [None; 2] });
            assert_eq!(found[0]["waits_for"], if has_domains { "other domains" } else { "lock" });
        }
    }
}

#[test]
fn a_running_program_runs_on_and_a_paused_one_stays_paused() {
    let directory = scratch();
    let program = V5_3.build(directory.path(), "split", Compiler::UNIX);
    let running = Owned(std::process::Command::new(program).arg("1000000").spawn().unwrap());
    let pid = running.0.id();
    let main = || threads(Rights::Ours, directory.path(), pid).remove(0);
    let is_in_program = |thread: &Value| frames(thread).any(|it| it["function"] == "Split");
    wait_until(|| Some(main()).is_some_and(|it| it["state"] == "running" && is_in_program(&it)));
    assert_eq!(status_field(pid, "TracerPid:"), "0");
    send("STOP", pid);
    wait_until(|| status_field(pid, "State:").starts_with('T'));
    assert_eq!(main()["waits_for"], "paused");
    wait_until(|| status_field(pid, "State:").starts_with('T'));
    drop(running);
    Tool::at(directory.path()).run(&format!("dump --pid {pid}")).fails_with(&["no process"]);
}
