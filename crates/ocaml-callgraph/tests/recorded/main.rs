//! Tests on the recordings in `testdata/`. They need nothing but Rust.

mod bad_input;
mod changing;
mod damage;
mod diff;
mod estimates;
mod evidence;
mod flamegraph;
mod formats;
mod habits;
mod large;
mod manual;
mod newer_perf;
mod off_cpu;
mod oprofile;
mod other_tools;
mod outputs;
mod pipe;
mod reasons;
mod reports;
mod saved;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod times;

use std::path::PathBuf;

use lab::shared;
use support::Tool;

/// A directory of `testdata/recordings`.
fn fixture(name: &str) -> PathBuf {
    lab::repository().join("testdata/recordings").join(name)
}

/// The tool in `testdata/inputs`.
fn inputs() -> Tool {
    Tool::at(&lab::repository().join("testdata/inputs"))
}

fn read(name: &str, file: &str) -> Vec<u8> {
    std::fs::read(fixture(name).join(file)).unwrap()
}

/// The tool in a fixture's directory, with the fixture's program.
fn on(name: &str) -> Tool {
    Tool::at(&fixture(name)).arg("--binary").arg(name.split('-').next().unwrap())
}
