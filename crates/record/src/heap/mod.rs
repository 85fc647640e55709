//! Copying a process's memory while all its threads are stopped.

mod copy;
mod pause;

pub(crate) use pause::Pause;

use std::time::{Duration, SystemTime};

use heap::{Binary, Memory, Snapshot};
use profile::Run;

use crate::error::Error;
use crate::proc;
use crate::ptrace::thread::Thread;

/// What we can do for a snapshot before the pause.
pub(crate) struct Prepared {
    binaries: Vec<Binary>,
    memory: Option<Memory>,
}

/// Any thread of the process that has not ended. The first one may have.
fn living_thread(pid: u32) -> Option<Thread> {
    proc::threads_of(pid).into_iter().find(|thread| !thread.has_ended())
}

impl Prepared {
    /// For a program that has yet to start.
    pub(crate) fn nothing() -> Prepared {
        Prepared { binaries: Vec::new(), memory: None }
    }

    /// Refuses a process whose heap we could not read, and says how long the copy will take.
    pub(crate) fn new(pid: u32) -> Result<(Prepared, Duration), Error> {
        let thread =
            Thread::find(pid).and_then(|it| living_thread(it.pid)).ok_or(Error::NoProcess(pid))?;
        // The error of a process that we may not read is best told by the attempt to trace it.
        let Ok(plan) = copy::Plan::new(thread) else {
            return Ok((Prepared::nothing(), Duration::ZERO));
        };
        let binaries = binaries(thread, Vec::new());
        Binary::program(&binaries)?;
        let (memory, pause) = plan.rehearse(thread)?;
        Ok((Prepared { binaries, memory: Some(memory) }, pause))
    }

    /// The process's threads must all be stopped.
    fn take(
        &mut self,
        thread: Thread,
        threads: Vec<heap::Thread>,
    ) -> Result<Snapshot, heap::Error> {
        let binaries = binaries(thread, std::mem::take(&mut self.binaries));
        let (plan, start) = (copy::Plan::new(thread)?, Some(SystemTime::now()));
        let first = Thread::first(thread.pid);
        Ok(Snapshot {
            pid: thread.pid,
            command: first.name().unwrap_or_default(),
            run: Run { command_line: thread.command_line(), start, ..Run::default() },
            memory: plan.copy(thread, self.memory.take())?,
            first_stack: plan.first_stack(),
            mappings: plan.mappings(),
            binaries,
            threads,
            is_core: false,
        })
    }
}

/// The process's binaries. Those among the `known` ones are not read again.
fn binaries(thread: Thread, known: Vec<Binary>) -> Vec<Binary> {
    let binary = |mapping: proc::CodeMapping| {
        let proc::CodeMapping { addresses, offset, path, .. } = &mapping;
        let image = match known.iter().find(|it| it.path == *path) {
            Some(known) => known.image.clone(),
            None => stacks::with_debug_file(
                thread.open_code(&mapping).ok()?,
                path,
                path,
                &Default::default(),
            )
            .into(),
        };
        let segment = image.code_segment(*offset..offset + (addresses.end - addresses.start))?;
        Some(Binary {
            path: path.clone(),
            bias: addresses.start.wrapping_sub(segment.address_of(*offset)),
            image,
        })
    };
    thread.code().into_iter().filter(|mapping| mapping.file.is_some()).filter_map(binary).collect()
}
