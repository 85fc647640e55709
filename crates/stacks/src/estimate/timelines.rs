//! The order of samples within each thread.

/// For each thread, the indices of its samples, in order.
pub(super) type Timelines = indexmap::IndexMap<u32, Vec<usize>, rustc_hash::FxBuildHasher>;
