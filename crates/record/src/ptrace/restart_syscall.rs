//! Restarting a system call that a stop has interrupted.
//!
//! The kernel restarts most calls by itself. The rest fail with `EINTR` or return early, and a
//! traced thread is even woken by the signals that it ignores. We only ever ask for the same call
//! again, so the thread is in a sound state whenever the recorder may be killed. A call that has
//! already moved some of the program's bytes is left alone, and returns that count.

use std::fs::File;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::sys::termios::{LocalFlags, SpecialCharacterIndices, tcgetattr};

use super::thread::{Registers, Thread, returning_syscall, syscall};

/// Linux moves no more in one call.
const MAX_BYTES: u64 = 0x7FFF_F000;
const INTERRUPTED: u64 = -libc::EINTR as u64;
const ENTERING: u64 = -libc::ENOSYS as u64;
/// The kernel's own results `ERESTARTSYS`, `ERESTARTNOINTR` and `ERESTARTNOHAND`. Each restarts the
/// call, and they differ in what happens if a signal handler runs first.
const RESTART_IF_HANDLER_ALLOWS: u64 = -512_i64 as u64;
const RESTART: u64 = -513_i64 as u64;
const RESTART_UNLESS_HANDLED: u64 = -514_i64 as u64;
/// The libc crate lacks this number.
const SYS_IO_PGETEVENTS: i64 = 333;
/// The major number of `/dev/zero`, `/dev/urandom` and their kin.
const MEMORY_DEVICES: u32 = 1;
/// A read that is short so many times in a row would be so without us.
const MAX_TRIES: u32 = 16;

/// A restarted call that we follow to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Followed {
    /// A read that a sample would cut short again, so the thread's events are muted meanwhile.
    Read { tries: u32 },
    /// A call whose timeout begins anew at each restart.
    Timeout { call: i64 },
}

/// Restarts the call, if this stop has interrupted it. `signal` is what the thread is about to get, or 0.
pub(crate) fn restart(
    thread: Thread,
    signal: i32,
    registers: Registers,
    followed: &mut Option<Followed>,
) {
    followed.take_if(|followed| {
        matches!(*followed, Followed::Timeout { call } if syscall(&registers) != Some(call))
    });
    let Some(call) = returning_syscall(&registers) else { return };
    if would_restart_timeout(thread, call, &registers) {
        *followed = Some(Followed::Timeout { call });
    }
    if has_failed(call, &registers) {
        thread.set_registers(Registers { rax: RESTART_UNLESS_HANDLED, ..registers });
    } else if is_cut_read(thread, call, &registers) {
        let tries = if let Some(Followed::Read { tries }) = followed.take() { tries } else { 0 };
        // A signal that the program handles would have cut the read short without us.
        let is_handled = signal != 0 && !thread.ignores(signal) || thread.awaits_handled_signal();
        if tries < MAX_TRIES && !is_handled {
            *followed = Some(Followed::Read { tries: tries + 1 });
            thread.set_registers(Registers { rax: RESTART, ..registers });
        }
    }
}

/// Updates the followed call at a stop on the way into or out of a system call.
pub(crate) fn follow(thread: Thread, registers: &Registers, followed: &mut Option<Followed>) {
    let Some(call) = returning_syscall(registers) else { return *followed = None };
    if registers.rax == ENTERING {
        followed
            .take_if(|followed| matches!(*followed, Followed::Timeout { call: c } if c != call));
        return;
    }
    if would_restart_timeout(thread, call, registers) {
        *followed = Some(Followed::Timeout { call });
    } else if !has_failed(call, registers) && !is_cut_read(thread, call, registers) {
        return *followed = None;
    }
    // The kernel restarts a call only on its way to a signal or an interrupt. The signal may have
    // gone to another thread, and this stop has cancelled any interrupt, so we ask for another.
    thread.interrupt();
}

/// `close` is left out because it frees its descriptor even when it fails.
fn has_failed(call: i64, registers: &Registers) -> bool {
    registers.rax == INTERRUPTED && call != libc::SYS_close
}

/// Whether the call was interrupted, and a restart would give it its whole timeout again. `select`,
/// `poll`, `futex` and the sleeps are not among these, because the kernel keeps their deadline.
fn would_restart_timeout(thread: Thread, call: i64, registers: &Registers) -> bool {
    match (call, registers.rax) {
        (libc::SYS_epoll_wait | libc::SYS_epoll_pwait, INTERRUPTED) => registers.r10 as i32 > 0,
        (libc::SYS_epoll_pwait2 | libc::SYS_semtimedop, INTERRUPTED) => registers.r10 != 0,
        (libc::SYS_rt_sigtimedwait, INTERRUPTED) => registers.rdx != 0,
        // This is `semtimedop` without the timeout.
        (libc::SYS_semop, _) => false,
        (SYS_IO_PGETEVENTS, RESTART_UNLESS_HANDLED) => registers.r8 != 0,
        (libc::SYS_read | libc::SYS_readv, RESTART_IF_HANDLER_ALLOWS) => {
            is_terminal_with_timeout(thread, registers)
        }
        // A call on a socket fails like this only if the socket has a timeout.
        _ => has_failed(call, registers),
    }
}

/// Whether a thread that sleeps in this call would surely lose nothing by being woken.
pub(crate) fn keeps_deadline(call: i64) -> bool {
    let sleeps = [libc::SYS_futex, libc::SYS_nanosleep, libc::SYS_clock_nanosleep, libc::SYS_pause];
    let waits = [libc::SYS_select, libc::SYS_pselect6, libc::SYS_poll, libc::SYS_ppoll];
    sleeps.contains(&call)
        || waits.contains(&call)
        || [libc::SYS_wait4, libc::SYS_waitid].contains(&call)
}

/// The file that the call's first argument names.
fn file_of(thread: Thread, registers: &Registers) -> PathBuf {
    thread.file(&format!("fd/{}", registers.rdi as i32))
}

/// Returns the device number of the file that the call's first argument names, if it is a character
/// device.
fn device_of(thread: Thread, registers: &Registers) -> Option<u64> {
    let file = file_of(thread, registers).metadata().ok()?;
    file.file_type().is_char_device().then(|| file.rdev())
}

fn is_terminal_with_timeout(thread: Thread, registers: &Registers) -> bool {
    // These are consoles, pseudo-terminals and serial ports. To open a device of another kind might act on it.
    let is_terminal = |device| matches!(libc::major(device), 4 | 136..=143 | 166 | 188);
    if !device_of(thread, registers).is_some_and(is_terminal) {
        return false;
    }
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let terminal = File::options().read(true).custom_flags(flags).open(file_of(thread, registers));
    terminal.ok().and_then(|terminal| tcgetattr(terminal).ok()).is_some_and(|mode| {
        !mode.local_flags.contains(LocalFlags::ICANON)
            && mode.control_chars[SpecialCharacterIndices::VTIME as usize] > 0
    })
}

/// Whether a source that has no end gave less than was asked for. Reading it again loses nothing.
fn is_cut_read(thread: Thread, call: i64, registers: &Registers) -> bool {
    const KERNEL_LOG: u32 = 11;
    let is_less_than = |wanted: u64| (1..wanted.min(MAX_BYTES)).contains(&registers.rax);
    let is_endless =
        |device| libc::major(device) == MEMORY_DEVICES && libc::minor(device) != KERNEL_LOG;
    match call {
        libc::SYS_getrandom => is_less_than(registers.rsi),
        libc::SYS_read | libc::SYS_pread64 if is_less_than(registers.rdx) => {
            device_of(thread, registers).is_some_and(is_endless)
        }
        _ => false,
    }
}

/// Whether the thread has just sent itself the signal. The kernel merges that with one of ours.
pub(crate) fn has_raised(thread: Thread, signal: i32, registers: &Registers) -> bool {
    let sent = (syscall(registers), registers.rsi as u32, registers.rdx as i32, registers.rax);
    sent == (Some(libc::SYS_tgkill), thread.tid, signal, 0)
}
