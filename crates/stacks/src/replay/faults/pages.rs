//! What is behind each address of each process, and which pages have been touched.

use std::ops::Range;

use binary::PAGE;
use rangemap::{RangeMap, RangeSet};
use rustc_hash::FxHashMap;

/// What a mapping is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// A file.
    File,
    /// The first thread's stack.
    Stack,
    /// The area that `brk` grows.
    Heap,
    /// Any other memory.
    Anonymous,
}

impl Backing {
    /// The backing of a mapping, going by the name that perf or `/proc` gives it.
    pub(crate) fn of(name: &[u8]) -> Backing {
        let anonymous: [&[u8]; 4] = [b"//anon", b"/anon_hugepage", b"/dev/zero", b"[anon"];
        match name {
            b"[stack]" => Backing::Stack,
            b"[heap]" => Backing::Heap,
            _ if name.is_empty() || anonymous.iter().any(|start| name.starts_with(start)) => {
                Backing::Anonymous
            }
            _ => Backing::File,
        }
    }
}

/// The first use of a page.
#[derive(Clone, Debug)]
pub(crate) struct Touch {
    pub(crate) pid: u32,
    pub(crate) origin: Origin,
    pub(crate) address: u64,
    pub(crate) backing: Backing,
    /// The run of addresses that have this backing.
    pub(crate) around: Range<u64>,
}

/// Where a process's memory came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    /// This changes when the process runs another program, or its id is used again.
    number: u64,
    /// The process whose memory it began with a copy of.
    pub(crate) parent: Option<u32>,
}

#[derive(Default)]
struct Process {
    origin: Origin,
    backings: RangeMap<u64, Backing>,
    touched: RangeSet<u64>,
}

#[derive(Default)]
pub(crate) struct Pages {
    processes: FxHashMap<u32, Process>,
    origins: u64,
}

impl Pages {
    fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| {
            self.origins += 1;
            Process { origin: Origin { number: self.origins, parent: None }, ..Process::default() }
        })
    }

    /// Notes a mapping. If it `is_new`, its pages are untouched.
    pub(crate) fn map(&mut self, pid: u32, addresses: Range<u64>, backing: Backing, is_new: bool) {
        if addresses.is_empty() {
            return;
        }
        let process = self.process(pid);
        // A stack is reported whole each time it grows.
        if is_new && backing != Backing::Stack {
            process.touched.remove(addresses.clone());
        }
        process.backings.insert(addresses, backing);
    }

    /// A child copies each of its parent's pages that it writes to.
    pub(crate) fn fork(&mut self, parent: u32, child: u32) {
        let backings =
            self.processes.get(&parent).map(|parent| parent.backings.clone()).unwrap_or_default();
        self.forget(child);
        let child = self.process(child);
        (child.backings, child.origin.parent) = (backings, Some(parent));
    }

    pub(crate) fn forget(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    pub(crate) fn knows(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub(crate) fn is_mapped(&self, pid: u32, address: u64) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.backings.contains_key(&address))
    }

    /// Notes a fault. Gives `None` if the page has faulted before,
    /// as one does that is read and then written.
    pub(crate) fn touch(&mut self, pid: u32, address: u64, may_repeat: bool) -> Option<Touch> {
        let process = self.process(pid);
        if !may_repeat && process.touched.contains(&address) {
            return None;
        }
        let page = page_of(address);
        let unmapped = (&(page.start..page.start), &Backing::Anonymous);
        let (around, &backing) = process.backings.get_key_value(&address).unwrap_or(unmapped);
        process.touched.insert(page);
        Some(Touch { pid, origin: process.origin, address, backing, around: around.clone() })
    }
}

/// The page around an address. The range is never empty, since `rangemap` panics on an empty one.
pub(super) fn page_of(address: u64) -> Range<u64> {
    let start = address & !(PAGE - 1);
    start..start.saturating_add(PAGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_counts_once_until_it_is_mapped_anew_and_odd_ranges_do_no_harm() {
        let mut pages = Pages::default();
        pages.map(1, 0x1000..0x3000, Backing::Heap, true);
        pages.map(1, 0x3000..0x5000, Backing::Heap, true);
        assert_eq!(pages.touch(1, 0x2008, false).unwrap().around, 0x1000..0x5000);
        pages.map(1, 0x2800..0x2800, Backing::File, true);
        assert!(pages.touch(1, 0x2ff0, false).is_none());
        pages.map(1, 0x2000..0x3000, Backing::File, true);
        assert_eq!(pages.touch(1, 0x2ff0, false).unwrap().backing, Backing::File);
        assert_eq!(pages.touch(1, u64::MAX, false).unwrap().backing, Backing::Anonymous);
    }
}
