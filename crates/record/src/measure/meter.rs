//! The interface between the tracer and a measure. A meter decides when a thread is sampled, and
//! what the sample weighs.

use std::time::Duration;

use profile::Run;
use stacks::ProfileBuilder;

use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::Sampler;
use crate::warnings::Warnings;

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
    /// What it measures. A sample names its measure by an index into these.
    fn events(&self) -> Vec<profile::Event>;

    /// Begins to measure a thread that is new to us, or has begun another program.
    fn start(&mut self, thread: Thread, sampler: &mut Sampler);

    /// Closes the events of a thread that has ended, or that we detach from.
    fn forget(&mut self, thread: Thread);

    /// Forgets a process that has ended, or runs another program.
    fn forget_process(&mut self, _pid: u32, _sampler: &mut Sampler) {}

    fn on_stop(
        &mut self,
        thread: Thread,
        cause: Cause,
        registers: &Registers,
        sampler: &mut Sampler,
    );

    /// Takes note of a thread that has been paused, as by Ctrl-Z, or that is about to end.
    fn on_halt(&mut self, _thread: Thread, _registers: &Registers, _is_exiting: bool) {}

    /// Whether a thread is to stop as it ends, while its process's memory is still there.
    fn stops_at_exit(&self) -> bool {
        false
    }

    /// Whether a stopped thread is to stay stopped. We ask again after each tick.
    fn holds(&self, _thread: Thread) -> bool {
        false
    }

    /// While a thread is muted, nothing of ours may stop it in the kernel.
    fn set_muted(&mut self, _thread: Thread, _is_muted: bool) {}

    /// Whether one stop is often followed at once by another.
    fn stops_in_bursts(&self) -> bool {
        true
    }

    /// Does the periodic work between stops, and returns the time until the next call.
    fn tick(&mut self, sampler: &mut Sampler) -> Duration;

    /// The recording is to end, while the program runs on. Says whether to go on until it is done.
    fn wind_down(&mut self) -> bool {
        false
    }

    /// Whether it wants no more samples.
    fn is_done(&self) -> bool {
        false
    }

    /// What has gone wrong since the last call.
    fn take_warnings(&mut self) -> Warnings {
        Warnings::default()
    }

    /// Stops all events.
    fn finish(self: Box<Self>, sampler: &mut Sampler) -> Measured;
}

#[derive(Default)]
pub(crate) struct Measured {
    /// What to say if there are no samples and no warnings.
    pub(crate) if_empty: &'static str,
    pub(crate) conclude: Option<Conclusion>,
}

/// The part of a meter's work that is left until the program no longer waits for us.
pub(crate) type Conclusion = Box<dyn FnOnce(&mut ProfileBuilder, &mut Run) + Send>;
