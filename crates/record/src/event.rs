//! Perf events that stop one traced thread each time they fire.
//!
//! They send [`SIGNAL`], which the tracer swallows. Its default action is none, so one that is
//! still on its way when the recorder is killed does no harm, as perf's own `SIGTRAP` would.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};

use crate::memory::PAGE;
use crate::thread::Thread;

pub(crate) const SIGNAL: i32 = libc::SIGURG;

/// From `fcntl.h`; the libc crate lacks them.
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Trigger {
    /// Each nanosecond on a processor.
    Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    User,
    /// Needs root, or `perf_event_paranoid` under 2.
    UserAndKernel,
}

pub(crate) struct Event(File);

impl Event {
    /// An event that fires once in `period` times.
    pub(crate) fn open(
        thread: Thread,
        trigger: Trigger,
        scope: Scope,
        period: u64,
    ) -> io::Result<Event> {
        let size = size_of::<perf_event_attr>() as u32;
        let mut attr =
            perf_event_attr { size, type_: bindings::PERF_TYPE_SOFTWARE, ..Default::default() };
        attr.sample_period = period;
        attr.set_exclude_kernel((scope == Scope::User).into());
        attr.set_exclude_hv(1);

        match trigger {
            Trigger::Clock => attr.config = bindings::PERF_COUNT_SW_CPU_CLOCK.into(),
        }
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` outlives the call.
        let fd =
            Errno::result(unsafe { perf_event_open(&mut attr, thread.tid as i32, -1, -1, flags) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let event = Event(unsafe { File::from_raw_fd(fd) });
        let owner = [F_OWNER_TID, thread.tid as i32];
        // SAFETY: `owner` has the layout of `struct f_owner_ex`, and outlives the call.
        Errno::result(unsafe { libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()) })?;
        // SAFETY: this command takes a number.
        Errno::result(unsafe { libc::fcntl(fd, F_SETSIG, SIGNAL) })?;
        event.set_muted(false);
        Ok(event)
    }

    /// A muted event goes on counting and logging, and stops nothing.
    pub(crate) fn set_muted(&self, is_muted: bool) {
        let _ = fcntl(
            &self.0,
            FcntlArg::F_SETFL(if is_muted { OFlag::empty() } else { OFlag::O_ASYNC }),
        );
    }

    pub(crate) fn set_period(&self, period: u64) {
        // SAFETY: the kernel reads the period through the pointer, which outlives the call.
        unsafe { ioctls::PERIOD(self.0.as_raw_fd(), &raw const period as u64) };
    }

    /// Starts a log of its firings.
    pub(crate) fn log(&self) -> io::Result<Log> {
        Ok(Log(MmapOptions::new().len(2 * PAGE as usize).map_raw(&self.0)?))
    }
}

/// The kernel's ring buffer: a page of control fields, then a page of records.
pub(crate) struct Log(MmapRaw);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    Fired {
        in_kernel: bool,
    },
    /// The log was full for this many.
    Lost(u64),
}

impl Log {
    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset < self.0.len());
        // SAFETY: the word is aligned and inside the mapping, which only the kernel shares.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(offset).cast()) }
    }

    /// Takes what was logged since the last time.
    pub(crate) fn drain(&self, mut take: impl FnMut(Entry)) {
        let head = self
            .word(std::mem::offset_of!(perf_event_mmap_page, data_head))
            .load(Ordering::Acquire);
        let tail = self.word(std::mem::offset_of!(perf_event_mmap_page, data_tail));
        let mut position = tail.load(Ordering::Relaxed);
        while position < head {
            let field = |index: u64| {
                self.word((PAGE + (position + 8 * index) % PAGE) as usize).load(Ordering::Relaxed)
            };
            let (kind, misc, size) = (field(0) as u32, (field(0) >> 32) as u32, field(0) >> 48);
            let in_kernel =
                misc & bindings::PERF_RECORD_MISC_CPUMODE_MASK != bindings::PERF_RECORD_MISC_USER;
            match kind {
                bindings::PERF_RECORD_SAMPLE => take(Entry::Fired { in_kernel }),
                bindings::PERF_RECORD_LOST => take(Entry::Lost(field(2))),
                _ => {}
            }
            position += size.max(8);
        }
        tail.store(head, Ordering::Release);
    }
}
