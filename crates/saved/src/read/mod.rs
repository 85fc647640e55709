//! pprof files: our saved profiles, and other tools'.

mod stream;

use std::io::Read;

use crate::proto::{self, Message, comment, label, mapping};
use binary::SymbolName;
use profile::{
    Estimated, Event, Frame, FrameId, Function, Language, NodeId, Profile, Sample, Thread, Tree,
    Unit,
};
use rustc_hash::FxHashMap;

use crate::Error;

/// A larger value is damage, and a few of them would overflow a sum.
const MAX_VALUE: u64 = 1 << 54;
/// More sizes than any function has; sorting more could take long.
const MAX_BLOCKS: usize = 1 << 16;

/// A pprof file.
#[derive(Default)]
struct Pprof {
    tables: proto::Profile,
    /// The samples, still encoded, without their locations.
    samples: Vec<u8>,
    /// For each sample, its path in `locations`.
    stacks: Vec<NodeId>,
    locations: Tree<u64>,
}

/// Whether these first bytes are fields of a pprof profile, which no text is for long.
pub fn recognise(head: &[u8]) -> bool {
    let is_sound = |&(field, contents): &(u32, &[u8])| match field {
        1 | 11 => {
            proto::ValueType::decode(contents).is_ok()
                && (1..24).contains(&contents.len())
                && contents[0] == 8
        }
        2..=6 | 13 => true,
        7..=15 => contents.is_empty(),
        _ => false,
    };
    let fields: Vec<(u32, &[u8])> = proto::fields(head).take(8).collect();
    let is_binary = head.iter().take(64).any(|&byte| byte < 9);
    is_binary && fields.len() > 2 && fields.iter().all(is_sound)
}

/// The profile of a decompressed file. `event` chooses the measure to show. With `raw_names`, OCaml's
/// symbols in other tools' files stay as they are.
pub fn read(source: impl Read, event: Option<&str>, raw_names: bool) -> Result<Profile, Error> {
    let file = Pprof::read(source)?;
    let (events, default) = file.events()?;
    let event = match event {
        None => default,
        Some(wanted) => {
            events.iter().position(|event| event.answers_to(wanted)).ok_or_else(|| {
                let present: Vec<String> =
                    events.iter().map(|event| format!("{:?}", event.name)).collect();
                Error::Unusable(format!(
                    "--event {wanted} is no event with samples; choose from {}",
                    present.join(", ")
                ))
            })?
        }
    };
    let is_ours = file.is_ours();
    let rename = |function: Function| match SymbolName::parse(&function.name).filter(|_| !is_ours) {
        Some(symbol) => {
            let name = if raw_names { function.name } else { symbol.name() };
            Function { name, language: Language::Ocaml, library: String::new(), ..function }
        }
        None => function,
    };
    file.profile(event, rename)
}

fn damaged(what: &str) -> Error {
    Error::Unusable(format!(
        "it is a damaged or cut pprof file: {what}. Copy it again, or export it again"
    ))
}

impl Pprof {
    fn string(&self, index: i64) -> Result<String, Error> {
        let bytes =
            usize::try_from(index).ok().and_then(|index| self.tables.string_table.get(index));
        bytes
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
            .ok_or_else(|| damaged("a string is missing"))
    }

    fn comments(&self, start: &str) -> impl Iterator<Item = String> {
        self.tables.comment.iter().filter_map(move |&index| {
            Some(self.string(index).ok()?.strip_prefix(start)?.to_owned())
        })
    }

    /// Whether we wrote it, so that its names are as they should be.
    fn is_ours(&self) -> bool {
        self.comments(comment::FORMAT).next().is_some()
    }

    /// What each of a sample's values measures, and which of them is shown by default.
    fn events(&self) -> Result<(Vec<Event>, usize), Error> {
        let types = &self.tables.sample_type;
        let default = types
            .iter()
            .position(|kind| kind.kind == self.tables.default_sample_type && kind.kind != 0);
        let default = default
            .or(types.len().checked_sub(1))
            .ok_or_else(|| damaged("it has no sample types"))?;
        let event = |(index, kind): (usize, &proto::ValueType)| {
            let name = self.string(kind.kind)?;
            let unit = match (name.as_str(), self.string(kind.unit)?.as_str()) {
                (_, "nanoseconds") => Unit::Nanoseconds,
                (_, "bytes") => Unit::Bytes,
                ("samples", _) => Unit::Samples,
                _ => Unit::Events,
            };
            let recorded =
                self.comments(comment::EVENT).next().filter(|_| index == default && self.is_ours());
            Ok(Event { name: recorded.unwrap_or(name), unit })
        };
        Ok((types.iter().enumerate().map(event).collect::<Result<_, Error>>()?, default))
    }

    /// The profile of one of the events. `rename` may improve each function.
    fn profile(
        &self,
        event: usize,
        rename: impl Fn(Function) -> Function,
    ) -> Result<Profile, Error> {
        let version = self.comments(comment::FORMAT).next();
        if let Some(version) = version
            .filter(|version| !version.parse().is_ok_and(|v: u32| v <= proto::FORMAT_VERSION))
        {
            return Err(Error::Unusable(format!(
                "it is a saved profile of format {version}; a later ocaml-callgraph reads it"
            )));
        }
        let (events, _) = self.events()?;
        let counts = events.iter().position(|event| event.unit == Unit::Samples);
        let mut profile = Profile::new(events[event].clone());
        profile.directories = self.comments(comment::DIRECTORY).collect();
        let locations = self.locations(&mut profile, rename)?;
        let nowhere =
            profile.add_function(Function { name: "[unknown]".into(), ..Function::default() });
        let nowhere = profile.add_frame(Frame { function: nowhere, ..Frame::default() });
        if self.locations.nodes().any(|node| !locations.contains_key(&self.locations.label(node))) {
            return Err(damaged("a location is missing"));
        }
        let nodes = profile.tree.absorb(&self.locations, |id| locations[&id].iter().copied());
        for (sample, stack) in proto::samples(&self.samples).zip(&self.stacks) {
            let sample = sample.ok_or_else(|| damaged("a sample cannot be read"))?;
            let value = |index: usize| {
                sample
                    .value
                    .get(index)
                    .and_then(|&value| u64::try_from(value).ok())
                    .filter(|&v| v <= MAX_VALUE)
            };
            let weight = value(event).ok_or(Error::Unusable("a sample's value is missing or negative, as in a difference of profiles; give one of them".into()))?;
            let stack = nodes[stack.index()];
            let stack =
                if stack == NodeId::ROOT { profile.tree.child(stack, nowhere) } else { stack };
            let (thread, estimated) = self.labels(&sample)?;
            let (thread, count) = (profile.add_thread(thread), counts.and_then(value).unwrap_or(1));
            profile.samples_mut().extend((weight > 0 || count > 0).then_some(Sample {
                stack,
                estimated,
                thread,
                weight,
                count,
                time: 0,
            }));
        }
        Ok(profile)
    }

    /// The frames of each location, outermost first.
    fn locations(
        &self,
        profile: &mut Profile,
        rename: impl Fn(Function) -> Function,
    ) -> Result<FxHashMap<u64, Vec<FrameId>>, Error> {
        let functions: FxHashMap<u64, &proto::Function> =
            self.tables.function.iter().map(|f| (f.id, f)).collect();
        let mappings: FxHashMap<u64, i64> =
            self.tables.mapping.iter().map(|m| (m.id, m.filename)).collect();
        let mut known = FxHashMap::default();
        let mut locations = FxHashMap::default();
        for location in &self.tables.location {
            let path = mappings
                .get(&location.mapping_id)
                .map_or(Ok(String::new()), |&name| self.string(name))?;
            let (language, library) = match path.as_str() {
                mapping::OCAML => (Language::Ocaml, ""),
                mapping::NATIVE => (Language::Native, ""),
                mapping::MARKER => (Language::Marker, ""),
                kernel if kernel.starts_with("[kernel") => (Language::Kernel, ""),
                path => (Language::Native, path.rsplit('/').next().unwrap_or(path)),
            };
            let mut frames = Vec::new();
            for (depth, line) in location.line.iter().rev().enumerate() {
                let function = match known.get(&line.function_id) {
                    Some(&function) => function,
                    None => {
                        let listed = functions
                            .get(&line.function_id)
                            .ok_or_else(|| damaged("a function is missing"))?;
                        let name = self.string(if self.is_ours() || listed.name == 0 {
                            listed.system_name
                        } else {
                            listed.name
                        })?;
                        let (file, line) =
                            (self.string(listed.filename)?, listed.start_line as u32);
                        let function = profile.add_function(rename(Function {
                            name,
                            language,
                            file,
                            line,
                            library: library.into(),
                            rank: listed.rank.first_chunk::<2>().map(|&rank| rank.into()),
                        }));
                        for &[line, bytes] in listed.blocks.as_chunks().0.iter().take(MAX_BLOCKS) {
                            profile.add_block(function, line, bytes);
                        }
                        function
                    }
                };
                known.insert(line.function_id, function);
                frames.push(profile.add_frame(Frame {
                    function,
                    line: line.line as u32,
                    inlined: depth > 0,
                    address: location.address,
                }));
            }
            if frames.is_empty() {
                let name = format!("[{}]", if library.is_empty() { "unknown" } else { library });
                let function =
                    profile.add_function(Function { name, language, ..Function::default() });
                frames.push(profile.add_frame(Frame {
                    function,
                    address: location.address,
                    ..Frame::default()
                }));
            }
            locations.insert(location.id, frames);
        }
        Ok(locations)
    }

    fn labels(&self, sample: &proto::Sample) -> Result<(Thread, Estimated), Error> {
        let (mut thread, mut from, mut to) = (Thread::default(), None, u32::MAX);
        for entry in &sample.label {
            let number = u32::try_from(entry.num).ok();
            match self.string(entry.key)?.as_str() {
                label::COMMAND => thread.command = self.string(entry.str)?,
                label::PID => thread.pid = number,
                label::TID => thread.tid = number,
                label::ESTIMATED_FROM => from = number,
                label::ESTIMATED_TO => to = number.unwrap_or(to),
                _ => {}
            }
        }
        Ok((
            thread,
            from.filter(|&start| start < to)
                .map_or(Estimated::NONE, |start| Estimated { start, end: to }),
        ))
    }
}
