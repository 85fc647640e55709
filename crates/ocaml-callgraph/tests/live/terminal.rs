//! The commands on a real terminal, in tmux.

use std::path::Path;
use std::process::Command;

use lab::Compiler::{self, V5_3};

use crate::TOOL;
use crate::control::{Owned, send, status_field, wait_until};
use crate::support::{Tool, scratch};

/// A tmux server of our own, with a shell that runs one script.
/// Its socket has a folder of its own, since the server before it may not have gone yet.
struct Tmux(tempfile::TempDir);

impl Tmux {
    fn start(directory: &Path, script: &str) -> Tmux {
        let tmux = Tmux(scratch());
        let script = format!("cd {}; echo before; {script}; exec sleep 60", directory.display());
        tmux.run(&["new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", &script]);
        tmux
    }

    fn run(&self, arguments: &[&str]) -> String {
        let mut tmux = lab::tool("tmux");
        tmux.args(["-f", "/dev/null", "-S"]).arg(self.0.path().join("socket")).args(arguments);
        String::from_utf8(lab::run(&mut tmux)).unwrap()
    }

    /// Waits until the screen has the text, and gives the screen.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        let mut screen = String::new();
        wait_until(|| {
            screen = self.run(&["capture-pane", "-p"]);
            screen.contains(text)
        });
        screen
    }

    fn is_restored(&self) -> bool {
        let tty = self.run(&["display", "-p", "#{pane_tty}"]);
        let settings = lab::run(Command::new("stty").args(["-a", "-F", tty.trim()]));
        self.run(&["display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]) == "0 1 1\n"
            && String::from_utf8_lossy(&settings).contains("isig icanon iexten echo ")
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

fn start_program(directory: &Path) -> Owned {
    let built = Some(directory.join("waiting")).filter(|program| program.exists());
    let program = built.unwrap_or_else(|| V5_3.build(directory, "waiting", Compiler::THREADS));
    Owned(Command::new(program).arg("100000").spawn().unwrap())
}

#[test]
fn top_shows_what_its_keys_choose() {
    let directory = scratch();
    let program = start_program(directory.path());
    let tmux = Tmux::start(directory.path(), &format!("{TOOL} top --pid {}", program.0.id()));
    let first_row = |screen: String| screen.lines().nth(5).unwrap_or_default().to_owned();
    wait_until(|| first_row(tmux.shows("by exclusive")).contains("Waiting.computing"));
    tmux.run(&["send-keys", "w"]);
    // The first screen covers a moment, in which the program may do nothing but compute.
    wait_until(|| first_row(tmux.shows("| wall time")).contains("[waiting: "));
    tmux.run(&["send-keys", "o"]);
    wait_until(|| tmux.shows("wall time, own code").contains("Waiting.locking"));
    assert!(!tmux.shows("own code").contains("caml_"));
    tmux.run(&["send-keys", "i"]);
    wait_until(|| {
        let row = first_row(tmux.shows("own code, by inclusive"));
        row.contains(" Waiting ") || row.contains("Waiting.serve")
    });
    tmux.run(&["resize-window", "-x", "60", "-y", "8"]);
    wait_until(|| tmux.shows("process ").lines().nth(1).is_some_and(|line| line.ends_with('…')));
    Tool::at(directory.path()).run("top --pid 1").fails_with(&["needs a terminal", "record"]);
}

#[test]
fn top_in_the_background_says_so_and_leaves_the_terminal_alone() {
    let directory = scratch();
    let program = start_program(directory.path());
    let script = format!("timeout 20 {TOOL} top --pid {}; echo status $?", program.0.id());
    let tmux = Tmux::start(directory.path(), &script);
    assert!(tmux.shows("status 2").contains("foreground") && tmux.is_restored());
}

#[test]
fn top_restores_the_terminal_however_it_ends() {
    let directory = scratch();
    for ending in ["q", "C-c", "TERM", "HUP", "KILL", "KILL the tracer", "the program ends"] {
        let mut program = start_program(directory.path());
        let pid = program.0.id();
        let tmux =
            Tmux::start(directory.path(), &format!("{TOOL} top --pid {pid}; echo status $?"));
        tmux.shows("q: quit");
        assert!(!tmux.is_restored());
        let tracer = status_field(status_field(pid, "TracerPid:").parse().unwrap(), "Tgid:");
        let supervisor = status_field(tracer.parse().unwrap(), "PPid:");
        match ending {
            "q" | "C-c" => drop(tmux.run(&["send-keys", ending])),
            "KILL the tracer" => send("KILL", tracer),
            "the program ends" => program.0.kill().unwrap(),
            signal => send(signal, supervisor),
        }
        wait_until(|| tmux.is_restored());
        let screen = tmux.shows(if ending.starts_with("KILL") { "before" } else { "status 0" });
        assert!(screen.starts_with("before") && !screen.contains("panic"), "{ending}: {screen}");
        if ending != "the program ends" {
            wait_until(|| status_field(pid, "TracerPid:") == "0");
            assert!(program.0.try_wait().unwrap().is_none(), "{ending}");
        }
    }
}

#[test]
fn record_on_a_terminal_draws_nothing_over_the_program() {
    let directory = scratch();
    V5_3.build(directory.path(), "waiting", Compiler::THREADS);
    let script = format!("{TOOL} record -- ./waiting 8 > /dev/null; echo status $?");
    let tmux = Tmux::start(directory.path(), &script);
    tmux.shows("\nstatus ");
    let all = tmux.run(&["capture-pane", "-p", "-J", "-S", "-"]);
    assert!(all.contains("\nstatus 0") && all.starts_with("before\ncpu-clock"), "{all}");
    assert!(all.contains("of processor time in") && all.contains("record --wall"), "{all}");
}
