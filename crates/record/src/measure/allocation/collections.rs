//! Noticing minor collections that come without a change of the trigger that we could see: by
//! OCaml 4's `Gc.full_major`, or by the thread that stands in for a blocked domain. The bytes after
//! such a one have too little chance to be sampled.

/// We tolerate one in so many stretches, and so many more finds, which chance can bring.
const STRETCHES_PER_UNSEEN: i64 = 50;
const UNSEEN_BY_CHANCE: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Collections {
    /// The runtime's count as of our last look.
    count: u64,
    /// The stretches that we have watched, and the unseen collections in them, less those of an
    /// empty heap, which OCaml 4 does not count.
    watched: i64,
    unseen: i64,
}

impl Collections {
    pub(super) fn new(count: u64) -> Collections {
        Collections { count, watched: 0, unseen: 0 }
    }

    /// `is_collected` says that we saw a collection end the last stretch. `stretches` is how many that
    /// one stands for: none if others have passed since our last look.
    pub(super) fn update(&mut self, count: u64, is_collected: bool, stretches: u64) {
        let since = count.wrapping_sub(std::mem::replace(&mut self.count, count)) as i64;
        self.unseen += stretches as i64 * (since - i64::from(is_collected));
        self.watched += stretches as i64;
    }

    /// `writes` is how many changes of the trigger may have come since our last look, and
    /// `stretches` how many one that we watch now stands for.
    pub(super) fn are_often_unseen(&self, count: u64, writes: u64, stretches: u64) -> bool {
        let tolerated =
            (writes + UNSEEN_BY_CHANCE * stretches) as i64 + self.watched / STRETCHES_PER_UNSEEN;
        self.unseen + count.wrapping_sub(self.count) as i64 > tolerated
    }
}
