//! The saved profile: gzipped pprof, with our conventions.

use std::io::{self, Write};

use crate::proto::{self, Label, Message, ValueType, comment, label, mapping};
use indexmap::{IndexMap, IndexSet};
use profile::{Estimated, FrameId, Language, NodeId, Profile, ThreadId, Unit};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

/// The most samples, and the most frames, that are encoded as one piece of parallel work.
const CHUNK: usize = 2048;
const CHUNK_FRAMES: usize = 1 << 20;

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
                frames.extend_from_slice(&locations.all[location as usize - 1]);
                caller = outer;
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

/// Writes the profile as gzipped pprof.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut strings = Strings::default();
    strings.index("");
    let locations = Locations::new(profile);
    let mut tables = tables(profile, &locations, &mut strings);
    let has_weights = tables.sample_type.len() > 1;
    let labelled = distinct(profile, profile.samples().iter().map(|sample| sample.stack))
        .into_iter()
        .map(|((stack, estimated, thread), (weight, count))| {
            let thread = profile.thread(thread);
            let is_estimated = !estimated.is_empty();
            let numbers = [
                (label::PID, thread.pid),
                (label::TID, thread.tid),
                (label::ESTIMATED_FROM, is_estimated.then_some(estimated.start)),
                (
                    label::ESTIMATED_TO,
                    (is_estimated && estimated.end < u32::MAX).then_some(estimated.end),
                ),
            ];
            let mut label = vec![Label {
                key: strings.index(label::COMMAND),
                str: strings.index(&thread.command),
                num: 0,
            }];
            label.extend(numbers.into_iter().filter_map(|(key, number)| {
                Some(Label { num: number?.into(), key: strings.index(key), str: 0 })
            }));
            let value =
                if has_weights { vec![count as i64, weight as i64] } else { vec![weight as i64] };
            (stack, proto::Sample { location_id: Vec::new(), value, label })
        });
    let samples: Vec<(NodeId, proto::Sample)> = labelled.collect();
    tables.string_table = strings.0.into_iter().map(String::into_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(out, flate2::Compression::new(2));
    gzip.write_all(&tables.encode_to_vec())?;
    let encode = |chunk: &[(NodeId, proto::Sample)]| {
        let mut bytes = Vec::new();
        chunk.iter().for_each(|(stack, sample)| {
            proto::Sample { location_id: locations.ids(*stack), ..sample.clone() }
                .append_to(&mut bytes)
        });
        bytes
    };
    let deepest = profile.tree.depths().into_iter().max().unwrap_or(0) as usize;
    let chunk = (CHUNK_FRAMES / deepest.max(1)).clamp(1, CHUNK);
    for batch in samples.chunks(8 * chunk) {
        batch
            .par_chunks(chunk)
            .map(encode)
            .collect::<Vec<Vec<u8>>>()
            .iter()
            .try_for_each(|bytes| gzip.write_all(bytes))?;
    }
    gzip.finish().map(drop)
}

/// The weight and count of each distinct stack, in the order of their first samples.
fn distinct(
    profile: &Profile,
    stacks: impl Iterator<Item = NodeId>,
) -> IndexMap<(NodeId, Estimated, ThreadId), (u64, u64), FxBuildHasher> {
    let mut sums: IndexMap<_, (u64, u64), FxBuildHasher> = IndexMap::default();
    for (sample, stack) in profile.samples().iter().zip(stacks) {
        let (weight, count) = sums.entry((stack, sample.estimated, sample.thread)).or_default();
        (*weight, *count) = (*weight + sample.weight, *count + sample.count);
    }
    sums
}

/// All but the samples and the strings.
fn tables(profile: &Profile, locations: &Locations, strings: &mut Strings) -> proto::Profile {
    let mut kind =
        |kind: &str, unit: &str| ValueType { kind: strings.index(kind), unit: strings.index(unit) };
    let counts = kind("samples", "count");
    let weights = match profile.event().unit {
        Unit::Nanoseconds => Some(kind("cpu", "nanoseconds")),
        Unit::Bytes => Some(kind(&profile.event().name, "bytes")),
        Unit::Events => Some(kind(
            Some(profile.event().plain_name()).filter(|name| !name.is_empty()).unwrap_or("events"),
            "count",
        )),
        Unit::Samples => None,
    };
    let comments = [
        format!("{}{}", comment::FORMAT, proto::FORMAT_VERSION),
        format!("{}{}", comment::EVENT, profile.event().name),
    ];
    let directories =
        profile.directories.iter().map(|directory| format!("{}{directory}", comment::DIRECTORY));
    let comment =
        comments.into_iter().chain(directories).map(|text| strings.index(&text)).collect();
    let function = profile.function_ids().map(|id| proto::Function {
        id: id.index() as u64 + 1,
        name: strings.index(&profile.label(id)),
        system_name: strings.index(&profile.function(id).name),
        filename: strings.index(&profile.function(id).file),
        start_line: profile.function(id).line.into(),
        rank: profile.function(id).rank.into_iter().flat_map(<[u32; 2]>::from).collect(),
        blocks: profile.blocks_of(id).flat_map(<[u32; 2]>::from).collect(),
    });
    let function = function.collect();
    let mut mappings: IndexSet<&str> = [mapping::OCAML].into_iter().collect();
    let location = locations.all.iter().zip(1..).map(|(frames, id)| {
        let outermost = profile.frame(frames[0]);
        let function = profile.function(outermost.function);
        let file = match function.language {
            Language::Ocaml => mapping::OCAML,
            Language::Kernel => mapping::KERNEL,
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
        }
    });
    let location = location.collect();
    let mapping = mappings.into_iter().zip(1..).map(|(file, id)| proto::Mapping {
        id,
        filename: strings.index(file),
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
    });
    let times = profile.samples().iter().map(|sample| sample.time);
    proto::Profile {
        sample_type: [counts].into_iter().chain(weights).collect(),
        mapping: mapping.collect(),
        location,
        function,
        string_table: Vec::new(),
        duration_nanos: (times.clone().max().unwrap_or(0) - times.min().unwrap_or(0)) as i64,
        period_type: Some(weights.unwrap_or(counts)),
        period: (profile.total_weight() / profile.sample_count().max(1)) as i64,
        comment,
        default_sample_type: weights.unwrap_or(counts).kind,
    }
}
