//! Finding the compiled unit that a function is from.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use binary::{LinkedBinary, UnitDigest};
use profile::{Function, Profile};
use rustc_hash::FxHashSet;

use crate::dune::BuildTree;
use crate::installed;
use crate::units::{Units, digest, possible_units};

/// The directories around the programs of one profile. Each is read when it is first needed.
pub struct Project {
    pub(crate) binaries: Vec<LinkedBinary>,
    /// The directories in which the binaries were.
    pub(crate) directories: Vec<PathBuf>,
    pub(crate) current: Option<PathBuf>,
    linked: FxHashSet<UnitDigest>,
    trees: OnceCell<Vec<BuildTree>>,
    installed: OnceCell<Units>,
}

/// A unit's `.cmx` file.
pub(crate) enum Unit<'a> {
    Built(&'a BuildTree, &'a Path),
    Installed(&'a Path),
}

impl Project {
    /// `binaries` are those that the profile was made with, and none for a saved one.
    pub fn new(profile: &Profile, binaries: &[LinkedBinary]) -> Project {
        let read_from = binaries.iter().filter_map(|binary| binary.path.parent());
        let recorded = profile.directories.iter().map(Path::new).chain(read_from);
        Project {
            directories: recorded.map(PathBuf::from).collect(),
            current: std::env::current_dir().ok(),
            linked: binaries.iter().flat_map(|binary| &binary.digests).copied().collect(),
            binaries: binaries.into(),
            trees: OnceCell::new(),
            installed: OnceCell::new(),
        }
    }

    /// The trees that the programs were built in. A program that was copied out of its tree is
    /// recognised by the units that the two share.
    pub(crate) fn trees(&self) -> &[BuildTree] {
        self.trees.get_or_init(|| {
            let around = self.directories.iter().filter_map(|it| BuildTree::around(it));
            let mut roots: Vec<(PathBuf, bool)> = around.map(|root| (root.into(), false)).collect();
            let nearby =
                self.directories.iter().chain(&self.current).filter(|_| !self.linked.is_empty());
            roots.extend(nearby.filter_map(|it| Some((BuildTree::of_project(it)?, true))));
            roots.sort();
            roots.dedup_by(|a, b| a.0 == b.0);
            let read = |(root, needs_proof): (PathBuf, bool)| {
                let tree = BuildTree::read(root);
                let is_ours = match needs_proof {
                    true => tree.units.files().any(|cmx| self.is_linked(cmx)),
                    false => tree.units.files().next().is_some(),
                };
                is_ours.then_some(tree)
            };
            roots.into_iter().filter_map(read).collect()
        })
    }

    pub(crate) fn installed(&self) -> &Units {
        self.installed.get_or_init(|| {
            installed::units(&[&self.directories, self.current.as_slice()].concat())
        })
    }

    pub(crate) fn is_linked(&self, cmx: &Path) -> bool {
        digest(cmx).is_some_and(|digest| self.linked.contains(&digest))
    }

    /// The binary that holds the function, as far as that is known.
    pub(crate) fn binary_of(&self, function: &Function) -> Option<&LinkedBinary> {
        let is_plugin = |path: &Path| path.extension().is_some_and(|it| it == "cmxs");
        let mut programs = self.binaries.iter().filter(|binary| !is_plugin(&binary.path));
        programs.find(|binary| binary.path.ends_with(&function.program))
    }

    /// The unit that holds the function. A name alone does not make it an installed one, since the
    /// user's `Parser` is not that of some library that happens to be there.
    pub(crate) fn unit_of(&self, function: &Function) -> Option<Unit<'_>> {
        let has_tree = !self.trees().is_empty();
        possible_units(function).iter().find_map(|name| {
            self.built_unit(function, name).or_else(|| {
                let is_checked = !self.linked.is_empty();
                let files = (is_checked || has_tree).then(|| self.installed().named(name))?;
                let cmx = files.iter().find(|cmx| !is_checked || self.is_linked(cmx))?;
                Some(Unit::Installed(cmx))
            })
        })
    }

    fn built_unit(&self, function: &Function, name: &str) -> Option<Unit<'_>> {
        let trees = self.trees().iter();
        let units =
            trees.flat_map(|tree| tree.units.named(name).iter().map(move |cmx| (tree, cmx)));
        // dune and the compiler may be in the recording too, each with a `Main` of its own.
        let program = self.binary_of(function).filter(|_| !function.program.is_empty());
        let is_in_program = |tree: &BuildTree, cmx: &Path| {
            program.is_none_or(|program| {
                program.path.starts_with(&tree.root)
                    || digest(cmx).is_some_and(|digest| program.digests.contains(&digest))
            })
        };
        let fit = |&(tree, cmx): &(&BuildTree, &PathBuf)| {
            let directory = tree.source_directory(cmx);
            let holds_file = Path::new(&function.file).starts_with(directory);
            (self.is_linked(cmx), holds_file.then(|| directory.iter().count()))
        };
        let units = units.filter(|(tree, cmx)| is_in_program(tree, cmx));
        units.max_by_key(fit).map(|(tree, cmx)| Unit::Built(tree, cmx))
    }
}
