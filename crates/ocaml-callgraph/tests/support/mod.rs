//! Running the tool, and reading what it prints.

pub(crate) mod tour;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The tool, ready to run in a directory. Its build-id cache is `cache` there.
pub(crate) struct Tool {
    command: Command,
    stdin: Option<Vec<u8>>,
}

pub(crate) struct Outcome {
    pub(crate) status: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Tool {
    pub(crate) fn at(directory: &Path) -> Tool {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocaml-callgraph"));
        command.current_dir(directory).env("PERF_BUILDID_DIR", directory.join("cache"));
        Tool { command, stdin: None }
    }

    pub(crate) fn arg(mut self, argument: impl Into<PathBuf>) -> Tool {
        self.command.arg(argument.into());
        self
    }

    pub(crate) fn piping(self, bytes: impl Into<Vec<u8>>) -> Tool {
        Tool { stdin: Some(bytes.into()), ..self }
    }

    /// Runs it with these words first.
    pub(crate) fn run(self, words: &str) -> Outcome {
        let mut command = Command::new(self.command.get_program());
        command.current_dir(self.command.get_current_dir().unwrap());
        command.envs(self.command.get_envs().map(|(name, value)| (name, value.unwrap())));
        command.args(words.split_whitespace()).args(self.command.get_args());
        command.stdin(if self.stdin.is_some() { Stdio::piped() } else { Stdio::null() });
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pipe = child.stdin.take().zip(self.stdin);
        let writer = std::thread::spawn(|| pipe.map(|(mut pipe, bytes)| pipe.write_all(&bytes)));
        let output = child.wait_with_output().unwrap();
        writer.join().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Outcome { status: output.status.code().unwrap(), stdout: output.stdout, stderr }
    }

    pub(crate) fn folded(self, words: &str) -> Folded {
        let outcome = self.run(&format!("export --format folded {words}"));
        Folded::parse(&outcome.text(), outcome.stderr)
    }

    pub(crate) fn diff(self, words: &str) -> Report {
        Report(
            serde_json::from_str(&self.run(&format!("diff --format json {words}")).text()).unwrap(),
        )
    }

    pub(crate) fn report(self, words: &str) -> Report {
        Report(
            serde_json::from_str(&self.run(&format!("report --format json {words}")).text())
                .unwrap(),
        )
    }
}

impl Outcome {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub(crate) fn text(&self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails_with(&self, parts: &[&str]) {
        assert_eq!((self.status, self.stdout.len()), (2, 0), "{}", self.stderr);
        assert!(
            parts.iter().all(|part| self.stderr.contains(part)),
            "{parts:?} not in {}",
            self.stderr
        );
    }
}

pub(crate) struct Folded {
    /// Outermost first, after the command.
    pub(crate) stacks: Vec<(Vec<String>, u64)>,
    pub(crate) commands: Vec<String>,
    pub(crate) stderr: String,
}

impl Folded {
    fn parse(text: &str, stderr: String) -> Folded {
        let (commands, stacks) = (text.lines().map(|line| line.rsplit_once(' ').unwrap()))
            .map(|(stack, weight)| {
                let mut frames = stack.split(';').map(String::from);
                (frames.next().unwrap(), (frames.collect(), weight.parse().unwrap()))
            })
            .unzip();
        Folded { stacks, commands, stderr }
    }

    pub(crate) fn total(&self) -> u64 {
        self.stacks.iter().map(|(_, weight)| weight).sum()
    }

    /// The percentage of the weight whose stack, joined with `;`, passes the test.
    pub(crate) fn share(&self, test: impl Fn(&str) -> bool) -> f64 {
        let passing = self.stacks.iter().filter(|(frames, _)| test(&frames.join(";")));
        100.0 * passing.map(|(_, weight)| weight).sum::<u64>() as f64 / self.total() as f64
    }

    pub(crate) fn share_with(&self, part: &str) -> f64 {
        self.share(|stack| stack.contains(part))
    }
}

pub(crate) struct Report(pub(crate) serde_json::Value);

impl Report {
    #[track_caller]
    pub(crate) fn function(&self, name: &str) -> &serde_json::Value {
        let found =
            self.0["functions"].as_array().unwrap().iter().find(|entry| entry["name"] == name);
        found.unwrap_or_else(|| panic!("no function {name}"))
    }

    #[track_caller]
    pub(crate) fn inclusive(&self, name: &str) -> f64 {
        self.function(name)["inclusive_percent"].as_f64().unwrap()
    }
}

pub(crate) fn scratch() -> tempfile::TempDir {
    tempfile::tempdir().unwrap()
}
