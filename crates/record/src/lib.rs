//! Sampling live processes on Linux, for x86-64 and arm64. `docs/record.md` says how, and what a program can notice.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod asleep;
mod clock;
mod code;
mod command;
mod domain;
mod error;
mod heap;
mod measure;
mod memory;
mod memory_copy;
mod perf_event;
mod proc;
mod progress;
mod ptrace;
mod sampler;
mod settings;
mod signals;
mod stack_copy;
mod supervisor;
mod warnings;

use std::time::Duration;

use ::heap::Snapshot;
pub use command::{Running, exit_like, exit_of};
pub use error::Error;
use heap::{Pause, Prepared};
use measure::meter::Meter;
use nix::unistd::{SysconfVar, sysconf};
pub use progress::InProgress;
use ptrace::run::Samples;
use ptrace::tracer::Tracer;
use ptrace::tracer_thread;
use sampler::Sampler;
pub use settings::{Measure, Settings, Target};
use signals::Signals;
use stacks::Loaded;
use supervisor::Role;

/// [`record`] and [`snapshot`] return in two processes.
pub enum Outcome<T> {
    /// In a child of the caller's process, which made the recording.
    Recorded(Box<Recording<T>>),
    /// In the caller's own, once that child has ended like this.
    ChildEnded(std::process::ExitStatus),
}

/// What a recording left.
pub struct Recording<T> {
    /// The profile or the snapshot, or why there is none.
    pub result: Result<T, Error>,
    /// The command that we started. It may still be running.
    pub command: Option<Running>,
    /// Whether it was the end of the target that ended the recording.
    pub has_target_ended: bool,
    /// If the target ended first, the ids and names of the processes that it started and that run on.
    pub survivors: Vec<(u32, String)>,
}

/// Records until the target ends, the time is up or, for a process that we did not start, we are
/// told to stop. It must be called before any thread is started, as it forks and takes over signals.
///
/// `meanwhile` runs beside the recording, and must return once it finds that to be over.
pub fn record(
    target: &Target,
    settings: Settings,
    meanwhile: impl FnOnce(&InProgress),
) -> Result<Outcome<Loaded>, Error> {
    trace(
        target,
        settings.duration,
        settings.follows_awaits,
        || measure::new_meter(target, settings),
        meanwhile,
        Samples::into_profile,
    )
}

/// Copies the memory of a process now, or of a command as it exits. `announce` is told beforehand how
/// long a process will pause. As [`record`], it must be called before any thread is started.
pub fn snapshot(
    target: &Target,
    announce: impl FnOnce(Duration),
) -> Result<Outcome<Snapshot>, Error> {
    if sysconf(SysconfVar::PAGE_SIZE)? != Some(binary::PAGE as _) {
        return Err(Error::Unavailable(
            "`heap` of a process",
            "a kernel with pages of over 4 kB",
            "`heap --core`",
        ));
    }
    let (sender, taken) = std::sync::mpsc::channel();
    let new_meter = || {
        let (prepared, pause) = match target {
            Target::Process(pid) => Prepared::new(*pid)?,
            Target::Command(..) => (Prepared::nothing(), Duration::ZERO),
        };
        announce(pause);
        Ok(Box::new(Pause::new(prepared, matches!(target, Target::Command(..)), sender)) as _)
    };
    trace(
        target,
        None,
        false,
        new_meter,
        |_| (),
        |_| Ok(taken.try_recv().map_err(|_| Error::NoSnapshot)??),
    )
}

fn trace<T>(
    target: &Target,
    duration: Option<Duration>,
    follows_awaits: bool,
    new_meter: impl FnOnce() -> Result<Box<dyn Meter>, Error>,
    meanwhile: impl FnOnce(&InProgress),
    result: impl FnOnce(Samples) -> Result<T, Error>,
) -> Result<Outcome<T>, Error> {
    let signals = Signals::take_over()?;
    let supervisor = match supervisor::start(&signals)? {
        Role::Supervisor(status) => return Ok(Outcome::ChildEnded(status)),
        Role::Child(supervisor) => supervisor,
    };
    let meter = new_meter()?;
    let (in_progress, requests) = InProgress::new();
    let new_tracer = || Tracer::new(meter, Sampler::new(follows_awaits), &signals, supervisor);
    let (traced, pid) = match target {
        Target::Process(pid) => {
            let trace = || {
                let mut tracer = new_tracer();
                tracer.attach(*pid).map(|()| tracer.run(duration, requests))
            };
            (tracer_thread::run(trace, || meanwhile(&in_progress)).0?, None)
        }
        Target::Command(program, arguments) => {
            let (launch, handshake) = command::prepare(program, arguments, &signals)?;
            let trace = || {
                let mut tracer = new_tracer();
                let words = [program].into_iter().chain(arguments);
                let command_line = words.map(|word| word.to_string_lossy().into_owned()).collect();
                handshake.release_after(|pid| tracer.attach_to_child(pid, command_line))?;
                tracer.await_exec();
                Ok::<_, Error>(tracer.run(duration, requests))
            };
            let (traced, child) =
                tracer_thread::run(trace, || launch.spawn().inspect(|_| meanwhile(&in_progress)));
            (traced?, Some(child.map_err(|error| Error::Start(program.clone(), error))?))
        }
    };
    supervisor.end_together()?;
    let command = match pid {
        Some(pid) => Some(Running::new(pid, traced.status, signals, supervisor)),
        None => {
            signals.exit_when_asked();
            None
        }
    };
    Ok(Outcome::Recorded(Box::new(Recording {
        result: result(traced.samples),
        command,
        has_target_ended: traced.has_root_ended,
        survivors: traced.survivors,
    })))
}
