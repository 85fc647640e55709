//! A stopped thread's registers, by what they mean on any processor.

#[cfg_attr(target_arch = "x86_64", path = "amd64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
mod processor;

pub(crate) use processor::{
    GENERAL_MASK, Registers, SP_AND_PC_MASK, SYS_EPOLL_WAIT, SYS_PAUSE, SYS_POLL, SYS_SELECT,
    SYS_VFORK,
};

/// The result of a call that a signal has interrupted, and of one that the thread is just entering.
pub(crate) const INTERRUPTED: u64 = -libc::EINTR as u64;
pub(crate) const ENTERING: u64 = -libc::ENOSYS as u64;
/// The kernel's own results `ERESTARTSYS`, `ERESTARTNOINTR` and `ERESTARTNOHAND`. Each restarts the
/// call, and they differ in what happens if a signal handler runs first.
pub(crate) const RESTART_IF_HANDLER_ALLOWS: u64 = -512_i64 as u64;
pub(crate) const RESTART: u64 = -513_i64 as u64;
pub(crate) const RESTART_UNLESS_HANDLED: u64 = -514_i64 as u64;

/// The system call that a thread is entering or leaving.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) number: i64,
    pub(crate) arguments: [u64; 6],
    pub(crate) result: u64,
}
