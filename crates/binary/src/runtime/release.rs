//! Finding `Sys.ocaml_version` in an image's data.

use super::names;
use super::values::STRING_TAG;
use super::versions::{Release, Version};
use crate::bytes::until_nul;
use crate::elf::Elf;

/// The first OCaml string in the data that reads like a release number, and that number.
pub(crate) fn find(elf: &Elf) -> Option<(&str, Release)> {
    // The program's own units come before the standard library, and may hold such strings too.
    let sys = names::SYS_DATA.iter().find_map(|name| elf.label(name)).unwrap_or(0);
    let mut data = elf.segments.iter().filter(|segment| segment.writable);
    data.find_map(|segment| {
        let bytes = &elf.bytes[segment.file.clone()];
        let first = segment.address.max(sys.saturating_sub(8)).checked_next_multiple_of(8)?;
        ((first - segment.address) as usize..bytes.len()).step_by(8).find_map(|at| {
            let [STRING_TAG, _, 0, 0, 0, 0, 0, 0, _, b'.', ..] = bytes[at..] else { return None };
            let text = str::from_utf8(until_nul(&bytes[at + 8..])?).ok()?;
            Some((text, parse(text)?))
        })
    })
}

/// Reads `4.06.1`, `5.3.0+flambda` or `5.4.0~beta1`.
fn parse(text: &str) -> Option<Release> {
    let number = |part: &str| part.parse().ok().filter(|_| part.len() <= 2);
    let numbers: Option<Vec<u8>> = text.split(['+', '~']).next()?.split('.').map(number).collect();
    let [major, minor, _] = numbers?[..] else { return None };
    (text.len() < 40 && Version::is_known_major(major)).then_some((major, minor))
}
