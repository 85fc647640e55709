//! Samples with their physical user-space frames, by perf's account and by ours.

use std::path::Path;
use std::rc::Rc;

use binary::Image;
use input::{Input, Unread};
use profile::{Language, Profile};
use rustc_hash::FxHashMap;
use stacks::{Loaded, Options};

use crate::Withheld;

/// A frame that is not inlined.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The function's symbol.
    pub name: Rc<str>,
    /// Only its place within a page is comparable between perf and us.
    pub address: u64,
    /// Whether it is OCaml code.
    pub is_ocaml: bool,
    /// Whether it is in a binary without OCaml code.
    pub is_library: bool,
    /// Whether it is an estimate of ours.
    pub is_estimated: bool,
}

/// A sample.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The thread.
    pub tid: u32,
    /// Nanoseconds.
    pub time: u64,
    /// Innermost first, up to the `caml_start_program` that calls `caml_program`.
    pub frames: Vec<Frame>,
}

impl Sample {
    /// Whether the stack reaches `caml_program`.
    pub fn is_whole(&self) -> bool {
        self.frames.iter().rev().take(2).any(|frame| &*frame.name == "caml_program")
    }

    /// Whether our frames are at perf's addresses. perf takes one off most return addresses.
    pub fn has_frames_of(&self, perfs: &Sample) -> bool {
        let is_same =
            |(ours, perfs): (&Frame, &Frame)| ours.address.wrapping_sub(perfs.address) & 0xFFF <= 1;
        self.frames.len() == perfs.frames.len()
            && self.frames.iter().zip(&perfs.frames).all(is_same)
    }
}

/// The options under which our frames are comparable with perf's.
pub fn options(recording: &Path, event: Option<&str>) -> Options {
    let build_id_cache = Some(recording.with_file_name("cache"));
    let event = event.map(String::from);
    Options { build_id_cache, event, raw_names: true, no_inline: true, ..Options::default() }
}

/// The profile of any input, as the command line would load it, or why there is none.
pub fn load(input: Unread, options: &Options, withheld: Withheld) -> Result<Loaded, events::Error> {
    let loaded = match input.read()? {
        Input::Pprof(stream) => {
            let profile = saved::read(stream, options.event.as_deref(), options.raw_names)?;
            Loaded::finished(profile, options)
        }
        other => {
            stacks::load(&mut withheld.from(other.into_source().ok_or("no events")?), options)?
        }
    };
    loaded.profile.check().expect("a loaded profile keeps the model's rules");
    Ok(loaded)
}

/// Our samples of any input.
pub fn ours(input: &Path, options: &Options, withheld: Withheld) -> Vec<Sample> {
    let input = Unread::open(input).expect("the input is there");
    of_profile(&load(input, options, withheld).expect("the input has samples").profile)
}

/// Gives the OCaml frames of a saved profile the names that perf's have.
pub fn name_by_symbols(samples: &mut [Sample], program: &Path) {
    let image = Image::open(program).expect("the program is there");
    let frames = samples.iter_mut().flat_map(|sample| sample.frames.iter_mut().enumerate());
    for (depth, frame) in frames.filter(|(_, frame)| frame.is_ocaml) {
        let function = image.function_at(frame.address - u64::from(depth > 0));
        frame.name =
            function.and_then(|function| image.symbol(function)).unwrap_or_default().into();
    }
}

fn of_profile(profile: &Profile) -> Vec<Sample> {
    let names: Vec<Rc<str>> =
        profile.function_ids().map(|id| profile.function(id).name.as_str().into()).collect();
    let convert = |sample: &profile::Sample| {
        let frames =
            profile.tree.ancestry(sample.stack).enumerate().filter_map(|(distance, node)| {
                let frame = profile.frame_at(node);
                let language = profile.function(frame.function).language;
                (language != Language::Kernel).then(|| Frame {
                    name: Rc::clone(&names[frame.function.index()]),
                    address: frame.address,
                    is_ocaml: language == Language::Ocaml,
                    is_library: language == Language::Native
                        && !profile.function(frame.function).library.is_empty(),
                    is_estimated: sample.estimated.contains(distance)
                        && language != Language::Marker,
                })
            });
        Sample {
            tid: profile.thread(sample.thread).tid.unwrap_or(0),
            time: sample.time,
            frames: frames.collect(),
        }
    };
    let repeated =
        |sample: &profile::Sample| std::iter::repeat_n(convert(sample), sample.count as usize);
    profile.samples().iter().flat_map(repeated).collect()
}

/// perf's own stacks for the samples of one event, or of all. `max_frames` is 127 by default.
///
/// This reads the text apart from the product's reader. perf calls a unit's first function
/// `code_begin`, so each address gets the name that the symbol table has for it.
pub fn perfs(recording: &Path, event: Option<&str>, max_frames: usize) -> Vec<Sample> {
    let saved = recording.with_extension(format!("{max_frames}.truth"));
    if !saved.exists() {
        let limit = max_frames.to_string();
        let flags = ["--no-inline", "--ns", "-F", "tid,time,event,ip,dso", "--max-stack", &limit];
        std::fs::write(&saved, crate::perf::script(recording, &flags))
            .expect("the directory is writable");
    }
    let text = std::fs::read_to_string(saved).expect("perf prints addresses and paths");
    let mut images: FxHashMap<&str, Option<Image>> = FxHashMap::default();
    let mut known: FxHashMap<&str, Option<Frame>> = FxHashMap::default();
    let mut samples = Vec::new();
    for block in text.split("\n\n").filter(|block| !block.trim().is_empty()) {
        let mut lines = block.trim_start_matches('\n').lines();
        let header: Vec<&str> = lines.next().unwrap_or_default().split_whitespace().collect();
        if event.is_some_and(|event| header[2].trim_end_matches(':') != event) {
            continue;
        }
        let frames = lines.filter_map(|line| {
            known.entry(line).or_insert_with(|| parse_frame(line, &mut images)).clone()
        });
        let mut frames: Vec<Frame> = frames.collect();
        if let Some(program) = frames.iter().position(|frame| &*frame.name == "caml_program") {
            frames.truncate(program + 2);
        }
        let time = header[1].replace(['.', ':'], "").parse().expect("a time in nanoseconds");
        samples.push(Sample { tid: header[0].parse().expect("a thread id"), time, frames });
    }
    samples
}

/// `None` for the kernel's.
fn parse_frame<'a>(line: &'a str, images: &mut FxHashMap<&'a str, Option<Image>>) -> Option<Frame> {
    let (offset, path) = line.trim().split_once(" (")?;
    let offset = u64::from_str_radix(offset, 16).ok().filter(|offset| offset >> 63 == 0)?;
    let path = path.trim_end_matches(')');
    let image = images.entry(path).or_insert_with(|| Image::open(Path::new(path)).ok());
    let named = image.as_ref().and_then(|image| {
        let function =
            image.function_at(image.code_segment(offset..offset + 1)?.address_of(offset))?;
        Some((image.raw_name(function)?, image.is_ocaml(function)))
    });
    let (name, is_ocaml) = named.unwrap_or_default();
    let is_library = image.as_ref().and_then(Image::tables).is_none();
    Some(Frame { name: name.into(), address: offset, is_ocaml, is_library, is_estimated: false })
}
