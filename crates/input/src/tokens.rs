//! Words of a line, with the padding that perf's fixed-width columns leave before them.

/// perf prints an address in 16 columns.
const ADDRESS_WIDTH: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub(crate) text: &'a [u8],
    /// The word's offset in the line.
    pub(crate) start: usize,
    /// The word's length together with the blanks before it.
    pub(crate) width: usize,
}

impl Token<'_> {
    pub(crate) fn end(self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is hexadecimal and as wide as an address, which no other column of perf's is.
    pub(crate) fn is_address(self) -> bool {
        self.width >= ADDRESS_WIDTH && hexadecimal(self.text).is_some()
    }
}

pub(crate) fn tokens(line: &[u8]) -> impl Iterator<Item = Token<'_>> + Clone {
    let mut end = 0;
    std::iter::from_fn(move || {
        let previous = end;
        let start = end + line[end..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        end = start + line[start..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
        Some(Token { text: &line[start..end], start, width: end - previous })
    })
}

fn number(text: &[u8], radix: u32) -> Option<u64> {
    let digit = |sum: u64, &byte: &u8| {
        sum.checked_mul(radix.into())?.checked_add(char::from(byte).to_digit(radix)?.into())
    };
    text.iter().try_fold(0, digit).filter(|_| !text.is_empty())
}

pub(crate) fn decimal(text: &[u8]) -> Option<u64> {
    number(text, 10)
}

pub(crate) fn hexadecimal(text: &[u8]) -> Option<u64> {
    number(text, 16)
}
