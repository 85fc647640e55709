//! Finding `Sys.ocaml_version` in an image's data.

use super::values::STRING_TAG;
use super::versions::{Release, Version};
use crate::bytes::until_nul;
use crate::elf::Elf;

/// How the name of an exception of `Sys` ends. It marks that unit's data, even without symbols.
const IN_SYS: &[u8] = b"Sys.Break\0";
/// All of that unit's data is within so many bytes of the name.
const SYS_BYTES: usize = 8 << 10;

/// Other units seldom have the same name, so we look no further than this.
const MAX_NAMES: usize = 16;

/// The release number in the data of `Sys`, as text and parsed. Other units may hold such strings too.
pub(crate) fn find(elf: &Elf) -> Option<(&str, Release)> {
    let mut data = elf.segments.iter().filter(|segment| segment.writable);
    data.find_map(|segment| {
        let bytes = &elf.bytes[segment.file.clone()];
        let release_at = |at: usize| {
            let [STRING_TAG, _, 0, 0, 0, 0, 0, 0, _, b'.', ..] = bytes[at..] else { return None };
            let text = str::from_utf8(until_nul(&bytes[at + 8..])?).ok()?;
            Some((text, parse(text)?))
        };
        let near = |name: usize| {
            let around = name.saturating_sub(SYS_BYTES)..bytes.len().min(name + SYS_BYTES);
            around.filter_map(move |at| Some((at.abs_diff(name), release_at(at)?)))
        };
        let names = memchr::memmem::find_iter(bytes, IN_SYS).take(MAX_NAMES);
        names.flat_map(near).min().map(|(_, release)| release)
    })
}

/// Reads `4.06.1`, `5.3.0+flambda` or `5.4.0~beta1`.
fn parse(text: &str) -> Option<Release> {
    let number = |part: &str| part.parse().ok().filter(|_| part.len() <= 2);
    let numbers: Option<Vec<u8>> = text.split(['+', '~']).next()?.split('.').map(number).collect();
    let [major, minor, _] = numbers?[..] else { return None };
    (text.len() < 40 && Version::is_known_major(major)).then_some((major, minor))
}
