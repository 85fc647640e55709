//! One row of a report.

use profile::{Caused, Cost, Fates, Function, FunctionId};

#[derive(Default)]
pub(super) struct Row<'a> {
    pub(super) name: String,
    /// The function, and the line that the row is about.
    pub(super) place: Option<(FunctionId, &'a Function, u32)>,
    /// For a library, whose it is.
    pub(super) whose: Option<&'static str>,
    pub(super) cost: Cost,
    pub(super) caused: Caused,
    /// What became of the blocks that it allocated, if they were followed.
    pub(super) fates: Option<Fates>,
    pub(super) calls: Option<Calls>,
    /// For a kind of block, how many there are, and their least and greatest size.
    pub(super) blocks: Option<(u64, [u64; 2])>,
}

/// The calls between one function and another.
#[derive(Clone)]
pub(super) struct Neighbour {
    pub(super) id: FunctionId,
    pub(super) name: String,
    /// The weight of the samples that have such a call, each counted once.
    pub(super) weight: u64,
    /// The part of that weight in which the call is only an estimate.
    pub(super) estimated: u64,
    /// Each call site as `file:line`, with its weight, the heaviest first.
    pub(super) sites: Vec<(String, u64)>,
}

#[derive(Default)]
pub(super) struct Calls {
    pub(super) callers: Vec<Neighbour>,
    pub(super) callees: Vec<Neighbour>,
}
