//! Handling one change of one thread, from `waitpid`'s report until the thread runs on.

use std::time::Instant;

use super::registers::Registers;
use super::restart_syscall::{self, Followed};
use super::thread::{self, Change, EVENT_SIGNAL, Thread};
use super::tracer::Tracer;
use crate::measure::meter::Cause;

/// At one stop in so many, we check that the system still lets us read the thread's memory.
const STOPS_PER_MEMORY_CHECK: u64 = 8;

/// A stop that has been dealt with.
#[derive(Clone, Copy)]
pub(super) struct Stopped {
    thread: Thread,
    change: Change,
    /// What the thread is to get, or 0.
    signal: i32,
    has_last_restart: bool,
}

impl Stopped {
    /// The thread's id, if it has stopped as it ends.
    pub(super) fn exiting(&self) -> Option<u32> {
        (self.change == Change::Exiting).then_some(self.thread.tid)
    }
}

impl Tracer<'_> {
    /// Deals with a change of any tracee, and says whether one was waiting.
    pub(super) fn take_change(&mut self) -> bool {
        let Ok(Some((tid, waiting))) = thread::peek_change() else { return false };
        self.take(tid, waiting);
        true
    }

    pub(super) fn take(&mut self, tid: u32, waiting: Change) {
        let change = match waiting {
            // To take this report would clear its signal, which would be lost if we were then killed.
            Change::Signal(_) => Some(waiting),
            Change::Ended(_) => {
                self.count_processor_time(tid);
                self.take_end(tid)
            }
            _ => thread::take_change(tid).ok().flatten(),
        };
        if let Some(change) = change {
            self.on_change(tid, change);
        }
    }

    pub(super) fn on_change(&mut self, tid: u32, change: Change) {
        if let Change::Ended(status) = change {
            if tid == self.root.pid {
                self.root.status = Some(status);
                self.forget_process(tid);
            }
            return self.forget(tid);
        }
        if change == Change::Exec {
            // Whichever thread made the call, it now has the process's id and is the only one.
            self.forget_process(tid);
        }
        let thread = self.threads.get(&tid).map(|traced| traced.thread).unwrap_or_else(|| {
            let new = Thread::find(tid).unwrap_or(Thread::first(tid));
            self.start(new);
            new
        });
        let is_event = change == Change::Signal(EVENT_SIGNAL) && thread.is_signal_for_file();
        let mut signal = match change {
            Change::Signal(signal) if !is_event => signal,
            _ => 0,
        };
        if thread.pid == self.root.pid {
            let is_from_elsewhere = signal != 0 && !thread.is_signal_from_us();
            self.root.on_change(change, if is_from_elsewhere { signal } else { 0 });
        }
        self.trace_syscalls_after(thread, signal);
        if let Some(meter) = &mut self.meter {
            if meter.stops_at_exit() && thread.pid == self.root.pid && change != Change::Syscall {
                thread.stop_at_exit();
            }
            if let Some(registers) = matches!(change, Change::Paused | Change::Exiting)
                .then(|| Registers::read(thread))
                .flatten()
            {
                meter.on_halt(thread, &registers, change == Change::Exiting);
            }
        }
        match change {
            Change::Paused => return thread.stay_paused(),
            Change::Exiting => {
                return self.go_on(Stopped { thread, change, signal, has_last_restart: false });
            }
            _ => {}
        }
        // Its parent may end before it first reports, and then we would not know that it runs on.
        let spawned = (change == Change::Spawned).then(|| thread.spawned()).flatten();
        if let Some(new) = spawned.filter(|&new| !self.knows(new)).and_then(Thread::find)
            && new.is_traced_by_us()
        {
            self.start(new);
        }
        let is_in_kernel_event = matches!(change, Change::Spawned | Change::Exec);
        let Some(registers) = Registers::read(thread).filter(|_| !is_in_kernel_event) else {
            return self.resume(thread, signal);
        };
        if is_event && restart_syscall::has_raised(thread, EVENT_SIGNAL, &registers) {
            signal = EVENT_SIGNAL;
        } else if is_event {
            // This signal is ours, so the program must not get it even if we are killed.
            if let Ok(Some(ended @ Change::Ended(_))) = thread::take_change(tid) {
                return self.on_change(tid, ended);
            }
        }
        let has_last_restart = self.on_stop(thread, change, is_event, signal, registers);
        self.go_on(Stopped { thread, change, signal, has_last_restart });
        if let Some(spin_wait) = self.spin_wait.as_mut().filter(|_| is_event) {
            spin_wait.note(tid, Instant::now());
        }
    }

    /// Lets those threads go on that the meter no longer holds.
    pub(super) fn release_held(&mut self) {
        for stopped in std::mem::take(&mut self.held) {
            self.go_on(stopped);
        }
    }

    /// Lets a thread go on from its stop, traced or not, unless the meter holds it.
    fn go_on(&mut self, stopped: Stopped) {
        let Stopped { thread, change, signal, has_last_restart } = stopped;
        if self.meter.as_ref().is_some_and(|meter| meter.holds(thread)) && signal == 0 {
            return self.held.push(stopped);
        }
        let must_detach = match has_last_restart {
            true => signal == 0 || thread.ignores(signal),
            false => {
                change != Change::Syscall
                    && (self.is_leaving
                        || self.to_detach == Some(thread)
                        || self.endangers_detached_call(thread))
            }
        };
        if must_detach && has_last_restart && thread.tid != thread.pid {
            // The first thread must be detached too, and while it stops for that, a signal would wake this
            // one. So that happens while this one is still stopped.
            self.detach_if_awake(Thread::first(thread.pid));
        }
        self.prevent_signal_race(thread);
        if !(must_detach && self.detach(thread, signal, has_last_restart)) {
            self.continue_traced(thread, signal);
        }
    }

    /// Restarts any interrupted call, and samples. Says whether the call has a timeout and must not
    /// be restarted again. That holds from its first restart, unless our own stop caused that one:
    /// we sample no sleeping thread, so the call had only just begun. Only a heap's pause and our leaving
    /// stop sleepers, and each of those restarts a timeout once.
    fn on_stop(
        &mut self,
        thread: Thread,
        change: Change,
        is_event: bool,
        signal: i32,
        registers: Registers,
    ) -> bool {
        let Some(traced) = self.threads.get_mut(&thread.tid) else { return false };
        let before = traced.followed;
        if change == Change::Syscall {
            traced.syscall_stops_left = traced.syscall_stops_left.saturating_sub(1);
            restart_syscall::follow(thread, &registers, &mut traced.followed);
        } else {
            restart_syscall::restart(
                thread,
                signal,
                &registers,
                &mut traced.followed,
                &mut traced.handled_at,
            );
        }
        let has_last_restart = change != Change::Syscall
            && matches!(traced.followed, Some(Followed::Timeout { .. }))
            && (signal != 0 || traced.is_interrupted_for_signal || before == traced.followed);
        let [was_muted, is_muted] = [before, traced.followed]
            .map(|followed| matches!(followed, Some(Followed::Read { .. })));
        let cause = match change {
            _ if is_event => Some(Cause::Event),
            Change::Interrupted => Some(Cause::Interrupt),
            _ => (is_muted != was_muted).then_some(Cause::MutingChanged),
        };
        let earlier_children = traced.earlier_children.take();
        if let Some((meter, cause)) = self.meter.as_mut().zip(cause) {
            if is_muted != was_muted {
                meter.set_muted(thread, is_muted);
            }
            if traced.stops.is_multiple_of(STOPS_PER_MEMORY_CHECK) {
                self.warnings.check_memory(thread, registers.pc());
            }
            traced.stops += 1;
            meter.on_stop(thread, cause, &registers, &mut self.sampler);
        }
        if let Some(earlier) = earlier_children {
            self.attach_to_children(thread, &earlier);
        }
        has_last_restart
    }

    fn resume(&mut self, thread: Thread, signal: i32) {
        self.prevent_signal_race(thread);
        self.continue_traced(thread, signal);
    }

    fn continue_traced(&self, thread: Thread, signal: i32) {
        let traced = self.threads.get(&thread.tid);
        let stops_at_calls =
            traced.is_some_and(|traced| traced.followed.is_some() || traced.syscall_stops_left > 0);
        thread.resume(signal, stops_at_calls);
    }
}
