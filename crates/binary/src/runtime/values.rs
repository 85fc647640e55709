//! How OCaml represents values, which is the same in every version that we know.

/// The most bytes that one allocation in the minor heap takes, with its header.
pub const MAX_SMALL_BYTES: u64 = 257 * 8;

/// The value `()`.
pub(crate) const UNIT: u64 = 1;

// A block's tag is the low byte of its header, which is the word before its first field.
pub(crate) const CONTINUATION_TAG: u8 = 245;
pub(crate) const CLOSURE_TAG: u8 = 247;
pub(crate) const INFIX_TAG: u8 = 249;
pub(crate) const STRING_TAG: u8 = 252;

/// The number of fields of the block that has this header.
pub fn field_count(header: u64) -> u64 {
    header >> 10
}
