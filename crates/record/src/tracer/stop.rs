//! One change of one thread, from its report to the thread's running on.

use std::time::Instant;

use super::Tracer;
use crate::event;
use crate::meter::Cause;
use crate::restart_syscall::{self, Followed};
use crate::thread::{self, Change, Registers, Thread};

/// At one stop in so many, we check that the system still lets us read the thread's memory.
const STOPS_A_MEMORY_CHECK: u64 = 8;

impl Tracer<'_> {
    /// Deals with a change of any tracee, and says whether one was waiting.
    pub(super) fn take_change(&mut self) -> bool {
        let Ok(Some((tid, waiting))) = thread::peek_change() else { return false };
        let change = match waiting {
            // To take this report would clear its signal, which would be lost if we were then killed.
            Change::Signal(_) => Some(waiting),
            Change::Ended(_) => self.take_end(tid),
            _ => thread::take_change(tid).ok().flatten(),
        };
        if let Some(change) = change {
            self.on_change(tid, change);
        }
        true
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
        let is_event = change == Change::Signal(event::SIGNAL) && thread.is_signal_for_file();
        let mut signal = match change {
            Change::Signal(signal) if !is_event => signal,
            _ => 0,
        };
        if thread.pid == self.root.pid {
            self.root.observe(change, signal);
        }
        self.guard_after(thread, signal);
        if change == Change::Paused {
            return thread.stay_paused();
        }
        let is_in_kernel_event = matches!(change, Change::Spawned | Change::Exec);
        let Some(registers) = thread.registers().filter(|_| !is_in_kernel_event) else {
            return self.resume(thread, signal);
        };
        if is_event && restart_syscall::has_raised(thread, event::SIGNAL, &registers) {
            signal = event::SIGNAL;
        } else if is_event {
            // This signal is ours, so the program must not get it even if we are killed.
            if let Ok(Some(ended @ Change::Ended(_))) = thread::take_change(tid) {
                return self.on_change(tid, ended);
            }
        }
        let repeated_call = self.on_stop(thread, change, is_event, registers);
        let must_detach = match repeated_call {
            Some(_) => signal == 0 || thread.ignores(signal),
            None => change != Change::Syscall && self.endangers_detached_call(thread),
        };
        self.prevent_signal_race(thread);
        if !(must_detach && self.detach(thread, signal, repeated_call)) {
            self.continue_traced(thread, signal);
        }
        if let Some(spin_wait) = self.spin_wait.as_mut().filter(|_| is_event) {
            spin_wait.note(tid, Instant::now());
        }
    }

    /// Restarts any interrupted call, and samples. Gives the call's number if it has a timeout and must
    /// not be restarted again. Only a first stop of our own is exempt: that comes as the call begins,
    /// since we stop no thread that is asleep.
    fn on_stop(
        &mut self,
        thread: Thread,
        change: Change,
        is_event: bool,
        registers: Registers,
    ) -> Option<i64> {
        let traced = self.threads.get_mut(&thread.tid)?;
        let before = traced.followed;
        if change == Change::Syscall {
            traced.guarded_stops = traced.guarded_stops.saturating_sub(1);
            restart_syscall::follow(thread, &registers, &mut traced.followed);
        } else {
            restart_syscall::restart(thread, registers, &mut traced.followed);
        }
        let is_for_signal =
            traced.is_interrupted_for_signal || matches!(change, Change::Signal(_)) && !is_event;
        let repeated_call = match traced.followed {
            Some(Followed::Timeout { call }) if change != Change::Syscall => {
                (is_for_signal || before == traced.followed).then_some(call)
            }
            _ => None,
        };
        let [was_muted, is_muted] = [before, traced.followed]
            .map(|followed| matches!(followed, Some(Followed::Read { .. })));
        let cause = match change {
            _ if is_event => Some(Cause::Event),
            Change::Interrupted => Some(Cause::Interrupt),
            _ => (is_muted != was_muted).then_some(Cause::Unmuted),
        };
        let earlier_children = traced.earlier_children.take();
        if let Some((meter, cause)) = self.meter.as_mut().zip(cause) {
            if is_muted != was_muted {
                meter.set_muted(thread, is_muted);
            }
            if traced.stops.is_multiple_of(STOPS_A_MEMORY_CHECK) {
                self.warnings.check_memory(thread, registers.rip);
            }
            traced.stops += 1;
            meter.on_stop(thread, cause, &registers, &mut self.sampler);
        }
        if let Some(earlier) = earlier_children {
            self.attach_to_children(thread, &earlier);
        }
        repeated_call
    }

    fn resume(&mut self, thread: Thread, signal: i32) {
        self.prevent_signal_race(thread);
        self.continue_traced(thread, signal);
    }

    fn continue_traced(&self, thread: Thread, signal: i32) {
        let traced = self.threads.get(&thread.tid);
        let stops_at_calls =
            traced.is_some_and(|traced| traced.followed.is_some() || traced.guarded_stops > 0);
        thread.resume(signal, stops_at_calls);
    }
}
