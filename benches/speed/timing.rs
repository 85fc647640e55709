//! Timing commands in turn, so that a noisy machine slows them alike.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Short commands vary the most, so they run for this long in all.
const RACE: Duration = Duration::from_secs(20);
const LEAST_ROUNDS: usize = 9;

/// The seconds and megabytes of each entrant.
type Round = Vec<(f64, f64)>;

pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median and its standard error, as a table's cell.
pub(crate) fn median_with_error(values: &[f64]) -> String {
    let (middle, count) = (median(values.iter().copied()), values.len() as f64);
    let variance = values.iter().map(|value| (value - middle).powi(2)).sum::<f64>() / (count - 1.0);
    format!("{middle:.3} ± {:.3}", (std::f64::consts::FRAC_PI_2 * variance / count).sqrt())
}

pub(crate) fn seconds(command: &mut std::process::Command) -> f64 {
    let start = Instant::now();
    lab::run(command);
    start.elapsed().as_secs_f64()
}

/// Since boot, for how long the processors were ready to run while a hypervisor ran something else.
pub(crate) fn stolen_seconds() -> f64 {
    let totals = std::fs::read_to_string("/proc/stat").expect("Linux has it");
    let hundredths = totals.split_whitespace().nth(8).and_then(|field| field.parse::<f64>().ok());
    hundredths.expect("the eighth number is the stolen time") / 100.0
}

pub(crate) struct Race {
    directory: PathBuf,
    entrants: Vec<(String, String)>,
    least_rounds: usize,
}

impl Race {
    pub(crate) fn new(directory: &Path) -> Race {
        Race { directory: directory.into(), entrants: Vec::new(), least_rounds: LEAST_ROUNDS }
    }

    pub(crate) fn rounds(self, least_rounds: usize) -> Race {
        Race { least_rounds, ..self }
    }

    /// Adds a shell command. The others are compared with the first.
    pub(crate) fn enter(mut self, name: &str, command: &str) -> Race {
        self.entrants.push((name.into(), command.into()));
        self
    }

    /// Seconds, and the peak resident megabytes of the largest process.
    pub(crate) fn measure(&self, command: &str) -> (f64, f64) {
        let mut time = lab::tool("time");
        time.current_dir(&self.directory).env("PERF_BUILDID_DIR", self.directory.join("cache"));
        let seconds = seconds(time.args(["-f", "%M", "-o", "peak", "sh", "-c", command]));
        let peak = std::fs::read_to_string(self.directory.join("peak")).expect("time wrote it");
        (seconds, peak.trim().parse::<f64>().expect("kilobytes") / 1000.0)
    }

    /// For each entrant: its seconds, those over the first one's in the same round, and its megabytes.
    pub(crate) fn medians(&self) -> Vec<(f64, f64, f64)> {
        let round = || -> Round {
            self.entrants.iter().map(|(_, command)| self.measure(command)).collect()
        };
        // This one only fills the page cache.
        round();
        let (start, mut rounds) = (Instant::now(), Vec::new());
        while rounds.len() < self.least_rounds || start.elapsed() < RACE {
            rounds.push(round());
        }
        let of = |value: &dyn Fn(&Round) -> f64| median(rounds.iter().map(value));
        let each = |at: usize| (of(&|r| r[at].0), of(&|r| r[at].0 / r[0].0), of(&|r| r[at].1));
        (0..self.entrants.len()).map(each).collect()
    }

    pub(crate) fn print(&self) {
        println!("| Command | Seconds | Against the first | Peak MB |\n|---|--:|--:|--:|");
        for ((name, _), (seconds, ratio, peak)) in self.entrants.iter().zip(self.medians()) {
            println!("| {name} | {seconds:.2} | {ratio:.2} | {peak:.0} |");
        }
        println!();
    }
}
