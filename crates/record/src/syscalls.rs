//! Undoing what a stop does to a system call.
//!
//! The kernel restarts most calls by itself. The rest fail with `EINTR` or return early, and a
//! traced thread is even woken by the signals that it ignores. We only ever ask for the same call
//! again, so the thread is in a sound state whenever the recorder may be killed.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, Instant};

use crate::thread::{Registers, Thread, returning_syscall, syscall};

/// Linux moves no more in one call.
const MAX_BYTES: u64 = 0x7FFF_F000;
const INTERRUPTED: u64 = -libc::EINTR as u64;
const ENTERING: u64 = -libc::ENOSYS as u64;
/// The kernel's own results: restart the call; and restart it unless a signal handler runs.
const RESTART: u64 = -513_i64 as u64;
const RESTART_UNLESS_HANDLED: u64 = -514_i64 as u64;
/// Of `/dev/zero`, `/dev/urandom` and their kin.
const MEMORY_DEVICES: u32 = 1;
/// A read that is short so many times in a row would be so without us.
const MAX_TRIES: u32 = 16;

/// A restarted call that we follow to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Followed {
    /// A read that any stop would cut short again, so the thread must not be stopped.
    Read { tries: u32 },
    /// A wait for events, whose timeout would begin anew with each ignored signal.
    Wait { call: i64, since: Instant },
}

/// Restarts the call, if the stop disturbed it.
pub(crate) fn mend(thread: Thread, mut registers: Registers, followed: &mut Option<Followed>) {
    let Some(call) = returning_syscall(&registers) else { return };
    // `close` frees its descriptor even when it fails.
    if registers.rax == INTERRUPTED && call != libc::SYS_close {
        registers.rax = RESTART_UNLESS_HANDLED;
        let has_timeout = matches!(call, libc::SYS_epoll_wait | libc::SYS_epoll_pwait)
            && registers.r10 as i32 > 0;
        let timeout = Duration::from_millis((registers.r10 as u32).into());
        match *followed {
            Some(Followed::Wait { since, .. }) if has_timeout && since.elapsed() >= timeout => {
                (registers.rax, *followed) = (0, None);
            }
            None if has_timeout => *followed = Some(Followed::Wait { call, since: Instant::now() }),
            _ => {}
        }
    } else if is_cut_read(thread, call, &registers) {
        let tries = if let Some(Followed::Read { tries }) = *followed { tries } else { 0 };
        (registers.rax, *followed) = (RESTART, Some(Followed::Read { tries: tries + 1 }));
    } else {
        return;
    }
    thread.set_registers(registers);
}

/// For a stop on the way into or out of a call.
pub(crate) fn follow(thread: Thread, registers: &Registers, followed: &mut Option<Followed>) {
    let is_entering = registers.rax == ENTERING;
    let is_over = |followed: &mut Followed| match *followed {
        Followed::Read { tries } => {
            let is_cut = |call| tries < MAX_TRIES && is_cut_read(thread, call, registers);
            !is_entering && !returning_syscall(registers).is_some_and(is_cut)
        }
        Followed::Wait { call, .. } => {
            syscall(registers) != Some(call) || !is_entering && registers.rax != INTERRUPTED
        }
    };
    // This stop has cancelled any interrupt, and a signal that disturbed the call may have gone to
    // another thread. Either way, it takes one more stop to mend the call.
    if followed.take_if(is_over).is_none() && !is_entering {
        thread.interrupt();
    }
}

/// Whether a source that has no end gave less than was asked for. Reading it again loses nothing.
fn is_cut_read(thread: Thread, call: i64, registers: &Registers) -> bool {
    let is_less_than = |wanted: u64| (1..wanted.min(MAX_BYTES)).contains(&registers.rax);
    let is_endless = |file: std::fs::Metadata| {
        let is_kernel_log = libc::minor(file.rdev()) == 11;
        file.file_type().is_char_device()
            && libc::major(file.rdev()) == MEMORY_DEVICES
            && !is_kernel_log
    };
    match call {
        libc::SYS_getrandom => is_less_than(registers.rsi),
        libc::SYS_read | libc::SYS_pread64 if is_less_than(registers.rdx) => {
            thread.file(&format!("fd/{}", registers.rdi as i32)).metadata().is_ok_and(is_endless)
        }
        _ => false,
    }
}

/// Whether the thread has just sent itself the signal. The kernel merges that with one of ours.
pub(crate) fn has_raised(thread: Thread, signal: i32, registers: &Registers) -> bool {
    let sent = (syscall(registers), registers.rsi as u32, registers.rdx as i32, registers.rax);
    sent == (Some(libc::SYS_tgkill), thread.tid, signal, 0)
}
