//! `record --every`: one profile for each interval, saved in a folder, sent to a server, or both.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use profile::Run;
use record::InProgress;
use stacks::Loaded;

use super::push::Pusher;
use super::series::Series;
use crate::arguments::Record;
use crate::destination::{Destination, promised_format};
use crate::intervals;
use crate::messages::{Messages, say};

pub(super) struct Intervals<'a> {
    arguments: &'a Record,
    folder: Option<&'a Path>,
    pusher: Option<Pusher>,
    series: Series,
    messages: &'a Messages,
    has_samples: bool,
}

impl<'a> Intervals<'a> {
    /// Checks all that can be checked before the recording starts.
    pub(super) fn new(arguments: &'a Record, messages: &'a Messages) -> Result<Intervals<'a>> {
        let pusher = Pusher::new(&arguments.continuous)?;
        let folder = match &arguments.output[..] {
            [] if pusher.is_some() && arguments.continuous.keep.is_none() => None,
            [folder] if folder != Path::new("-") && promised_format(folder).is_none() => {
                Some(folder.as_path())
            }
            _ => bail!(
                "--every writes its profiles into one folder; name that with -o, such as -o profiles"
            ),
        };
        if let Some(folder) = folder {
            fs::create_dir_all(folder).with_context(|| {
                format!("cannot make the folder {}; give -o another", folder.display())
            })?;
            Destination::prepare(Some(&folder.join(intervals::file_name(SystemTime::now()))), &[])?;
        }
        Ok(Intervals {
            arguments,
            folder,
            pusher,
            series: Series::default(),
            messages,
            has_samples: false,
        })
    }

    /// Takes a profile after each interval, until the recording is over.
    pub(super) fn follow(&mut self, recording: &InProgress, interval: Duration) {
        let mut start = Instant::now();
        while !recording.ends_within(interval.saturating_sub(start.elapsed())) {
            // After a long delay, such as a suspended machine's, we do not catch up with empty intervals.
            start = if start.elapsed() > 2 * interval { Instant::now() } else { start + interval };
            recording.take().into_iter().for_each(|taken| self.add(taken));
        }
    }

    /// A failure costs only this profile, since the disk may have room again for the next.
    fn add(&mut self, taken: Loaded) {
        let profile = self.series.finish(taken, &self.arguments.own, self.folder.is_some());
        self.series.warn(self.messages);
        let has_samples = !profile.samples().is_empty();
        self.has_samples |= has_samples;
        let start = Run::summary(&profile.runs).start.unwrap_or_else(SystemTime::now);
        if let Some(folder) = self.folder {
            let destination =
                Destination::prepare(Some(&folder.join(intervals::file_name(start))), &[]);
            let saved = destination.and_then(|it| it.write(|out| saved::write(&profile, out)));
            if let Err(error) = saved.and_then(|()| self.remove_oldest(folder)) {
                say(&format!("error: {error:#}"));
            }
        }
        if let Some(pusher) = self.pusher.as_mut().filter(|_| has_samples) {
            pusher.send(&profile, start);
        }
    }

    /// Only files that are named as ours count for `--keep`, or are removed.
    fn remove_oldest(&self, folder: &Path) -> Result<()> {
        let Some(keep) = self.arguments.continuous.keep else { return Ok(()) };
        let paths = folder.read_dir()?.filter_map(|entry| Some(entry.ok()?.path()));
        let mut ours: Vec<PathBuf> =
            paths.filter(|path| intervals::start_of(path).is_some()).collect();
        ours.sort();
        let remove = |path: &PathBuf| {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
        };
        ours.iter().rev().skip(keep.get()).try_for_each(remove)
    }

    /// Takes the last profile, or why that has no samples.
    pub(super) fn finish(
        mut self,
        last: Result<Loaded, record::Error>,
    ) -> Result<(), record::Error> {
        match last {
            Ok(last) => self.add(last),
            Err(error) if !self.has_samples => return Err(error),
            Err(record::Error::NotMeasured(warnings)) => {
                warnings.iter().for_each(|it| self.messages.warn(it))
            }
            Err(_) => {}
        }
        if let Some(folder) = self.folder.map(Path::display) {
            self.messages.note(&format!(
                "the profiles are in {folder}; read them with `ocaml-callgraph report {folder}`"
            ));
        }
        self.pusher.into_iter().for_each(|pusher| pusher.finish(self.messages));
        Ok(())
    }
}
