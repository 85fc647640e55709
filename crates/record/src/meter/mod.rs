//! What decides when a thread is sampled, and what the sample weighs.

mod time;

use std::time::Duration;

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

    /// While it is muted, nothing of ours may stop the thread.
    fn set_muted(&mut self, thread: Thread, is_muted: bool);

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
    Ok(match settings.measure {
        Measure::Time => Box::new(time::Time::new(settings.frequency)),
    })
}
