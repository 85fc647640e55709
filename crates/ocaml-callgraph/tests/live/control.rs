//! Watching and signalling the processes that a test has started.

use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use lab::recorder::Rights;

use crate::TOOL;

/// Kills a process that a failed test would leave behind.
pub(crate) struct Owned(pub(crate) Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) fn send(signal: &str, target: impl ToString) {
    lab::run(Command::new("sh").args(["-c", &format!("kill -{signal} {}", target.to_string())]));
}

pub(crate) fn status_field(pid: u32, name: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().into()
}

#[track_caller]
pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    assert!((0..6000).any(|_| holds() || {
        sleep(Duration::from_millis(5));
        false
    }));
}

pub(crate) fn attach(rights: Rights, directory: &Path, pid: u32, flags: &[&str]) -> Owned {
    let mut recorder = rights.command(directory, TOOL.as_ref());
    Owned(
        recorder
            .args(["record", "-q", "-F", "10000", "--pid", &pid.to_string()])
            .args(flags)
            .spawn()
            .unwrap(),
    )
}
