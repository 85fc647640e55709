//! The paths from the roots, with lists and trees folded.

use rustc_hash::FxHashMap;

use crate::labels::Label;

/// Past so many steps, or so many paths in all, a path has only its last step added.
const MAX_DEPTH: u8 = 16;
const MAX_PATHS: usize = 1 << 20;

/// A path, as an index. The empty one stands for a block that has not been reached.
pub(crate) type PathId = u32;
pub(crate) const UNREACHED: PathId = 0;

#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) parent: PathId,
    pub(crate) label: Label,
    /// The index of the root that it starts from.
    pub(crate) root: usize,
    depth: u8,
    /// The path with which steps were first left out, if they were.
    omitted: Option<PathId>,
}

impl Path {
    /// Whether its last step is the first after the root.
    pub(crate) fn is_at_root(self) -> bool {
        self.depth == 2
    }
}

pub(crate) struct Paths {
    /// A path comes after its parent.
    pub(crate) all: Vec<Path>,
    steps: FxHashMap<(PathId, Label), PathId>,
}

impl Paths {
    pub(crate) fn new() -> Paths {
        let empty =
            Path { parent: UNREACHED, label: Label::Omitted, root: 0, depth: 0, omitted: None };
        Paths { all: vec![empty], steps: FxHashMap::default() }
    }

    pub(crate) fn get(&self, id: PathId) -> Path {
        self.all[id as usize]
    }

    /// The path with one more step. A step that it has taken before leads back to there.
    pub(crate) fn step(&mut self, from: PathId, label: Label) -> PathId {
        if let Some(&known) = self.steps.get(&(from, label)) {
            return known;
        }
        let path = self.get(from);
        let ancestors = std::iter::successors(Some(from), |&id| Some(self.get(id).parent));
        let earlier =
            ancestors.take_while(|&id| id != UNREACHED).find(|&id| self.get(id).label == label);
        let is_full = path.depth >= MAX_DEPTH || path.depth > 1 && self.all.len() >= MAX_PATHS;
        let to = match (earlier, path.omitted) {
            (Some(earlier), _) => earlier,
            (_, Some(omitted)) if omitted != from => self.step(omitted, label),
            (_, None) if is_full && label != Label::Omitted => {
                let omitted = self.step(from, Label::Omitted);
                self.step(omitted, label)
            }
            _ => self.add(from, label),
        };
        self.steps.insert((from, label), to);
        to
    }

    fn add(&mut self, parent: PathId, label: Label) -> PathId {
        let (id, Path { root, depth, omitted, .. }) = (self.all.len() as PathId, self.get(parent));
        let root = if let Label::Root(index) = label { index } else { root };
        let omitted = omitted.or((label == Label::Omitted).then_some(id));
        self.all.push(Path { parent, label, root, depth: depth + 1, omitted });
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_of_kinds_is_folded_and_no_path_grows_without_end() {
        let mut paths = Paths::new();
        let root = paths.step(UNREACHED, Label::Root(7));
        let cell = paths.step(root, Label::Closure(1));
        let other = paths.step(cell, Label::Closure(2));
        assert_eq!(paths.step(other, Label::Closure(1)), cell);
        let last = (3..1000).fold(other, |path, code| paths.step(path, Label::Closure(code)));
        let Path { label, root, depth, .. } = paths.get(last);
        assert_eq!((label, root, depth), (Label::Closure(999), 7, MAX_DEPTH + 2));
    }
}
