//! Why a process cannot be traced, and what to change.

use nix::errno::Errno;

use super::thread::Thread;
use crate::error::Error;
use crate::proc;

pub(crate) fn attach_error(pid: u32, error: Errno, is_child: bool) -> Error {
    let thread = Thread::first(pid);
    let scope = proc::setting("yama/ptrace_scope").filter(|&scope| scope > i32::from(is_child));
    let user_of = |pid: u32| proc::status(pid, "Uid");
    let is_ours = user_of(pid) == user_of(std::process::id());
    let why = match (thread.tracer(), scope) {
        _ if thread.has_ended() => return Error::NoProcess(pid),
        (Some(tracer), _) => {
            format!("process {tracer} traces it already; end that debugger or recorder first")
        }
        _ if !is_ours => {
            "it is another user's; record as that user, or as root with CAP_SYS_PTRACE".into()
        }
        (_, Some(scope)) => format!(
            "kernel.yama.ptrace_scope is {scope}; run `sudo sysctl kernel.yama.ptrace_scope=0`"
        ),
        _ => format!(
            "{}; record as root, and in a container, add `--cap-add SYS_PTRACE`",
            error.desc()
        ),
    };
    Error::Trace(pid, why)
}
