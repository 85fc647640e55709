//! What decides when a thread is sampled, and what the sample weighs.

mod allocation;
mod collections;
mod faults;
mod major_heap;
mod minor_heap;
mod pace;
mod picks;
mod time;
mod visits;

use std::time::Duration;

use crate::event::{Event, Scope, Trigger};
use crate::sampler::Sampler;
use crate::thread::{Registers, Thread};
use crate::warnings::Warnings;
use crate::{Error, Measure, Settings, proc};

/// Why a thread is stopped for us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// One of its events fired.
    Event,
    /// We may have interrupted it.
    Interrupt,
    /// It begins or has finished a call for which its events are muted.
    MutingChanged,
}

pub(crate) trait Meter: Send {
    /// For a thread that is new to us, or has begun another program.
    fn start(&mut self, thread: Thread, sampler: &mut Sampler);

    /// Closes the events of a thread that has ended, or that we detach from.
    fn forget(&mut self, thread: Thread);

    /// For a process that has ended, or runs another program.
    fn forget_process(&mut self, _pid: u32) {}

    fn on_stop(
        &mut self,
        thread: Thread,
        cause: Cause,
        registers: &Registers,
        sampler: &mut Sampler,
    );

    /// While it is muted, nothing of ours may stop the thread in the kernel.
    fn set_muted(&mut self, _thread: Thread, _is_muted: bool) {}

    /// Whether one stop is often followed at once by another.
    fn stops_in_bursts(&self) -> bool {
        true
    }

    /// Looks after the threads between their stops, and says when to do so again.
    fn tick(&mut self) -> Duration;

    /// Stops all events, and says what was measured.
    fn finish(self: Box<Self>) -> Measured;
}

pub(crate) struct Measured {
    pub(crate) event: profile::Event,
    pub(crate) warnings: Warnings,
    /// What to say if there are no samples and no warnings.
    pub(crate) if_empty: &'static str,
}

fn perf_event_error(error: std::io::Error) -> Error {
    let remedy = match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) if proc::setting("perf_event_paranoid") > Some(2) => {
            "Run `sudo sysctl kernel.perf_event_paranoid=2`"
        }
        Some(libc::EACCES | libc::EPERM) => {
            "kernel.perf_event_paranoid allows it, so a sandbox forbids it; in a container, add `--cap-add PERFMON`"
        }
        Some(libc::EMFILE | libc::ENFILE) => "Raise the limit on open files with `ulimit -n`",
        _ => {
            "This kernel or sandbox lacks the events that the memory modes need; record on another"
        }
    };
    Error::PerfEvent(error, remedy)
}

pub(crate) fn new(settings: Settings) -> Result<Box<dyn Meter>, Error> {
    // What is denied for our own thread is denied for the program's.
    let ours = Thread::first(std::process::id());
    let try_event = |trigger| {
        Event::open(ours, trigger, Scope::User, u32::MAX.into()).map_err(perf_event_error)
    };
    Ok(match settings.measure {
        Measure::Time => Box::new(time::Time::new(settings.frequency)),
        Measure::Allocation => try_event(Trigger::Execute(8))
            .map(|_| Box::new(allocation::Allocation::new(settings.frequency)))?,
        Measure::Faults => {
            try_event(Trigger::MinorFault).map(|_| Box::<faults::Faults>::default())?
        }
    })
}
