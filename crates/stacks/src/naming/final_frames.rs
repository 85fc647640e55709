//! The functions of frames that are only names.

use binary::{SymbolName, readable_names};
use events::FinalFrame;
use profile::{Function, Language, Marker};

use crate::Options;

/// Whether the name looks like `Main` or `Stdlib.List.map`.
fn is_ocaml_path(name: &str) -> bool {
    let unit = name.split('.').next().unwrap_or(name);
    unit.starts_with(char::is_uppercase)
        && unit.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !name.contains("::")
}

/// The function of each frame, with OCaml's symbols made readable, and whether it is inlined.
pub(super) fn functions(frames: &[FinalFrame], options: &Options) -> Vec<(Function, bool)> {
    let symbols: Vec<&str> = frames.iter().map(|frame| frame.name.as_str()).collect();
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
    let function = |(frame, name): (&FinalFrame, String)| {
        let marker = Marker::named(&name);
        let is_ocaml =
            SymbolName::parse(&frame.name).is_some() || has_ocaml && is_ocaml_path(&name);
        let language = if frame.is_kernel {
            Language::Kernel
        } else if is_ocaml {
            Language::Ocaml
        } else {
            Language::Native
        };
        let plain = Function { name, language, ..Function::default() };
        (marker.map_or(plain, Function::from), frame.is_inlined)
    };
    frames.iter().zip(names).map(function).collect()
}
