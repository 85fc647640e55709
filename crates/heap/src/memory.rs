//! The copied pages of a process, packed together and found through a table.

use std::io;
use std::ops::Range;

use binary::PAGE;
use memmap2::{MmapMut, MmapOptions};
use rangemap::RangeSet;

/// One table covers so many bits of addresses.
const TABLE_BITS: u32 = 30;
const TABLE_PAGES: usize = 1 << TABLE_BITS >> PAGE.ilog2();
const PAGE_WORDS: usize = PAGE as usize / 8;
/// An entry is 0 for a page that was not copied, and else its place from 1, perhaps with this bit.
const IS_RESIDENT: u32 = 1 << 31;

/// The copied pages of a process.
pub struct Memory {
    pages: MmapMut,
    used_pages: usize,
    /// The high bits of the addresses that each table is for, sorted.
    tables: Vec<(u64, Vec<u32>)>,
    /// Here a page that was not copied holds zeros.
    readable: RangeSet<u64>,
}

impl Memory {
    /// Makes room for so many bytes. They cost nothing until they are written.
    pub fn with_capacity(bytes: u64) -> io::Result<Memory> {
        let length = bytes.max(1).next_multiple_of(PAGE) as usize;
        // A sparse core file can be longer than all memory and swap.
        let pages = MmapOptions::new().len(length).no_reserve_swap().map_anon()?;
        // Large pages only make it faster to follow pointers.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Ok(Memory { pages, used_pages: 0, tables: Vec::new(), readable: RangeSet::new() })
    }

    /// How many bytes it has room for.
    pub fn capacity(&self) -> u64 {
        self.pages.len() as u64
    }

    /// All its room, for use before any page is added.
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.pages
    }

    /// Notes addresses that hold zeros wherever no page is added.
    pub fn add_mapping(&mut self, addresses: Range<u64>) {
        if !addresses.is_empty() {
            self.readable.insert(addresses);
        }
    }

    /// Gives the room into which to copy these whole pages, unless there is not enough.
    pub fn add_pages(&mut self, addresses: Range<u64>, is_resident: bool) -> Option<&mut [u8]> {
        let (first, length) =
            (self.used_pages * PAGE as usize, (addresses.end - addresses.start) as usize);
        let room = self.pages.get_mut(first..first.checked_add(length)?)?;
        for address in addresses.step_by(PAGE as usize) {
            let high = address >> TABLE_BITS;
            let table =
                self.tables.binary_search_by_key(&high, |table| table.0).unwrap_or_else(|place| {
                    self.tables.insert(place, (high, vec![0; TABLE_PAGES]));
                    place
                });
            self.used_pages += 1;
            self.tables[table].1[(address / PAGE) as usize % TABLE_PAGES] =
                self.used_pages as u32 | if is_resident { IS_RESIDENT } else { 0 };
        }
        Some(room)
    }

    #[inline]
    fn entry(&self, address: u64) -> u32 {
        let table = self.tables.binary_search_by_key(&(address >> TABLE_BITS), |table| table.0);
        table.map_or(0, |table| self.tables[table].1[(address / PAGE) as usize % TABLE_PAGES])
    }

    /// How many words were copied.
    pub(crate) fn word_count(&self) -> usize {
        self.used_pages * PAGE_WORDS
    }

    /// The place among those of the word at an address, if that is aligned and was copied.
    #[inline]
    pub(crate) fn index(&self, address: u64) -> Option<usize> {
        let page = (self.entry(address) & !IS_RESIDENT)
            .checked_sub(1)
            .filter(|_| address.is_multiple_of(8))?;
        Some(page as usize * PAGE_WORDS + (address % PAGE / 8) as usize)
    }

    #[inline]
    pub(crate) fn word_at(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.pages.as_chunks().0[index])
    }

    #[inline]
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        match self.index(address) {
            Some(index) => Some(self.word_at(index)),
            None => (address.is_multiple_of(8) && self.readable.contains(&address)).then_some(0),
        }
    }

    /// The page that starts at the address, if it was copied.
    pub(crate) fn page(&self, address: u64) -> Option<&[u8]> {
        self.pages[8 * self.index(address)?..].get(..PAGE as usize)
    }

    /// The addresses of the range's words, without the pages that were not copied and so hold no pointer.
    pub(crate) fn copied_words(&self, addresses: Range<u64>) -> impl Iterator<Item = u64> {
        self.by_page(addresses)
            .filter(|part| self.entry(part.start) != 0)
            .flat_map(|part| part.step_by(8))
    }

    /// How many of these bytes were resident.
    pub(crate) fn resident(&self, addresses: Range<u64>) -> u64 {
        let resident =
            self.by_page(addresses).filter(|part| self.entry(part.start) & IS_RESIDENT != 0);
        resident.map(|part| part.end - part.start).sum()
    }

    fn by_page(&self, Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let part = move |start: u64| {
            (start < end).then(|| start..end.min((start | (PAGE - 1)).saturating_add(1)))
        };
        std::iter::successors(part(start), move |last| part(last.end))
    }

    /// The readable run of addresses around this one.
    pub(crate) fn readable_around(&self, address: u64) -> Option<Range<u64>> {
        self.readable.get(&address).cloned()
    }
}
