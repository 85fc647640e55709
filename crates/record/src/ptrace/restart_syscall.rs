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

use super::registers::{
    self, Call, ENTERING, INTERRUPTED, RESTART, RESTART_IF_HANDLER_ALLOWS, RESTART_UNLESS_HANDLED,
    Registers,
};
use super::thread::Thread;

/// Linux moves no more in one call.
const MAX_BYTES: u64 = 0x7FFF_F000;
/// The libc crate lacks this number.
const SYS_IO_PGETEVENTS: i64 = if cfg!(target_arch = "x86_64") { 333 } else { 292 };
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

/// The places, as program counter and stack pointer, at which a thread has gone into signal handlers with a
/// call's result. Where the kernel does not tell, the return from the handler looks like a new result of that
/// call. So we restart nothing there, and the program gets an `EINTR` where it has had one before.
#[derive(Default)]
pub(crate) struct HandledAt(Vec<(u64, u64)>);

impl HandledAt {
    /// Notes the place if `signal` will run a handler, and says whether it is one of them.
    fn includes(&mut self, thread: Thread, signal: i32, registers: &Registers) -> bool {
        const MAX_PLACES: usize = 16;
        let place = (registers.pc(), registers.sp());
        if !Registers::TELL_RETURN_FROM_HANDLER && signal != 0 && !thread.ignores(signal) {
            // The kernel undoes a restart that it has set up, if the handler does not allow it.
            let places = [place, (place.0 + 4, place.1)];
            self.0.retain(|it| !places.contains(it));
            self.0.splice(..0, places);
            self.0.truncate(MAX_PLACES);
        }
        self.0.contains(&place)
    }
}

/// Restarts the call, if this stop has interrupted it. `signal` is what the thread is about to get, or 0.
pub(crate) fn restart(
    thread: Thread,
    signal: i32,
    registers: &Registers,
    followed: &mut Option<Followed>,
    handled_at: &mut HandledAt,
) {
    followed.take_if(|followed| {
        matches!(*followed, Followed::Timeout { call } if registers.syscall() != Some(call))
    });
    if registers.syscall().is_some() && handled_at.includes(thread, signal, registers) {
        return *followed = None;
    }
    let Some(call) = &registers.call(thread) else { return };
    if would_restart_timeout(thread, call) {
        *followed = Some(Followed::Timeout { call: call.number });
    }
    if has_failed(call) {
        registers.restart(thread, call, RESTART_UNLESS_HANDLED);
    } else if is_cut_read(thread, call) {
        let tries = if let Some(Followed::Read { tries }) = followed.take() { tries } else { 0 };
        // A signal that the program handles would have cut the read short without us.
        let is_handled = signal != 0 && !thread.ignores(signal) || thread.awaits_handled_signal();
        if tries < MAX_TRIES && !is_handled {
            *followed = Some(Followed::Read { tries: tries + 1 });
            registers.restart(thread, call, RESTART);
        }
    }
}

/// Updates the followed call at a stop on the way into or out of a system call.
pub(crate) fn follow(thread: Thread, registers: &Registers, followed: &mut Option<Followed>) {
    let Some(call) = &registers.call(thread) else { return *followed = None };
    if call.result == ENTERING {
        followed.take_if(
            |it| matches!(*it, Followed::Timeout { call: number } if number != call.number),
        );
        return;
    }
    if would_restart_timeout(thread, call) {
        *followed = Some(Followed::Timeout { call: call.number });
    } else if !has_failed(call) && !is_cut_read(thread, call) {
        return *followed = None;
    }
    // The kernel restarts a call only on its way to a signal or an interrupt. The signal may have
    // gone to another thread, and this stop has cancelled any interrupt, so we ask for another.
    thread.interrupt();
}

/// `close` is left out because it frees its descriptor even when it fails.
fn has_failed(call: &Call) -> bool {
    call.result == INTERRUPTED && call.number != libc::SYS_close
}

/// Whether the call was interrupted, and a restart would give it its whole timeout again. `select`,
/// `poll`, `futex` and the sleeps are not among these, because the kernel keeps their deadline.
fn would_restart_timeout(thread: Thread, call: &Call) -> bool {
    match (call.number, call.result) {
        (registers::SYS_EPOLL_WAIT | libc::SYS_epoll_pwait, INTERRUPTED) => {
            call.arguments[3] as i32 > 0
        }
        (libc::SYS_epoll_pwait2 | libc::SYS_semtimedop, INTERRUPTED) => call.arguments[3] != 0,
        (libc::SYS_rt_sigtimedwait, INTERRUPTED) => call.arguments[2] != 0,
        // This is `semtimedop` without the timeout.
        (libc::SYS_semop, _) => false,
        (SYS_IO_PGETEVENTS, RESTART_UNLESS_HANDLED) => call.arguments[4] != 0,
        (libc::SYS_read | libc::SYS_readv, RESTART_IF_HANDLER_ALLOWS) => {
            is_terminal_with_timeout(thread, call)
        }
        // A call on a socket fails like this only if the socket has a timeout.
        _ => has_failed(call),
    }
}

/// Whether a thread that sleeps in this call would surely lose nothing by being woken.
pub(crate) fn keeps_deadline(call: i64) -> bool {
    let sleeps =
        [libc::SYS_futex, libc::SYS_nanosleep, libc::SYS_clock_nanosleep, registers::SYS_PAUSE];
    let waits = [registers::SYS_SELECT, libc::SYS_pselect6, registers::SYS_POLL, libc::SYS_ppoll];
    sleeps.contains(&call)
        || waits.contains(&call)
        || [libc::SYS_wait4, libc::SYS_waitid].contains(&call)
}

/// The file that the call's first argument names.
fn file_of(thread: Thread, call: &Call) -> PathBuf {
    thread.file(&format!("fd/{}", call.arguments[0] as i32))
}

/// Returns the device number of the file that the call's first argument names, if it is a character
/// device.
fn device_of(thread: Thread, call: &Call) -> Option<u64> {
    let file = file_of(thread, call).metadata().ok()?;
    file.file_type().is_char_device().then(|| file.rdev())
}

fn is_terminal_with_timeout(thread: Thread, call: &Call) -> bool {
    // These are consoles, pseudo-terminals and serial ports. To open a device of another kind might act on it.
    let is_terminal = |device| matches!(libc::major(device), 4 | 136..=143 | 166 | 188);
    if !device_of(thread, call).is_some_and(is_terminal) {
        return false;
    }
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let terminal = File::options().read(true).custom_flags(flags).open(file_of(thread, call));
    terminal.ok().and_then(|terminal| tcgetattr(terminal).ok()).is_some_and(|mode| {
        !mode.local_flags.contains(LocalFlags::ICANON)
            && mode.control_chars[SpecialCharacterIndices::VTIME as usize] > 0
    })
}

/// Whether a source that has no end gave less than was asked for. Reading it again loses nothing.
fn is_cut_read(thread: Thread, call: &Call) -> bool {
    const KERNEL_LOG: u32 = 11;
    let is_less_than = |wanted: u64| (1..wanted.min(MAX_BYTES)).contains(&call.result);
    let is_endless =
        |device| libc::major(device) == MEMORY_DEVICES && libc::minor(device) != KERNEL_LOG;
    match call.number {
        libc::SYS_getrandom => is_less_than(call.arguments[1]),
        libc::SYS_read | libc::SYS_pread64 if is_less_than(call.arguments[2]) => {
            device_of(thread, call).is_some_and(is_endless)
        }
        _ => false,
    }
}

/// Whether the thread has just sent itself the signal. The kernel merges that with one of ours.
pub(crate) fn has_raised(thread: Thread, signal: i32, registers: &Registers) -> bool {
    let call = registers
        .syscall()
        .filter(|&it| it == libc::SYS_tgkill)
        .and_then(|_| registers.call(thread));
    call.is_some_and(|it| {
        (it.arguments[1] as u32, it.arguments[2] as i32, it.result) == (thread.tid, signal, 0)
    })
}
