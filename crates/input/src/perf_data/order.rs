//! Putting records in the order of their times.
//!
//! perf empties each processor's buffer in turn and then marks the end of the round. A record
//! can be older than those of the round before it, but not than those of the one before that.

use std::collections::VecDeque;

use super::split::Raw;

/// A file without rounds is sorted in pieces of this size.
const MAX_PENDING_BYTES: usize = 96 << 20;

#[derive(Default)]
pub(super) struct Reorder {
    pending: Vec<(u64, Raw)>,
    pending_bytes: usize,
    ready: VecDeque<Raw>,
    ready_bytes: usize,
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
        if self.pending_bytes > MAX_PENDING_BYTES {
            self.pending.sort_by_key(|&(time, _)| time);
            self.release(self.pending[self.pending.len() / 2].0);
        }
    }

    pub(super) fn finish_round(&mut self) {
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
    }

    pub(super) fn has_ready(&self, bytes: usize, records: usize) -> bool {
        self.ready_bytes >= bytes || self.ready.len() >= records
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
