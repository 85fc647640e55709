//! The terminal, while `top` has its whole screen and takes its keys one by one.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, InputFlags, LocalFlags, SetArg, SpecialCharacterIndices, Termios};
use nix::unistd::{getpgrp, tcgetpgrp};

/// These switch to the alternate screen, hide the cursor and stop long lines from wrapping, and back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";

/// The terminal's settings as the user had them.
pub(super) struct Terminal(Termios);

/// Restores the terminal when it is dropped.
pub(super) struct Screen<'a>(&'a Terminal);

impl Terminal {
    pub(super) fn open() -> Result<Terminal> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "top needs a terminal; in a script, use `ocaml-callgraph record --pid PID --duration 5`"
        );
        ensure!(
            tcgetpgrp(io::stdin()).ok().is_none_or(|foreground| foreground == getpgrp()),
            "top reads keys, so it must be in the terminal's foreground; give `timeout` the option --foreground"
        );
        Ok(Terminal(termios::tcgetattr(io::stdin())?))
    }

    pub(super) fn take_over(&self) -> io::Result<Screen<'_>> {
        let (screen, mut raw) = (Screen(self), self.0.clone());
        raw.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG);
        raw.input_flags.remove(InputFlags::IXON);
        raw.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
        termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
        write(ENTER).map(|()| screen)
    }

    /// Does nothing if the terminal has its settings back already, or is gone.
    pub(super) fn restore(&self) {
        if termios::tcgetattr(io::stdin()).is_ok_and(|now| now.local_flags != self.0.local_flags) {
            let _ = write(LEAVE);
            let _ = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
        }
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

impl Screen<'_> {
    /// Each line overwrites the old one, since to clear the screen first would make it flicker.
    pub(super) fn draw(&self, lines: &[String]) -> io::Result<()> {
        write(&format!("\x1b[H{}\x1b[J", lines.join("\x1b[K\r\n")))
    }

    /// The next key, if one comes in time.
    pub(super) fn key(&self, timeout: Duration) -> io::Result<Option<u8>> {
        let (stdin, mut key) = (io::stdin(), [0]);
        let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
        if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], timeout)? == 0 {
            return Ok(None);
        }
        // The standard library's buffer would hide further keys from `poll`.
        match nix::unistd::read(&stdin, &mut key)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(Some(key[0])),
        }
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        self.0.restore();
    }
}
