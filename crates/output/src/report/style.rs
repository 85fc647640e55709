//! Fitting text to a terminal, and colouring it.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::{percent, printable};

/// A share of at least this is coloured.
const HOT_PERCENT: f64 = 5.0;

/// What the text is shown on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// The terminal's columns. Names and notes are shortened to fit them.
    pub width: Option<usize>,
    /// Whether to colour it.
    pub is_coloured: bool,
}

impl Style {
    pub(crate) fn paint(self, code: &str, text: &str) -> String {
        if self.is_coloured && !text.trim().is_empty() {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    /// A share, right-aligned, or a dash for exactly nothing.
    pub(crate) fn share(self, part: u64, total: u64, width: usize) -> String {
        match percent(part, total) {
            _ if part == 0 => format!("{:>width$}", "-"),
            value if value >= HOT_PERCENT => {
                self.paint("31", &format!("{value:>0$.2}%", width - 1))
            }
            value => format!("{value:>0$.2}%", width - 1),
        }
    }

    /// A text after `used` columns. Where a terminal is too narrow, its end is cut off.
    pub(crate) fn shorten(self, used: usize, text: &str) -> String {
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(used));
        cut(printable(text).chars(), room).into_iter().collect()
    }

    /// A name and a note after numbers that take `used` columns. Where a terminal is too narrow,
    /// their starts are cut off.
    pub(crate) fn name_and_note(
        self,
        used: usize,
        name: &str,
        name_width: usize,
        note: &str,
    ) -> String {
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(used).max(12));
        let name_width = name_width.min(if note.is_empty() { room } else { room / 3 * 2 });
        let name =
            keep_end(&printable(name), if self.width.is_some() { name_width } else { usize::MAX });
        if note.is_empty() {
            return name;
        }
        let padding = " ".repeat(name_width.saturating_sub(name.width()) + 2);
        let note = keep_end(&printable(note), room.saturating_sub(name_width + 2));
        format!("{name}{padding}{}", self.paint("2", &note))
    }
}

fn keep_end(text: &str, columns: usize) -> String {
    cut(text.chars().rev(), columns).into_iter().rev().collect()
}

/// The characters if they fit in the columns, or else the first of them and an ellipsis.
fn cut(characters: impl Iterator<Item = char>, columns: usize) -> Vec<char> {
    let width = |character: char| character.width().unwrap_or(0);
    let mut kept: Vec<char> = characters.collect();
    let mut used: usize = kept.iter().copied().map(width).sum();
    if used > columns {
        while used >= columns
            && let Some(last) = kept.pop()
        {
            used -= width(last);
        }
        kept.push('…');
    }
    kept
}
