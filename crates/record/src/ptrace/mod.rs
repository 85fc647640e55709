//! Following threads through their stops, and letting each go on as if it had not stopped.

mod attach;
mod attach_error;
mod detach;
mod detached;
mod exit_releaser;
mod leave;
pub(crate) mod registers;
mod restart_syscall;
mod root_process;
pub(crate) mod run;
mod signal_race;
mod spin_wait;
mod stop;
pub(crate) mod thread;
pub(crate) mod tracer;
pub(crate) mod tracer_thread;
