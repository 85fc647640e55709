//! What a thread waits for, going by the functions on its stack.

use super::names::{PREFIX, is_among};

/// What a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Wait {
    /// A time to pass.
    Sleep,
    /// A file, pipe or socket, or a page from disk.
    Io,
    /// A mutex, a condition, a semaphore or the end of a thread.
    Lock,
    /// A process that it started.
    Child,
    /// Its turn to run OCaml code, which one thread of a domain does at a time.
    RuntimeLock,
    /// Other domains, to reach a collection, or to start or end.
    OtherDomains,
    /// A free processor.
    Processor,
    /// The signal to go on, as after Ctrl-Z.
    Paused,
    /// Anything else, such as a signal.
    Other,
}

/// The names, without any `caml_`. These use the same locks and sleeps as any other code.
const IN_RUNTIME: [(Wait, &str); 3] = [
    (
        Wait::RuntimeLock,
        "st_masterlock_acquire st_thread_yield thread_yield thread_lock_acquire \
        leave_blocking_section* thread_leave_blocking_section acquire_domain_lock",
    ),
    (
        Wait::OtherDomains,
        "plat_spin* plat_barrier* plat_latch* enter_global_barrier global_barrier* stw_* \
        try_run_on_all_domains* handle_incoming handle_incoming_interrupts empty_minor_heaps_once \
        try_empty_minor_heap* domain_spawn domain_terminate",
    ),
    (Wait::Lock, "ml_mutex_lock ml_condition_wait mutex_lock condition_wait"),
];

/// The names of system calls, and of their wrappers in the C library and in OCaml's `Unix`.
const IN_SYSTEM: [(Wait, &str); 4] = [
    (Wait::Sleep, "sleep usleep nanosleep clock_nanosleep"),
    (Wait::Child, "wait wait4 waitid waitpid system sys_system_command vfork posix_spawn spawn"),
    (
        Wait::Lock,
        "futex futex_wait futex_waitv flock lockf semop semtimedop sem_wait sem_timedwait \
        pthread_mutex_lock pthread_cond_wait pthread_cond_timedwait pthread_join",
    ),
    (
        Wait::Io,
        "read readv pread64 write writev pwrite64 single_write recv recvfrom recvmsg send sendto \
        sendmsg sendfile64 splice accept accept4 connect select pselect pselect6 poll ppoll \
        epoll_wait epoll_pwait epoll_pwait2 io_uring_enter open open64 openat fsync fdatasync \
        io_schedule read_fd write_fd",
    ),
];
const SYSTEM_PREFIXES: [&str; 7] =
    ["x64_sys_", "arm64_sys_", "do_sys_", "libc_", "GI_", PREFIX, "unix_"];

impl Wait {
    /// Every kind.
    pub const ALL: [Wait; 9] = [
        Wait::Sleep,
        Wait::Io,
        Wait::Lock,
        Wait::Child,
        Wait::RuntimeLock,
        Wait::OtherDomains,
        Wait::Processor,
        Wait::Paused,
        Wait::Other,
    ];

    /// The name of the frame in which a waiting stack ends.
    pub fn marker_name(self) -> &'static str {
        match self {
            Wait::Sleep => "[waiting: sleep]",
            Wait::Io => "[waiting: I/O]",
            Wait::Lock => "[waiting: lock]",
            Wait::Child => "[waiting: child]",
            Wait::RuntimeLock => "[waiting: runtime lock]",
            Wait::OtherDomains => "[waiting: other domains]",
            Wait::Processor => "[waiting: processor]",
            Wait::Paused => "[waiting: paused]",
            Wait::Other => "[waiting: other]",
        }
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        self.marker_name().trim_matches(['[', ']'])
    }

    /// What a lock or a sleep is for, if it is under this function of the runtime's.
    pub fn in_runtime(function: &str) -> Option<Wait> {
        let rest = function.strip_prefix(PREFIX).unwrap_or(function);
        IN_RUNTIME.into_iter().find(|(_, names)| is_among(rest, names)).map(|(it, _)| it)
    }

    /// What a thread waits for in the system call that has, or is made by, this function.
    pub fn in_system(function: &str) -> Option<Wait> {
        let mut call = function.split('@').next().unwrap_or(function).trim_start_matches('_');
        while let Some(rest) = SYSTEM_PREFIXES.iter().find_map(|prefix| call.strip_prefix(prefix)) {
            call = rest.trim_start_matches('_');
        }
        let has_call = |calls: &str| calls.split_ascii_whitespace().any(|known| known == call);
        IN_SYSTEM.into_iter().find(|(_, calls)| has_call(calls)).map(|(wait, _)| wait)
    }

    /// Whether this function of the standard library waits for a domain, by way of a condition.
    pub fn is_for_domain(function: &str) -> bool {
        function.starts_with("Stdlib.Domain.join")
    }
}
