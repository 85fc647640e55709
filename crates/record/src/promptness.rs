//! Asking the scheduler to wake the tracer on time, since a stopped thread waits for it.
//!
//! Neither request needs rights or gives us a larger share. They apply to one thread, so the command,
//! which another thread starts, does not inherit them.

use nix::errno::Errno;

/// Nanoseconds by which our timers may be late. The default is 50,000.
const TIMER_SLACK: u64 = 1000;
/// The shortest that Linux allows, in nanoseconds. From 6.12, a thread with a shorter slice takes the
/// processor when it wakes, unless it has only just run. Then it still waits for the scheduler's tick.
const SLICE: u64 = 100_000;

/// For the calling thread, as far as the system allows.
pub(crate) fn request() {
    let _ = nix::sys::prctl::set_timerslack(TIMER_SLACK);
    let _ = shorten_slice();
}

fn shorten_slice() -> nix::Result<()> {
    let mut attributes = attributes()?;
    if attributes.sched_policy == libc::SCHED_OTHER as u32 {
        attributes.sched_runtime = SLICE;
        // The threads that read tables must not compete with us.
        attributes.sched_flags = libc::SCHED_FLAG_RESET_ON_FORK as u64;
        // SAFETY: the call only reads `attributes`, which holds its own size.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0)
        })?;
    }
    Ok(())
}

fn attributes() -> nix::Result<libc::sched_attr> {
    // SAFETY: zeros are a valid `sched_attr`, and the kernel writes no more than the size given.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of_val(&attributes);
        Errno::result(libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0))?;
        Ok(attributes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_calling_thread_changes_and_it_stays_as_nice_as_it_was() {
        let slack = || nix::sys::prctl::get_timerslack().unwrap() as u64;
        let slice = || attributes().unwrap().sched_runtime;
        let before = (slack(), slice());
        let tracer = move || {
            // SAFETY: this call takes no pointers.
            let nice = unsafe { libc::nice(3) };
            request();
            assert_eq!((slack(), attributes().unwrap().sched_nice), (TIMER_SLACK, nice));
            // Older kernels have no slices to tell of.
            let is_ordinary = attributes().unwrap().sched_policy == libc::SCHED_OTHER as u32;
            assert_eq!(slice(), if is_ordinary && before.1 > 0 { SLICE } else { before.1 });
            assert_eq!(std::thread::spawn(slice).join().unwrap(), before.1);
        };
        std::thread::spawn(tracer).join().unwrap();
        assert_eq!((slack(), slice()), before);
    }
}
