//! Having a stopped thread make system calls for us.

use std::time::Duration;

use super::handler::Handler;
use super::site;
use crate::event::SIGNAL;
use crate::thread::{self, Change, Registers, Thread};

/// We look so often, and so many times, for the stop that ends a call.
const POLL: Duration = Duration::from_micros(15);
const POLLS: u32 = 20_000;

/// What became of a thread that ran errands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// It stands as before, and is to be resumed without a signal.
    Stopped,
    /// It stands as before, but for another reason, which `waitpid` has yet to report.
    Diverted,
    /// It is still on its way, and will restore itself from the handler's variables.
    Late,
}

pub(super) struct Errands {
    pub(super) thread: Thread,
    pub(super) outcome: Outcome,
    handler: Handler,
    registers: Registers,
}

impl Errands {
    /// For a thread that has no signal to get, and is in no call that the program has made.
    pub(super) fn begin(thread: Thread, registers: Registers, handler: Handler) -> Option<Errands> {
        // It may have confined itself since we last looked, or begun another program unseen.
        (site::allows_our_calls(thread) && handler.is_written(thread)).then_some(())?;
        handler.save(thread, &registers)?;
        Some(Errands { thread, outcome: Outcome::Stopped, handler, registers })
    }

    /// `None` if the call failed or was not made.
    pub(super) fn call(&mut self, number: i64, [rdi, rsi, rdx, r10]: [u64; 4]) -> Option<u64> {
        (self.outcome == Outcome::Stopped).then_some(())?;
        let (rip, rax, orig_rax) = (self.handler.errand(), number as u64, u64::MAX);
        self.thread.set_registers(Registers {
            rip,
            rax,
            orig_rax,
            rdi,
            rsi,
            rdx,
            r10,
            ..self.registers
        });
        let result = self.step().and_then(|()| self.step()).and_then(|()| self.thread.registers());
        if self.outcome != Outcome::Late {
            self.thread.set_registers(self.registers);
        }
        result.map(|registers| registers.rax).filter(|&value| value as i64 >= 0)
    }

    /// Into or out of the call. To block here could be for ever, since a process's first thread does
    /// not report its end until we have taken those of the others.
    fn step(&mut self) -> Option<()> {
        self.thread.resume(0, true);
        for _ in 0..POLLS {
            match thread::peek_stop(self.thread.tid) {
                Ok(None) => std::thread::sleep(POLL),
                Ok(Some(Change::Syscall)) => {
                    return thread::next_change(self.thread.tid).ok()?.map(drop);
                }
                Ok(Some(Change::Signal(SIGNAL))) if self.thread.is_signal_for_file() => {
                    self.thread.resume(0, true);
                }
                _ => {
                    self.outcome = Outcome::Diverted;
                    return None;
                }
            }
        }
        self.outcome = Outcome::Late;
        None
    }
}
