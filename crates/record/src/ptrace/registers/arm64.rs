//! The registers on arm64.
//!
//! Before a thread stops for a signal, this kernel forgets which call it was in, and sets it up for any
//! restart. So we go by the instructions around the program counter.

use nix::sys::ptrace;

use super::{Call, ENTERING, INTERRUPTED, RESTART_IF_HANDLER_ALLOWS, RESTART_UNLESS_HANDLED};
use crate::memory;
use crate::ptrace::thread::Thread;

/// Has a bit for each perf register number that [`Registers::general`] gives.
pub(crate) const GENERAL_MASK: u64 = (1 << 33) - 1;
/// The same for the stack pointer and the program counter alone.
pub(crate) const SP_AND_PC_MASK: u64 = 3 << 31;

/// These calls are x86-64's alone, so they get numbers that no call has.
pub(crate) const SYS_EPOLL_WAIT: i64 = -2;
pub(crate) const SYS_PAUSE: i64 = -3;
pub(crate) const SYS_POLL: i64 = -4;
pub(crate) const SYS_SELECT: i64 = -5;
pub(crate) const SYS_VFORK: i64 = -6;

const SUPERVISOR_CALL: u32 = 0xD400_0001;
const NT_ARM_TLS: usize = 0x401;
const NT_ARM_SYSTEM_CALL: usize = 0x404;
const NO_CALL: i32 = -1;

#[derive(Clone, Copy)]
pub(crate) struct Registers {
    values: libc::user_regs_struct,
    thread_pointer: u64,
    place: Place,
}

/// Where a thread is with regard to a system call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// It has stopped inside this one, as we asked to be told.
    Inside(i64),
    /// Its next instruction makes one, most likely because the kernel is restarting it.
    Before,
    After,
    Elsewhere,
}

/// Reads a set of registers that is one number.
fn read_set<T: Default>(thread: Thread, set: usize) -> Option<T> {
    let mut value = T::default();
    let mut vector = libc::iovec { iov_base: (&raw mut value).cast(), iov_len: size_of::<T>() };
    // SAFETY: the kernel writes only the bytes of `value`, which outlives the call.
    (unsafe { libc::ptrace(libc::PTRACE_GETREGSET, thread.tid, set, &raw mut vector) } == 0)
        .then_some(value)
}

/// The first argument of the thread's last call, whose register the result has taken.
///
/// The kernel keeps it, but tells it only at a stop for a call, which it knows by the code of the stop's
/// signal. So we change that code for a moment. No handler runs for the signal, so it is no loss if we are
/// killed meanwhile.
fn first_argument(thread: Thread) -> Option<u64> {
    const GET_SYSCALL_INFO: libc::c_uint = 0x420E;
    const SECCOMP_STOP: u8 = 3;
    let signal = ptrace::getsiginfo(thread.id()).ok()?;
    let mut as_call = signal;
    as_call.si_code = libc::SIGTRAP | libc::PTRACE_EVENT_SECCOMP << 8;
    ptrace::setsiginfo(thread.id(), &as_call).ok()?;
    // These are the kind of stop, the two pointers, the call's number, and its arguments.
    let mut words = [0_u64; 10];
    // SAFETY: the kernel writes at most so many bytes, and `words` outlives the call.
    unsafe { libc::ptrace(GET_SYSCALL_INFO as _, thread.tid, size_of_val(&words), &raw mut words) };
    ptrace::setsiginfo(thread.id(), &signal).ok()?;
    (words[0] as u8 == SECCOMP_STOP).then_some(words[4])
}

impl Registers {
    /// Whether the kernel still says which call a thread was in once a signal handler has returned to it.
    pub(crate) const TELL_RETURN_FROM_HANDLER: bool = false;

    pub(crate) fn read(thread: Thread) -> Option<Registers> {
        let values = ptrace::getregs(thread.id()).ok()?;
        let thread_pointer = read_set(thread, NT_ARM_TLS)?;
        let around = || memory::word(thread, values.pc.wrapping_sub(4)).unwrap_or(0);
        let place = match read_set(thread, NT_ARM_SYSTEM_CALL)? {
            NO_CALL => match around() {
                code if code as u32 == SUPERVISOR_CALL => Place::After,
                code if (code >> 32) as u32 == SUPERVISOR_CALL => Place::Before,
                _ => Place::Elsewhere,
            },
            number => Place::Inside(number.into()),
        };
        Some(Registers { values, thread_pointer, place })
    }

    pub(crate) fn pc(&self) -> u64 {
        self.values.pc
    }

    pub(crate) fn sp(&self) -> u64 {
        self.values.sp
    }

    pub(crate) fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    /// In OCaml code, the last block allocated, and the address of `Caml_state`.
    pub(crate) fn ocaml_pointers(&self) -> (u64, u64) {
        (self.values.regs[27], self.values.regs[28])
    }

    /// At the start of a C function, its arguments.
    pub(crate) fn arguments(&self) -> [u64; 5] {
        std::array::from_fn(|index| self.values.regs[index])
    }

    /// The general registers, in the order of their numbers for perf events.
    pub(crate) fn general(&self) -> [u64; 33] {
        let mut all = [self.sp(); 33];
        all[..31].copy_from_slice(&self.values.regs);
        all[32] = self.pc();
        all
    }

    /// The number of the system call that the thread is in, or has just made.
    pub(crate) fn syscall(&self) -> Option<i64> {
        match self.place {
            Place::Inside(number) => Some(number),
            Place::Before | Place::After => Some(self.values.regs[8] as i64),
            Place::Elsewhere => None,
        }
    }

    /// That call. Of one that has succeeded and is not a read, we do not look for the first argument.
    pub(crate) fn call(&self, thread: Thread) -> Option<Call> {
        let (number, registers) = (self.syscall()?, &self.values.regs);
        let mut arguments: [u64; 6] = std::array::from_fn(|index| registers[index]);
        let result = match self.place {
            // At such a stop the kernel lends this register to tell the way in from the way out.
            Place::Inside(_) if registers[7] == 0 => ENTERING,
            Place::Before => RESTART_IF_HANDLER_ALLOWS,
            _ => registers[0],
        };
        let is_read = [libc::SYS_read, libc::SYS_pread64, libc::SYS_getrandom].contains(&number);
        if self.place != Place::Before && (result == INTERRUPTED || is_read) {
            arguments[0] = first_argument(thread)?;
        }
        Some(Call { number, arguments, result })
    }

    /// Has the thread make its call again, as the kernel's result `how` would.
    pub(crate) fn restart(&self, thread: Thread, call: &Call, how: u64) {
        if how == RESTART_UNLESS_HANDLED && thread.awaits_handled_signal() {
            return;
        }
        let mut values = self.values;
        (values.regs[0], values.pc) = (call.arguments[0], values.pc - 4);
        let _ = ptrace::setregs(thread.id(), values);
    }

    /// Nothing shows whether the thread was in a page fault when it was told to stop.
    pub(crate) fn has_faulted(&self, _: Thread) -> bool {
        false
    }
}
