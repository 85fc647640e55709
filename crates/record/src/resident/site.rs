//! Whether a process can take our handler, where it goes, and which calls would upset it.

use std::fs;

use binary::Image;
use stacks::CodeMapping;

use super::handler::{self, Handler};
use crate::proc;
use crate::thread::Thread;

/// These are never unloaded, and nor is the program.
const LASTING: [&str; 3] = ["libc.so", "libm.so", "ld-"];

pub(super) struct Site {
    pub(super) handler: Handler,
    /// The functions through which the program could block our signal, take it, or confine itself.
    pub(super) guarded: Vec<u64>,
}

impl Site {
    pub(super) fn find(thread: Thread) -> Option<Site> {
        let code = thread.code();
        let is_lasting = |mapping: &&CodeMapping| {
            let name = mapping.path.file_name().unwrap_or_default().to_string_lossy();
            LASTING.iter().any(|start| name.starts_with(start))
        };
        let loaded = |mapping: &CodeMapping| Loaded::open(thread, mapping);
        let files: Vec<Loaded> =
            code.iter().filter(is_lasting).chain(code.first()).filter_map(loaded).collect();
        let handler = files.iter().find_map(|file| file.spare)?;
        Some(Site { handler, guarded: files.iter().find_map(Loaded::guarded)? })
    }

    pub(super) fn set_mask(&self) -> u64 {
        self.guarded[0]
    }
}

struct Loaded {
    image: Image,
    /// What to add to its addresses.
    bias: u64,
    /// In the rest of the last page of its code, if that has room.
    spare: Option<Handler>,
}

impl Loaded {
    fn open(thread: Thread, mapping: &CodeMapping) -> Option<Loaded> {
        let (image, mapped) = (thread.open_code(mapping).ok()?, &mapping.addresses);
        let segment =
            image.code_segment(mapping.offset..mapping.offset + (mapped.end - mapped.start))?;
        let bias = mapped.start.wrapping_sub(segment.address_of(mapping.offset));
        let end = segment.address_of(segment.file.end).wrapping_add(bias);
        let start = mapped.end - handler::size();
        let is_spare = end <= start && mapped.end - end < binary::PAGE;
        Some(Loaded { image, bias, spare: is_spare.then_some(Handler(start)) })
    }

    /// From glibc 2.32, all ways to change a signal mask lead through `pthread_sigmask`. Before, that
    /// was in a library of its own.
    fn guarded(&self) -> Option<Vec<u64>> {
        let find = |name: &str| Some(self.image.address_of(name)?.wrapping_add(self.bias));
        // In a full symbol table, the public name has a version added.
        let mask = find("pthread_sigmask").or_else(|| find("__pthread_sigmask"));
        let signals = [mask?, find("sigaction")?];
        Some(signals.into_iter().chain(find("prctl")).collect())
    }
}

/// Whether it is under no filter of system calls but ours.
pub(super) fn allows_our_calls(thread: Thread) -> bool {
    let filters = |thread: Thread| match proc::status(thread.tid, "Seccomp").as_deref() {
        None | Some("0") => Some("0".into()),
        _ => proc::status(thread.tid, "Seccomp_filters"),
    };
    filters(thread).is_some_and(|theirs| Some(theirs) == filters(Thread::first(std::process::id())))
}

/// Whether the handler and its mailbox can do the thread no harm. It must not have taken the step
/// that comes before a filter, must share our System V segments, and neither limit nor lock its memory.
pub(super) fn is_hospitable(thread: Thread) -> bool {
    let ours = Thread::first(std::process::id());
    let may_confine = |thread: Thread| proc::status(thread.tid, "NoNewPrivs");
    let segments = |thread: Thread| fs::read_link(thread.file("ns/ipc")).ok();
    let limits = fs::read_to_string(thread.file("limits")).unwrap_or_default();
    let space = limits.lines().find_map(|line| line.strip_prefix("Max address space"));
    may_confine(thread) == may_confine(ours)
        && segments(thread) == segments(ours)
        && space.is_some_and(|limit| limit.trim_start().starts_with("unlimited"))
        && proc::status(thread.tid, "VmLck").is_some_and(|locked| locked == "0 kB")
}
