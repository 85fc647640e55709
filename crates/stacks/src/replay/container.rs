//! The files of a recorded process that still runs, and has another root than ours.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A device and an inode.
pub(crate) type FileId = (u64, u64);

/// The file that the process has at `path`, unless we have the same there.
pub(crate) fn file(pid: u32, path: &Path) -> Option<(FileId, PathBuf)> {
    let id = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let theirs = Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?);
    Some((id(&theirs).filter(|&theirs| Some(theirs) != id(path))?, theirs))
}

/// The root of the process through which this path leads, if it does.
pub(crate) fn root_of(path: &Path) -> Option<&Path> {
    let is_root = |above: &&Path| above.iter().count() == 4 && above.ends_with("root");
    path.ancestors().find(is_root).filter(|root| root.starts_with("/proc"))
}
