//! Finding the text that a function was compiled from, and telling it from any other.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use profile::{Function, Language, Profile, Run, SourceCheck};
use rustc_hash::FxHashMap;

use crate::build_time::modified;
use crate::dune::BuildTree;
use crate::installed;
use crate::project::{Project, Unit};
use crate::units::possible_units;

/// What dune writes in place of the project's directory.
const DUNE_ROOT: &str = "/workspace_root";
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// What came of looking for a function's source.
#[derive(Clone, Debug)]
pub enum Source {
    /// This is the text that was compiled.
    Checked(String),
    /// Nothing shows that the text of this file is another, nor that it is the same.
    Unchecked(PathBuf, String),
    /// This file has the name, but has changed since it was compiled, or is another one.
    Differs(PathBuf),
    /// This file has the name, but was written after it was compiled, so it may have changed.
    Newer(PathBuf),
    /// No file has the name.
    Missing,
}

impl Project {
    /// Notes what each function's file is like now, if it is still as it was compiled.
    pub fn note_sources(&self, profile: &mut Profile) {
        let (mut known, mut built) = (FxHashMap::default(), FxHashMap::default());
        for id in profile.function_ids() {
            let function = profile.function_mut(id);
            let Some(program) = self.binary_of(function).map(|binary| &binary.path) else {
                continue;
            };
            let by_dune = *built.entry(program).or_insert_with(|| self.built_by_dune_at(program));
            let key =
                [function.library_name(), &function.file, &function.program].map(String::from);
            let check = || self.check_of(function, program, by_dune).unwrap_or_default();
            function.source = *known.entry(key).or_insert_with(check);
        }
    }

    fn check_of(
        &self,
        function: &Function,
        program: &Path,
        built_by_dune: Option<SystemTime>,
    ) -> Option<SourceCheck> {
        let (path, is_installed) =
            self.places(function).into_iter().find(|(path, _)| is_source(path))?;
        let is_in_project = |tree: &BuildTree| tree.source_roots().any(|it| path.starts_with(it));
        let built = (built_by_dune.filter(|_| self.trees().iter().any(is_in_project)))
            .or_else(|| self.compiled_at(&path, program));
        if !is_installed && is_written_after(&path, built.or(modified(program))?) {
            return Some(SourceCheck::Newer);
        }
        let text = read(&path).filter(|_| is_installed || built.is_some())?;
        Some(SourceCheck::Checksum(checksum(&text)))
    }

    /// The function's source. `given` are directories in which the user says that sources are.
    pub fn source(&self, profile: &Profile, function: &Function, given: &[PathBuf]) -> Source {
        let mut found = self.places(function);
        found.retain(|(path, _)| is_source(path));
        let holds_it = |root: &&PathBuf| is_users(function) || names_library(root, function);
        let mut chosen =
            under(given.iter().filter(holds_it), function).filter(|path| is_source(path));
        let (chosen, first) = (chosen.next(), found.first().cloned());
        if let SourceCheck::Checksum(wanted) = function.source {
            let named =
                possible_units(function).into_iter().flat_map(|unit| self.installed().named(&unit));
            let anywhere = (found.into_iter().map(|(path, _)| path))
                .chain(
                    under(given.iter().chain(&self.around(function)), function).collect::<Vec<_>>(),
                )
                .chain(named.filter_map(|cmx| beside(cmx, function)));
            let text =
                anywhere.filter_map(|path| read(&path)).find(|text| checksum(text) == wanted);
            let other = chosen.or(first.map(|(path, _)| path));
            return text.map_or(other.map_or(Source::Missing, Source::Differs), Source::Checked);
        }
        let recorded = Run::summary(&profile.runs).start.unwrap_or_else(SystemTime::now);
        let path = match (chosen, first) {
            (Some(path), _) | (_, Some((path, true))) => path,
            (_, Some((path, _)))
                if function.source == SourceCheck::Newer || is_written_after(&path, recorded) =>
            {
                return Source::Newer(path);
            }
            (_, Some((path, _))) => path,
            (None, None) => return Source::Missing,
        };
        match read(&path) {
            Some(text) if may_define(&text, function) => Source::Unchecked(path, text),
            Some(_) => Source::Differs(path),
            None => Source::Missing,
        }
    }

    /// The paths that the function's file may have, the likeliest first, and whether each is installed.
    /// A library's `lib/core.ml` is not looked for in the user's `lib`.
    fn places(&self, function: &Function) -> Vec<(PathBuf, bool)> {
        if function.file.is_empty() {
            return Vec::new();
        }
        let unit = Some(function)
            .filter(|it| it.language == Language::Ocaml)
            .and_then(|it| self.unit_of(it));
        let roots = match unit {
            Some(Unit::Installed(cmx)) => {
                return Vec::from_iter(beside(cmx, function).map(|path| (path, true)));
            }
            Some(Unit::Built(tree, _)) => tree.source_roots().map(PathBuf::from).collect(),
            None if is_users(function) => self.around(function),
            None => Vec::new(),
        };
        let absolute = Some(PathBuf::from(&function.file)).filter(|path| path.is_absolute());
        absolute
            .into_iter()
            .chain(under(roots.iter(), function))
            .map(|path| (path, false))
            .collect()
    }

    /// The directories of the function's program, the current one, and all above them.
    fn around(&self, function: &Function) -> Vec<PathBuf> {
        let of_program = Path::new(&function.program).parent().unwrap_or(Path::new(""));
        let own = self.directories.iter().filter(|directory| directory.ends_with(of_program));
        own.chain(&self.current)
            .flat_map(|directory| directory.ancestors())
            .map(PathBuf::from)
            .collect()
    }
}

/// C in an OCaml program may be the user's too.
fn is_users(function: &Function) -> bool {
    function.is_own() || function.language == Language::Native && function.library.is_empty()
}

/// Whether the directory is named like `ocaml-re` or `re.1.11.0`, for a function of `re`.
fn names_library(directory: &Path, function: &Function) -> bool {
    let words = |text: &str| text.split(['.', '-']).map(String::from).collect::<Vec<String>>();
    let directory = directory.canonicalize().unwrap_or_default();
    let name = words(&directory.file_name().unwrap_or_default().to_string_lossy());
    name.contains(&words(function.library_name())[0])
        || function.is_standard() && name[0] == "ocaml"
}

fn beside(cmx: &Path, function: &Function) -> Option<PathBuf> {
    Some(installed::directory_of(cmx)?.join(Path::new(&function.file).file_name()?))
}

/// The function's file under each root. An absolute path from another machine may have any end of it there.
fn under<'a>(
    roots: impl Iterator<Item = &'a PathBuf> + Clone,
    function: &Function,
) -> impl Iterator<Item = PathBuf> {
    let file = Path::new(&function.file);
    let file = file.strip_prefix(DUNE_ROOT).unwrap_or(file);
    let parts: Vec<&std::ffi::OsStr> = file.iter().collect();
    let starts = if file.is_absolute() { 1..parts.len() } else { 0..1 };
    let ends = starts.map(move |start| PathBuf::from_iter(&parts[start..]));
    ends.flat_map(move |end| roots.clone().map(move |root| root.join(&end)))
}

fn is_source(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SOURCE_BYTES)
}

fn read(path: &Path) -> Option<String> {
    let bytes = is_source(path).then(|| std::fs::read(path).ok())??;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// A checkout with other line ends has the same checksum.
fn checksum(text: &str) -> u32 {
    crc32fast::hash(text.replace('\r', "").as_bytes())
}

fn is_written_after(path: &Path, moment: SystemTime) -> bool {
    modified(path).is_some_and(|written| written > moment)
}

/// Whether the text reaches the function's line, and has its name by then. In a stripped binary that line
/// is the first call's. A lambda has no name, and a generated function none that is in the text.
fn may_define(text: &str, function: &Function) -> bool {
    let start: Vec<&str> = text.lines().take(function.line as usize).collect();
    let name = function
        .name
        .rsplit(['.', '#'])
        .next()
        .unwrap_or_default()
        .split([':', ' '])
        .next()
        .unwrap_or_default();
    let is_written = name.starts_with(char::is_lowercase)
        && !name.starts_with("caml")
        && function.file.ends_with(".ml");
    start.len() == function.line as usize
        && (!is_written || start.is_empty() || start.iter().any(|line| line.contains(name)))
}
