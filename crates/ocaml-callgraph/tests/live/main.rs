//! Tests that build OCaml programs and record them with the real perf. `.ci/install-tools`
//! installs what they need, and a test that lacks a tool fails and says which.

mod advice;
mod arm64;
mod awaits;
mod binaries;
mod consumers;
mod continuous;
mod control;
mod dialects;
mod diff;
mod dump;
mod estimates;
mod explorer;
mod firefox;
mod gate;
mod harm;
mod heap;
mod killed;
mod measures;
mod memory;
mod modes;
mod names;
mod noise;
mod overwritten;
mod own_code;
mod processes;
mod pyroscope;
mod recipes;
mod record;
mod run;
mod sandboxes;
#[allow(dead_code, reason = "shared with the tests on recordings, which use all of it")]
#[path = "../support/mod.rs"]
mod support;
mod survivors;
mod terminal;
mod timeouts;
mod versions;
mod waiting;

use std::path::{Path, PathBuf};

use lab::recorder::{self, Rights};
use lab::{Compiler, Workload, perf};

const DWARF: &[&str] = &["-e", "cpu-clock", "-F", "2000", "-m", "4M", "--call-graph", "dwarf"];

/// Records the program as `perf.data` beside it.
fn record(compiler: Compiler, program: &Path, arguments: &[&str], flags: &[&str]) -> PathBuf {
    perf::record(
        &Workload::new(compiler, program.parent().unwrap(), program.into(), arguments),
        "perf.data",
        flags,
    )
}

const TOOL: &str = env!("CARGO_BIN_EXE_ocaml-callgraph");

/// Records with our own recorder, and gives what the program printed.
#[track_caller]
fn run_recorder(rights: Rights, flags: &[&str], workload: &Workload) -> Vec<u8> {
    lab::run(&mut recorder::command(TOOL.as_ref(), rights, flags, workload))
}

#[track_caller]
fn assert_tour_is_right(compiler: Compiler, tour: &Path) {
    let recording = record(compiler, tour, &["40"], DWARF);
    let printed = std::fs::read_to_string(recording.with_extension("out")).unwrap();
    support::tour::assert_stacks_are_printed(&recording, &[], &printed);
}
