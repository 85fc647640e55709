//! The processes and threads of a recording, as they fork, exec and map files.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use profile::Thread;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::FxIndexSet;
use crate::replay::address_space::AddressSpace;
use crate::replay::modules::Module;

#[derive(Default)]
pub(crate) struct Processes {
    /// Shared with the samples still to be unwound, and copied when it changes.
    spaces: FxHashMap<u32, Arc<AddressSpace>>,
    names: FxHashMap<u32, String>,
    /// For each thread id, this is its entry of `threads` under its present name.
    current: FxHashMap<u32, u32>,
    pub(crate) threads: FxIndexSet<Thread>,
    /// The domain of each thread id.
    pub(crate) domains: FxHashMap<u32, u32>,
    /// The thread that made each thread, in the order of their making.
    pub(crate) parents: IndexMap<u32, u32, FxBuildHasher>,
}

impl Processes {
    pub(crate) fn forget(&mut self, pid: u32) {
        self.spaces.remove(&pid);
    }

    pub(crate) fn rename(&mut self, tid: u32, name: &[u8]) {
        self.names.insert(tid, String::from_utf8_lossy(name).into_owned());
        self.current.remove(&tid);
    }

    pub(crate) fn fork(&mut self, pid: u32, tid: u32, parent_pid: Option<u32>, parent_tid: u32) {
        if let Some(parent) = parent_pid {
            let space = self.space(parent);
            self.spaces.insert(pid, space);
        }
        if pid != tid {
            self.parents.insert(tid, parent_tid);
        }
        match self.names.get(&parent_tid).cloned() {
            Some(name) => self.names.insert(tid, name),
            None => self.names.remove(&tid),
        };
        self.current.remove(&tid);
    }

    /// `code` is a binary and the offset in its file, or `None` for anything else.
    pub(crate) fn map(
        &mut self,
        pid: u32,
        addresses: Range<u64>,
        code: Option<(Arc<Module>, u64)>,
    ) {
        let (space, Range { start, end }) = (self.spaces.entry(pid).or_default(), addresses);
        if start < end && (code.is_some() || space.overlaps(start, end)) {
            Arc::make_mut(space).map(start, end, code);
        }
    }

    pub(crate) fn space(&mut self, pid: u32) -> Arc<AddressSpace> {
        Arc::clone(self.spaces.entry(pid).or_default())
    }

    /// The thread's index in `threads`.
    pub(crate) fn thread(&mut self, pid: u32, tid: u32) -> u32 {
        *self.current.entry(tid).or_insert_with(|| {
            let unnamed = || if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32) };
            let command = self.names.get(&tid).cloned().unwrap_or_else(unnamed);
            let thread = Thread { command, pid: Some(pid), tid: Some(tid), ..Thread::default() };
            self.threads.insert_full(thread).0 as u32
        })
    }

    /// Takes the threads that have samples so far. Later samples get new indices.
    pub(crate) fn take_threads(&mut self, is_running: impl Fn(u32) -> bool) -> Processes {
        self.current.clear();
        let (threads, domains) = (std::mem::take(&mut self.threads), self.domains.clone());
        self.names.retain(|&tid, _| is_running(tid));
        self.domains.retain(|&tid, _| is_running(tid));
        Processes { threads, domains, ..Processes::default() }
    }
}
