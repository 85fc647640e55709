//! The saved profile: gzipped pprof, with our conventions.

use std::borrow::Cow;
use std::io::{self, Write};

use indexmap::IndexSet;
use profile::{Estimated, FrameId, Language, NodeId, Profile, Run, SourceCheck, Thread, ThreadId};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use crate::columns::Layout;
use crate::proto::{self, LANGUAGES, Label, Message, OWNERS, ValueType, comment, label, mapping};
use crate::{run, timeline};

/// Above this many samples their times are bounded, which keeps the file within the reader's limits.
const MAX_EXACT_SAMPLES: usize = 4 << 20;
/// The most samples, and the most frames, that are encoded as one piece of parallel work.
const CHUNK: usize = 2048;
const CHUNK_FRAMES: usize = 1 << 20;

/// Each prefix of a chain of inlined frames is a location, so a long chain is cut into several.
const MAX_LOCATION_FRAMES: usize = 64;

#[derive(Default)]
struct Strings(IndexSet<String, FxBuildHasher>);

impl Strings {
    fn index(&mut self, text: &str) -> i64 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0) as i64
    }
}

/// A location is a frame and those inlined into it, outermost first.
struct Locations {
    all: IndexSet<Vec<FrameId>, FxBuildHasher>,
    /// For each node: its location's id, and the node of the caller of that location.
    of_node: Vec<(u32, NodeId)>,
}

impl Locations {
    fn new(profile: &Profile) -> Locations {
        let mut locations = Locations {
            all: IndexSet::default(),
            of_node: vec![(0, NodeId::ROOT); profile.tree.node_count()],
        };
        let mut frames = Vec::new();
        for node in profile.tree.nodes() {
            let mut caller = profile.tree.parent(node);
            frames.clear();
            if profile.frame_at(node).inlined && caller != NodeId::ROOT {
                let (location, outer) = locations.of_node[caller.index()];
                let chain = &locations.all[location as usize - 1];
                if chain.len() < MAX_LOCATION_FRAMES {
                    frames.extend_from_slice(chain);
                    caller = outer;
                }
            }
            frames.push(profile.tree.label(node));
            let index = locations
                .all
                .get_index_of(&frames)
                .unwrap_or_else(|| locations.all.insert_full(frames.clone()).0);
            locations.of_node[node.index()] = (index as u32 + 1, caller);
        }
        locations
    }

    fn ids(&self, stack: NodeId) -> Vec<u64> {
        let nodes = std::iter::successors(Some(stack), |node| Some(self.of_node[node.index()].1));
        nodes
            .take_while(|&node| node != NodeId::ROOT)
            .map(|node| self.of_node[node.index()].0.into())
            .collect()
    }
}

/// The file's pprof samples: one for each distinct stack, range of estimates and thread.
struct Rows {
    /// The rows are in the order in which each first occurs.
    keys: IndexSet<(NodeId, Estimated, ThreadId), FxBuildHasher>,
    /// All values, row by row.
    values: Vec<i64>,
    timelines: Vec<proto::Timeline>,
}

impl Rows {
    fn new(profile: &Profile, layout: &Layout) -> Rows {
        let (mut keys, mut values, mut timelines) = (IndexSet::default(), Vec::new(), Vec::new());
        let width = layout.types.len();
        for ((measure, &(count, weight)), number) in
            profile.measures().iter().zip(&layout.places).zip(0..)
        {
            let mut rows = Vec::with_capacity(measure.samples.len());
            for sample in &measure.samples {
                let (row, _) = keys.insert_full((sample.stack, sample.estimated, sample.thread));
                values.resize(keys.len() * width, 0);
                values[row * width + count] += sample.count as i64;
                if weight != count {
                    values[row * width + weight] += sample.weight as i64;
                }
                rows.push(row as u32);
            }
            timelines.extend(timeline::encode(number, &measure.samples, &rows));
        }
        Rows { keys, values, timelines }
    }
}

/// Writes the profile as gzipped pprof.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    gzip(out, |out| encode(profile, out))
}

pub(crate) fn gzip(
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut gzip = flate2::write::GzEncoder::new(out, flate2::Compression::new(2));
    write(&mut gzip)?;
    gzip.finish().map(drop)
}

pub(crate) fn encode(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut profile = Cow::Borrowed(profile);
    if profile.stored_samples() > MAX_EXACT_SAMPLES {
        profile.to_mut().bound_times();
    }
    let profile = &*profile;
    let mut strings = Strings::default();
    strings.index("");
    let (layout, locations) = (Layout::new(profile.measures()), Locations::new(profile));
    let Rows { keys, values, timelines } = Rows::new(profile, &layout);
    let mut tables = header(profile, &layout, &mut strings);
    add_code(&mut tables, profile, &locations, &mut strings);
    let row = |(&(stack, estimated, thread), values): (&(NodeId, Estimated, ThreadId), &[i64])| {
        let label = labels(profile.thread(thread), estimated, &mut strings);
        (stack, proto::Sample { location_id: Vec::new(), value: values.to_vec(), label })
    };
    let rows: Vec<_> = keys.iter().zip(values.chunks(layout.types.len())).map(row).collect();
    tables.timeline = timelines;
    tables.string_table = strings.0.into_iter().map(String::into_bytes).collect();
    out.write_all(&tables.encode_to_vec())?;
    let encode = |chunk: &[(NodeId, proto::Sample)]| {
        let mut bytes = Vec::new();
        for (stack, row) in chunk {
            proto::Sample { location_id: locations.ids(*stack), ..row.clone() }
                .append_to(&mut bytes);
        }
        bytes
    };
    let deepest = profile.tree.depths().into_iter().max().unwrap_or(0) as usize;
    let chunk = (CHUNK_FRAMES / deepest.max(1)).clamp(1, CHUNK);
    for batch in rows.chunks(8 * chunk) {
        for bytes in batch.par_chunks(chunk).map(encode).collect::<Vec<Vec<u8>>>() {
            out.write_all(&bytes)?;
        }
    }
    Ok(())
}

fn labels(thread: &Thread, estimated: Estimated, strings: &mut Strings) -> Vec<Label> {
    let is_estimated = !estimated.is_empty();
    let numbers = [
        (label::PID, thread.pid),
        (label::TID, thread.tid),
        (label::ESTIMATED_FROM, is_estimated.then_some(estimated.start)),
        (label::ESTIMATED_TO, (is_estimated && estimated.end < u32::MAX).then_some(estimated.end)),
    ];
    // The domain is a text because pprof takes the number 0 for no label.
    let texts = [
        (label::COMMAND, Some(thread.command.clone())),
        (label::DOMAIN, thread.domain.map(|domain| domain.to_string())),
        (label::EVIDENCE, is_estimated.then(|| "estimated".into())),
        (label::HELPER, thread.helper.map(|helper| helper.name().into())),
    ];
    let mut labels = Vec::new();
    for (key, text) in texts {
        labels.extend(text.map(|it| Label {
            key: strings.index(key),
            str: strings.index(&it),
            num: 0,
        }));
    }
    for (key, number) in numbers {
        labels.extend(number.map(|it| Label { key: strings.index(key), str: 0, num: it.into() }));
    }
    labels
}

/// The fields that describe the measures and the runs.
fn header(profile: &Profile, layout: &Layout, strings: &mut Strings) -> proto::Profile {
    let sample_type: Vec<ValueType> = (layout.types.iter())
        .map(|(name, unit)| ValueType { kind: strings.index(name), unit: strings.index(unit) })
        .collect();
    let shown = sample_type[layout.places[0].1];
    let whole = Run::summary(&profile.runs_with_elapsed());
    let start = whole.start_nanoseconds();
    let mut comments = vec![format!("{}{}", comment::FORMAT, proto::FORMAT_VERSION)];
    comments.extend_from_slice(&layout.comments);
    if start.is_some() && whole.is_start_estimated {
        comments.push(comment::ESTIMATED_START.into());
    }
    comments.extend(profile.directories.iter().map(|path| format!("{}{path}", comment::DIRECTORY)));
    proto::Profile {
        sample_type,
        time_nanos: start.unwrap_or(0).cast_signed(),
        duration_nanos: whole.elapsed.and_then(|time| time.as_nanos().try_into().ok()).unwrap_or(0),
        period_type: Some(shown),
        period: (profile.total_weight() / profile.sample_count().max(1)) as i64,
        comment: comments.iter().map(|text| strings.index(text)).collect(),
        default_sample_type: shown.kind,
        run: profile.runs.iter().map(run::encode).collect(),
        time_resolution: profile.time_resolution,
        ..proto::Profile::default()
    }
}

/// Adds the functions, the locations and their mappings.
fn add_code(
    tables: &mut proto::Profile,
    profile: &Profile,
    locations: &Locations,
    strings: &mut Strings,
) {
    let number = |language| LANGUAGES.iter().take_while(|&&known| known != language).count() + 1;
    let function = profile.function_ids().map(|id| proto::Function {
        id: id.index() as u64 + 1,
        name: strings.index(&profile.label(id)),
        system_name: strings.index(&profile.function(id).name),
        filename: strings.index(&profile.function(id).file),
        start_line: profile.function(id).line.into(),
        rank: profile.function(id).rank.into_iter().flat_map(<[u32; 2]>::from).collect(),
        blocks: profile.blocks_of(id).flat_map(<[u32; 2]>::from).collect(),
        language: number(profile.function(id).language) as u32,
        library: strings.index(&profile.function(id).library),
        program: strings.index(&profile.function(id).program),
        owner: OWNERS.iter().take_while(|&&it| it != profile.function(id).owner).count() as u32,
        source_checksum: match profile.function(id).source {
            SourceCheck::Checksum(checksum) => Some(checksum),
            _ => None,
        },
        is_source_newer: profile.function(id).source == SourceCheck::Newer,
    });
    tables.function = function.collect();
    let mut mappings: IndexSet<&str> = [mapping::OCAML].into_iter().collect();
    let location = locations.all.iter().zip(1..).map(|(frames, id)| {
        let outermost = profile.frame(frames[0]);
        let function = profile.function(outermost.function);
        let file = match function.language {
            Language::Ocaml => mapping::OCAML,
            Language::Kernel => mapping::KERNEL,
            Language::Data => mapping::DATA,
            Language::Marker => mapping::MARKER,
            Language::Native if function.library.is_empty() => mapping::NATIVE,
            Language::Native => &function.library,
        };
        let line = frames.iter().rev().map(|&frame| profile.frame(frame));
        let line = line
            .map(|frame| proto::Line {
                function_id: frame.function.index() as u64 + 1,
                line: frame.line.into(),
            })
            .collect();
        proto::Location {
            id,
            mapping_id: mappings.insert_full(file).0 as u64 + 1,
            address: outermost.address,
            line,
            is_inlined: outermost.inlined,
        }
    });
    tables.location = location.collect();
    let mapping = mappings.into_iter().zip(1..).map(|(file, id)| proto::Mapping {
        id,
        filename: strings.index(file),
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
    });
    tables.mapping = mapping.collect();
}
