//! One profile as the page reads it. `page/data.js` describes each field.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use indexmap::{IndexMap, IndexSet};
use profile::{Category, Marker, Measure, Outcome, Profile, Sample, Unit};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::shape::{SETTINGS, Shape};
use super::tables::{self, Table};
use super::{ReadSource, SourceText, block};
use crate::flamegraph::{category_colour, paints};
use crate::report::{facts, fates, is_stub, whose};
use crate::text::{amount, blocks, count, origin, printable, thread_name};

/// A browser answers a click in about a tenth of a second with so many nodes and samples.
const MAX_NODES: usize = 3_000_000;
const MAX_SAMPLES: usize = 500_000;
/// A file matters if one of its functions has this part of a measure, or less for the user's own.
const NOTABLE: u64 = 100;
const NOTABLE_OWN: u64 = 1000;
const MAX_SOURCE_BYTES: usize = 4 << 20;

#[derive(Serialize)]
pub(super) struct Side {
    name: String,
    facts: Vec<(&'static str, String)>,
    notes: Vec<String>,
    pub(super) thinned: Vec<String>,
    tables: Vec<Table>,
    functions: Vec<Function>,
    libraries: Vec<(String, &'static str)>,
    categories: Vec<(&'static str, String)>,
    tracks: Vec<(String, Option<u32>)>,
    measures: Vec<Samples>,
    live_bytes: Vec<(u64, u64)>,
    pub(super) sources: Vec<(String, bool)>,
    /// The block of each setting of the switches.
    shapes: Vec<Option<usize>>,
    has_estimates: bool,
}

#[derive(Serialize)]
struct Function {
    name: String,
    place: String,
    file: String,
    line: u32,
    library: usize,
    colour: String,
    legend: String,
    is_own: bool,
    is_stub: bool,
    blocks: BTreeMap<u32, String>,
    source: Option<usize>,
    why_no_source: &'static str,
}

#[derive(Default, Serialize)]
struct Samples {
    name: String,
    unit: &'static str,
    is_snapshot: bool,
    lifetime: Option<String>,
    with_estimates: Vec<usize>,
    stack: Vec<usize>,
    /// Each time less the one before. Times count from the first sample, and -1 is unknown.
    steps: Vec<i64>,
    weight: Vec<u64>,
    count: Vec<u64>,
    track: Vec<usize>,
}

impl Side {
    pub(super) fn new(
        name: &str,
        profile: &Profile,
        source: ReadSource<'_>,
        blocks: &mut Vec<String>,
    ) -> io::Result<Side> {
        let mut profile = profile.clone();
        // The switches add these, and every shape must have the same functions.
        for marker in [Marker::UnknownCaller, Marker::Gap, Marker::NotOwn] {
            profile.add_marker(marker);
        }
        let thinned = thin(&mut profile);
        let (mut functions, libraries) = describe_functions(&profile);
        let sources = embed_sources(&profile, &mut functions, source);
        let mut stacks = profile.clone();
        let (tracks, measures) = list_samples(&mut stacks);

        let has_estimates = measures.iter().any(|measure| !measure.with_estimates.is_empty());
        add_observed(&mut stacks);
        let encode = |switches| Shape::new(&stacks, switches).as_ref().map(block).transpose();
        let encoded: Vec<_> =
            (0..SETTINGS).into_par_iter().map(encode).collect::<io::Result<_>>()?;
        let mut add = |block: String| {
            blocks.iter().position(|it| *it == block).unwrap_or_else(|| {
                blocks.push(block);
                blocks.len() - 1
            })
        };
        Ok(Side {
            name: name.into(),
            facts: facts(&profile),
            notes: fates::caveats(&profile),
            thinned,
            tables: tables::of_snapshot(&profile),
            functions,
            libraries,
            categories: Category::ALL.map(|it| (it.name(), category_colour(it))).into(),
            tracks,
            measures,
            live_bytes: live_bytes(&profile).unwrap_or_default(),
            sources,
            shapes: encoded.into_iter().map(|block| block.map(&mut add)).collect(),
            has_estimates,
        })
    }
}

/// Makes a profile small enough for a browser, and says how.
fn thin(profile: &mut Profile) -> Vec<String> {
    let shortened = profile.keep_commonest_calls(MAX_NODES);
    if profile.stored_samples() > MAX_SAMPLES {
        profile.coarsen_times(MAX_SAMPLES / 2);
    }
    let stacks = (shortened > 0).then(|| {
        format!(
            "The call tree was too large, so {} samples with rare stacks have [missing frames] in place of their inner callers.",
            count(shortened)
        )
    });
    let times = (profile.time_resolution > 0).then(|| {
        let resolution = amount(profile.time_resolution, Unit::Nanoseconds);
        format!("Times are only kept to within {resolution}, so the ends of a span may be off by that much.")
    });
    stacks.into_iter().chain(times).collect()
}

fn describe_functions(profile: &Profile) -> (Vec<Function>, Vec<(String, &'static str)>) {
    let (mut libraries, work) = (IndexSet::new(), profile.work_of_functions());
    let named = profile.function_ids().zip(profile.shown_names()).zip(paints(profile));
    let functions = named.map(|((id, name), (colour, legend))| {
        let function = profile.function(id);
        let library = (function.library_name().to_owned(), whose(function).unwrap_or_default());
        let sizes = profile.blocks_of(id).map(|(line, _)| (line, blocks(profile.blocks(id, line))));
        Function {
            name: printable(&name).into(),
            place: printable(&origin(function)).into(),
            file: printable(&function.file).into(),
            line: function.line,
            library: libraries.insert_full(library).0,
            colour,
            legend,
            is_own: function.is_own(),
            is_stub: is_stub(function, work[id.index()]),
            blocks: sizes.collect(),
            source: None,
            why_no_source: match function.file.is_empty() {
                true => "the binary names no file for it",
                false => "its file costs too little, or the page had no room for it",
            },
        }
    });
    (functions.collect(), libraries.into_iter().collect())
}

/// Reads the files that matter, the user's first and the costliest first, for as long as there is room.
fn embed_sources(
    profile: &Profile,
    functions: &mut [Function],
    read: ReadSource<'_>,
) -> Vec<(String, bool)> {
    let mut millionths = vec![0; functions.len()];
    for measure in profile.measures() {
        let total = measure.total_weight().max(1) as f64;
        for (most, cost) in millionths.iter_mut().zip(profile.function_costs_in(&measure.samples)) {
            *most = (1e6 * cost.inclusive as f64 / total).ceil().max(*most as f64) as u64;
        }
    }
    let mut files = IndexMap::<_, Vec<_>>::new();
    let mut ids =
        Vec::from_iter(profile.function_ids().filter(|&id| !profile.function(id).file.is_empty()));
    ids.sort_by_key(|&id| Reverse((profile.function(id).is_own(), millionths[id.index()])));
    for id in ids {
        let it = profile.function(id);
        files.entry((it.library_name(), &it.file, &it.program)).or_default().push(id);
    }
    let (mut sources, mut room) = (Vec::new(), MAX_SOURCE_BYTES);
    for ids in files.into_values() {
        let costliest = profile.function(ids[0]);
        let least = 1_000_000 / if costliest.is_own() { NOTABLE_OWN } else { NOTABLE };
        if millionths[ids[0].index()] < least {
            continue;
        }
        match read(costliest) {
            Ok(SourceText { text, is_checked }) if text.len() <= room => {
                room -= text.len();
                ids.iter().for_each(|id| functions[id.index()].source = Some(sources.len()));
                sources.push((text, is_checked));
            }
            Ok(_) => {}
            Err(why) => ids.iter().for_each(|id| functions[id.index()].why_no_source = why),
        }
    }
    sources
}

/// Gives the threads and each measure's samples, and leaves one sample for each distinct stack.
fn list_samples(profile: &mut Profile) -> (Vec<(String, Option<u32>)>, Vec<Samples>) {
    let (mut tracks, mut measures) = (IndexMap::<_, _, FxBuildHasher>::default(), Vec::new());
    for index in 0..profile.measures().len() {
        profile.show(index);
        let (first, _) = profile.time_span().unwrap_or_default();
        let Measure { event, samples } = &profile.measures()[0];
        let mut listed = Samples {
            name: printable(&event.name).into(),
            unit: event.unit.name(),
            is_snapshot: event.is_snapshot(),
            lifetime: Outcome::of(event).and_then(Outcome::lifetime).map(fates::describe),
            ..Samples::default()
        };
        let (mut stacks, mut before) = (IndexMap::<_, _, FxBuildHasher>::default(), 0);
        for sample in samples {
            let stack = stacks.entry((sample.stack, sample.estimated));
            listed.stack.push(stack.index());
            stack.or_insert(Sample { weight: 1, count: 1, ..*sample });
            let time = if sample.time == 0 { -1 } else { sample.time.saturating_sub(first) as i64 };
            listed.steps.push(time.wrapping_sub(std::mem::replace(&mut before, time)));
            listed.weight.push(sample.weight);
            listed.count.push(sample.count);
            // A thread takes a new name when it runs another program, and keeps its last.
            let thread = profile.thread(sample.thread);
            let key = thread.tid.ok_or(sample.thread);
            listed.track.push(tracks.insert_full(key, sample.thread).0);
        }
        let estimated = stacks.keys().enumerate().filter(|(_, (_, range))| !range.is_empty());
        listed.with_estimates = estimated.map(|(stack, _)| stack).collect();
        measures.push((listed, Vec::from_iter(stacks.into_values())));
    }
    // The measures are in reverse by now, and a second round of showing them restores their order.
    let (measures, stacks): (Vec<_>, Vec<_>) = measures.into_iter().unzip();
    for (index, stacks) in stacks.into_iter().rev().enumerate() {
        profile.show(index);
        *profile.samples_mut() = stacks;
    }
    let track = |id| (printable(&thread_name(profile.thread(id))).into(), profile.thread(id).tid);
    (tracks.into_values().map(track).collect(), measures)
}

/// Adds a measure for each, with its stacks that have estimates as they are without them.
fn add_observed(stacks: &mut Profile) {
    let mut observed = stacks.clone();
    observed.remove_estimates();
    for (whole, mut cut) in stacks.measures().to_vec().into_iter().zip(observed.measures().to_vec())
    {
        let mut before = whole.samples.iter();
        cut.samples.retain(|_| before.next().is_some_and(|it| !it.estimated.is_empty()));
        stacks.add_measure(cut);
    }
    stacks.tree = observed.tree;
}

fn live_bytes(profile: &Profile) -> Option<Vec<(u64, u64)>> {
    let ([run], (first, _)) = (&profile.runs[..], profile.time_span()?) else { return None };
    let points = run.following.as_ref()?.live_bytes.iter();
    Some(points.map(|&(time, bytes)| (time.saturating_sub(first), bytes)).collect())
}
