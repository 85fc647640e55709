//! Functions and positions in the source.

use std::sync::Arc;

use rustc_hash::FxHashMap;

/// A function of the source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFunction {
    /// Its name, which is empty if nothing in the binary gives one.
    pub name: String,
    /// Its source file, which is empty if unknown.
    pub file: String,
    /// The line of its definition, or without line tables of its first call; 0 if unknown.
    pub line: u32,
    /// Whether it is OCaml code.
    pub is_ocaml: bool,
    /// Its place, from 1, among the functions that have its source path, and how many those are.
    pub rank: Option<(u32, u32)>,
}

/// A position in a source function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function.
    pub function: Arc<SourceFunction>,
    /// The line in the function's file; 0 if unknown.
    pub line: u32,
}

/// A compilation unit with its names, or one function that is in none.
#[derive(Default)]
pub(crate) struct NamedUnit {
    /// The functions with their start addresses, in the order of those.
    pub(super) functions: Vec<(u64, Arc<SourceFunction>)>,
    /// For each source path that is not a name on its own, the functions that have it.
    pub(super) namesakes: FxHashMap<String, Vec<Arc<SourceFunction>>>,
}

/// Whether `path` is `file`, or `file` under some directory.
pub(super) fn is_same_file(path: &str, file: &str) -> bool {
    let file = file.trim_start_matches("./");
    path.strip_suffix(file)
        .is_some_and(|directory| directory.is_empty() || directory.ends_with('/'))
}
