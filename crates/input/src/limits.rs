//! The limits that several formats share.

/// The most frames in one stack of a text format.
pub(crate) const MAX_DEPTH: usize = 1_000_000;
/// A larger period or count is damage, and a few of them would overflow a sum.
pub(crate) const MAX_WEIGHT: u64 = 1 << 46;
