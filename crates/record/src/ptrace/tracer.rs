//! The tracer's state. Its methods are in the files beside this one, by topic.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::detached::Detached;
use super::restart_syscall::{Followed, HandledAt};
use super::root_process::RootProcess;
use super::spin_wait::SpinWait;
use super::stop::Stopped;
use super::thread::Thread;
use crate::measure::meter::Meter;
use crate::sampler::Sampler;
use crate::signals::Signals;
use crate::supervisor::Supervisor;
use crate::warnings::Warnings;

pub(crate) struct Tracer<'a> {
    /// This is `None` if the meter's stops are too far apart for spinning to pay.
    pub(super) spin_wait: Option<SpinWait>,
    /// This is `None` once the recording is over.
    pub(super) meter: Option<Box<dyn Meter>>,
    pub(super) signals: &'a Signals,
    pub(super) supervisor: Supervisor,
    pub(super) sampler: Sampler,
    /// The key of these two maps is the thread's id.
    pub(super) threads: FxHashMap<u32, Traced>,
    pub(super) detached: FxHashMap<u32, Detached>,
    /// The threads that the meter keeps stopped.
    pub(super) held: Vec<Stopped>,
    /// A thread to detach from at its next stop.
    pub(super) to_detach: Option<Thread>,
    /// Every thread is to be detached from at its next stop.
    pub(super) is_leaving: bool,
    /// The processor time of threads while they were detached.
    pub(super) unsampled: Duration,
    /// The processor time of all threads, if the kernel tells it.
    pub(super) processor_time: Option<Duration>,
    pub(super) root: RootProcess,
    pub(super) warnings: Warnings,
}

pub(super) struct Traced {
    pub(super) thread: Thread,
    pub(super) stops: u64,
    /// Its processor time when we last counted that.
    pub(super) counted: Option<u64>,
    pub(super) followed: Option<Followed>,
    pub(super) handled_at: HandledAt,
    /// We have interrupted it because an ignored signal may have woken it.
    pub(super) is_interrupted_for_signal: bool,
    /// For this many more stops, the thread stops at each system call, because an ignored signal
    /// came.
    pub(super) syscall_stops_left: u32,
    /// The children that the thread had when we detached. We keep them until its first stop after
    /// we attach again.
    pub(super) earlier_children: Option<Vec<u32>>,
}

impl Traced {
    pub(super) fn new(thread: Thread) -> Traced {
        Traced {
            thread,
            stops: 0,
            counted: thread.processor_time(),
            followed: None,
            handled_at: HandledAt::default(),
            is_interrupted_for_signal: false,
            syscall_stops_left: 0,
            earlier_children: None,
        }
    }
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(
        meter: Box<dyn Meter>,
        sampler: Sampler,
        signals: &'a Signals,
        supervisor: Supervisor,
    ) -> Tracer<'a> {
        let (threads, detached, to_detach, unsampled, processor_time, root, warnings) =
            Default::default();
        Tracer {
            spin_wait: meter.stops_in_bursts().then(SpinWait::new),
            meter: Some(meter),
            signals,
            supervisor,
            is_leaving: false,
            held: Vec::new(),
            sampler,
            threads,
            detached,
            to_detach,
            unsampled,
            processor_time,
            root,
            warnings,
        }
    }
}
