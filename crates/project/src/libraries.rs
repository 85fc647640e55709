//! Giving each OCaml function its library and its owner.

use std::path::Path;

use profile::{Function, Language, Owner, Profile};
use rustc_hash::FxHashMap;

use crate::project::{Project, Unit};
use crate::units::possible_units;
use crate::{dune, installed};

/// The units of the libraries that come with the compiler, which we know even where it is not installed.
const COMPILERS_OWN: [(&str, &str); 6] = [
    ("Unix", "unix"),
    ("UnixLabels", "unix"),
    ("Str", "str"),
    ("Thread", "threads"),
    ("Dynlink", "dynlink"),
    ("Dynlink_common", "dynlink"),
];

impl Project {
    /// Gives a library and an owner to each function that needs them and has none yet.
    pub fn assign_libraries(&self, profile: &mut Profile) {
        let mut known = FxHashMap::default();
        // In a stripped binary, a function that makes no call has no file, but others of its module do.
        let placed =
            profile.function_ids().map(|id| profile.function(id)).filter(|it| !it.file.is_empty());
        let files: FxHashMap<String, String> =
            placed.map(|function| (function.module().into(), function.file.clone())).collect();
        for id in profile.function_ids() {
            let function = profile.function_mut(id);
            if function.language == Language::Ocaml
                && function.owner == Owner::Unknown
                && !function.is_standard()
            {
                let nearby = files.get(function.module()).filter(|_| function.file.is_empty());
                let file = nearby.unwrap_or(&function.file);
                let key = (possible_units(function), file.clone(), function.program.clone());
                let find = || self.library_of(&Function { file: file.clone(), ..function.clone() });
                (function.library, function.owner) = known.entry(key).or_insert_with(find).clone();
            }
        }
        assign_by_file(profile);
    }

    fn library_of(&self, function: &Function) -> (String, Owner) {
        let of_compiler = COMPILERS_OWN.iter().find(|(unit, _)| *unit == first_module(function));
        let (name, is_own) = match (self.unit_of(function), of_compiler) {
            (Some(Unit::Built(tree, cmx)), _) => (dune::library_of(cmx), !tree.is_vendored(cmx)),
            (_, Some(&(_, library))) => (Some(library.into()), false),
            (Some(Unit::Installed(cmx)), _) => (installed::library_of(cmx), false),
            // A project's tree has all of its units.
            (None, _) => (None, self.trees().is_empty()),
        };
        let name = name.or_else(|| wrapping_library(function)).or_else(|| match is_own {
            true => source_directory(function),
            false if function.program.is_empty() => Some(first_module(function).to_lowercase()),
            false => Some(function.program.clone()),
        });
        (name.unwrap_or_default(), if is_own { Owner::User } else { Owner::Other })
    }
}

/// Before OCaml 4.11 inlined code has a file but no name, so it goes with the other functions of that file.
fn assign_by_file(profile: &mut Profile) {
    let known = profile.function_ids().map(|id| profile.function(id));
    let known = known.filter(|it| it.owner != Owner::Unknown && !it.file.is_empty());
    let of_file: FxHashMap<String, (String, Owner)> =
        known.map(|it| (it.file.clone(), (it.library.clone(), it.owner))).collect();
    for id in profile.function_ids() {
        let function = profile.function_mut(id);
        if function.language == Language::Ocaml
            && function.name.starts_with('[')
            && function.owner == Owner::Unknown
            && let Some(found) = of_file.get(&function.file)
        {
            (function.library, function.owner) = found.clone();
        }
    }
}

fn first_module(function: &Function) -> String {
    possible_units(function).pop().unwrap_or_default()
}

/// dune puts a library's name before its units' own, so `Re.Core.exec` in `core.ml` is of `re`.
fn wrapping_library(function: &Function) -> Option<String> {
    let stem = Path::new(&function.file).file_stem()?.to_str()?;
    let mut modules = function.module().split('.');
    let (first, second) = (modules.next()?, modules.next()?);
    (second.eq_ignore_ascii_case(stem) && !first.eq_ignore_ascii_case(stem))
        .then(|| first.to_lowercase())
}

fn source_directory(function: &Function) -> Option<String> {
    let directory = Path::new(function.file.trim_start_matches("./")).parent()?;
    directory.is_relative().then(|| directory.to_string_lossy().into_owned())
}
