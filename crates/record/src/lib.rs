//! Sampling live processes on x86-64 Linux. `docs/record.md` says how, and what a program can notice.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod attach_error;
mod clock;
mod code;
mod command;
mod event;
mod excerpt;
mod memory;
mod meter;
mod proc;
mod restart_syscall;
mod root;
mod sampler;
mod signals;
mod spin_wait;
mod stack_copy;
mod thread;
mod tracer;
mod tracer_thread;
mod warnings;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

pub use command::{Running, exit_like};
use signals::Signals;
use stacks::Loaded;
use tracer::Tracer;

/// What to record.
#[derive(Clone, Debug)]
pub enum Target {
    /// A program to run, with its arguments.
    Command(OsString, Vec<OsString>),
    /// A running process.
    Process(u32),
}

/// What to weigh stacks by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Processor time.
    Time,
    /// Bytes allocated in OCaml's heaps.
    Allocation,
    /// Bytes first touched.
    Faults,
}

/// How to record.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// What to weigh stacks by.
    pub measure: Measure,
    /// Samples a second.
    pub frequency: u32,
    /// When to stop, if the target runs that long.
    pub duration: Option<Duration>,
}

/// What a recording left.
pub struct Recording {
    /// The profile, or why there is none.
    pub profile: Result<Loaded, Error>,
    /// The command that we started. It may still be running.
    pub command: Option<Running>,
    /// If the target ended first, the ids and names of the processes that it started and that run on.
    pub survivors: Vec<(u32, String)>,
}

/// Why nothing was recorded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command did not start.
    #[error("cannot run {}: {}; check its path and that it is executable", .0.display(), .1.kind())]
    Start(OsString, io::Error),
    /// The process is not there.
    #[error("there is no process {0}; give --pid the id of a running one")]
    NoProcess(u32),
    /// The system does not let us trace the process, with the reason and the remedy.
    #[error("cannot trace process {0}: {1}")]
    Trace(u32, String),
    /// The measure needs perf events, which the system denies or lacks. The text is the remedy.
    #[error("cannot open a perf event: {0}. {1}")]
    PerfEvent(io::Error, &'static str),
    /// Nothing was sampled, and why that may be.
    #[error("no samples were taken, so nothing was written; {0}")]
    NoSamples(String),
    /// Any other failure of the system.
    #[error("cannot record: {0}")]
    System(#[from] io::Error),
}

impl From<nix::Error> for Error {
    fn from(error: nix::Error) -> Error {
        Error::System(error.into())
    }
}

/// Records until the target ends, the time is up or, for a process that we did not start, we are
/// told to stop. It must be called before any thread is started, as it takes over signals.
pub fn record(target: &Target, settings: Settings) -> Result<Recording, Error> {
    let meter = meter::new(settings)?;
    let signals = Signals::take_over()?;
    let new_tracer = || Tracer::new(meter, &signals);
    match target {
        Target::Process(pid) => {
            let trace = || {
                let mut tracer = new_tracer();
                tracer.attach(*pid).map(|()| tracer.run(settings.duration))
            };
            let traced = tracer_thread::run(trace, || ()).0?;
            Ok(Recording {
                profile: traced.samples.into_profile(),
                command: None,
                survivors: traced.survivors,
            })
        }
        Target::Command(program, arguments) => {
            let (launch, gate) = command::prepare(program, arguments, &signals)?;
            let trace = || {
                let mut tracer = new_tracer();
                let words = [program].into_iter().chain(arguments);
                let command_line = words.map(|word| word.to_string_lossy().into_owned()).collect();
                gate.open_after(|pid| tracer.attach_to_child(pid, command_line))?;
                tracer.await_exec();
                Ok::<_, Error>(tracer.run(settings.duration))
            };
            let (traced, child) = tracer_thread::run(trace, || launch.spawn());
            let traced = traced?;
            let pid = child.map_err(|error| Error::Start(program.clone(), error))?;
            let command = Some(Running::new(pid, traced.status, signals));
            Ok(Recording {
                profile: traced.samples.into_profile(),
                command,
                survivors: traced.survivors,
            })
        }
    }
}
