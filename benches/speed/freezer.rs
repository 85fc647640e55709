//! Pausing a command and all that it starts, without their seeing it.
//!
//! `SIGSTOP` and `SIGCONT` would go through a tracer, which then seems to cost more at each pause.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const NEED: &str = "this benchmark makes control groups, so it needs root and cgroup2";

/// A control group below our own.
pub(crate) struct Freezer(PathBuf);

impl Freezer {
    pub(crate) fn around(command: &mut Command, number: usize) -> Freezer {
        let name = format!("ocaml-callgraph-{}-{number}", std::process::id());
        let freezer = Freezer(our_group().expect(NEED).join(name));
        fs::create_dir(&freezer.0).expect(NEED);
        let mut members = File::create(freezer.0.join("cgroup.procs")).expect(NEED);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || members.write_all(b"0")) };
        freezer
    }

    pub(crate) fn set(&self, is_frozen: bool) {
        fs::write(self.0.join("cgroup.freeze"), if is_frozen { "1" } else { "0" }).expect(NEED);
    }
}

impl Drop for Freezer {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.freeze"), "0").and_then(|()| fs::remove_dir(&self.0));
    }
}

fn our_group() -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/mounts").ok()?;
    let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some("cgroup2"))?;
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    Some(Path::new(mount.split(' ').nth(1)?).join(group))
}
