//! A value for each of some ranges of addresses.

use std::collections::BTreeMap;
use std::ops::Range;

/// By start: the end and the value. The ranges are disjoint.
#[derive(Clone, Debug)]
pub(super) struct Ranges<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Ranges(BTreeMap::new())
    }
}

impl<T: Copy + PartialEq> Ranges<T> {
    /// The last range that starts at or before the address.
    pub(super) fn last_from(&self, address: u64) -> Option<(Range<u64>, T)> {
        self.0.range(..=address).next_back().map(|(&start, &(end, value))| (start..end, value))
    }

    pub(super) fn get(&self, address: u64) -> Option<(Range<u64>, T)> {
        self.last_from(address).filter(|(range, _)| range.contains(&address))
    }

    pub(super) fn clear(&mut self, Range { start, end }: Range<u64>) {
        while start < end
            && let Some((old, value)) = self.last_from(end - 1).filter(|(old, _)| old.end > start)
        {
            self.0.remove(&old.start);
            let remains =
                [old.start..start, end..old.end].into_iter().filter(|part| !part.is_empty());
            self.0.extend(remains.map(|part| (part.start, (part.end, value))));
        }
    }

    /// Joins it to neighbours of the same value, so that a heap's pages take one entry.
    pub(super) fn set(&mut self, range: Range<u64>, value: T) {
        if range.is_empty() {
            return;
        }
        let alike = |address: u64| self.get(address).filter(|(_, other)| *other == value);
        let start = range
            .start
            .checked_sub(1)
            .and_then(alike)
            .map_or(range.start, |(before, _)| before.start);
        let end = alike(range.end).map_or(range.end, |(after, _)| after.end);
        self.clear(start..end);
        self.0.insert(start, (end, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_an_array() {
        let (mut ranges, mut array, mut seed) = (Ranges::default(), [None; 40], 1_u64);
        let mut random = |below: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) % below
        };
        for _ in 0..2000 {
            let (start, length, value) = (random(30), random(10), random(3).checked_sub(1));
            match value {
                Some(value) => ranges.set(start..start + length, value),
                None => ranges.clear(start..start + length),
            }
            array[start as usize..][..length as usize].fill(value);
            assert!((0..40).map(|at| ranges.get(at).map(|(_, value)| value)).eq(array));
        }
    }
}
