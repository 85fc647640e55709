//! The code that running processes have loaded. Each version of a file is read once, when first seen.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use binary::{DomainState, Image};
use events::{CodeFile, Event};
use rustc_hash::FxHashMap;
use stacks::ProfileBuilder;

use crate::proc::{CodeMapping, FileVersion};
use crate::ptrace::thread::Thread;

/// A binary, or why it could not be read.
type Opened = Result<Arc<Image>, String>;

#[derive(Default)]
pub(crate) struct LoadedCode {
    processes: FxHashMap<u32, Process>,
    files: FxHashMap<(PathBuf, Option<FileVersion>), (Opened, DomainState)>,
    /// Each of these threads reads the tables of a new program.
    readers: Vec<JoinHandle<()>>,
}

struct Process {
    domain_state: DomainState,
    /// The process's lowest code mapping when we first saw it, which belongs to the executable.
    program: CodeMapping,
    /// What was last mapped at each address.
    mapped: BTreeMap<u64, (CodeMapping, Opened)>,
}

impl LoadedCode {
    /// Tells the profile what code the thread's process has now.
    ///
    /// A process that runs meanwhile may end while its mappings are listed, so none is ever taken
    /// away. Or it may have begun another program, whose code its earlier stacks must not get.
    pub(crate) fn read(&mut self, thread: Thread, profile: &mut ProfileBuilder) {
        let mappings = thread.code();
        let Some(lowest) = mappings.first() else { return };
        let process = self.processes.entry(thread.pid).or_insert_with(|| Process {
            domain_state: DomainState::Absent,
            program: lowest.clone(),
            mapped: BTreeMap::new(),
        });
        let program = &process.program;
        let is_of_program = |mapping: &CodeMapping| {
            mapping.inode == program.inode
                && mapping.addresses.start < program.addresses.end
                && program.addresses.start < mapping.addresses.end
        };
        if !mappings.iter().any(is_of_program) {
            return;
        }
        for mapping in mappings {
            let (path, is_program) = (&mapping.path, is_of_program(&mapping));
            let version = mapping.file.as_ref().map(|&(_, version)| version);
            let before = process.mapped.get(&mapping.addresses.start);
            let is_known = before.is_some_and(|(before, _)| before.inode == mapping.inode);
            // Linux lets nobody write to a running program, and a deleted library keeps its code.
            if is_known && (is_program || version.is_none()) {
                continue;
            }
            let (image, state) = self.files.entry((path.clone(), version)).or_insert_with(|| {
                let with_symbols =
                    |image| stacks::with_debug_file(image, path, path, &Default::default());
                let image = thread.open_code(&mapping).map(with_symbols).map(Arc::new);
                let state =
                    image.as_ref().map_or(DomainState::Unknown, |image| image.domain_state());
                self.readers.extend(image.iter().filter(|_| is_program).filter_map(read_tables));
                (image.map_err(|error| error.to_string()), state)
            });
            match *state {
                DomainState::Absent => {}
                state if is_program => process.domain_state = state,
                // A shared runtime's variables are wherever the loader has put them.
                DomainState::Local(_) => process.domain_state = DomainState::Unknown,
                DomainState::Unknown => {}
            }
            let file = Some((path.as_path(), mapping.offset, CodeFile::Opened(image.clone())));
            profile.apply(Event::MapCode {
                pid: thread.pid,
                addresses: mapping.addresses.clone(),
                file,
            });
            process.mapped.insert(mapping.addresses.start, (mapping, image.clone()));
        }
    }

    pub(crate) fn has_read(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub(crate) fn forget(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// Says where the process's threads keep the pointer that leads to their fibers.
    pub(crate) fn domain_state(&self, pid: u32) -> DomainState {
        self.processes.get(&pid).map_or(DomainState::Unknown, |process| process.domain_state)
    }

    /// The binary that holds the process's OCaml runtime, and what to add to its addresses.
    pub(crate) fn runtime(&self, pid: u32) -> Option<(&Image, u64)> {
        self.processes.get(&pid)?.mapped.values().find_map(|(mapping, image)| {
            let image = image.as_deref().ok().filter(|image| image.runtime().is_some())?;
            let CodeMapping { addresses, offset, .. } = mapping;
            let segment =
                image.code_segment(*offset..offset + (addresses.end - addresses.start))?;
            Some((image, addresses.start.wrapping_sub(segment.address_of(*offset))))
        })
    }

    /// Whether to unwind a stack might mean waiting for a new program's tables.
    pub(crate) fn is_reading_tables(&mut self) -> bool {
        self.readers.retain(|reader| !reader.is_finished());
        !self.readers.is_empty()
    }
}

/// Reads a binary's tables on one new thread, which leaves the other processors to the program. If
/// that thread cannot be started, the tables are read when they are first needed.
fn read_tables(image: &Arc<Image>) -> Option<JoinHandle<()>> {
    let image = Arc::clone(image);
    let read = move || {
        Image::PREPARATIONS.iter().for_each(|prepare| prepare(&image));
        image.runtime();
    };
    std::thread::Builder::new().spawn(read).ok()
}
