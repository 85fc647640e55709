//! The bytes of `handler.s`, and where its parts lie once it is in a process.

use std::mem::offset_of;

use super::mailbox;
use crate::memory;
use crate::stack_copy as layout;
use crate::thread::{Registers, Thread};

/// The words before the code: the process's id, its mailbox, and the registers of an errand.
const VARIABLES: usize = 10;
/// The general registers, `rip` and the flags, as a signal frame has them.
pub(super) const SAVED_REGISTERS: usize = 18;
pub(super) const REGISTERS_IN_CONTEXT: u64 = offset_of!(libc::ucontext_t, uc_mcontext) as u64;

std::arch::global_asm!(
    include_str!("handler.s"),
    GETPID = const libc::SYS_getpid,
    GETTID = const libc::SYS_gettid,
    NANOSLEEP = const libc::SYS_nanosleep,
    PROCESS_VM_READV = const libc::SYS_process_vm_readv,
    PRCTL = const libc::SYS_prctl,
    GET_NAME = const libc::PR_GET_NAME,
    SET_NAME = const libc::PR_SET_NAME,
    SHMCTL = const libc::SYS_shmctl,
    IPC_STAT = const libc::IPC_STAT,
    SEGMENT_STATUS = const size_of::<libc::shmid_ds>(),
    ATTACHED = const offset_of!(libc::shmid_ds, shm_nattch),
    RT_SIGRETURN = const libc::SYS_rt_sigreturn,
    SI_CODE = const offset_of!(libc::siginfo_t, si_code),
    SI_FD = const 24,
    POLL_IN = const 1,
    GREGS = const REGISTERS_IN_CONTEXT,
    GREGS_SIZE = const 8 * SAVED_REGISTERS,
    RSP = const REGISTERS_IN_CONTEXT + 8 * libc::REG_RSP as u64,
    RSI = const REGISTERS_IN_CONTEXT + 8 * libc::REG_RSI as u64,
    RIP = const REGISTERS_IN_CONTEXT + 8 * libc::REG_RIP as u64,
    SIGNAL = const crate::event::SIGNAL,
    BOXES = const mailbox::BOXES,
    BOX_SIZE = const mailbox::BOX_SIZE,
    TID = const mailbox::TID,
    CLOCK = const mailbox::CLOCK,
    TOP = const mailbox::TOP,
    STATE = const mailbox::STATE,
    HEAD = const mailbox::HEAD,
    TAIL = const mailbox::TAIL,
    PARKED = const mailbox::PARKED,
    SEGMENT = const mailbox::SEGMENT,
    SET_MASK = const mailbox::SET_MASK,
    PASSES = const mailbox::PASSES,
    MOST_PASSES = const mailbox::MOST_PASSES,
    SAMPLES = const mailbox::SAMPLES,
    RED_ZONE = const layout::RED_ZONE,
    CURRENT_STACK = const layout::CURRENT_STACK,
    C_STACK = const layout::C_STACK,
    FIBER_HEADER = const layout::FIBER_HEADER,
    HANDLER = const layout::HANDLER,
    LARGEST_FIBER = const layout::LARGEST_FIBER,
    JUST_POPPED = const 64,
    ROOT_REACH = const 256,
    CONTINUATION_TAG = const 245,
    // About a minute in all. A traced thread would wait for ever.
    NAP = const 100_000,
    NAPS = const 400_000,
);

unsafe extern "C" {
    static resident_start: u64;
    static resident_errand: u8;
    static resident_handler: u8;
    static resident_restorer: u8;
    static resident_end: u8;
}

fn offset(label: *const u8) -> u64 {
    label as u64 - &raw const resident_start as u64
}

pub(super) fn size() -> u64 {
    offset(&raw const resident_end)
}

fn code() -> &'static [u64] {
    // SAFETY: the labels bound aligned, constant data.
    let words =
        unsafe { std::slice::from_raw_parts(&raw const resident_start, size() as usize / 8) };
    &words[VARIABLES..]
}

/// The address in a process at which the handler is, or is to be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Handler(pub(super) u64);

impl Handler {
    pub(super) fn contains(self, address: u64) -> bool {
        address.wrapping_sub(self.0) < size()
    }

    pub(super) fn errand(self) -> u64 {
        self.0 + offset(&raw const resident_errand)
    }

    pub(super) fn entry(self) -> u64 {
        self.0 + offset(&raw const resident_handler)
    }

    pub(super) fn restorer(self) -> u64 {
        self.0 + offset(&raw const resident_restorer)
    }

    /// An earlier recording may have left it, or a parent.
    pub(super) fn is_written(self, thread: Thread) -> bool {
        let mut found = vec![[0; 8]; code().len()];
        memory::read(thread, self.errand(), found.as_flattened_mut());
        found.into_iter().map(u64::from_le_bytes).eq(code().iter().copied())
    }

    pub(super) fn write(self, thread: Thread) -> Option<()> {
        self.set_owner(thread, 0, 0)?;
        thread.patch(self.errand(), code())
    }

    /// The process that it serves, by that one's own count, and the address of its mailbox.
    pub(super) fn owner(self, thread: Thread) -> Option<[u64; 2]> {
        memory::words(thread, self.0)
    }

    pub(super) fn set_owner(self, thread: Thread, pid: u64, mailbox: u64) -> Option<()> {
        // The id comes last, since it says that the address is good.
        thread.patch(self.0 + 8, &[mailbox])?;
        thread.patch(self.0, &[pid])
    }

    /// What an errand changes, for it to put back.
    pub(super) fn save(self, thread: Thread, r: &Registers) -> Option<()> {
        thread.patch(self.0 + 16, &[r.rax, r.rdi, r.rsi, r.rdx, r.r10, r.rcx, r.r11, r.rip])
    }
}

/// Those at which the signal came.
pub(super) fn interrupted(saved: [u64; SAVED_REGISTERS]) -> Registers {
    // SAFETY: zeros are valid registers.
    let mut r: Registers = unsafe { std::mem::zeroed() };
    [
        r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx, r.rdx,
        r.rax, r.rcx, r.rsp, r.rip, r.eflags,
    ] = saved;
    // Its event fires only in user space.
    r.orig_rax = u64::MAX;
    r
}
