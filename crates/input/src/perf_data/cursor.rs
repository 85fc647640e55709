//! Little-endian fields, read in turn.

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(super) fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    pub(super) fn words(&mut self, count: u64) -> Option<&'a [u8]> {
        self.bytes(count.checked_mul(8)?)
    }

    pub(super) fn skip(&mut self, count: u64) -> Option<&mut Self> {
        self.bytes(count)?;
        Some(self)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(4)?.first_chunk()?))
    }

    pub(super) fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(8)?.first_chunk()?))
    }

    /// The bytes up to the first NUL.
    pub(super) fn string(self) -> &'a [u8] {
        &self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]
    }

    /// A string after its padded length, as in the header's sections.
    pub(super) fn counted_string(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(String::from_utf8_lossy(Cursor(self.bytes(length.into())?).string()).into_owned())
    }
}

pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> + Clone {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}
