//! Where a snapshot's resident memory is, and who holds its heap.

use std::io::{self, Write};

use profile::{Held, Profile, Unit};
use unicode_width::UnicodeWidthStr;

use super::kinds::AMOUNTS;
use super::style::Style;
use crate::text::{amount, count, origin, printable};

const ROOTS: usize = 15;
const MAX_NAME_WIDTH: usize = 50;

fn bytes(bytes: u64) -> String {
    if bytes == 0 { "-".into() } else { amount(bytes, Unit::Bytes) }
}

/// Writes the resident memory's parts, and the roots that hold the most.
pub(super) fn write_holders(
    profile: &Profile,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let parts = profile.resident_parts();
    let resident = parts.iter().map(|(_, bytes)| bytes).sum();
    if !parts.is_empty() {
        writeln!(
            out,
            "{}",
            style.paint("1", &format!("{AMOUNTS}of {} resident", bytes(resident)))
        )?;
        for (name, weight) in parts {
            writeln!(
                out,
                "{} {:>15}  {}",
                style.share(weight, resident, 9),
                bytes(weight),
                printable(name)
            )?;
        }
        writeln!(out)?;
    }
    let roots = profile.held_by_roots();
    let (shown, total) =
        (&roots[..roots.len().min(ROOTS)], roots.iter().map(|(_, held)| held.bytes).sum());
    let has_bigarrays = shown.iter().any(|(_, held)| held.bigarrays > 0);
    let numbers = format!(
        "    share      holds      alone{}  ",
        if has_bigarrays { "  Bigarrays" } else { "" }
    );
    let width = shown
        .iter()
        .map(|&(id, _)| printable(&profile.label(id)).width())
        .max()
        .unwrap_or(0)
        .min(MAX_NAME_WIDTH);
    let heading =
        Style { is_coloured: false, ..style }.name_and_note(numbers.len(), "root", width, "source");
    writeln!(out, "{}", style.paint("1", &format!("{numbers}{heading}")))?;
    for &(id, Held { bytes: held, retained, bigarrays, .. }) in shown {
        write!(out, "{} {:>10} {:>10}", style.share(held, total, 9), bytes(held), bytes(retained))?;
        if has_bigarrays {
            write!(out, " {:>10}", bytes(bigarrays))?;
        }
        writeln!(
            out,
            "  {}",
            style.name_and_note(
                numbers.len(),
                &profile.label(id),
                width,
                &origin(profile.function(id))
            )
        )?;
    }
    if let more @ 1.. = roots.len() - shown.len() {
        let rest = roots[shown.len()..].iter().map(|(_, held)| held.bytes).sum();
        writeln!(out, "… and {} more, which hold {}", count(more as u64), bytes(rest))?;
    }
    writeln!(out)
}
