//! Every allocated block. A word counts as a pointer only if it leads to one of these, which rules
//! out pointers to code, to static data and to C's memory.

use std::ops::Range;

use binary::MAX_SMALL_BYTES;
use binary::heap::{Area, Domain, Header, Tag};
use rustc_hash::FxHashMap;

use crate::process::Process;
use crate::{Error, Place};

/// A block, as its value and its number among all blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub(crate) value: u64,
    pub(crate) number: usize,
}

pub(crate) struct Blocks {
    pub(crate) major: Vec<Area>,
    /// Each minor heap, and the part of it that holds blocks.
    pub(crate) minor: Vec<(Range<u64>, Range<u64>)>,
    /// For each 64 words of the copy, a bit for each that is a header, and how many came before.
    headers: Vec<(u64, u32)>,
    pub(crate) count: usize,
    /// In the middle of a minor collection, the copy that each of these values has been moved to.
    pub(crate) moved: FxHashMap<u64, u64>,
    pub(crate) unread_bytes: u64,
}

impl Blocks {
    pub(crate) fn find(process: &Process<'_>) -> Result<Blocks, Error> {
        let major = process.runtime.major_areas(&process.domains, &process.words())?;
        let is_readable = |area: &Area| {
            let around = process.memory.readable_around(area.addresses.start);
            around.is_some_and(|around| area.addresses.end <= around.end)
        };
        if !major.iter().all(is_readable) {
            return Err(Error::Unreadable);
        }
        let (mut minor, mut unread_young_bytes) = (Vec::new(), 0);
        for &domain in &process.domains {
            let (area, used) = minor_heap(process, domain)?;
            let read = first_young_block(process, used.clone());
            unread_young_bytes += if read.is_none() { used.end - used.start } else { 0 };
            minor.push((area, read.unwrap_or(used.end)..used.end));
        }
        let mut blocks = Blocks {
            major,
            minor,
            headers: Vec::new(),
            count: 0,
            moved: FxHashMap::default(),
            unread_bytes: 0,
        };
        let mut headers = vec![(0_u64, 0); process.memory.word_count().div_ceil(64)];
        let (mut moved, mut read_bytes) = (FxHashMap::default(), 0);
        blocks.unread_bytes = blocks.visit(process, |address, header, is_young| {
            let Some(index) = process.memory.index(address) else { return };
            headers[index / 64].0 |= 1 << (index % 64);
            read_bytes += header.bytes();
            if is_young && process.memory.word(address) == Some(0) {
                moved.extend(process.memory.word(address + 8).map(|copy| (address + 8, copy)));
            }
        });
        if blocks.unread_bytes > read_bytes {
            return Err(Error::Unreadable);
        }
        blocks.unread_bytes += unread_young_bytes;
        for (bits, before) in &mut headers {
            *before = u32::try_from(blocks.count).map_err(|_| Error::Unreadable)?;
            blocks.count += bits.count_ones() as usize;
        }
        Ok(Blocks { headers, moved, ..blocks })
    }

    /// Passes the address of each header to `visit`, and whether it is in a minor heap. Gives the bytes
    /// that could not be read.
    pub(crate) fn visit(
        &self,
        process: &Process<'_>,
        mut visit: impl FnMut(u64, Header, bool),
    ) -> u64 {
        for (_, used) in &self.minor {
            young_blocks(process, used.clone(), |address, header| visit(address, header, true));
        }
        let words = process.words();
        self.major
            .iter()
            .map(|area| area.blocks(&words, |at, header| visit(at, header, false)))
            .sum()
    }

    #[inline]
    fn starting_at(&self, process: &Process<'_>, value: u64) -> Option<Block> {
        let index = process.memory.index(value.checked_sub(8)?)?;
        let ((bits, before), bit) = (self.headers[index / 64], 1 << (index % 64));
        let number = before as usize + (bits & (bit - 1)).count_ones() as usize;
        (bits & bit != 0).then_some(Block { value, number })
    }

    /// Brings into the processor's cache what it takes to look at the blocks with these values.
    pub(crate) fn prefetch(&self, process: &Process<'_>, values: impl Iterator<Item = u64>) {
        let indices =
            Vec::from_iter(values.filter_map(|it| process.memory.index(it.wrapping_sub(8))));
        let read = |&index: &usize| process.memory.word_at(index) | self.headers[index / 64].0;
        std::hint::black_box(indices.iter().map(read).fold(0, |all, word| all | word));
    }

    /// The block that a word points to, if it points to one or to a function inside a closure.
    #[inline]
    pub(crate) fn at(&self, process: &Process<'_>, word: u64) -> Option<Block> {
        if word & 7 != 0 {
            return None;
        }
        self.starting_at(process, word).or_else(|| {
            let offset = Header(process.memory.word(word.checked_sub(8)?)?).infix_offset()?;
            let closure = self.starting_at(process, word.checked_sub(offset)?)?;
            (process.runtime.tag(header_of(process, closure.value)) == Tag::Closure)
                .then_some(closure)
        })
    }
}

/// A young block that has been moved has a header of 0, and its copy's stands in.
pub(crate) fn header_of(process: &Process<'_>, value: u64) -> Header {
    let before = |value: u64| process.memory.word(value.wrapping_sub(8));
    let of_copy = || before(process.memory.word(value)?);
    Header(before(value).filter(|&header| header != 0).or_else(of_copy).unwrap_or(0))
}

/// Says whether the blocks' sizes lead exactly to the end.
fn young_blocks(
    process: &Process<'_>,
    used: Range<u64>,
    mut visit: impl FnMut(u64, Header),
) -> bool {
    let mut address = used.start;
    while address < used.end {
        let header = header_of(process, address + 8);
        if header.fields() == 0 || header.bytes() > MAX_SMALL_BYTES.min(used.end - address) {
            return false;
        }
        visit(address, header);
        address += header.bytes();
    }
    true
}

/// A domain's minor heap, and the part of it that is in use.
fn minor_heap(process: &Process<'_>, domain: Domain) -> Result<(Range<u64>, Range<u64>), Error> {
    let area = process.runtime.minor_area(domain, &process.words())?;
    let (Range { start, end }, mut newest) = (area.addresses.clone(), area.pointer);
    for thread in &process.snapshot.threads {
        match thread.place {
            Place::Allocating { state, bytes }
                if state.is_none_or(|state| state == domain.state) =>
            {
                newest = newest.saturating_add(bytes)
            }
            Place::Anywhere if area.addresses.contains(&thread.allocation_pointer) => {
                newest = newest.min(thread.allocation_pointer)
            }
            _ => {}
        }
    }
    Ok((area.addresses, newest.clamp(start, end) & !7..end))
}

/// The newest blocks may have no headers yet, so we look for the first from which all can be read.
fn first_young_block(process: &Process<'_>, used: Range<u64>) -> Option<u64> {
    let mut starts = (used.start..=used.end).step_by(8).take(2 * MAX_SMALL_BYTES as usize / 8);
    starts.find(|&first| young_blocks(process, first..used.end, |_, _| ()))
}
