//! The stretches of memory that hold a heap's blocks.

use std::ops::Range;

use super::blocks::Header;
use super::{Damage, Domain, Generation, HeapRuntime, Words, cells, field, list};

/// The offsets in `pool_freelist` of its free pools, and of the first of its lists of pools in use.
const FREE_POOLS: u64 = 40;
const ORPHANED_POOLS: u64 = 112;

const POOL_BYTES: u64 = 32 << 10;
const POOL_HEADER: u64 = 32;
/// The words of a pool's slots, by its class.
const SLOT_WORDS: [u8; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 17, 19, 22, 25, 28, 32, 33, 37, 42, 47, 53, 59, 65, 73,
    81, 89, 99, 108, 118, 128,
];
/// The owner and the link that lie before a large block's header.
const LARGE_HEADER: u64 = 16;
/// No chunk is larger, and to walk a damaged one of any size would take too long.
const MAX_CHUNK: u64 = 1 << 40;

/// A part of the major heap.
#[derive(Clone, Debug)]
pub struct Area {
    /// Its addresses.
    pub addresses: Range<u64>,
    contents: Contents,
}

#[derive(Clone, Copy, Debug)]
enum Contents {
    /// Blocks, free or not, follow each other without a gap.
    Chunk,
    /// Slots of so many bytes, of which a free one has no header.
    Pool(u64),
    Large,
    Nothing,
}

/// A domain's minor heap.
#[derive(Clone, Debug)]
pub struct MinorArea {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// The header of the newest block, as the runtime last noted it. The heap fills downwards.
    pub pointer: u64,
}

impl Area {
    /// Passes the address of each allocated block's header to `visit`. Gives the bytes that were left
    /// unread because a size led past the area's end.
    pub fn blocks(&self, memory: &impl Words, mut visit: impl FnMut(u64, Header)) -> u64 {
        let Range { mut start, end } = self.addresses;
        start += match self.contents {
            Contents::Chunk => 0,
            Contents::Pool(slot) => POOL_HEADER + (POOL_BYTES - POOL_HEADER) % slot,
            Contents::Large => LARGE_HEADER,
            Contents::Nothing => return 0,
        };
        while start < end {
            let Some(header) = memory(start).map(Header) else { return end - start };
            let (step, is_free) = match self.contents {
                Contents::Pool(slot) => (slot, header.0 == 0),
                Contents::Chunk => (header.bytes(), header.is_free_in_chunk()),
                _ => (header.bytes(), false),
            };
            if step > end - start || !is_free && header.bytes() > step {
                return end - start;
            }
            if !is_free {
                visit(start, header);
            }
            start += step;
        }
        0
    }
}

impl HeapRuntime {
    /// A domain's minor heap.
    pub fn minor_area(&self, domain: Domain, memory: &impl Words) -> Result<MinorArea, Damage> {
        let read = || {
            let state = |offset: u64| field(memory, domain.state, offset);
            let addresses = state(self.layout.young_start)?..state(self.layout.young_start + 8)?;
            let is_sane = addresses.end.checked_sub(addresses.start)? < MAX_CHUNK;
            is_sane.then_some(MinorArea { addresses, pointer: state(self.layout.young_pointer)? })
        };
        read().ok_or(Damage("a minor heap"))
    }

    /// All parts of the major heap.
    pub fn major_areas(
        &self,
        domains: &[Domain],
        memory: &impl Words,
    ) -> Result<Vec<Area>, Damage> {
        match self.generation {
            Generation::Four { first_chunk, .. } => {
                self.chunks(first_chunk, memory).ok_or(Damage("the major heap's list of chunks"))
            }
            Generation::Five { orphans, .. } => self
                .pools(domains, orphans, memory)
                .ok_or(Damage("the major heap's lists of pools")),
        }
    }

    fn chunks(&self, first: u64, memory: &impl Words) -> Option<Vec<Area>> {
        let header = |chunk: u64, offset: u64| {
            (chunk.wrapping_sub(self.layout.chunk_header)).wrapping_add(offset)
        };
        let area = |chunk: u64| {
            let bytes = memory(header(chunk, 16)).filter(|&bytes| bytes < MAX_CHUNK)?;
            Some(Area { addresses: chunk..chunk.checked_add(bytes)?, contents: Contents::Chunk })
        };
        cells(memory, memory(first)?, |chunk| header(chunk, 24))?.into_iter().map(area).collect()
    }

    /// Domains that have ended leave their blocks with the `orphans`.
    fn pools(&self, domains: &[Domain], orphans: u64, memory: &impl Words) -> Option<Vec<Area>> {
        const CLASSES: u64 = SLOT_WORDS.len() as u64;
        // Each of these is where an owner's lists begin, with how many are of pools and of large blocks.
        let mut owners = vec![(orphans.checked_add(ORPHANED_POOLS)?, 2 * CLASSES, 1)];
        for domain in domains {
            // A domain that is just ending or beginning has no heap.
            let heap = field(memory, domain.state, self.layout.shared_heap)?;
            owners.extend((heap != 0).then_some((heap, 4 * CLASSES, 2)));
        }
        let area = |start: u64, bytes, contents| {
            Some(Area { addresses: start..start.checked_add(bytes)?, contents })
        };
        let mut areas = Vec::new();
        for pool in list(memory, orphans + FREE_POOLS, 0)? {
            areas.push(area(pool, POOL_BYTES, Contents::Nothing)?);
        }
        for (lists, of_pools, of_large) in owners {
            let head = |index: u64| lists.wrapping_add(8 * index);
            for index in 0..of_pools {
                for pool in list(memory, head(index), 0)? {
                    let words = SLOT_WORDS.get(field(memory, pool, 24)? as u32 as usize)?;
                    areas.push(area(pool, POOL_BYTES, Contents::Pool(8 * u64::from(*words)))?);
                }
            }
            for index in of_pools..of_pools + of_large {
                for large in list(memory, head(index), 8)? {
                    let bytes = Header(field(memory, large, LARGE_HEADER)?).bytes();
                    areas.push(area(large, LARGE_HEADER + bytes, Contents::Large)?);
                }
            }
        }
        Some(areas)
    }
}
