//! Reading a binary into memory. We do not map it, because `cp` and some linkers write into an
//! existing file, which would change or take away the bytes of a mapping while we use them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::bytes::Bytes;
use crate::elf::{self, Elf, OpenError};

/// This much of a file's start, and of its end, tells what kind of file it is.
const END_SIZE: u64 = 32;

/// A file that may hold a binary. It and its clones read that at most once.
#[derive(Clone, Debug)]
pub struct BinaryFile {
    path: PathBuf,
    bytes: Arc<Mutex<Option<Bytes>>>,
}

impl<P: Into<PathBuf>> From<P> for BinaryFile {
    fn from(path: P) -> BinaryFile {
        BinaryFile { path: path.into(), bytes: Arc::default() }
    }
}

impl BinaryFile {
    /// The path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn elf(&self) -> Result<Elf, OpenError> {
        let mut known = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = known.clone().map_or_else(|| read(&self.path), Ok)?;
        *known = Some(bytes.clone());
        drop(known);
        Elf::new(bytes)
    }
}

fn read(path: &Path) -> Result<Bytes, OpenError> {
    // Opening a FIFO that a recording happens to name would never return.
    if !path.metadata()?.is_file() {
        return Err(OpenError::NotElf);
    }
    let mut file = File::open(path)?;
    let version = |file: &File| file.metadata().and_then(|now| Ok((now.len(), now.modified()?)));
    let before @ (length, _) = version(&file)?;
    let bytes = read_if_binary(&mut file, length);
    if version(&file)? != before {
        return Err(OpenError::Changed);
    }
    bytes.map(Bytes::from)
}

/// A file of another kind may be a recording of many gigabytes, so we look at its ends first.
fn read_if_binary(file: &mut File, length: u64) -> Result<Vec<u8>, OpenError> {
    let size = END_SIZE.min(length);
    let read_at = |offset: u64| {
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    };
    elf::check_kind(&read_at(0)?, &read_at(length - size)?)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).map_err(io::Error::from)?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
