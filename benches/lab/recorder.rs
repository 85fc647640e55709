//! Running `ocaml-callgraph record` with more or fewer rights.

use std::path::Path;
use std::process::Command;

use crate::Workload;

/// What the recorder may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rights {
    /// All that we may, which as root includes perf events in the kernel.
    Ours,
    /// No capabilities, as an ordinary user has.
    User,
    /// Nor `perf_event_open`, as in a container.
    NoPerf,
    /// A user's, without `process_vm_readv` and `process_vm_writev`.
    NoCopy,
    /// Not even `ptrace`.
    NoPtrace,
}

impl Rights {
    /// Those with which recording works.
    pub const WORKING: [Rights; 3] = [Rights::Ours, Rights::User, Rights::NoPerf];

    /// Its name in a table.
    pub fn name(self) -> &'static str {
        match self {
            Rights::Ours => "root",
            Rights::User => "user",
            Rights::NoPerf => "no-perf",
            Rights::NoCopy => "no-copy",
            Rights::NoPtrace => "no-ptrace",
        }
    }

    /// `program`, to run in `directory` with these rights.
    pub fn command(self, directory: &Path, program: &Path) -> Command {
        let confine = directory.join("confine");
        if self != Rights::Ours && !confine.exists() {
            crate::build_c(directory, "confine");
        }
        let mut command = Command::new(if self == Rights::Ours { program } else { &confine });
        if self != Rights::Ours {
            command.arg(self.name()).arg(program);
        }
        command.current_dir(directory);
        command
    }
}

/// `tool record FLAGS -- WORKLOAD`, which saves `profile.pb.gz` in the workload's directory.
pub fn command(tool: &Path, rights: Rights, flags: &[&str], workload: &Workload) -> Command {
    let mut command = rights.command(&workload.directory, tool);
    workload.compiler.activate(&mut command).arg("record").args(flags);
    command.arg("--").arg(&workload.program).args(&workload.arguments);
    command
}

/// The `name number` lines in which a program tells the truth about itself.
pub fn printed_truth(stdout: &[u8]) -> Vec<(String, f64)> {
    let pair = |line: &str| {
        line.rsplit_once(' ').and_then(|(name, n)| Some((name.into(), n.parse().ok()?)))
    };
    String::from_utf8_lossy(stdout).lines().filter_map(pair).collect()
}
