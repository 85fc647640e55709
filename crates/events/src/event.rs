//! The things that happen during a recording, in the order of their times.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use binary::Image;

use crate::sample::{Sample, Stack};

/// Something that happened during a recording.
pub enum Event<'a> {
    /// A thread was sampled, and had this stack in user space.
    Sample(Sample<'a>, Stack<'a>),
    /// A process mapped code, or mapped something else over it.
    MapCode {
        /// The process.
        pid: u32,
        /// The addresses.
        addresses: Range<u64>,
        /// The file's path, where in the file the addresses start, and how to know the file.
        /// `None` if the addresses no longer hold code.
        file: Option<(&'a Path, u64, CodeFile<'a>)>,
    },
    /// A process has memory here. Only sources of page faults say this.
    MapMemory {
        /// The process.
        pid: u32,
        /// The addresses.
        addresses: Range<u64>,
        /// The file behind them, or a name such as `[heap]`.
        name: &'a [u8],
        /// The mapping has just been made, so its pages are untouched.
        is_new: bool,
    },
    /// What is known of the kernel. A part that is `None` stays as it was.
    Kernel {
        /// Its build id.
        build_id: Option<&'a [u8]>,
        /// Its release, as `uname -r` prints that.
        release: Option<&'a str>,
        /// One symbol and the address that it had. Each boot puts the kernel somewhere else.
        anchor: Option<(&'a [u8], u64)>,
    },
    /// A thread got a name.
    Name {
        /// The thread.
        tid: u32,
        /// The name.
        name: &'a [u8],
    },
    /// A thread was found to belong to a domain.
    Domain {
        /// The thread.
        tid: u32,
        /// The domain's id.
        domain: u32,
    },
    /// A thread or a process began.
    Fork {
        /// The new thread's process.
        pid: u32,
        /// The new thread.
        tid: u32,
        /// The process whose mappings it starts with, unless the source lists them itself.
        parent_pid: Option<u32>,
        /// The thread whose name it starts with.
        parent_tid: u32,
    },
    /// A process lost all its mappings, because it began another program or ended.
    ExecOrExit {
        /// The process.
        pid: u32,
    },
}

/// How to know the very binary that was mapped.
pub enum CodeFile<'a> {
    /// It has to be looked for.
    Recorded {
        /// Its build id, if the recording has that.
        build_id: Option<&'a [u8]>,
        /// When the recording ended. A file that is newer is another build.
        recorded_at: Option<SystemTime>,
    },
    /// The source has read it, or says why it could not.
    Opened(Result<Arc<Image>, String>),
}
