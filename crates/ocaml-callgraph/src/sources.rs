//! Finding the source files that a binary names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What dune writes in place of the project's directory.
const DUNE_ROOT: &str = "/workspace_root";
const MAX_SOURCE_BYTES: u64 = 64 << 20;

pub(crate) struct Sources {
    /// The directories are in the order in which to try them.
    roots: Vec<PathBuf>,
    missing: BTreeSet<String>,
}

impl Sources {
    /// Above a dune executable is `_build/default`, which has the sources as they were built.
    pub(crate) fn new(given: &[PathBuf], binary_directories: &[String]) -> Sources {
        let near = binary_directories.iter().map(PathBuf::from).chain(std::env::current_dir());
        let around = near.flat_map(|directory| {
            directory.ancestors().map(Path::to_owned).collect::<Vec<PathBuf>>()
        });
        let switch = std::env::var_os("OPAM_SWITCH_PREFIX")
            .map(|prefix| Path::new(&prefix).join("lib/ocaml"));
        let library = std::env::var_os("OCAMLLIB")
            .map(PathBuf::from)
            .or(switch)
            .unwrap_or("/usr/lib/ocaml".into());
        Sources {
            roots: given.iter().cloned().chain(around).chain([library]).collect(),
            missing: BTreeSet::new(),
        }
    }

    pub(crate) fn read(&mut self, file: &str) -> Option<String> {
        let recorded = Path::new(file).strip_prefix(DUNE_ROOT).unwrap_or(Path::new(file));
        // An absolute path from another machine may have its end under one of our roots.
        let parts: Vec<&Path> = match recorded.is_absolute() {
            true => recorded
                .ancestors()
                .collect::<Vec<&Path>>()
                .into_iter()
                .rev()
                .filter_map(|top| recorded.strip_prefix(top).ok())
                .collect(),
            false => vec![recorded],
        };
        let under_roots =
            parts.iter().flat_map(|part| self.roots.iter().map(move |root| root.join(part)));
        let is_source = |path: &PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SOURCE_BYTES)
        };
        let found = Some(recorded.to_owned())
            .filter(|path| path.is_absolute())
            .into_iter()
            .chain(under_roots)
            .find(is_source);
        let text = found
            .and_then(|path| std::fs::read(path).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        self.missing.extend(text.is_none().then(|| file.to_owned()));
        text.map(|text| text.trim_start_matches('\u{feff}').into())
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let named: Vec<&str> = self.missing.iter().take(4).map(String::as_str).collect();
        let more = if self.missing.len() > named.len() { " and others" } else { "" };
        (!named.is_empty()).then(|| {
            format!(
                "cannot find {}{more}; name the directory that has it with --source-dir",
                named.join(", ")
            )
        })
    }
}
