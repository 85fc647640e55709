//! From folded stacks to a profile.

use binary::{SymbolName, readable_names};
use input::folded::Folded;
use profile::{
    Estimated, Frame, FrameId, Function, Language, Marker, NodeId, Profile, Sample, Thread,
};

use crate::{Error, Loaded, Options};

/// A frame's name, and what its suffixes say.
struct Suffixed<'a> {
    name: &'a str,
    is_kernel: bool,
    is_inlined: bool,
    is_estimated: bool,
}

impl Suffixed<'_> {
    fn parse(frame: &str) -> Suffixed<'_> {
        let mut name = frame;
        while let Some(shorter) =
            ["_[k]", "_[i]", "_[e]", "_[j]"].iter().find_map(|suffix| name.strip_suffix(suffix))
        {
            name = shorter;
        }
        let has = |suffix: &str| frame[name.len()..].contains(suffix);
        Suffixed { name, is_kernel: has("[k]"), is_inlined: has("[i]"), is_estimated: has("[e]") }
    }
}

/// `Main`, or `Stdlib.List.map`.
fn is_ocaml_path(name: &str) -> bool {
    let unit = name.split('.').next().unwrap_or(name);
    unit.starts_with(char::is_uppercase)
        && unit.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !name.contains("::")
}

/// The profile of folded stacks, with OCaml's symbols made readable.
pub(crate) fn from_folded(folded: &Folded, options: &Options) -> Result<Loaded, Error> {
    let frames: Vec<Suffixed<'_>> =
        folded.frames.iter().map(|frame| Suffixed::parse(frame)).collect();
    let symbols: Vec<&str> = frames.iter().map(|frame| frame.name).collect();
    // In our own output the names are clean already, and `T.add_2` has no stamp to lose.
    let paths = symbols.iter().filter(|name| name.contains('.') && is_ocaml_path(name));
    let is_clean =
        paths.clone().filter(|name| SymbolName::parse(name).is_none()).count() * 2 > paths.count();
    let names = if options.raw_names || is_clean {
        symbols.iter().map(|&name| name.into()).collect()
    } else {
        readable_names(&symbols)
    };
    let has_ocaml =
        symbols.iter().any(|name| name.starts_with("caml") || SymbolName::parse(name).is_some());
    let mut profile = Profile::default();
    let add = |(frame, name): (&Suffixed<'_>, String)| {
        let marker = [Marker::UnknownCaller, Marker::Fiber, Marker::Gap]
            .into_iter()
            .find(|marker| marker.name() == name);
        let is_ocaml = SymbolName::parse(frame.name).is_some() || has_ocaml && is_ocaml_path(&name);
        let language = if frame.is_kernel {
            Language::Kernel
        } else if is_ocaml {
            Language::Ocaml
        } else {
            Language::Native
        };
        let function = profile.add_function(
            marker.map_or(Function { name, language, ..Function::default() }, Function::from),
        );
        profile.add_frame(Frame { function, inlined: frame.is_inlined, ..Frame::default() })
    };
    let ids: Vec<FrameId> = frames.iter().zip(names).map(add).collect();
    let path = |stack: NodeId| {
        folded.stacks.ancestry(stack).map(|node| folded.stacks.label(node) as usize)
    };
    let is_function = |frame: usize| {
        let name = frames[frame].name;
        name.starts_with(['[', '_'])
            || name.starts_with("caml")
            || name == "main"
            || SymbolName::parse(name).is_some()
    };
    let has_commands = folded
        .lines
        .iter()
        .all(|&(stack, _)| path(stack).count() > 1 && !path(stack).last().is_some_and(is_function));
    for &(stack, weight) in folded.lines.iter().filter(|(_, weight)| *weight > 0) {
        let mut path: Vec<usize> = path(stack).collect();
        let command = path.pop_if(|_| has_commands).map_or("", |frame| &folded.frames[frame]);
        let thread = profile.add_thread(Thread { command: command.into(), ..Thread::default() });
        let estimated = Estimated::covering(path.iter().map(|&frame| frames[frame].is_estimated));
        let stack = profile.tree.extend(NodeId::ROOT, path.iter().rev().map(|&frame| ids[frame]));
        profile.samples_mut().extend((stack != NodeId::ROOT).then_some(Sample {
            stack,
            estimated,
            thread,
            weight,
            count: weight,
            time: 0,
        }));
    }
    Loaded::finished(profile, folded.warnings.clone(), options)
}
