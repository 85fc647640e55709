//! Noticing that an input file was written to while we read it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use crate::Error;

/// Two recordings differ within this many bytes, since their first samples have other times.
const HEAD_BYTES: u64 = 64 << 10;

/// A file as it was before we read it.
pub struct FileWatch(Option<(File, State)>);

struct State {
    length: u64,
    modified: SystemTime,
    head: Vec<u8>,
}

impl State {
    fn of(file: &File) -> io::Result<State> {
        let metadata = file.metadata()?;
        let mut head = vec![0; metadata.len().min(HEAD_BYTES) as usize];
        let count = file.read_at(&mut head, 0)?;
        head.truncate(count);
        Ok(State { length: metadata.len(), modified: metadata.modified()?, head })
    }
}

impl FileWatch {
    /// A pipe needs no watching, and passes every check.
    pub fn start(file: &File) -> io::Result<FileWatch> {
        if !file.metadata()?.is_file() {
            return Ok(FileWatch(None));
        }
        Ok(FileWatch(Some((file.try_clone()?, State::of(file)?))))
    }

    /// Fails if the file was overwritten or cut since. Otherwise it gives a warning if the file has
    /// grown at its end, as one does while perf is still recording.
    pub fn check(&self) -> Result<Option<&'static str>, Error> {
        let Some((file, before)) = &self.0 else { return Ok(None) };
        let now = State::of(file)?;
        let is_untouched = (now.length, now.modified) == (before.length, before.modified);
        match now.head.starts_with(&before.head) {
            true if is_untouched => Ok(None),
            true if now.length > before.length => Ok(Some(
                "it grew while it was read, so its end may be missing; run this again once it is complete",
            )),
            _ => Err(Error::Changed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_growth_at_the_end_passes() {
        let check_after = |change: &dyn Fn(&File) -> io::Result<()>| {
            let file = tempfile::tempfile().unwrap();
            file.write_all_at(&[b'a'; 100_000], 0).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            let watch = FileWatch::start(&file).unwrap();
            change(&file).unwrap();
            watch.check().ok().map(|warning| warning.is_some())
        };
        assert_eq!(check_after(&|_| Ok(())), Some(false));
        assert_eq!(check_after(&|file| file.write_all_at(b"b", 100_000)), Some(true));
        assert_eq!(check_after(&|file| file.write_all_at(b"b", 90_000)), None);
        assert_eq!(check_after(&|file| file.write_all_at(&[b'b'; 200_000], 0)), None);
        assert_eq!(check_after(&|file| file.set_len(80_000)), None);
    }
}
