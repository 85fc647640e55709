//! Perf events that stop one traced thread each time they fire.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use binary::PAGE;
use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};

use crate::ptrace::thread::{EVENT_SIGNAL, Thread};

/// From `fcntl.h`; the libc crate lacks them.
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Trigger {
    /// Each nanosecond on a processor.
    Clock,
    /// The instruction at this address is about to run.
    Execute(u64),
    /// The word at this address has been written.
    Write(u64),
    /// A page has been mapped in without, or with, reading from disk. The log has the address and
    /// the page's size, and for the first, each new mapping.
    MinorFault,
    MajorFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    User,
    /// Needs root, or `perf_event_paranoid` under 2.
    UserAndKernel,
}

pub(crate) struct Event {
    file: File,
    period: Cell<u64>,
}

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

        let mut watch = |kind: u32, address: u64| {
            (attr.type_, attr.bp_type) = (bindings::PERF_TYPE_BREAKPOINT, kind);
            (attr.bp_addr, attr.bp_len) = (address, bindings::HW_BREAKPOINT_LEN_8.into());
        };
        match trigger {
            Trigger::Execute(address) => watch(bindings::HW_BREAKPOINT_X, address),
            Trigger::Write(address) => watch(bindings::HW_BREAKPOINT_W, address),
            Trigger::Clock => attr.config = bindings::PERF_COUNT_SW_CPU_CLOCK.into(),
            Trigger::MajorFault => attr.config = bindings::PERF_COUNT_SW_PAGE_FAULTS_MAJ.into(),
            Trigger::MinorFault => {
                attr.config = bindings::PERF_COUNT_SW_PAGE_FAULTS_MIN.into();
                attr.set_mmap(1);
                attr.set_mmap_data(1);
            }
        }
        if matches!(trigger, Trigger::MinorFault | Trigger::MajorFault) {
            attr.sample_type =
                (bindings::PERF_SAMPLE_ADDR | bindings::PERF_SAMPLE_DATA_PAGE_SIZE).into();
        }
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        let open = |attr: &mut perf_event_attr| {
            // SAFETY: `attr` outlives the call.
            Errno::result(unsafe { perf_event_open(attr, thread.tid as i32, -1, -1, flags) })
        };
        let fd = open(&mut attr).or_else(|_| {
            // Linux before 5.11 has no page sizes.
            attr.sample_type &= !u64::from(bindings::PERF_SAMPLE_DATA_PAGE_SIZE);
            open(&mut attr)
        })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let event = Event { file: unsafe { File::from_raw_fd(fd) }, period: period.into() };
        let owner = [F_OWNER_TID, thread.tid as i32];
        // SAFETY: `owner` has the layout of `struct f_owner_ex`, and outlives the call.
        Errno::result(unsafe { libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()) })?;
        // SAFETY: this command takes a number.
        Errno::result(unsafe { libc::fcntl(fd, F_SETSIG, EVENT_SIGNAL) })?;
        event.set_muted(false);
        Ok(event)
    }

    /// A muted event goes on counting and logging, and stops nothing.
    pub(crate) fn set_muted(&self, is_muted: bool) {
        let _ = fcntl(
            &self.file,
            FcntlArg::F_SETFL(if is_muted { OFlag::empty() } else { OFlag::O_ASYNC }),
        );
    }

    /// A new period also starts the count towards it anew.
    pub(crate) fn set_period(&self, period: u64) {
        if self.period.replace(period) != period {
            // SAFETY: the kernel reads the period through the pointer, which outlives the call.
            unsafe { ioctls::PERIOD(self.file.as_raw_fd(), &raw const period as u64) };
        }
    }

    /// A disabled event costs nothing.
    pub(crate) fn set_enabled(&self, is_enabled: bool) {
        let command = if is_enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: these commands take no pointers.
        unsafe { command(self.file.as_raw_fd(), 0) };
    }

    /// How often its trigger has occurred.
    pub(crate) fn count(&self) -> u64 {
        let mut count = [0; 8];
        (&self.file).read_exact(&mut count).map_or(0, |()| u64::from_ne_bytes(count))
    }

    /// Starts a log of its firings, with room for a power of two of pages.
    pub(crate) fn log(&self, pages: usize) -> io::Result<Log> {
        Ok(Log(MmapOptions::new().len((1 + pages) * PAGE as usize).map_raw(&self.file)?))
    }

    /// Logs its firings in the log of another event of its thread.
    pub(crate) fn share_log_of(&self, other: &Event) -> io::Result<()> {
        // SAFETY: this command takes a descriptor.
        Ok(Errno::result(unsafe {
            ioctls::SET_OUTPUT(self.file.as_raw_fd(), other.file.as_raw_fd())
        })
        .map(drop)?)
    }
}

/// The kernel's ring buffer: a page of control fields, then the records.
pub(crate) struct Log(MmapRaw);

#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Fired {
        in_kernel: bool,
    },
    Fault {
        address: u64,
        bytes: u64,
    },
    Mapped(Range<u64>, Vec<u8>),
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
                self.word((PAGE + (position + 8 * index) % (self.0.len() as u64 - PAGE)) as usize)
                    .load(Ordering::Relaxed)
            };
            let (kind, misc, size) = (field(0) as u32, (field(0) >> 32) as u32, field(0) >> 48);
            let in_kernel =
                misc & bindings::PERF_RECORD_MISC_CPUMODE_MASK != bindings::PERF_RECORD_MISC_USER;
            match kind {
                bindings::PERF_RECORD_SAMPLE if size == 8 => take(Entry::Fired { in_kernel }),
                bindings::PERF_RECORD_SAMPLE => take(Entry::Fault {
                    address: field(1),
                    bytes: if size > 16 { field(2).max(PAGE) } else { PAGE },
                }),
                bindings::PERF_RECORD_MMAP => {
                    let name: Vec<u8> = (5..size / 8)
                        .flat_map(|at| field(at).to_ne_bytes())
                        .take_while(|&byte| byte != 0)
                        .collect();
                    take(Entry::Mapped(field(2)..field(2) + field(3), name))
                }
                bindings::PERF_RECORD_LOST => take(Entry::Lost(field(2))),
                _ => {}
            }
            position += size.max(8);
        }
        tail.store(head, Ordering::Release);
    }
}
