//! The limits that several formats share.

/// The most frames in one stack of a text format.
pub(crate) const MAX_DEPTH: usize = 1_000_000;
/// A larger period or count is damage, and a few of them would overflow a sum.
pub(crate) const MAX_WEIGHT: u64 = 1 << 46;

/// Whether the word is a whole number past [`MAX_WEIGHT`], however large.
pub(crate) fn is_too_heavy(word: &[u8]) -> bool {
    !word.is_empty()
        && word.iter().all(u8::is_ascii_digit)
        && crate::tokens::decimal(word).is_none_or(|weight| weight > MAX_WEIGHT)
}
