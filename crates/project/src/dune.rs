//! dune's build directory, which holds the compiled units of one project and a copy of their sources.

use std::path::{Path, PathBuf};

use crate::units::Units;

/// Directories in which projects keep copies of other people's libraries.
const VENDORED: [&str; 6] =
    ["vendor", "vendors", "vendored", "duniverse", "third_party", "node_modules"];

pub(crate) struct BuildTree {
    /// The directory of one context, such as `_build/default`.
    pub(crate) root: PathBuf,
    pub(crate) units: Units,
}

impl BuildTree {
    /// The root of the tree that the path is in.
    pub(crate) fn around(path: &Path) -> Option<&Path> {
        let is_root = |directory: &&Path| {
            directory.join(".dune").is_dir()
                || directory.parent().is_some_and(|build| build.ends_with("_build"))
        };
        path.ancestors().find(is_root)
    }

    /// The root of the tree of the project that the path is in.
    pub(crate) fn of_project(path: &Path) -> Option<PathBuf> {
        path.ancestors().map(|above| above.join("_build/default")).find(|root| root.is_dir())
    }

    pub(crate) fn read(root: PathBuf) -> BuildTree {
        let mut units = Units::default();
        units.add_under(&root, usize::MAX);
        BuildTree { root, units }
    }

    /// Where the sources are: in the tree's own copy, and in the project.
    pub(crate) fn source_roots(&self) -> impl Iterator<Item = &Path> {
        self.root.ancestors().step_by(2).take(2)
    }

    /// The directory of the `dune` file that made the unit, from the project's root.
    pub(crate) fn source_directory<'a>(&self, cmx: &'a Path) -> &'a Path {
        cmx.ancestors().nth(3).and_then(|it| it.strip_prefix(&self.root).ok()).unwrap_or(cmx)
    }

    pub(crate) fn is_vendored(&self, cmx: &Path) -> bool {
        self.source_directory(cmx).iter().any(|part| VENDORED.iter().any(|it| part == *it))
    }
}

/// `parse` for a unit in `.parse.objs/native`, and `main.exe` for one in `.main.eobjs/native`.
pub(crate) fn library_of(cmx: &Path) -> Option<String> {
    let objects = cmx.ancestors().nth(2)?.file_name()?.to_str()?.strip_prefix('.')?;
    let executable = || Some(format!("{}.exe", objects.strip_suffix(".eobjs")?));
    objects.strip_suffix(".objs").map(String::from).or_else(executable)
}
