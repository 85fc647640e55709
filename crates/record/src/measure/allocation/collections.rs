//! Noticing minor collections that come without a change of `young_trigger` that we could see.
//! OCaml 4's `Gc.full_major` makes them, and so does the backup thread of a blocked domain. The
//! bytes that are allocated after such a collection have too little chance to be sampled.

/// We tolerate one unseen collection in this many stretches, and `UNSEEN_BY_CHANCE` more, since we
/// check only a random few of the stretches.
const STRETCHES_PER_UNSEEN: i64 = 50;
const UNSEEN_BY_CHANCE: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Collections {
    /// The runtime's count of minor collections when we last read it.
    count: u64,
    /// The number of stretches that we have watched, and of the unseen collections in them. OCaml 4
    /// does not count a collection of an empty heap, so each of those takes one off.
    watched: i64,
    unseen: i64,
}

impl Collections {
    pub(super) fn new(count: u64) -> Collections {
        Collections { count, watched: 0, unseen: 0 }
    }

    /// Takes a new reading of the runtime's count. `is_collected` says that we saw a collection end
    /// the last stretch. `stretches` is how many that stretch stands for, or 0 if others have
    /// passed since the last reading.
    pub(super) fn update(&mut self, count: u64, is_collected: bool, stretches: u64) {
        let since = count.wrapping_sub(std::mem::replace(&mut self.count, count)) as i64;
        self.unseen += stretches as i64 * (since - i64::from(is_collected));
        self.watched += stretches as i64;
    }

    /// Says whether too many collections went unseen. `writes` is how many changes of the trigger
    /// may have come since the last reading, and `stretches` is how many a watched stretch now
    /// stands for.
    pub(super) fn are_often_unseen(&self, count: u64, writes: u64, stretches: u64) -> bool {
        let tolerated =
            (writes + UNSEEN_BY_CHANCE * stretches) as i64 + self.watched / STRETCHES_PER_UNSEEN;
        self.unseen + count.wrapping_sub(self.count) as i64 > tolerated
    }
}
