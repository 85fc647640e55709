//! Which of a pprof sample's values, here called columns, hold each measure.

use indexmap::IndexMap;
use profile::{Event, Measure, Unit};
use rustc_hash::FxHashSet;

use crate::error::{Error, damaged, past_limits};
use crate::file::Pprof;
use crate::proto::comment;

const MAX_MEASURES: usize = 4096;
/// pprof's usual name for the column that counts samples.
pub(crate) const SAMPLES: &str = "samples";
/// What tools call that column.
const COUNTS: [&str; 3] = [SAMPLES, "sample", "sample_count"];

/// Where a file has one measure.
pub(crate) struct Columns {
    pub(crate) event: Event,
    pub(crate) weight: usize,
    /// A value of that column is so many of the event's unit.
    pub(crate) scale: u64,
    /// Other tools' files may not say how many samples were taken.
    pub(crate) count: Option<usize>,
    /// The number that the measure's timeline has.
    pub(crate) number: usize,
}

/// The columns of a file that is being written.
#[derive(Default)]
pub(crate) struct Layout {
    /// The unit of each column, by the name of its sample type.
    pub(crate) types: IndexMap<String, &'static str>,
    /// The comment that describes each measure.
    pub(crate) comments: Vec<String>,
    /// The columns of each measure's counts and weights. They are one column if the weights count
    /// samples.
    pub(crate) places: Vec<(usize, usize)>,
}

impl Layout {
    pub(crate) fn new(measures: &[Measure]) -> Layout {
        let mut layout = Layout::default();
        for (index, Measure { event, samples }) in measures.iter().enumerate() {
            let name = match (event.unit, event.plain_name()) {
                (Unit::Nanoseconds, "cpu-clock" | "task-clock") => "cpu",
                (_, "") => "events",
                (_, name) => name,
            };
            let counts = if index == 0 { SAMPLES.into() } else { format!("{name}_{SAMPLES}") };
            let count = layout.add_type(&counts, "count");
            let weight = match event.unit {
                Unit::Samples if samples.iter().all(|s| s.weight == s.count) => count,
                Unit::Nanoseconds | Unit::Bytes => layout.add_type(name, event.unit.name()),
                _ => layout.add_type(name, "count"),
            };
            let names = layout.types.keys();
            let (weights, counts) = (&names[weight], &names[count]);
            let (start, unit) = (comment::MEASURE, event.unit.name());
            layout.comments.push(format!("{start}{weights} {counts} {unit} {}", event.name));
            layout.places.push((count, weight));
        }
        layout
    }

    /// Adds a column under a name that is unique, and that Pyroscope accepts.
    fn add_type(&mut self, name: &str, unit: &'static str) -> usize {
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let (mut name, mut number) = (plain.clone(), 1);
        while self.types.contains_key(&name) {
            number += 1;
            name = format!("{plain}_{number}");
        }
        self.types.insert_full(name, unit).0
    }
}

/// The file's measures, of which the first is shown by default.
pub(crate) fn read(file: &Pprof, version: Option<u32>) -> Result<Vec<Columns>, Error> {
    let types = &file.tables.sample_type;
    if types.len() > 2 * MAX_MEASURES {
        return Err(past_limits());
    }
    let names = types.iter().map(|kind| file.string(kind.kind)).collect::<Result<Vec<_>, _>>()?;
    let is_default = |kind: i64| kind != 0 && kind == file.tables.default_sample_type;
    let default = types.iter().position(|kind| is_default(kind.kind));
    let default = default.or(types.len().checked_sub(1));
    let default = default.ok_or_else(|| damaged("it has no sample types"))?;
    let mut measures = match version {
        Some(2..) => described(file, &names)?,
        _ => inferred(file, &names, default, version.is_some())?,
    };
    if measures.is_empty() {
        return Err(damaged("it describes no measure"));
    }
    let shown = measures.iter().position(|measure| measure.weight == default);
    measures[..=shown.unwrap_or(0)].rotate_right(1);
    Ok(measures)
}

/// From format 2 on, a comment describes each measure.
fn described(file: &Pprof, names: &[String]) -> Result<Vec<Columns>, Error> {
    let (mut measures, mut seen) = (Vec::new(), FxHashSet::default());
    for (number, text) in file.comments(comment::MEASURE).enumerate() {
        if number == MAX_MEASURES {
            return Err(past_limits());
        }
        let [weights, counts, unit, name] = text.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return Err(damaged("a measure's description is cut short"));
        };
        let unit = Unit::named(unit).ok_or_else(|| damaged("a measure's unit is unknown"))?;
        let column = |wanted: &str| names.iter().position(|name| name == wanted);
        // When pprof itself merges files, it keeps all their comments but only the shared columns.
        if let (Some(weight), count @ Some(_)) = (column(weights), column(counts))
            && seen.insert(weight)
        {
            let event = Event { name: name.into(), unit };
            measures.push(Columns { event, weight, count, number, scale: 1 });
        }
    }
    Ok(measures)
}

/// In format 1 and in other tools' files, each column is a measure, except one that counts the
/// samples of the others.
fn inferred(
    file: &Pprof,
    names: &[String],
    default: usize,
    is_ours: bool,
) -> Result<Vec<Columns>, Error> {
    let count = names.iter().position(|name| COUNTS.contains(&name.as_str()));
    let mut measures = Vec::new();
    for (weight, (name, kind)) in names.iter().zip(&file.tables.sample_type).enumerate() {
        let counted = if Some(weight) == count { Unit::Samples } else { Unit::Events };
        let (unit, scale) = unit_named(&file.string(kind.unit)?).unwrap_or((counted, 1));
        let mut event = Event { name: name.clone(), unit };
        if is_ours && weight == default {
            event.name = file.comments(comment::EVENT).next().unwrap_or(event.name);
        }
        if weight == default || Some(weight) != count {
            measures.push(Columns { event, weight, count, number: weight, scale });
        }
    }
    Ok(measures)
}

/// Our unit for one of pprof's, and how many of ours that is.
fn unit_named(name: &str) -> Option<(Unit, u64)> {
    const SECOND: u64 = 1_000_000_000;
    let name = name.to_lowercase();
    let singular = name.strip_suffix('s').filter(|rest| rest.chars().count() > 1).unwrap_or(&name);
    Some(match singular {
        "nanosecond" | "ns" => (Unit::Nanoseconds, 1),
        "microsecond" | "us" | "µs" | "μs" => (Unit::Nanoseconds, 1000),
        "millisecond" | "ms" => (Unit::Nanoseconds, 1_000_000),
        "second" | "sec" | "s" => (Unit::Nanoseconds, SECOND),
        "minute" | "min" => (Unit::Nanoseconds, 60 * SECOND),
        "hour" | "hr" => (Unit::Nanoseconds, 3600 * SECOND),
        "byte" | "b" => (Unit::Bytes, 1),
        "kilobyte" | "kbyte" | "kb" => (Unit::Bytes, 1 << 10),
        "megabyte" | "mbyte" | "mb" => (Unit::Bytes, 1 << 20),
        "gigabyte" | "gbyte" | "gb" => (Unit::Bytes, 1 << 30),
        _ => return None,
    })
}
