//! Perf events that stop one traced thread each time they fire.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use binary::PAGE;
use nix::errno::Errno;
use perf_event::data::Record;
use perf_event::events::{Breakpoint, Software};
use perf_event::{Builder, Counter, ReadFormat, SampleFlag, Sampler};
use perf_event_open_sys::bindings::{PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER};
use perf_event_open_sys::ioctls;

use crate::ptrace::thread::{EVENT_SIGNAL, Thread};

// The libc crate lacks these constants of `fcntl.h`.
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

/// What an event counts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Trigger {
    /// The thread has spent a nanosecond on a processor.
    Clock,
    /// The instruction at this address is about to run.
    Execute(u64),
    /// The word at this address has been written.
    Write(u64),
    /// A page has been mapped in without reading from disk.
    MinorFault,
    /// Memory has been mapped, or its rights have changed. This event fires only with a ring buffer.
    Mapping,
    /// A page has been read in from disk.
    MajorFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    User,
    /// This needs root, or `perf_event_paranoid` under 2.
    UserAndKernel,
}

pub(crate) struct Event<C = Counter> {
    counter: C,
    period: Cell<u64>,
}

/// An event with a ring buffer, in which the kernel logs each firing.
pub(crate) type LoggedEvent = Event<Sampler>;

/// One record of a ring buffer.
pub(crate) enum Entry<'a> {
    /// The clock event fired.
    Fired { in_kernel: bool },
    /// A page of this size was mapped in for this address.
    Fault { address: u64, bytes: u64 },
    /// These addresses were mapped, under this name.
    Mapped(Range<u64>, &'a [u8]),
    /// This many records were dropped because the buffer was full.
    Lost(u64),
}

fn builder(thread: Thread, trigger: Trigger, scope: Scope, period: u64) -> Builder<'static> {
    let mut builder = match trigger {
        Trigger::Clock => Builder::new(Software::CPU_CLOCK),
        Trigger::Execute(address) => Builder::new(Breakpoint::execute(address)),
        Trigger::Write(address) => Builder::new(Breakpoint::write(address, 8)),
        Trigger::MinorFault => Builder::new(Software::PAGE_FAULTS_MIN),
        Trigger::Mapping => Builder::new(Software::DUMMY),
        Trigger::MajorFault => Builder::new(Software::PAGE_FAULTS_MAJ),
    };
    builder.observe_pid(thread.tid as i32).exclude_kernel(scope == Scope::User);
    builder.sample_period(period).read_format(ReadFormat::empty()).enabled(true);
    builder
}

impl Event {
    /// Opens an event that fires once in `period` occurrences of its trigger.
    pub(crate) fn open(
        thread: Thread,
        trigger: Trigger,
        scope: Scope,
        period: u64,
    ) -> io::Result<Event> {
        let mut builder = builder(thread, trigger, scope, period);
        if matches!(trigger, Trigger::Mapping) {
            builder.mmap(true).mmap_data(true).wakeup_watermark(1);
        }
        let counter = if matches!(trigger, Trigger::MinorFault | Trigger::MajorFault) {
            // Linux before 5.11 refuses to log page sizes.
            let with_sizes =
                builder.sample(SampleFlag::ADDR).clone().sample(SampleFlag::DATA_PAGE_SIZE).build();
            with_sizes.or_else(|_| builder.build())?
        } else {
            builder.build()?
        };
        let (fd, owner) = (counter.as_raw_fd(), [F_OWNER_TID, thread.tid as i32]);
        // SAFETY: `owner` has the layout of `struct f_owner_ex`, and outlives the call.
        Errno::result(unsafe { libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()) })?;
        // SAFETY: this command takes a number.
        Errno::result(unsafe { libc::fcntl(fd, F_SETSIG, EVENT_SIGNAL) })?;
        let event = Event { counter, period: period.into() };
        event.set_muted(false);
        Ok(event)
    }

    /// A disabled event costs the thread nothing.
    pub(crate) fn set_enabled(&mut self, is_enabled: bool) {
        let _ = if is_enabled { self.counter.enable() } else { self.counter.disable() };
    }

    /// Moves a breakpoint in user space to another instruction, which is far faster than to open one.
    pub(crate) fn move_to(&mut self, address: u64, is_enabled: bool) {
        // The kernel wants all other attributes as they are. The thread is not one of them.
        let trigger = Trigger::Execute(address);
        let mut builder = builder(Thread::first(0), trigger, Scope::User, self.period.get());
        let attributes = builder.enabled(is_enabled).attrs_mut();
        // SAFETY: the kernel reads the attributes through the pointer, which outlives the call.
        unsafe { ioctls::MODIFY_ATTRIBUTES(self.counter.as_raw_fd(), attributes) };
    }

    /// Returns how often the trigger has occurred.
    pub(crate) fn count(&mut self) -> u64 {
        self.counter.read().unwrap_or(0)
    }

    /// Gives the event a ring buffer. The number of pages is a power of two.
    pub(crate) fn logged(self, pages: usize) -> io::Result<LoggedEvent> {
        Ok(Event { counter: self.counter.sampled(pages * PAGE as usize)?, period: self.period })
    }

    /// Logs this event's firings in the ring buffer of another event of the same thread.
    pub(crate) fn log_into(&self, other: &LoggedEvent) -> io::Result<()> {
        let (ours, theirs) = (self.counter.as_raw_fd(), other.counter.as_raw_fd());
        // SAFETY: this command takes a descriptor.
        Errno::result(unsafe { ioctls::SET_OUTPUT(ours, theirs) })?;
        Ok(())
    }
}

impl<C: AsRawFd> Event<C> {
    /// A muted event goes on counting and logging, but does not stop its thread.
    pub(crate) fn set_muted(&self, is_muted: bool) {
        let flags = if is_muted { 0 } else { libc::O_ASYNC };
        // SAFETY: this command takes a number.
        unsafe { libc::fcntl(self.counter.as_raw_fd(), libc::F_SETFL, flags) };
    }

    /// A new period also restarts the count towards the next firing.
    pub(crate) fn set_period(&self, period: u64) {
        if self.period.replace(period) != period {
            // SAFETY: the kernel reads the period through the pointer, which outlives the call.
            unsafe { ioctls::PERIOD(self.counter.as_raw_fd(), &raw const period as u64) };
        }
    }
}

impl LoggedEvent {
    /// Returns how often the trigger has occurred, whether or not the log had room.
    pub(crate) fn occurrences(&mut self) -> u64 {
        self.counter.read().unwrap_or(0)
    }

    /// Takes what was logged since the last call.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(Entry)) {
        while let Some(record) = self.counter.next_record() {
            let mode = u32::from(record.misc()) & PERF_RECORD_MISC_CPUMODE_MASK;
            match record.parse_record() {
                Ok(Record::Sample(sample)) => take(match sample.addr() {
                    Some(address) => {
                        let bytes = sample.data_page_size().unwrap_or(0).max(PAGE);
                        Entry::Fault { address, bytes }
                    }
                    None => Entry::Fired { in_kernel: mode != PERF_RECORD_MISC_USER },
                }),
                Ok(Record::Mmap(map)) => {
                    take(Entry::Mapped(map.addr..map.addr + map.len, &map.filename))
                }
                Ok(Record::Lost(lost)) => take(Entry::Lost(lost.lost)),
                _ => {}
            }
        }
    }
}
