//! The registers on x86-64.

pub(crate) use libc::{
    SYS_epoll_wait as SYS_EPOLL_WAIT, SYS_pause as SYS_PAUSE, SYS_poll as SYS_POLL,
    SYS_select as SYS_SELECT, SYS_vfork as SYS_VFORK,
};
use nix::sys::ptrace;

use super::Call;
use crate::memory;
use crate::ptrace::thread::Thread;

/// Has a bit for each perf register number that [`Registers::general`] gives. The flags and the segment
/// registers are left out.
pub(crate) const GENERAL_MASK: u64 = 0xFF_01FF;
/// The same for the stack pointer and the instruction pointer alone.
pub(crate) const SP_AND_PC_MASK: u64 = 0x180;
/// The processor sets this flag when an instruction faults, and when it breaks off a `rep`.
const RESUME_FLAG: u64 = 1 << 16;
const REP_PREFIX: u8 = 0xF3;

#[derive(Clone, Copy)]
pub(crate) struct Registers(libc::user_regs_struct);

impl Registers {
    /// Whether the kernel still says which call a thread was in once a signal handler has returned to it.
    pub(crate) const TELL_RETURN_FROM_HANDLER: bool = true;

    pub(crate) fn read(thread: Thread) -> Option<Registers> {
        ptrace::getregs(thread.id()).ok().map(Registers)
    }

    pub(crate) fn pc(&self) -> u64 {
        self.0.rip
    }

    pub(crate) fn sp(&self) -> u64 {
        self.0.rsp
    }

    pub(crate) fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// In OCaml code, the last block allocated, and the address of `Caml_state`.
    pub(crate) fn ocaml_pointers(&self) -> (u64, u64) {
        (self.0.r15, self.0.r14)
    }

    /// At the start of a C function, its arguments.
    pub(crate) fn arguments(&self) -> [u64; 5] {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.rcx, self.0.r8]
    }

    /// The general registers, in the order of their numbers for perf events.
    pub(crate) fn general(&self) -> [u64; 17] {
        let r = &self.0;
        [
            r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.r8, r.r9, r.r10,
            r.r11, r.r12, r.r13, r.r14, r.r15,
        ]
    }

    /// The number of the system call that the thread is in, or has just made.
    pub(crate) fn syscall(&self) -> Option<i64> {
        Some(self.0.orig_rax as i64).filter(|&number| number >= 0)
    }

    /// That call, unless the kernel has already set the thread up to make it again. Then `rax` has
    /// the call's number, and `rip` is short of the return address in `rcx`.
    pub(crate) fn call(&self, _: Thread) -> Option<Call> {
        let r = &self.0;
        let number = self.syscall().filter(|_| r.rip == r.rcx)?;
        Some(Call { number, arguments: [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9], result: r.rax })
    }

    /// Has the thread make its call again, as the kernel's result `how` would.
    pub(crate) fn restart(&self, thread: Thread, _: &Call, how: u64) {
        let _ = ptrace::setregs(thread.id(), libc::user_regs_struct { rax: how, ..self.0 });
    }

    /// Whether the thread was in a page fault when it was told to stop.
    pub(crate) fn has_faulted(&self, thread: Thread) -> bool {
        self.0.eflags & RESUME_FLAG != 0
            && memory::word(thread, self.pc()).is_none_or(|code| code as u8 != REP_PREFIX)
    }
}
