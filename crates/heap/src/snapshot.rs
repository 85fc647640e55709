//! A process at one moment.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use binary::Image;
use profile::Run;

use crate::{Error, Memory};

/// A process at one moment.
pub struct Snapshot {
    /// The process's id.
    pub pid: u32,
    /// The name of its first thread.
    pub command: String,
    /// Its command line, and the moment.
    pub run: Run,
    /// Its private, writable pages.
    pub memory: Memory,
    /// All its mappings, in the order of their addresses.
    pub mappings: Vec<Mapping>,
    /// Its executable and libraries.
    pub binaries: Vec<Binary>,
    /// Its threads.
    pub threads: Vec<Thread>,
    /// An address in the system stack of its first thread.
    pub first_stack: u64,
    /// A core file does not say which pages were resident.
    pub is_core: bool,
}

/// A range of a process's addresses.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// The addresses.
    pub addresses: Range<u64>,
    /// Whether a file is behind them.
    pub is_file: bool,
    /// How many of its bytes are resident, as the kernel counts them.
    pub resident: u64,
}

/// A loaded executable or library.
#[derive(Clone)]
pub struct Binary {
    /// Its path, as the process knows it.
    pub path: PathBuf,
    /// Its contents.
    pub image: Arc<Image>,
    /// What the process adds to its addresses.
    pub bias: u64,
}

/// A thread's registers.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    /// Its id.
    pub tid: u32,
    /// All its general registers, in any order.
    pub registers: Vec<u64>,
    /// Its stack pointer.
    pub sp: u64,
    /// The address of its own data.
    pub thread_pointer: u64,
    /// What is the allocation pointer while it runs OCaml code.
    pub allocation_pointer: u64,
    /// Where it was stopped.
    pub place: Place,
}

/// Where a thread was stopped. At the first two, the runtime has saved all that the collector needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// It is in a system call.
    Blocked,
    /// It enters the runtime for an allocation, for which it has already lowered the allocation pointer.
    Allocating {
        /// In OCaml 5, the address of its domain's state.
        state: Option<u64>,
        /// The size of the allocation.
        bytes: u64,
    },
    /// It is at any other instruction.
    #[default]
    Anywhere,
}

impl Binary {
    /// The one of a process's binaries that holds its runtime, if we know that runtime's heap.
    pub fn program(binaries: &[Binary]) -> Result<(&Binary, binary::heap::HeapRuntime), Error> {
        let program =
            binaries.iter().find(|it| it.image.runtime().is_some()).ok_or(Error::NoRuntime)?;
        let runtime = program.image.heap_runtime(program.bias);
        Ok((program, runtime.map_err(|why| Error::Unknown(program.path.clone(), why))?))
    }
}
