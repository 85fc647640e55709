//! Finishing a blocking write, or a read of all, that a stop has cut short.
//!
//! To restart the call for the rest would leave a wrong count if the recorder were killed
//! meanwhile. So we hold the thread, which would be blocked anyway, move the rest ourselves, and
//! keep its result true as we go. Let go at any moment, it sees what a signal would have left.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, MsgFlags, SockType, getsockopt, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::syscalls::MAX_BYTES;
use crate::thread::{Registers, Thread, returning_syscall};
use crate::{event, memory};

/// How long a signal may wait for a held thread.
pub(crate) const SIGNAL_DELAY: Duration = Duration::from_millis(2);
const CHUNK: u64 = 64 << 10;
/// Other threads get their turn after this many.
const CHUNKS_A_TURN: usize = 8;
/// Linux takes no more in one call.
const MAX_BUFFERS: u64 = 1024;
/// The devices of consoles and serial lines, and of the program's side of pseudo-terminals.
const TERMINALS: [Range<u32>; 2] = [4..5, 136..144];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Pipe,
    Terminal,
    Send,
    Receive,
}

pub(crate) struct Transfer {
    pub(crate) thread: Thread,
    pub(crate) registers: Registers,
    /// The signal that the thread was about to get, or 0.
    pub(crate) signal: i32,
    /// The kernel's time that the thread was spared.
    pub(crate) busy: Duration,
    kind: Kind,
    file: File,
    /// The addresses that are still to go.
    rest: VecDeque<Range<u64>>,
    signals_checked: Instant,
}

impl Transfer {
    /// `None` unless the thread's call would have gone on if it were not traced.
    pub(crate) fn take_over(thread: Thread, registers: Registers, signal: i32) -> Option<Transfer> {
        let done = Some(registers.rax).filter(|done| (1..MAX_BYTES).contains(done))?;
        let (mut rest, is_receiving) = buffers(thread, &registers)?;
        advance(&mut rest, done);
        if rest.is_empty() || signal != 0 && !thread.ignores(signal) {
            return None;
        }
        let (kind, file) = open(thread, registers.rdi as i32, is_receiving)?;
        let (busy, signals_checked) = (Duration::ZERO, Instant::now());
        Some(Transfer { thread, registers, signal, busy, kind, file, rest, signals_checked })
    }

    /// What to wait for.
    pub(crate) fn readiness(&self) -> PollFd<'_> {
        let flag = if self.kind == Kind::Receive { PollFlags::POLLIN } else { PollFlags::POLLOUT };
        PollFd::new(self.file.as_fd(), flag)
    }

    /// Moves what it can without blocking, and says whether the call is over.
    pub(crate) fn proceed(&mut self) -> bool {
        for _ in 0..CHUNKS_A_TURN {
            match self.move_chunk() {
                Ok(count @ 1..) => advance(&mut self.rest, count as u64),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error)
                    if error.kind() == io::ErrorKind::BrokenPipe && self.kind == Kind::Pipe =>
                {
                    self.thread.raise(libc::SIGPIPE);
                    return true;
                }
                _ => return true,
            }
        }
        if self.rest.is_empty() || self.signals_checked.elapsed() < SIGNAL_DELAY {
            return self.rest.is_empty();
        }
        self.signals_checked = Instant::now();
        self.thread.awaits_signal_besides(event::SIGNAL)
    }

    fn move_chunk(&mut self) -> io::Result<usize> {
        let Some(&Range { start, end }) = self.rest.front() else { return Ok(0) };
        let mut ready = [self.readiness()];
        if poll(&mut ready, PollTimeout::ZERO)? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // A socket reports an error only once, and that must be to the program.
        let has_failed = ready[0].revents().is_some_and(|seen| seen.contains(PollFlags::POLLERR));
        if has_failed && self.kind != Kind::Pipe {
            return Ok(0);
        }
        let mut bytes = vec![0; (end - start).min(CHUNK) as usize];
        let mapped = memory::read(self.thread, start, &mut bytes);
        let (bytes, fd, began) = (&mut bytes[..mapped], self.file.as_raw_fd(), Instant::now());
        let count = match self.kind {
            Kind::Pipe | Kind::Terminal => self.file.write(bytes)?,
            Kind::Send => socket::send(fd, bytes, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL)?,
            Kind::Receive => socket::recv(fd, bytes, MsgFlags::MSG_DONTWAIT)?,
        };
        self.busy += began.elapsed();
        if self.kind == Kind::Receive && !memory::write(self.thread, start, &bytes[..count]) {
            return Ok(0);
        }
        self.registers.rax += count as u64;
        self.thread.set_registers(self.registers);
        Ok(count)
    }
}

/// The buffers of a call that blocks until all are done, and whether it fills them.
fn buffers(thread: Thread, registers: &Registers) -> Option<(VecDeque<Range<u64>>, bool)> {
    let word = |base: u64, index: u64| memory::word(thread, base.wrapping_add(8 * index));
    let is_plain = |flags: u64| flags as i32 & !(libc::MSG_NOSIGNAL | libc::MSG_MORE) == 0;
    let listed = |list: u64, count: u64| {
        let buffer = |index: u64| word(list, 2 * index).zip(word(list, 2 * index + 1));
        (0..count.min(MAX_BUFFERS)).map(buffer).collect::<Option<Vec<(u64, u64)>>>()
    };
    let (call, &Registers { rsi, rdx, r10, .. }) = (returning_syscall(registers)?, registers);
    let all = match call {
        libc::SYS_write => vec![(rsi, rdx)],
        libc::SYS_sendto if is_plain(r10) => vec![(rsi, rdx)],
        libc::SYS_recvfrom if r10 as i32 == libc::MSG_WAITALL => vec![(rsi, rdx)],
        libc::SYS_writev => listed(rsi, rdx)?,
        libc::SYS_sendmsg if is_plain(rdx) => listed(word(rsi, 2)?, word(rsi, 3)?)?,
        _ => return None,
    };
    let mut room = MAX_BYTES;
    let within_limit = |(start, length): (u64, u64)| {
        let length = length.min(room);
        room -= length;
        start..start.saturating_add(length)
    };
    let ranges = all.into_iter().map(within_limit).filter(|range| !range.is_empty());
    Some((ranges.collect(), call == libc::SYS_recvfrom))
}

fn advance(buffers: &mut VecDeque<Range<u64>>, mut count: u64) {
    while let Some(first) = buffers.front_mut().filter(|_| count > 0) {
        let taken = count.min(first.end - first.start);
        (first.start, count) = (first.start + taken, count - taken);
        if first.is_empty() {
            buffers.pop_front();
        }
    }
}

/// Our own way to the thread's file, if that is a stream on which it blocks without a time limit.
fn open(thread: Thread, fd: i32, is_receiving: bool) -> Option<(Kind, File)> {
    thread.file_flags(fd).filter(|flags| flags & (libc::O_NONBLOCK | libc::O_DIRECT) == 0)?;
    let path = thread.file(&format!("fd/{fd}"));
    let metadata = path.metadata().ok()?;
    let (file_type, device) = (metadata.file_type(), libc::major(metadata.rdev()));
    if file_type.is_socket() {
        let process = pidfd_open(Pid::from_raw(thread.pid as i32)?, PidfdFlags::empty()).ok()?;
        let socket = pidfd_getfd(process, fd, PidfdGetfdFlags::empty()).ok()?;
        let (kind, limit) = match is_receiving {
            true => (Kind::Receive, getsockopt(&socket, sockopt::ReceiveTimeout)),
            false => (Kind::Send, getsockopt(&socket, sockopt::SendTimeout)),
        };
        let is_endless = limit.is_ok_and(|limit| (limit.tv_sec(), limit.tv_usec()) == (0, 0));
        let is_stream = getsockopt(&socket, sockopt::SockType) == Ok(SockType::Stream);
        return (is_stream && is_endless).then(|| (kind, socket.into()));
    }
    let is_terminal =
        file_type.is_char_device() && TERMINALS.iter().any(|all| all.contains(&device));
    let kind =
        file_type.is_fifo().then_some(Kind::Pipe).or(is_terminal.then_some(Kind::Terminal))?;
    let file =
        OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    Some((kind, file.ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_is_about_to_restart_has_not_written_one_byte() {
        let thread = Thread { pid: 0, tid: 0 };
        // SAFETY: the registers are plain numbers.
        let zero: Registers = unsafe { std::mem::zeroed() };
        let cut = Registers { orig_rax: 1, rax: 1, rsi: 4096, rdx: 9, rip: 102, rcx: 102, ..zero };
        assert_eq!(buffers(thread, &cut).unwrap().0.pop_front(), Some(4096..4105));
        assert_eq!(buffers(thread, &Registers { rip: 100, ..cut }), None);
    }
}
