//! The commands that work on a running process, on a system where they cannot.

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::arguments::{Heap, LiveCommand};
use crate::messages::Messages;

pub(crate) fn run(_: &LiveCommand) -> Result<ExitCode> {
    bail!(
        "this command needs Linux on x86-64 or arm64; use `perf record --call-graph dwarf` instead"
    )
}

pub(crate) fn take_heap(
    _: &Heap,
    _: &Messages,
    _: impl FnOnce(heap::Snapshot) -> Result<()>,
) -> Result<ExitCode> {
    bail!("to stop a process needs Linux on x86-64 or arm64; `heap --core FILE` works anywhere")
}
