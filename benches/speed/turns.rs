//! Timing programs that run at once and take turns. A virtual machine's speed changes within
//! seconds, by more than a profiler costs, and this way they all meet the same speeds.

use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::freezer::Freezer;

const TURN: Duration = Duration::from_millis(100);

/// When a command was let run, in seconds of the epoch.
#[derive(Default)]
pub(crate) struct Turns(Vec<Range<f64>>);

impl Turns {
    pub(crate) fn seconds_within(&self, span: Range<f64>) -> f64 {
        self.0
            .iter()
            .map(|turn| (turn.end.min(span.end) - turn.start.max(span.start)).max(0.0))
            .sum()
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set").as_secs_f64()
}

struct Entrant {
    command: Command,
    freezer: Freezer,
    child: Option<Child>,
    turns: Turns,
}

impl Entrant {
    /// Says whether it was still running. Its profiler is paused with it.
    fn take_turn(&mut self) -> bool {
        let start = now();
        let child = self.child.get_or_insert_with(|| {
            let quiet = self.command.stdout(Stdio::null()).stderr(Stdio::null());
            quiet.spawn().expect("the command starts")
        });
        if let Some(status) = child.try_wait().expect("it is our child") {
            assert!(status.success(), "{:?}: {status}", self.command);
            return false;
        }
        self.freezer.set(false);
        std::thread::sleep(TURN);
        self.freezer.set(true);
        self.turns.0.push(start..now());
        true
    }
}

/// Runs them all to their ends. Each lap has a new order, since a turn's speed depends by a few
/// percent on what ran before it.
pub(crate) fn run(commands: Vec<Command>) -> Vec<Turns> {
    let enter = |(number, mut command): (usize, Command)| {
        let freezer = Freezer::around(&mut command, number);
        Entrant { command, freezer, child: None, turns: Turns::default() }
    };
    let mut entrants: Vec<Entrant> = commands.into_iter().enumerate().map(enter).collect();
    let mut running: Vec<&mut Entrant> = entrants.iter_mut().collect();
    while !running.is_empty() {
        fastrand::shuffle(&mut running);
        running.retain_mut(|entrant| entrant.take_turn());
    }
    entrants.into_iter().map(|entrant| entrant.turns).collect()
}
