//! The compiled units under a directory, by the names that their functions start with.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use binary::{SymbolName, UnitDigest};
use profile::Function;
use rustc_hash::FxHashMap;
use walkdir::{DirEntry, WalkDir};

/// The `.cmx` files of each unit.
#[derive(Default)]
pub(crate) struct Units(FxHashMap<String, Vec<PathBuf>>);

impl Units {
    /// Adds those under `root`, down to this depth.
    pub(crate) fn add_under(&mut self, root: &Path, depth: usize) {
        // Dune's bytecode directories are large, and hold no .cmx.
        let is_bytecode = |path: &Path| {
            let extension = path.parent().and_then(Path::extension);
            path.ends_with("byte") && extension.is_some_and(|it| it == "objs" || it == "eobjs")
        };
        let may_hold = |entry: &DirEntry| !is_bytecode(entry.path());
        let entries = WalkDir::new(root).max_depth(depth).into_iter().filter_entry(may_hold);
        for entry in entries.flatten() {
            if let Some(unit) = entry.file_name().to_str().and_then(unit_of_file) {
                let files = self.0.entry(unit).or_default();
                files.insert(files.partition_point(|it| it < entry.path()), entry.into_path());
            }
        }
    }

    /// The files of the unit with this name.
    pub(crate) fn named(&self, unit: &str) -> &[PathBuf] {
        self.0.get(unit).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.values().flatten()
    }
}

/// `Re.Core` for `re__Core.cmx`.
fn unit_of_file(name: &str) -> Option<String> {
    let (initial, rest) = name.strip_suffix(".cmx")?.split_at_checked(1)?;
    Some(SymbolName::parse(&format!("caml{}{rest}.entry", initial.to_uppercase()))?.unit)
}

/// The units that may hold the function, the likeliest first: `A.B` and `A` for `A.B.f`.
pub(crate) fn possible_units(function: &Function) -> Vec<String> {
    if function.name.starts_with("caml") {
        return Vec::from_iter(SymbolName::parse(&function.name).map(|symbol| symbol.unit));
    }
    let module = function.module();
    let ends = [module.len()].into_iter().chain(module.rmatch_indices('.').map(|(dot, _)| dot));
    ends.map(|end| module[..end].into()).collect()
}

/// The digest by which a binary names the unit in this `.cmx` file.
pub(crate) fn digest(cmx: &Path) -> Option<UnitDigest> {
    let (file, mut digest) = (File::open(cmx).ok()?, UnitDigest::default());
    let start = file.metadata().ok()?.len().checked_sub(digest.len() as u64)?;
    file.read_exact_at(&mut digest, start).ok().map(|()| digest)
}
