//! Functions as the text names them, for the frames whose binaries we lack.

use binary::{SymbolName, readable_names};
use events::ChainFrame;
use profile::{Function, Language, Tree};
use rustc_hash::FxHashSet;

use crate::Options;
use crate::naming::programs::Programs;
use crate::naming::sites::bracketed;
use crate::replay::locate::path_of;

/// The function of each frame, and whether it is inlined into a function that the text also has.
pub(super) fn functions(
    all: &[ChainFrame],
    paths: &Tree<u32>,
    is_needed: impl Fn(usize) -> bool,
    options: &Options,
) -> Vec<(Function, bool)> {
    // One OCaml symbol of a binary that we have is enough to show that it is no library.
    let mut shown: FxHashSet<&[u8]> = FxHashSet::default();
    let symbols = all.iter().enumerate().map(|(index, frame)| {
        let is_kept = is_needed(index)
            || !shown.contains(&frame.binary[..])
                && SymbolName::parse(&frame.symbol).is_some()
                && shown.insert(&frame.binary);
        if is_kept { frame.symbol.as_str() } else { "" }
    });
    let symbols: Vec<&str> = symbols.collect();
    let names = if options.raw_names {
        symbols.iter().map(|&s| s.into()).collect()
    } else {
        readable_names(&symbols)
    };
    let is_ocaml: Vec<bool> =
        symbols.iter().map(|symbol| SymbolName::parse(symbol).is_some()).collect();
    let frames = || all.iter().zip(&is_ocaml);
    let ocaml_binaries: FxHashSet<&[u8]> =
        frames().filter(|&(_, &ocaml)| ocaml).map(|(f, _)| &f.binary[..]).collect();
    let programs: Programs = ocaml_binaries.iter().map(|binary| path_of(binary)).collect();
    let has_inlined = all.iter().any(|frame| frame.is_inlined);
    let mut is_inlined = vec![false; all.len()];
    for node in
        paths.nodes().filter(|&node| has_inlined && paths.parent(node) != profile::NodeId::ROOT)
    {
        let [frame, caller] = [node, paths.parent(node)].map(|node| paths.label(node) as usize);
        let is_same_code = frame != caller && all[frame].address == all[caller].address;
        is_inlined[frame] |= all[frame].is_inlined && is_same_code;
    }
    let function = |((frame, &is_ocaml), name): ((&ChainFrame, &bool), String)| {
        let binary = path_of(&frame.binary).file_name().unwrap_or_default().to_string_lossy();
        let language = match (frame.is_kernel, is_ocaml) {
            (true, _) => Language::Kernel,
            (_, true) => Language::Ocaml,
            _ => Language::Native,
        };
        let is_library = language == Language::Native
            && !ocaml_binaries.contains(&frame.binary[..])
            && !name.is_empty();
        let name = match language {
            _ if !name.is_empty() => name,
            Language::Kernel => "[kernel]".into(),
            _ => bracketed(&binary),
        };
        Function {
            name,
            language,
            library: if is_library { binary.into() } else { String::new() },
            ..Function::default()
        }
        .in_program(&programs.name(path_of(&frame.binary)))
    };
    frames().zip(names).map(function).zip(is_inlined).collect()
}
