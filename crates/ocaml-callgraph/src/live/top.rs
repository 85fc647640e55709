//! The `top` command: a recording that is shown once a second and never saved.

use std::collections::VecDeque;
use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use output::top::{Recent, View};
use profile::{Event, Filter, Measure, Profile, Run};
use record::{InProgress, Outcome, Settings, Target};
use stacks::Loaded;

use super::series::Series;
use super::terminal::Terminal;
use crate::arguments::Top;
use crate::commands;
use crate::messages::Messages;

const REFRESH: Duration = Duration::from_secs(1);
/// We look this often for a new size of the terminal, and for the end of the recording.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;
const CTRL_BACKSLASH: u8 = 28;
const DEFAULT_HEIGHT: usize = 24;

pub(super) fn run(arguments: &Top) -> Result<ExitCode> {
    let (terminal, messages) = (Terminal::open()?, Messages::new(false));
    let settings = Settings {
        measure: record::Measure::Wall,
        frequency: arguments.frequency,
        duration: None,
        follows_awaits: false,
    };
    let (mut history, mut shown) = (History::default(), Ok(()));
    let outcome = record::record(&Target::Process(arguments.pid), settings, |recording| {
        shown = show(recording, &terminal, &mut history, arguments);
        recording.end();
    })?;
    match outcome {
        Outcome::Recorded(recording) if recording.has_target_ended => {
            messages.note(&format!("process {} has ended", arguments.pid))
        }
        Outcome::Recorded(_) => {}
        Outcome::ChildEnded(status) => {
            // A child that was killed has left the terminal as it was using it.
            terminal.restore();
            return Ok(record::exit_like(status));
        }
    }
    history.series.warn(&messages);
    Ok(shown.map(|()| ExitCode::SUCCESS)?)
}

fn show(
    recording: &InProgress,
    terminal: &Terminal,
    history: &mut History,
    arguments: &Top,
) -> io::Result<()> {
    // Until the first profile is there, we do not know that the process can be traced.
    std::thread::sleep(POLL_INTERVAL);
    let Some(first) = recording.take() else { return Ok(()) };
    history.add(first, arguments);
    let screen = terminal.take_over()?;
    let mut view =
        View { is_wall: arguments.wall, only_own: arguments.own.only_own, ..View::default() };
    let (mut next, mut drawn_for) = (Instant::now() + REFRESH, None);
    while !recording.ends_within(Duration::ZERO) {
        if Instant::now() >= next {
            recording.take().into_iter().for_each(|taken| history.add(taken, arguments));
            (next, drawn_for) = ((next + REFRESH).max(Instant::now()), None);
        }
        let height =
            terminal_size::terminal_size().map_or(DEFAULT_HEIGHT, |(_, height)| height.0.into());
        // To erase the rest of a line that is full would erase its last letter.
        let mut style = commands::style(true);
        style.width = style.width.map(|width| width.saturating_sub(1));
        if drawn_for.replace((style.width, height)) != Some((style.width, height)) {
            let (run, profile) = (history.run(), history.profile(view));
            let recent = Recent {
                title: &format!("process {}: {}", arguments.pid, run.command_line.join(" ")),
                times: [run.elapsed, run.processor_time].map(Option::unwrap_or_default),
                profile: profile.as_ref().map_err(|&why| why),
            };
            screen.draw(&output::top::screen(&recent, view, style, height))?;
        }
        match screen.key(POLL_INTERVAL)? {
            Some(b'q' | CTRL_C | CTRL_D | CTRL_BACKSLASH) => break,
            Some(b'i') => view.is_inclusive ^= true,
            Some(b'e') => view.is_inclusive = false,
            Some(b'o') => view.only_own ^= true,
            Some(b'w') => view.is_wall ^= true,
            _ => continue,
        }
        drawn_for = None;
    }
    Ok(())
}

#[derive(Default)]
struct History {
    /// One profile a second, the oldest first.
    seconds: VecDeque<Profile>,
    series: Series,
}

impl History {
    fn add(&mut self, taken: Loaded, arguments: &Top) {
        self.seconds.push_back(self.series.finish(taken, &arguments.own, false));
        self.seconds.drain(..self.seconds.len().saturating_sub(arguments.window.into()));
    }

    fn run(&self) -> Run {
        Run::summary(&Vec::from_iter(self.seconds.iter().flat_map(|profile| profile.runs.clone())))
    }

    fn profile(&self, view: View) -> Result<Profile, &'static str> {
        let is_wanted = |measure: &Measure| match view.is_wall {
            true => measure.event == Event::wall(),
            false => measure.event.is_processor_clock() && !measure.samples.is_empty(),
        };
        let showing = self.seconds.iter().filter_map(|profile| {
            let (index, mut profile) =
                (profile.measures().iter().position(is_wanted)?, profile.clone());
            profile.show(index);
            Some(profile)
        });
        let merged = showing.reduce(|mut all, more| {
            all.merge(&more);
            all
        });
        let mut profile = merged.ok_or("The process is idle. Press w to see where it waits.")?;
        let filter = Filter { only_own: view.only_own, ..Filter::default() };
        let filtered = profile.filter(&filter, |_| ());
        filtered
            .map(|()| profile)
            .map_err(|_| "None of your own code ran. Press o to see all code.")
    }
}
