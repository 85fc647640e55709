//! Finding an address among sorted ones in a step or two, where a binary search would miss the
//! cache at each of its steps.

/// Where to start looking for each stretch of addresses.
#[derive(Debug, Default)]
pub(crate) struct Buckets {
    first: u64,
    /// A stretch is `1 << shift` addresses long.
    shift: u32,
    /// For each stretch, the index of its first entry; then the number of entries.
    starts: Vec<u32>,
}

impl Buckets {
    pub(crate) fn new<T>(sorted: &[T], address: impl Fn(&T) -> u64) -> Buckets {
        let [first, last] = [sorted.first(), sorted.last()].map(|entry| entry.map_or(0, &address));
        let shift = ((last - first) / sorted.len().max(1) as u64).max(1).ilog2();
        let mut starts = Vec::new();
        for (index, entry) in sorted.iter().enumerate() {
            starts.resize(((address(entry) - first) >> shift) as usize + 1, index as u32);
        }
        starts.push(sorted.len() as u32);
        Buckets { first, shift, starts }
    }

    /// The index of the first entry at or after `wanted`.
    pub(crate) fn lower_bound<T>(
        &self,
        sorted: &[T],
        address: impl Fn(&T) -> u64,
        wanted: u64,
    ) -> usize {
        let stretch = (wanted.saturating_sub(self.first) >> self.shift) as usize;
        let Some(&[start, end]) = self.starts.get(stretch..).and_then(<[u32]>::first_chunk) else {
            return sorted.len();
        };
        start as usize
            + sorted[start as usize..end as usize].partition_point(|entry| address(entry) < wanted)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn it_agrees_with_a_binary_search(mut all in prop::collection::vec(0..300_u64, 0..40), far: Option<u64>, wanted in 0..310_u64) {
            all.extend(far);
            all.sort_unstable();
            let found = Buckets::new(&all, |&at| at).lower_bound(&all, |&at| at, wanted);
            prop_assert_eq!(found, all.partition_point(|&at| at < wanted));
        }
    }
}
