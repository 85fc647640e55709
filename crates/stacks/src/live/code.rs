//! The code that running processes have loaded.

use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use binary::{DomainState, Image, OpenError};
use rustc_hash::FxHashMap;

use crate::Options;
use crate::replay::address_space::AddressSpace;
use crate::replay::locate::{self, Absence};
use crate::replay::modules::{Module, ModuleId, Modules};

/// A range of a process's memory that holds code.
#[derive(Clone, Debug)]
pub struct CodeMapping {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// Where in the file they start.
    pub offset: u64,
    /// The file, or a name in brackets.
    pub path: PathBuf,
    /// The file's inode.
    pub inode: u64,
    /// Where we can open that very file, and its present version.
    pub file: Option<(PathBuf, FileVersion)>,
}

/// What tells a file from another at the same path, and from itself before it was overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileVersion {
    identity: (u64, u64),
    length: u64,
    /// Unlike the time of modification, this cannot be copied from another file.
    changed_at: (i64, i64),
}

impl FileVersion {
    /// That of a file with this metadata.
    pub fn of(metadata: &Metadata) -> FileVersion {
        FileVersion {
            identity: (metadata.dev(), metadata.ino()),
            length: metadata.len(),
            changed_at: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

pub(super) struct LoadedCode {
    options: Options,
    pub(super) modules: Modules,
    pub(super) processes: FxHashMap<u32, Process>,
    files: FxHashMap<(PathBuf, Option<FileVersion>), (ModuleId, DomainState)>,
    /// Each reads the tables of a new program.
    readers: Vec<JoinHandle<()>>,
    no_code: AddressSpace,
}

pub(super) struct Process {
    pub(super) space: AddressSpace,
    pub(super) domain_state: DomainState,
    /// Its lowest code when we met it, which is the executable's.
    program: CodeMapping,
    /// The inode that was last mapped at each address.
    inodes: FxHashMap<u64, u64>,
}

impl LoadedCode {
    pub(super) fn new(options: &Options) -> LoadedCode {
        let (processes, files, readers, no_code) = Default::default();
        let modules = Modules::new(options);
        LoadedCode { options: options.clone(), modules, processes, files, readers, no_code }
    }

    /// A process that runs meanwhile may end while its mappings are listed, so none is ever taken
    /// away. Or it may have begun another program, whose code its earlier stacks must not get.
    pub(super) fn add(
        &mut self,
        pid: u32,
        mappings: &[CodeMapping],
        open: impl Fn(&CodeMapping) -> Result<Image, OpenError>,
    ) {
        let Some(lowest) = mappings.first() else { return };
        let process = self.processes.entry(pid).or_insert_with(|| Process {
            space: AddressSpace::default(),
            domain_state: DomainState::Absent,
            program: lowest.clone(),
            inodes: FxHashMap::default(),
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
            let (path, is_program) = (&mapping.path, is_of_program(mapping));
            let version = mapping.file.as_ref().map(|&(_, version)| version);
            let is_known = process.inodes.insert(mapping.addresses.start, mapping.inode)
                == Some(mapping.inode);
            // Linux lets nobody write to a running program, and a deleted library keeps its code.
            if is_known && (is_program || version.is_none()) {
                continue;
            }
            let (module, state) = *self.files.entry((path.clone(), version)).or_insert_with(|| {
                let image = open(mapping)
                    .map(|image| locate::with_debug_file(image, path, path, &self.options))
                    .map_err(|error| Absence::Unreadable(error.to_string()));
                let state = image.as_ref().map_or(DomainState::Unknown, Image::domain_state);
                let module = self.modules.found(path, image);
                if is_program {
                    self.readers.extend(read_tables(Arc::clone(self.modules.get(module))));
                }
                (module, state)
            });
            match state {
                DomainState::Absent => {}
                _ if is_program => process.domain_state = state,
                // A shared runtime's variables are wherever the loader has put them.
                DomainState::Below(_) => process.domain_state = DomainState::Unknown,
                DomainState::Unknown => {}
            }
            let file = (Arc::clone(self.modules.get(module)), mapping.offset);
            process.space.map(mapping.addresses.start, mapping.addresses.end, Some(file));
        }
    }

    pub(super) fn space(&self, pid: u32) -> &AddressSpace {
        self.processes.get(&pid).map_or(&self.no_code, |process| &process.space)
    }

    pub(super) fn is_reading_tables(&mut self) -> bool {
        self.readers.retain(|reader| !reader.is_finished());
        !self.readers.is_empty()
    }
}

/// On one thread, which leaves the other processors to the program. If that cannot be started,
/// they are read when first needed.
fn read_tables(module: Arc<Module>) -> Option<JoinHandle<()>> {
    let read = move || {
        let Some(image) = module.image() else { return };
        Image::PREPARATIONS.iter().for_each(|prepare| prepare(image));
        image.runtime();
    };
    std::thread::Builder::new().spawn(read).ok()
}
