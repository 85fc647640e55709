//! Putting records in the order of their times.
//!
//! perf empties each processor's buffer in turn and then marks the end of the round. A record
//! can be older than those of the round before it, but not than those of the one before that.

use std::collections::VecDeque;
use std::fs::File;
use std::io;

use super::split::Raw;

/// A round is as large as perf's buffers. Past this size, a file's records wait on disk, and a
/// stream's are sorted in pieces.
const MAX_PENDING_BYTES: usize = 96 << 20;
const MAX_PENDING_RECORDS: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Reorder {
    /// The input, if its records can be read again.
    file: Option<File>,
    pending: Vec<(u64, Held)>,
    pending_bytes: usize,
    /// This many of the pending bytes are left on disk, to be read again.
    evicted_bytes: usize,
    /// Records up to this time were released before their round ended, to bound memory.
    forced_until: u64,
    /// A record came later with a time before that.
    pub(super) is_disordered: bool,
    ready: VecDeque<Held>,
    ready_bytes: usize,
    /// The most bytes that were pending at the end of any round, up to what may stay in memory.
    peak_pending_bytes: usize,
    latest: u64,
    latest_of_last_round: u64,
}

enum Held {
    InMemory(Raw),
    OnDisk { offset: u64, size: u32 },
}

impl Held {
    /// Counts the bookkeeping too, so that tiny records cannot pile up without bound.
    fn cost(&self) -> usize {
        let size = match self {
            Held::InMemory(raw) => raw.size(),
            Held::OnDisk { size, .. } => *size,
        };
        size as usize + size_of::<(u64, Held)>()
    }
}

impl Reorder {
    pub(super) fn of_file(file: File) -> Reorder {
        Reorder { file: Some(file), ..Reorder::default() }
    }

    /// A record without a time stays where it is.
    pub(super) fn push(&mut self, time: Option<u64>, raw: Raw) {
        let time = time.unwrap_or(self.latest);
        self.latest = self.latest.max(time);
        let held = Held::InMemory(raw);
        self.pending_bytes += held.cost();
        self.pending.push((time, held));
        self.is_disordered |= time < self.forced_until;
        if self.pending_bytes - self.evicted_bytes > MAX_PENDING_BYTES && !self.evict() {
            self.pending.sort_by_key(|&(time, _)| time);
            self.forced_until = self.pending[self.pending.len() / 2].0;
            self.release(self.forced_until);
        }
    }

    /// Lets go of the pending records' bytes, if they can all be read again, and says whether it did.
    fn evict(&mut self) -> bool {
        let is_inflated = |held: &Held| matches!(held, Held::InMemory(raw) if raw.is_inflated);
        if self.file.is_none()
            || self.pending.len() >= MAX_PENDING_RECORDS
            || self.pending.iter().any(|(_, held)| is_inflated(held))
        {
            self.evicted_bytes = 0;
            return false;
        }
        for (_, held) in &mut self.pending {
            if let Held::InMemory(raw) = held {
                *held = Held::OnDisk { offset: raw.offset, size: raw.size() };
            }
        }
        self.evicted_bytes = self.pending_bytes;
        true
    }

    pub(super) fn finish_round(&mut self) {
        self.peak_pending_bytes =
            self.peak_pending_bytes.max(self.pending_bytes.min(MAX_PENDING_BYTES));
        self.release(self.latest_of_last_round);
        self.latest_of_last_round = self.latest;
    }

    pub(super) fn release_all(&mut self) {
        self.release(u64::MAX);
    }

    fn release(&mut self, until: u64) {
        self.pending.sort_by_key(|&(time, _)| time);
        let count = self.pending.partition_point(|&(time, _)| time <= until);
        for (_, held) in self.pending.drain(..count) {
            self.pending_bytes -= held.cost();
            self.ready_bytes += held.cost();
            self.ready.push_back(held);
        }
        self.evicted_bytes = self.evicted_bytes.min(self.pending_bytes);
    }

    /// Whether to hand out a batch before reading on. Refilling as batches leave, and not a round
    /// at a time, spares the other threads a wait, and holds no more than was held before.
    pub(super) fn has_ready(&self, bytes: usize, records: usize) -> bool {
        (self.ready_bytes >= bytes || self.ready.len() >= records)
            && self.pending_bytes + self.ready_bytes + bytes / 4 >= self.peak_pending_bytes
    }

    pub(super) fn take_ready(&mut self, bytes: usize, records: usize) -> io::Result<Vec<Raw>> {
        let floor = self.ready_bytes.saturating_sub(bytes);
        let mut taken = Vec::new();
        while self.ready_bytes > floor
            && taken.len() < records
            && let Some(held) = self.ready.pop_front()
        {
            self.ready_bytes -= held.cost();
            taken.push(match held {
                Held::InMemory(raw) => raw,
                Held::OnDisk { offset, size } => {
                    let file = self.file.as_ref().expect("only a file's records are evicted");
                    Raw::read_at(file, offset, size)?
                }
            });
        }
        Ok(taken)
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
        for number in 0..RECORDS {
            record[8..16].copy_from_slice(&number.to_be_bytes());
            file.write_all(&record).unwrap();
        }
        for is_file in [true, false] {
            std::io::Seek::rewind(&mut file).unwrap();
            let mut splitter = Splitter::new(Blocks::new(&file), 0);
            let mut reorder =
                Reorder { file: is_file.then(|| file.try_clone().unwrap()), ..Reorder::default() };
            (1..=RECORDS)
                .rev()
                .for_each(|time| reorder.push(Some(time), splitter.next().unwrap().unwrap()));
            reorder.release_all();
            let records = reorder.take_ready(usize::MAX, usize::MAX).unwrap();
            let numbers = records.iter().map(|raw| raw.body()[..8].to_vec());
            let is_sorted = numbers.eq((0..RECORDS).rev().map(u64::to_be_bytes));
            assert_eq!((is_sorted, reorder.is_disordered), (is_file, !is_file));
        }
    }
}
