//! The files that the inputs on the command line stand for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use binary::BinaryFile;

use crate::intervals::Span;
use crate::messages::Messages;

/// A file to read.
pub(crate) struct Listed {
    pub(crate) path: PathBuf,
    /// It was found in a folder, and may be no recording at all.
    pub(crate) is_found: bool,
}

#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) files: Vec<Listed>,
    /// The programs that the folders hold beside their recordings.
    pub(crate) programs: Vec<BinaryFile>,
}

impl Inputs {
    pub(crate) fn list(paths: &[PathBuf], messages: &Messages) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for path in paths {
            if let Some(span) = Span::parse(path)? {
                let before = inputs.files.len();
                inputs.add_folder(&span.folder, |file| span.contains(file), messages)?;
                ensure!(
                    inputs.files.len() > before,
                    "no profile starts in {}; give the earlier end first, and see the files' names for their starts in UTC",
                    path.display()
                );
            } else if path.is_dir() {
                inputs.add_folder(path, |_| true, messages)?;
            } else {
                inputs.files.push(Listed { path: path.clone(), is_found: false });
            }
        }
        Ok(inputs)
    }

    /// The files that no output may replace.
    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().map(|file| file.path.clone())
    }

    fn add_folder(
        &mut self,
        folder: &Path,
        is_wanted: impl Fn(&Path) -> bool,
        messages: &Messages,
    ) -> Result<()> {
        let entries =
            folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> = entries
            .with_context(|| format!("cannot list {}; check its permissions", folder.display()))?;
        files.retain(|file| {
            is_wanted(file)
                && file.is_file()
                && !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        });
        files.sort();
        for path in files {
            let program = BinaryFile::from(&path);
            if program.image().is_ok() {
                self.programs.push(program);
            } else if path.extension().is_some_and(|extension| extension == "old") {
                let name = path.display();
                messages.warn(&format!("skipped {name}: perf left it from an earlier recording"));
            } else {
                self.files.push(Listed { path, is_found: true });
            }
        }
        Ok(())
    }
}
