//! Finding the very binary that was recorded.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use binary::{BinaryFile, Image, OpenError, hex};

use super::container;
use crate::Options;

/// Where a candidate comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The user pointed at it, and it has the recorded name.
    Given,
    /// The user pointed at it, but it has another name and may well be another program.
    Possible,
    /// It is in perf's build-id cache.
    Cached,
    /// It is at the recorded path.
    InPlace,
}

/// What a recording says of a binary.
pub(crate) struct Wanted<'a> {
    pub(crate) path: &'a Path,
    pub(crate) build_id: Option<&'a [u8]>,
    /// What recorded processes that have another root see at that path.
    pub(crate) in_containers: &'a [PathBuf],
}

impl Wanted<'_> {
    pub(crate) fn at(path: &Path) -> Wanted<'_> {
        Wanted { path, build_id: None, in_containers: &[] }
    }
}

/// Why we have no image of a binary.
#[derive(Clone, Debug)]
pub(crate) enum Absence {
    NotFound,
    /// The file that should have been it, and what is wrong with that.
    Refused(PathBuf, String),
    /// A running process has it, but this kept us from reading it.
    Unreadable(String),
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// perf pads a short build id with zeros, and cuts a long one.
pub(crate) fn is_same_build(recorded: &[u8], actual: &[u8]) -> bool {
    let shared = recorded.len().min(actual.len());
    shared > 0
        && recorded[..shared] == actual[..shared]
        && recorded[shared..].iter().all(|&b| b == 0)
}

/// The cache's directory for a build id.
pub(crate) fn cache_entry(options: &Options, build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(options.build_id_cache.as_ref()?.join(".build-id").join(hex(first)).join(hex(rest)))
}

/// The files that debuginfod's client has cached for a build id, of the kind `executable` or `debuginfo`.
fn debuginfod_files(build_id: &[u8], kind: &str) -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let home = std::env::home_dir();
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
    let places = [
        variable("DEBUGINFOD_CACHE_PATH"),
        home.map(|home| home.join(".debuginfod_client_cache")),
        caches.map(|caches| caches.join("debuginfod_client")),
    ];
    places.into_iter().flatten().map(move |cache| cache.join(hex(build_id)).join(kind))
}

fn candidates(options: &Options, wanted: &Wanted<'_>) -> Vec<(BinaryFile, Origin)> {
    let &Wanted { path, build_id, in_containers } = wanted;
    let relative = path.strip_prefix("/").unwrap_or(path);
    let (same_name, others): (Vec<&BinaryFile>, Vec<&BinaryFile>) =
        options.binaries.iter().partition(|given| given.path().file_name() == path.file_name());
    let mut found: Vec<(BinaryFile, Origin)> =
        same_name.into_iter().map(|p| (p.clone(), Origin::Given)).collect();
    found.extend(options.symfs.as_ref().map(|root| (root.join(relative).into(), Origin::Given)));
    found.extend(others.into_iter().map(|given| (given.clone(), Origin::Possible)));
    found.extend(in_containers.iter().map(|file| (file.into(), Origin::InPlace)));
    found.push((path.into(), Origin::InPlace));
    let entries: Vec<PathBuf> = match build_id {
        Some(build_id) => cache_entry(options, build_id).into_iter().collect(),
        // The cache also files every build of a binary under its path.
        None => {
            let builds =
                options.build_id_cache.as_ref().and_then(|c| c.join(relative).read_dir().ok());
            let mut builds: Vec<PathBuf> =
                builds.into_iter().flatten().flatten().map(|e| e.path()).collect();
            builds.sort_by_cached_key(|build| {
                std::cmp::Reverse(build.metadata().and_then(|m| m.modified()).ok())
            });
            builds
        }
    };
    // Old versions of perf make the entry itself the file.
    let files =
        entries.into_iter().flat_map(|entry| [entry.join("elf"), entry.join("vdso"), entry]);
    let files = files.chain(build_id.into_iter().flat_map(|id| debuginfod_files(id, "executable")));
    found.extend(files.filter(|file| file.is_file()).map(|file| (file.into(), Origin::Cached)));
    found
}

/// Looks for a stripped image's separate debug file, where gdb and perf do.
pub fn with_debug_file(
    mut image: Image,
    found_at: &Path,
    recorded_at: &Path,
    options: &Options,
) -> Image {
    if image.has_symbol_table() {
        return image;
    }
    let roots = options.symfs.iter().map(PathBuf::as_path).chain(container::root_of(found_at));
    let roots = roots.chain([Path::new("/")]);
    let stores: Vec<PathBuf> = roots.map(|root| root.join("usr/lib/debug")).collect();
    let mut files: Vec<PathBuf> = Vec::new();
    if let Some(id @ [first, rest @ ..]) = image.build_id() {
        let name = format!(".build-id/{first:02x}/{}.debug", hex(rest));
        files.extend(stores.iter().map(|store| store.join(&name)));
        files.extend(cache_entry(options, id).map(|entry| entry.join("debug")));
        files.extend(debuginfod_files(id, "debuginfo"));
    }
    if let Some(name) = image.debug_link().map(path_of).and_then(Path::file_name) {
        let recorded = recorded_at.strip_prefix("/").unwrap_or(recorded_at).with_file_name(name);
        files.extend([found_at.with_file_name(name), found_at.with_file_name(".debug").join(name)]);
        files.extend(stores.iter().map(|store| store.join(&recorded)));
    }
    let mut files = options.binaries.iter().cloned().chain(files.into_iter().map(BinaryFile::from));
    let _found = files.any(|file| image.use_debug_file(&file));
    image
}

/// The first candidate for the binary that `check` has nothing against.
pub(crate) fn find(
    options: &Options,
    wanted: &Wanted<'_>,
    check: impl Fn(&Image, &Path, Origin) -> Result<(), String>,
) -> Result<Image, Absence> {
    let (path, mut absence) = (wanted.path, Absence::NotFound);
    for (file, origin) in candidates(options, wanted) {
        let candidate = file.path();
        let objection =
            match file.image().map(|image| with_debug_file(image, candidate, path, options)) {
                Ok(image) => match check(&image, candidate, origin) {
                    Ok(()) => {
                        log::debug!("using {} for {}", candidate.display(), path.display());
                        return Ok(image);
                    }
                    Err(objection) => objection,
                },
                Err(OpenError::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => {
                    log::debug!("there is no {}", candidate.display());
                    continue;
                }
                Err(error) => error.to_string(),
            };
        log::debug!("not using {} for {}: {objection}", candidate.display(), path.display());
        if matches!((&absence, origin), (Absence::NotFound, Origin::Given | Origin::InPlace)) {
            absence = Absence::Refused(candidate.into(), objection);
        }
    }
    Err(absence)
}
