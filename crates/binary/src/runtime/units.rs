//! Which compiled units an executable or a plugin was linked from.

use std::path::PathBuf;

use super::names::{GLOBALS_MAP, PLUGIN_HEADER};
use crate::image::Image;

/// The digest of a unit's `.cmx` file, which that file ends with.
pub type UnitDigest = [u8; 16];

/// What `Marshal` writes before a string of 16 bytes.
const DIGEST_PREFIX: u8 = 0x30;

/// An OCaml executable or plugin, and what it was linked from.
#[derive(Clone, Debug)]
pub struct LinkedBinary {
    /// The file that was read.
    pub path: PathBuf,
    /// The digests of its units, among other runs of bytes that look like one. That will do to look
    /// a digest up, and needs no knowledge of the list's type, which differs between versions.
    pub digests: Vec<UnitDigest>,
}

impl Image {
    /// What it was linked from, if it is OCaml code.
    pub fn linked(&self) -> Option<LinkedBinary> {
        self.tables()?;
        let list = [GLOBALS_MAP, PLUGIN_HEADER].into_iter().find_map(|name| {
            let address = self.elf.label(name)?;
            let words =
                super::values::field_count(u64::from_le_bytes(self.elf.read_before(address)?));
            self.elf.read(address..address.checked_add(words * 8)?)
        });
        let starts = list.unwrap_or_default().windows(17).filter(|run| run[0] == DIGEST_PREFIX);
        let digests = starts.filter_map(|run| run.last_chunk().copied()).collect();
        Some(LinkedBinary { path: self.path().into(), digests })
    }
}
