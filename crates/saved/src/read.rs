//! From a pprof file, ours or another tool's, to a profile.

use std::io::Read;

use profile::{Estimated, Event, Helper, Language, Measure, NodeId, Profile, Sample, Thread, Unit};

use crate::columns::{self, Columns, SAMPLES};
use crate::error::{Error, damaged, past_limits};
use crate::file::{MAX_NODES, Pprof};
use crate::frames::{self, Names};
use crate::proto::{self, MAX_SAMPLES, comment, label};
use crate::{run, timeline};

/// The profile of a decompressed file. `event` chooses the measure to show. With `raw_names`, OCaml's
/// symbols in other tools' files stay as they are.
pub fn read(source: impl Read, event: Option<&str>, raw_names: bool) -> Result<Profile, Error> {
    let (mut file, version) = Pprof::read(source)?;
    let mut measures = columns::read(&file, version)?;
    let shows_counts = event.map_or(Ok(false), |wanted| choose(&mut measures, wanted))?;
    let names = match version {
        Some(_) => Names::Ours,
        None if raw_names => Names::Raw,
        None => Names::Demangled,
    };
    let mut profile = Profile::new(measures[0].event.clone());
    profile.directories = file.comments(comment::DIRECTORY).collect();
    profile.time_resolution = file.tables.time_resolution;
    profile.runs = runs(&mut file, version).into_iter().map(run::decode).collect();
    let rows = Rows::read(&file, names, &mut profile)?;
    for (index, columns) in measures.into_iter().enumerate() {
        match rows.samples(&columns, &file.tables.timeline)? {
            Some(samples) if index == 0 => *profile.samples_mut() = samples,
            Some(samples) => profile.add_measure(Measure { event: columns.event, samples }),
            // Another tool's file may have a column of differences beside one that we can show.
            None if index > 0 && version.is_none() => {}
            None => {
                let why = "a sample's value is missing or negative, as in a difference of profiles; give one of them";
                return Err(Error::Unusable(why.into()));
            }
        }
    }
    if shows_counts {
        let counted = profile.samples().iter().filter(|sample| sample.count > 0);
        let samples = counted.map(|&sample| Sample { weight: sample.count, ..sample }).collect();
        let event = Event { name: SAMPLES.into(), unit: Unit::Samples };
        profile.add_measure(Measure { event, samples });
        profile.show(profile.measures().len() - 1);
    }
    profile.check().map_err(damaged)?;
    Ok(profile)
}

/// Moves the measure that `--event` names to the front. Returns whether the option instead asks
/// for the numbers of samples behind the first measure.
fn choose(measures: &mut [Columns], wanted: &str) -> Result<bool, Error> {
    let exact = measures.iter().position(|measure| measure.event.name == wanted);
    let found = exact.or(measures.iter().position(|measure| measure.event.answers_to(wanted)));
    if let Some(index) = found {
        measures[..=index].rotate_right(1);
        return Ok(false);
    }
    let has_counts = measures[0].count.is_some_and(|count| count != measures[0].weight);
    if has_counts && wanted == SAMPLES {
        return Ok(true);
    }
    let names = measures.iter().map(|measure| measure.event.name.as_str());
    let names: Vec<String> =
        names.chain(has_counts.then_some(SAMPLES)).map(|name| format!("{name:?}")).collect();
    let names = names.join(", ");
    Err(Error::Unusable(format!("--event {wanted} is no event with samples; choose from {names}")))
}

fn runs(file: &mut Pprof, version: Option<u32>) -> Vec<proto::Run> {
    // Format 1 has no start, and its duration is sometimes the machine's uptime.
    if matches!(version, Some(..=1)) || !file.tables.timeline.is_empty() {
        return std::mem::take(&mut file.tables.run);
    }
    // Another tool wrote the file, or rewrote ours without our fields.
    let known = |value: i64| u64::try_from(value).ok().filter(|&value| value > 0);
    let (start, elapsed) = (known(file.tables.time_nanos), known(file.tables.duration_nanos));
    let is_start_estimated = file.comments(comment::ESTIMATED_START).next().is_some();
    let run = proto::Run { start, is_start_estimated, elapsed, ..proto::Run::default() };
    if start.or(elapsed).is_some() { vec![run] } else { Vec::new() }
}

/// The file's pprof samples.
struct Rows {
    /// The stack, estimates and thread of each.
    keys: Vec<Sample>,
    /// All values, row by row. One that is missing is -1.
    values: Vec<i64>,
    width: usize,
}

impl Rows {
    fn read(file: &Pprof, names: Names, profile: &mut Profile) -> Result<Rows, Error> {
        let width = file.tables.sample_type.len();
        if file.stacks.len() * width > MAX_SAMPLES {
            return Err(past_limits());
        }
        let locations = frames::add_locations(file, names, profile)?;
        let frames_at = |node| locations.get(&file.locations.label(node)).map(Vec::len);
        match file.locations.nodes().map(frames_at).sum::<Option<usize>>() {
            None => return Err(damaged("a location is missing")),
            Some(frames) if frames > MAX_NODES => return Err(past_limits()),
            Some(_) => {}
        }
        let marked = frames::marked_estimates(file);
        let mut nodes = profile.tree.absorb(&file.locations, |id| locations[&id].iter().copied());
        if file.stacks.contains(&NodeId::ROOT) {
            let frame = frames::add_nameless_frame((Language::Native, ""), 0, profile);
            nodes[NodeId::ROOT.index()] = profile.tree.child(NodeId::ROOT, frame);
        }
        let mut rows = Rows { keys: Vec::new(), values: Vec::new(), width };
        for (row, stack) in proto::samples(&file.samples).zip(&file.stacks) {
            let mut row = row.ok_or_else(|| damaged("a sample cannot be read"))?;
            let (thread, mut estimated) = labels(file, &row)?;
            if !marked.is_empty() && estimated.is_empty() {
                let path = file.locations.ancestry(*stack).map(|node| file.locations.label(node));
                estimated = Estimated::covering(path.flat_map(|id| &marked[&id]).copied());
            }
            let stack = nodes[stack.index()];
            let thread = profile.add_thread(thread);
            rows.keys.push(Sample { stack, estimated, thread, weight: 0, count: 0, time: 0 });
            row.value.resize(width, -1);
            rows.values.append(&mut row.value);
        }
        Ok(rows)
    }

    /// The samples of a measure, or `None` if one of its weights is missing or negative.
    fn samples(
        &self,
        columns: &Columns,
        timelines: &[proto::Timeline],
    ) -> Result<Option<Vec<Sample>>, Error> {
        let sum = |(&key, values): (&Sample, &[i64])| {
            let value = |column: usize| u64::try_from(values[column]).ok();
            let weight = value(columns.weight)?.saturating_mul(columns.scale);
            let count = columns.count.and_then(value).unwrap_or((weight > 0).into());
            Some(Sample { weight, count, ..key })
        };
        let sums: Option<Vec<Sample>> =
            self.keys.iter().zip(self.values.chunks(self.width)).map(sum).collect();
        let Some(mut sums) = sums else { return Ok(None) };
        if timelines.is_empty() {
            sums.retain(|sum| sum.weight > 0 || sum.count > 0);
            return Ok(Some(sums));
        }
        let is_its = |piece: &&proto::Timeline| piece.measure as usize == columns.number;
        timeline::decode(&timelines.iter().filter(is_its).collect::<Vec<_>>(), sums).map(Some)
    }
}

/// The thread and the estimates of a sample.
fn labels(file: &Pprof, row: &proto::Sample) -> Result<(Thread, Estimated), Error> {
    let (mut thread, mut start, mut end) = (Thread::default(), None, u32::MAX);
    for entry in &row.label {
        let number = u32::try_from(entry.num).ok();
        match file.string(entry.key)?.as_str() {
            label::COMMAND => thread.command = file.string(entry.str)?,
            label::PID => thread.pid = number,
            label::TID => thread.tid = number,
            label::DOMAIN => thread.domain = file.string(entry.str)?.parse().ok(),
            label::HELPER => thread.helper = Helper::named(&file.string(entry.str)?),
            // When pprof rewrites a file, it drops a label whose number is 0.
            label::EVIDENCE => start = start.or(Some(0)),
            label::ESTIMATED_FROM => start = number,
            label::ESTIMATED_TO => end = number.unwrap_or(end),
            _ => {}
        }
    }
    let start = start.filter(|&start| start < end);
    Ok((thread, start.map_or(Estimated::NONE, |start| Estimated { start, end })))
}
