//! What is behind each address of each process, and which pages have been touched.

use std::ops::Range;

use binary::PAGE;
use rustc_hash::FxHashMap;

use super::ranges::Ranges;

/// What a mapping is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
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
    /// By the name that perf or `/proc` gives the mapping.
    pub fn of(name: &[u8]) -> Backing {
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
    pub(crate) address: u64,
    pub(crate) backing: Backing,
    /// The run of addresses that have this backing.
    pub(crate) around: Range<u64>,
}

#[derive(Default)]
struct Process {
    backings: Ranges<Backing>,
    touched: Ranges<()>,
}

#[derive(Default)]
pub(crate) struct Pages(FxHashMap<u32, Process>);

impl Pages {
    /// `is_new`: the mapping has just been made, so its pages are untouched.
    pub(crate) fn map(&mut self, pid: u32, addresses: Range<u64>, backing: Backing, is_new: bool) {
        let process = self.0.entry(pid).or_default();
        // A stack is reported whole each time it grows.
        if is_new && backing != Backing::Stack {
            process.touched.clear(addresses.clone());
        }
        process.backings.set(addresses, backing);
    }

    /// A child copies each of its parent's pages that it writes to.
    pub(crate) fn fork(&mut self, parent: u32, child: u32) {
        let backings =
            self.0.get(&parent).map(|parent| parent.backings.clone()).unwrap_or_default();
        self.0.insert(child, Process { backings, touched: Ranges::default() });
    }

    pub(crate) fn forget(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    pub(crate) fn is_mapped(&self, pid: u32, address: u64) -> bool {
        self.0.get(&pid).is_some_and(|process| process.backings.get(address).is_some())
    }

    /// `None` if the page has faulted before, as one does that is read and then written.
    pub(crate) fn touch(&mut self, pid: u32, address: u64, may_repeat: bool) -> Option<Touch> {
        let process = self.0.entry(pid).or_default();
        if !may_repeat && process.touched.get(address).is_some() {
            return None;
        }
        let page = address & !(PAGE - 1);
        process.touched.set(page..page.saturating_add(PAGE), ());
        let (around, backing) =
            process.backings.get(address).unwrap_or((page..page, Backing::Anonymous));
        Some(Touch { pid, address, backing, around })
    }
}
