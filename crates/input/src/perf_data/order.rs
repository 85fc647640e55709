//! Putting records in the order of their times.
//!
//! perf empties each processor's buffer in turn and then marks the end of the round. A record
//! can be older than those of the round before it, but not than those of the one before that.

use std::collections::VecDeque;
use std::sync::Arc;

use super::split::Raw;

/// A round is as large as perf's buffers. Past this size, a file's records wait on disk, and a
/// stream's are sorted in pieces.
const MAX_PENDING_BYTES: usize = 96 << 20;
const MAX_PENDING_RECORDS: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Reorder {
    pending: Vec<(u64, Raw)>,
    pending_bytes: usize,
    /// Of those, how many wait on disk.
    evicted_bytes: usize,
    /// The time up to which a piece was let go early, and whether a record came too late for it.
    forced_until: u64,
    pub(super) is_disordered: bool,
    ready: VecDeque<Raw>,
    ready_bytes: usize,
    /// The most bytes that a round's end found here, as far as they may stay in memory.
    most_held: usize,
    latest: u64,
    latest_of_last_round: u64,
}

/// Counts the bookkeeping too, so that tiny records cannot pile up without bound.
fn cost(raw: &Raw) -> usize {
    raw.body().len() + size_of::<(u64, Raw)>()
}

impl Reorder {
    /// A record without a time stays where it is.
    pub(super) fn push(&mut self, time: Option<u64>, raw: Raw) {
        let time = time.unwrap_or(self.latest);
        self.latest = self.latest.max(time);
        self.pending_bytes += cost(&raw);
        self.pending.push((time, raw));
        self.is_disordered |= time < self.forced_until;
        if self.pending_bytes - self.evicted_bytes > MAX_PENDING_BYTES && !self.evict() {
            self.pending.sort_by_key(|&(time, _)| time);
            self.forced_until = self.pending[self.pending.len() / 2].0;
            self.release(self.forced_until);
        }
    }

    fn evict(&mut self) -> bool {
        let mut runs = self.pending.chunk_by(|a, b| Arc::ptr_eq(a.1.block(), b.1.block()));
        let is_evicted =
            self.pending.len() < MAX_PENDING_RECORDS && runs.all(|run| run[0].1.block().evict());
        self.evicted_bytes = if is_evicted { self.pending_bytes } else { 0 };
        is_evicted
    }

    pub(super) fn finish_round(&mut self) {
        self.most_held = self.most_held.max(self.pending_bytes.min(MAX_PENDING_BYTES));
        self.release(self.latest_of_last_round);
        self.latest_of_last_round = self.latest;
    }

    pub(super) fn release_all(&mut self) {
        self.release(u64::MAX);
    }

    fn release(&mut self, until: u64) {
        self.pending.sort_by_key(|&(time, _)| time);
        let count = self.pending.partition_point(|&(time, _)| time <= until);
        for (_, raw) in self.pending.drain(..count) {
            self.pending_bytes -= cost(&raw);
            self.ready_bytes += cost(&raw);
            self.ready.push_back(raw);
        }
        self.evicted_bytes = self.evicted_bytes.min(self.pending_bytes);
    }

    /// Whether to hand out a batch before reading on. Refilling as batches leave, and not a round
    /// at a time, spares the other threads a wait, and holds no more than was held before.
    pub(super) fn has_ready(&self, bytes: usize, records: usize) -> bool {
        (self.ready_bytes >= bytes || self.ready.len() >= records)
            && self.pending_bytes + self.ready_bytes + bytes / 4 >= self.most_held
    }

    pub(super) fn take_ready(&mut self, bytes: usize, records: usize) -> Vec<Raw> {
        let floor = self.ready_bytes.saturating_sub(bytes);
        let mut taken = Vec::new();
        while self.ready_bytes > floor
            && taken.len() < records
            && let Some(raw) = self.ready.pop_front()
        {
            self.ready_bytes -= cost(&raw);
            taken.push(raw);
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::super::split::Splitter;
    use super::*;
    use crate::blocks::Blocks;

    #[test]
    fn a_round_of_any_size_is_sorted_in_a_file_and_flagged_in_a_stream() {
        const RECORDS: u64 = 1700;
        let mut record = vec![0; 0xFF00];
        record[7] = 0xFF;
        let mut file = tempfile::tempfile().unwrap();
        (0..RECORDS).for_each(|_| file.write_all(&record).unwrap());
        for is_mapped in [true, false] {
            std::io::Seek::rewind(&mut file).unwrap();
            let blocks =
                Blocks::of_file(&file, is_mapped.then(|| file.try_clone().unwrap()), 0..u64::MAX);
            let (mut splitter, mut reorder) = (Splitter::new(blocks, 0), Reorder::default());
            (1..=RECORDS)
                .rev()
                .for_each(|time| reorder.push(Some(time), splitter.next().unwrap().unwrap()));
            reorder.release_all();
            let is_sorted = reorder
                .take_ready(usize::MAX, usize::MAX)
                .iter()
                .rev()
                .is_sorted_by_key(|raw| raw.offset);
            assert_eq!((is_sorted, reorder.is_disordered), (is_mapped, !is_mapped));
        }
    }
}
