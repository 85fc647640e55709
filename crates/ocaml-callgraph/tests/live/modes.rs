//! Running a test with each compiler in each of the recorder's modes.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use lab::Compiler::{self, V4_14, V5_3};
use lab::Workload;
use lab::recorder::{self, Rights};

use crate::TOOL;
use crate::control::{Owned, wait_until};
use crate::support::{Folded, Tool, scratch};

const MODES: [&[&str]; 5] = [&[], &["--wall"], &["--alloc"], &["--live"], &["--faults"]];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup<'a> {
    pub(crate) compiler: Compiler,
    pub(crate) mode: &'a [&'a str],
    pub(crate) rights: Rights,
    pub(crate) directory: &'a Path,
}

/// Each setup comes once, or as often as `OCAML_CALLGRAPH_ROUNDS` says. The rights change from one to the next.
pub(crate) fn for_each_setup(mut test: impl FnMut(Setup<'_>)) {
    let rounds =
        std::env::var("OCAML_CALLGRAPH_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut rights = [Rights::Ours, Rights::User].into_iter().cycle();
    for compiler in [V4_14, V5_3] {
        let directory = scratch();
        for mode in MODES.into_iter().cycle().take(MODES.len() * rounds) {
            test(Setup {
                compiler,
                mode,
                rights: rights.next().unwrap(),
                directory: directory.path(),
            });
        }
        // Each mode gets the other rights with the next compiler.
        rights.nth(MODES.len() % 2);
    }
}

impl Setup<'_> {
    pub(crate) fn measures_time(&self) -> bool {
        matches!(self.mode, [] | ["--wall"])
    }

    pub(crate) fn build(&self, name: &str) -> PathBuf {
        let built = Some(self.directory.join(name)).filter(|program| program.exists());
        built.unwrap_or_else(|| self.compiler.build(self.directory, name, Compiler::THREADS))
    }

    pub(crate) fn recorder(&self, flags: &[&str], program: &Path, arguments: &[&str]) -> Command {
        let _ = std::fs::remove_file(self.directory.join("profile.pb.gz"));
        let workload = Workload::new(self.compiler, self.directory, program.into(), arguments);
        recorder::command(TOOL.as_ref(), self.rights, &[self.mode, flags].concat(), &workload)
    }

    pub(crate) fn shell(&self, flags: &[&str], script: &str) -> Command {
        self.recorder(flags, "sh".as_ref(), &["-c", script])
    }

    pub(crate) fn folded(&self) -> Folded {
        // These programs keep next to nothing.
        let event = if self.mode == ["--live"] { "--event allocation" } else { "" };
        Tool::at(self.directory).folded(&format!("profile.pb.gz {event}"))
    }

    /// The command prints `expected` and exits with 0, both when it is recorded to its end, and when the
    /// recorder is killed at a random moment of its first `milliseconds`.
    #[track_caller]
    pub(crate) fn assert_unharmed(&self, command: &str, expected: &str, milliseconds: u64) {
        let expected = format!("{expected}status 0\n");
        assert_eq!(self.printed(command, None), expected, "{command} {self:?}");
        let delay = Duration::from_micros(fastrand::u64(..1000 * milliseconds));
        assert_eq!(self.printed(command, Some(delay)), expected, "{command} {self:?}, killed");
    }

    fn printed(&self, command: &str, kill_after: Option<Duration>) -> String {
        let started = self.directory.join("started");
        let _ = std::fs::remove_file(&started);
        let mut recorder = self.shell(&["-q"], &format!(": > started; {command}; echo status $?"));
        let mut recorder = Owned(recorder.process_group(0).stdout(Stdio::piped()).spawn().unwrap());
        wait_until(|| started.exists());
        if let Some(delay) = kill_after {
            std::thread::sleep(delay);
            recorder.0.kill().unwrap();
        }
        let printed = std::io::read_to_string(recorder.0.stdout.take().unwrap()).unwrap();
        assert!(recorder.0.wait().unwrap().success() || kill_after.is_some());
        printed
    }
}
