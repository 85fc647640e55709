//! Names that tell the OCaml programs of one recording apart. Each has a `Main` of its own.

use std::path::{Path, PathBuf};

pub(crate) struct Programs(Vec<PathBuf>);

impl<'a> FromIterator<&'a Path> for Programs {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Programs {
        let is_plugin = |path: &Path| path.extension().is_some_and(|it| it == "cmxs");
        let programs =
            paths.into_iter().filter(|path| path.file_name().is_some() && !is_plugin(path));
        let mut paths: Vec<PathBuf> = programs.map(PathBuf::from).collect();
        paths.sort();
        paths.dedup();
        Programs(paths)
    }
}

impl Programs {
    /// The shortest end of the path that no other program has; empty unless it is one of several.
    pub(crate) fn name(&self, path: &Path) -> String {
        if self.0.len() < 2 || !self.0.iter().any(|known| known == path) {
            return String::new();
        }
        let mut ends = path.ancestors().skip(1).filter_map(|above| path.strip_prefix(above).ok());
        let is_unique =
            |end: &&Path| self.0.iter().filter(|other| other.ends_with(end)).count() == 1;
        ends.find(is_unique).unwrap_or(path).to_string_lossy().into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_as_many_directories_as_it_needs() {
        let paths =
            ["/usr/bin/dune", "/p/bin/main.exe", "/p/test/main.exe", "/p/a.cmxs"].map(Path::new);
        let programs: Programs = paths.into_iter().collect();
        assert_eq!(
            paths.map(|path| programs.name(path)),
            ["dune", "bin/main.exe", "test/main.exe", ""]
        );
        assert_eq!(Programs::from_iter([paths[0], paths[0], paths[3]]).name(paths[0]), "");
    }
}
