//! The measures, with one file or folder for each.

mod allocation;
mod faults;
mod live;
pub(crate) mod meter;
mod snapshot;
mod time;
mod wall;

use meter::Meter;

use crate::error::Error;
use crate::perf_event::{Event, Scope, Trigger};
use crate::proc;
use crate::ptrace::thread::Thread;
use crate::settings::{Measure, Settings, Target};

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

pub(crate) fn new_meter(target: &Target, settings: Settings) -> Result<Box<dyn Meter>, Error> {
    // What is denied for our own thread is denied for the program's.
    let ours = Thread::first(std::process::id());
    let try_event = |trigger| {
        Event::open(ours, trigger, Scope::User, u32::MAX.into()).map_err(perf_event_error)
    };
    let is_arm64 = cfg!(target_arch = "aarch64");
    Ok(match settings.measure {
        // There a breakpoint stops its thread too late, and to resume the thread can disable it for good.
        Measure::Allocation if is_arm64 => {
            return Err(Error::Unavailable(
                "--alloc",
                "arm64",
                "`report --sort gc` on a time profile",
            ));
        }
        Measure::Live if is_arm64 => {
            return Err(Error::Unavailable("--live", "arm64", "`heap` twice, and `diff`"));
        }
        // There the kernel's account of page sizes does not add up to what the program has touched.
        Measure::Faults if is_arm64 => {
            return Err(Error::Unavailable("--faults", "arm64", "`heap`"));
        }
        Measure::Time => Box::new(time::Time::new(settings.frequency)),
        Measure::Wall => Box::new(wall::Wall::new(settings.frequency)),
        Measure::Threads => Box::<snapshot::Snapshot>::default(),
        Measure::Allocation => try_event(Trigger::Execute(8))
            .map(|_| Box::new(allocation::Allocation::new(settings.frequency)))?,
        Measure::Live => try_event(Trigger::Execute(8)).map(|_| {
            Box::new(live::Live::new(settings.frequency, matches!(target, Target::Process(_))))
        })?,
        Measure::Faults => {
            try_event(Trigger::MinorFault).map(|_| Box::<faults::Faults>::default())?
        }
    })
}
