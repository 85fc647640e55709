//! When a program was built. The time of its file does not say, since a copy has a later one.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::dune::BuildTree;
use crate::project::Project;

impl Project {
    /// When dune built this program or one with the same bytes, unless no tree has it.
    pub(crate) fn built_by_dune_at(&self, program: &Path) -> Option<SystemTime> {
        let original = match BuildTree::around(program) {
            Some(_) => program.into(),
            None => {
                let files = self.trees().iter().flat_map(|tree| WalkDir::new(&tree.root));
                let mut files = files.flatten().map(walkdir::DirEntry::into_path);
                files.find(|file| is_copy_of(file, program))?
            }
        };
        // dune's cache restores a program with the time of modification that it first had.
        let file = original.metadata().ok()?;
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        Some(SystemTime::UNIX_EPOCH + changed)
    }

    /// When the source was compiled into the program, going by the `.cmx` file beside it.
    pub(crate) fn compiled_at(&self, source: &Path, program: &Path) -> Option<SystemTime> {
        let cmx = Some(source.with_extension("cmx")).filter(|cmx| self.is_linked(cmx))?;
        modified(&cmx).filter(|&compiled| Some(compiled) <= modified(program))
    }
}

pub(crate) fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn is_copy_of(file: &Path, program: &Path) -> bool {
    let length = |path: &Path| path.metadata().ok().map(|file| file.len());
    file.extension().is_some_and(|extension| extension == "exe")
        && length(file) == length(program)
        && std::fs::read(file).ok() == std::fs::read(program).ok()
}
