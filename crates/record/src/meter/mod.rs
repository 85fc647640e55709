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

use crate::event::{Event, SIGNAL, Scope, Trigger};
use crate::sampler::Sampler;
use crate::thread::{Registers, Thread};
use crate::{Error, Measure, Settings};

/// Why a thread is stopped for us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// One of its events fired.
    Event,
    /// We may have interrupted it.
    Interrupt,
    /// It has finished the call for which it was muted.
    Unmuted,
}

pub(crate) trait Meter: Send {
    /// For a thread that is new to us, or has begun another program.
    fn start(&mut self, thread: Thread, sampler: &mut Sampler);

    fn forget(&mut self, thread: Thread);

    fn on_stop(
        &mut self,
        thread: Thread,
        cause: Cause,
        registers: &Registers,
        sampler: &mut Sampler,
    );

    /// While it is muted, nothing of ours may stop the thread in the kernel.
    fn set_muted(&mut self, _thread: Thread, _is_muted: bool) {}

    /// The time between the stops of a busy thread, if they are regular.
    fn period(&self) -> Option<Duration> {
        None
    }

    /// Looks after the threads between their stops, and says when to do so again.
    fn tick(&mut self) -> Duration;

    /// Stops all events, and says what was measured.
    fn finish(self: Box<Self>) -> Measured;
}

pub(crate) struct Measured {
    pub(crate) event: profile::Event,
    pub(crate) warnings: Vec<String>,
    /// What to say if there are no samples and no warnings.
    pub(crate) if_empty: &'static str,
}

pub(crate) fn new(settings: Settings) -> Result<Box<dyn Meter>, Error> {
    // What is denied for our own thread is denied for the program's.
    let ours = Thread::first(std::process::id());
    let try_event = |trigger| {
        Event::open(ours, trigger, Scope::User, u32::MAX.into()).map_err(Error::PerfEvent)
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

/// What keeps a meter that has only events from seeing all threads, each said once.
#[derive(Default)]
struct Gaps(Vec<String>);

impl Gaps {
    fn note(&mut self, warning: String) {
        if !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    fn note_failure(&mut self, thread: Thread, error: &std::io::Error) {
        if thread.name().is_some() && error.raw_os_error() != Some(libc::ESRCH) {
            self.note(format!("some threads were not measured: {error}; raise `ulimit -n` and `ulimit -l`, and end any debugger"));
        }
    }

    fn check_signal(&mut self, thread: Thread) {
        if thread.blocks(SIGNAL) {
            self.note(
                "a thread that blocks SIGURG was not measured; leave that signal unblocked".into(),
            );
        }
    }
}
