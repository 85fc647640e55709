//! Where a result goes. A file is replaced whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::messages::Messages;

const BUFFER: usize = 1 << 16;
/// The endings of file names that promise a format.
const ENDINGS: [(&str, &str); 14] = [
    (".svg", "SVG"),
    (".png", "PNG"),
    (".pdf", "PDF"),
    (".html", "HTML"),
    (".htm", "HTML"),
    (".json", "JSON"),
    (".csv", "CSV"),
    (".md", "Markdown"),
    (".txt", "text"),
    (".folded", "folded stacks"),
    (".dot", "DOT"),
    (".pb.gz", "pprof"),
    (".pprof", "pprof"),
    (".data", "perf.data"),
];

pub(crate) enum Destination {
    Stdout,
    /// A device or a pipe, which cannot be replaced.
    Stream(PathBuf),
    File(PathBuf),
}

impl Destination {
    /// Checks now what would otherwise fail after all the work.
    pub(crate) fn prepare(path: Option<&Path>, inputs: &[PathBuf]) -> Result<Destination> {
        let Some(path) = path.filter(|&path| path != Path::new("-")) else {
            return Ok(Destination::Stdout);
        };
        if path.is_dir() {
            bail!("{} is a directory; give -o a file name", path.display());
        }
        if path.metadata().is_ok_and(|metadata| !metadata.is_file())
            || path.starts_with("/dev") && path.is_symlink()
        {
            return Ok(Destination::Stream(path.into()));
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let is_input =
            inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == target));
        if is_input || is_recording(&target) {
            bail!(
                "{} is an input or a recording, and would be lost; give -o another name",
                path.display()
            );
        }
        temporary_beside(&target)?;
        Ok(Destination::File(target))
    }

    pub(crate) fn write(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let buffered = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(BUFFER, out);
            write(&mut out).and_then(|()| out.flush())
        };
        let failure = |path: &Path| format!("cannot write {}", path.display());
        match self {
            Destination::Stdout => {
                buffered(&mut io::stdout().lock()).context("cannot write to standard output")
            }
            Destination::Stream(path) => File::create(&path)
                .and_then(|mut f| buffered(&mut f))
                .with_context(|| failure(&path)),
            Destination::File(path) => {
                let mut file = temporary_beside(&path)?;
                let replace = || {
                    if let Ok(old) = fs::metadata(&path) {
                        file.as_file().set_permissions(old.permissions())?;
                    }
                    buffered(file.as_file_mut())?;
                    file.persist(&path).map(drop).map_err(|failed| failed.error)
                };
                replace().with_context(|| failure(&path))
            }
        }
    }
}

fn temporary_beside(path: &Path) -> Result<NamedTempFile> {
    let directory =
        path.parent().filter(|parent| parent != &Path::new("")).unwrap_or(Path::new("."));
    let file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
    file.map_err(|error| {
        anyhow::anyhow!(
            "cannot write {}: {}; check that its directory exists and is writable",
            path.display(),
            error.kind()
        )
    })
}

fn is_recording(path: &Path) -> bool {
    let mut magic = [0; 8];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && &magic == b"PERFILE2"
}

/// The format that the ending of a file's name stands for.
pub(crate) fn promised_format(path: &Path) -> Option<&'static str> {
    let name = path.to_string_lossy().to_lowercase();
    ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|&(_, format)| format)
}

/// Warns if the file's name promises another format than the one that it gets.
pub(crate) fn warn_of_ending(path: Option<&Path>, format: &str, messages: &Messages) {
    let name = path.map_or(String::new(), |path| path.to_string_lossy().into_owned());
    let is_kept = |promised: &str| {
        promised == format || promised == "text" && !["SVG", "pprof", "HTML"].contains(&format)
    };
    if let Some(promised) = path.and_then(promised_format).filter(|promised| !is_kept(promised)) {
        messages.warn(&format!(
            "{name} is named like {promised}, but gets {format}; --help shows how to choose the format"
        ));
    }
}

/// Whether the name asks for a picture.
pub(crate) fn is_svg(path: &Path) -> bool {
    promised_format(path) == Some("SVG")
}

/// Whether the name asks for the explorer.
pub(crate) fn is_html(path: &Path) -> bool {
    promised_format(path) == Some("HTML")
}
