//! A row of a text report:
//!
//! ```text
//! [vma] { samples [cum. samples] % [cum. %] }... [linenr info] [image name] [app name] symbol name
//! ```

use crate::limits::MAX_WEIGHT;
use events::Symbol;

const POSITION_WIDTH: usize = 28;
const NAME_WIDTH: usize = 25;
const NO_POSITION: &str = "(no location information)";

/// Which columns a report has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Columns {
    has_address: bool,
    /// The number of count columns. There is one for each event, thread or processor.
    pub(super) counts: usize,
    is_cumulative: bool,
    has_position: bool,
    has_image: bool,
    has_application: bool,
}

pub(super) struct Row<'a> {
    pub(super) counts: Vec<u64>,
    pub(super) symbol: Symbol,
    /// This is empty if the report covers only one application.
    pub(super) application: &'a str,
}

fn take_word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (word, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
    *rest = after.trim_start();
    Some(word).filter(|word| !word.is_empty())
}

fn is_percentage(word: &str) -> bool {
    word == "0" || word.contains('.') && word.parse::<f64>().is_ok()
}

fn is_address(word: &str) -> bool {
    matches!(word.len(), 8 | 16) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Takes a value that may hold single blanks. If it fits its column, padding shows where it ends.
/// A longer one ends at the next blank, unless it is a path and the next word continues that path.
fn take_field<'a>(rest: &mut &'a str, width: usize) -> Option<&'a str> {
    let text = *rest;
    let parenthesis = || {
        (text.starts_with(NO_POSITION)
            || text.starts_with("anon (")
            || text.contains("] (tgid:") && text.starts_with('['))
        .then(|| text.find(')').map(|at| at + 1))?
    };
    let padding = || text.find("  ").filter(|&at| at < width);
    let words = || {
        let mut end = text.find([' ', '\t'])?;
        while let Some((next, _)) = text[end + 1..].split_once(' ')
            && text.starts_with('/')
            && next.contains('/')
            && !next.starts_with('/')
        {
            end += 1 + next.len();
        }
        Some(end)
    };
    let (field, after) = text.split_at(parenthesis().or_else(padding).or_else(words)?);
    *rest = after.trim_start();
    Some(field)
}

impl Columns {
    pub(super) fn from_header(line: &str) -> Option<Columns> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let has = |first: &str, second: &str| words.windows(2).any(|pair| pair == [first, second]);
        let is_cumulative = has("cum.", "samples");
        let counts = words.iter().filter(|&&word| word == "samples").count()
            / (1 + usize::from(is_cumulative));
        (matches!(words.first(), Some(&("vma" | "samples"))) && has("symbol", "name") && counts > 0)
            .then(|| Columns {
                has_address: words[0] == "vma",
                counts,
                is_cumulative,
                has_position: has("linenr", "info"),
                has_image: has("image", "name"),
                has_application: has("app", "name"),
            })
    }

    /// Guesses the columns from a function's row, for a report printed without its header (`-n`). A
    /// C++ name can look like several columns, so callers should trust the row with the fewest.
    pub(super) fn from_row(line: &str) -> Option<Columns> {
        let words: Vec<&str> = line.split_whitespace().take(4096).collect();
        let is_count = |word: &str| word.parse::<u64>().is_ok();
        let has_address =
            is_address(words.first()?) && words.get(1).is_some_and(|word| is_count(word));
        let mut rest = &words[usize::from(has_address)..];
        let is_cumulative = matches!(rest, [a, b, c, d, ..] if is_count(a) && is_count(b) && c.contains('.') && is_percentage(c) && is_percentage(d));
        let group = if is_cumulative { 4 } else { 2 };
        let mut counts = 0;
        while rest.len() > group && is_count(rest[0]) && is_percentage(rest[group - 1]) {
            (counts, rest) = (counts + 1, &rest[group..]);
        }
        let position_words = match rest {
            ["(no", "location", ..] => 3,
            [first, _, ..] => {
                usize::from(first.rsplit_once(':').is_some_and(|(_, line)| is_count(line)))
            }
            _ => 0,
        };
        let names = rest
            .len()
            .saturating_sub(position_words + usize::from(rest.last() == Some(&"symbols)")));
        let has_position = position_words > 0;
        (counts > 0 && names > 0).then_some(Columns {
            has_address,
            counts,
            is_cumulative,
            has_position,
            has_image: names > 1,
            has_application: names > 2,
        })
    }

    pub(super) fn name_columns(self) -> usize {
        usize::from(self.has_image) + usize::from(self.has_application)
    }

    fn take_numbers(self, rest: &mut &str, is_detail: bool) -> Option<(Option<u64>, Vec<u64>)> {
        let address = if self.has_address {
            Some(u64::from_str_radix(take_word(rest)?, 16).ok()?)
        } else {
            None
        };
        let mut take_count = || {
            let count = take_word(rest)?.parse().ok().filter(|&count| count <= MAX_WEIGHT)?;
            let others = if self.is_cumulative { 3 } else { 1 };
            (0..others).try_for_each(|at| {
                take_word(rest)
                    .filter(|word| is_percentage(word) || at == 0 && others == 3)
                    .map(drop)
            })?;
            Some(count)
        };
        let counts = (0..self.counts).map(|_| take_count()).collect::<Option<Vec<u64>>>()?;
        (address.is_some() || !is_detail).then_some((address, counts))
    }

    /// Reads one instruction's address and counts from a row of `opreport -d`.
    pub(super) fn detail(self, line: &str) -> Option<(u64, Vec<u64>)> {
        let mut rest = line.trim();
        let (address, counts) = self.take_numbers(&mut rest, true)?;
        let is_position = rest.is_empty()
            || self.has_position
                && (rest == NO_POSITION
                    || rest.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok()));
        is_position.then_some((address?, counts))
    }

    pub(super) fn row(self, line: &str) -> Option<Row<'_>> {
        let mut rest = line.trim();
        let (address, counts) = self.take_numbers(&mut rest, false)?;
        let mut field =
            |is_there: bool, width| if is_there { take_field(&mut rest, width) } else { Some("") };
        let position = field(self.has_position, POSITION_WIDTH)?.rsplit_once(':');
        let (file, line) = position
            .and_then(|(file, line)| Some((file, line.parse().ok().filter(|&line| line > 0)?)))
            .unwrap_or_default();
        let image = field(self.has_image, NAME_WIDTH)?;
        let application = field(self.has_application, NAME_WIDTH)?;
        let image = if self.has_image { image } else { application };
        let symbol = Symbol {
            image: image.into(),
            name: rest.into(),
            address,
            file: file.into(),
            line,
            is_kernel: false,
        };
        (!rest.is_empty()).then_some(Row { counts, symbol, application })
    }
}
