//! Keeping processors awake while a virtual machine's host is busy.
//!
//! Each stop leaves the thread's processor idle, and each of our naps leaves ours so. A busy host
//! gives an idle processor to another guest, and returns it milliseconds late. So once time is being
//! stolen, a keeper spins on each of them, at a priority that gives way to all other work.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::{Pid, gettid};
use rustc_hash::FxHashMap;

use crate::proc;
use crate::thread::Thread;

/// Reading `/proc` at each stop would add a tenth to our work.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// How long after a look at a thread its processor and ours stay awake.
const AWAKE_FOR: Duration = Duration::from_millis(35);
/// The host is busy if it steals this much within a second.
const BUSY_THEFT: Duration = Duration::from_millis(20);
const WINDOW: Duration = Duration::from_secs(1);
/// Keepers end the theft, so we cannot see when it would have ended, and stop after this long.
const SPELL: Duration = Duration::from_secs(5);
const THIS_THREAD: Pid = Pid::from_raw(0);

pub(crate) struct Keepers {
    /// `None` under a quota of processor time, which keepers would take from the program.
    host: Option<Host>,
    by_processor: FxHashMap<usize, Option<Keeper>>,
    /// By thread, while the host is busy.
    looked_at: FxHashMap<u32, Instant>,
}

impl Keepers {
    pub(crate) fn new() -> Keepers {
        let allowed = sched_getaffinity(THIS_THREAD).map_or(0, |set| processors_in(set).count());
        let quota = std::thread::available_parallelism().map_or(0, usize::from);
        let host =
            (2..=quota).contains(&allowed).then(|| Host::new(Instant::now(), proc::stolen()));
        Keepers { host, by_processor: FxHashMap::default(), looked_at: FxHashMap::default() }
    }

    /// For a thread that runs again after we have stopped it.
    pub(crate) fn note(&mut self, thread: Thread, now: Instant) {
        self.looked_at.retain(|_, &mut at| now - at < LOOK_EVERY);
        if self.host.as_mut().is_some_and(|host| host.is_busy(now, proc::stolen))
            && let Entry::Vacant(unseen) = self.looked_at.entry(thread.tid)
        {
            unseen.insert(now);
            for processor in thread.processor().into_iter().chain(sched_getcpu().ok()) {
                let keeper =
                    self.by_processor.entry(processor).or_insert_with(|| Keeper::on(processor));
                keeper.iter().for_each(|keeper| keeper.spin_until(now + AWAKE_FOR));
            }
        }
    }
}

fn processors_in(set: CpuSet) -> impl Iterator<Item = usize> {
    (0..CpuSet::count()).filter(move |&processor| set.is_set(processor) == Ok(true))
}

struct Host {
    looked_at: Instant,
    /// When the window began, and the time that had been stolen by then.
    window: (Instant, Duration),
    busy_until: Instant,
}

impl Host {
    fn new(now: Instant, stolen: Duration) -> Host {
        Host { looked_at: now, window: (now, stolen), busy_until: now }
    }

    fn is_busy(&mut self, now: Instant, stolen: impl FnOnce() -> Duration) -> bool {
        if now - self.looked_at >= LOOK_EVERY {
            let ((start, before), stolen) = (self.window, stolen());
            self.looked_at = now;
            let windows = (now - start).div_duration_f64(WINDOW).max(1.0);
            if stolen.saturating_sub(before) >= BUSY_THEFT.mul_f64(windows.floor()) {
                (self.busy_until, self.window) = (now + SPELL, (now, stolen));
            } else if now - start >= WINDOW {
                self.window = (now, stolen);
            }
        }
        now < self.busy_until
    }
}

/// Its thread never ends: that takes locks, and at its priority it could hold them for long.
struct Keeper {
    handle: JoinHandle<()>,
    shared: Arc<Shared>,
}

struct Shared {
    made: Instant,
    /// Nanoseconds from then.
    until: AtomicU64,
    tid: OnceLock<Pid>,
}

impl Keeper {
    fn on(processor: usize) -> Option<Keeper> {
        let (until, tid) = Default::default();
        let shared = Arc::new(Shared { made: Instant::now(), until, tid });
        let its_own = Arc::clone(&shared);
        let builder = std::thread::Builder::new().name("keeper".into());
        let handle = builder.spawn(move || _ = keep(processor, &its_own)).ok()?;
        Some(Keeper { handle, shared })
    }

    fn spin_until(&self, end: Instant) {
        let until = end.saturating_duration_since(self.shared.made).as_nanos() as u64;
        self.shared.until.store(until, Ordering::Relaxed);
        self.handle.thread().unpark();
    }
}

fn keep(processor: usize, shared: &Shared) -> nix::Result<()> {
    let mut only = CpuSet::new();
    only.set(processor)?;
    sched_setaffinity(THIS_THREAD, &only)?;
    let priority = libc::sched_param { sched_priority: 0 };
    // SAFETY: the call only reads `priority`. musl's wrapper for it always fails.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_IDLE, &raw const priority)
    })?;
    shared.tid.get_or_init(gettid);
    loop {
        match (shared.made.elapsed().as_nanos() as u64) < shared.until.load(Ordering::Relaxed) {
            true => std::thread::yield_now(),
            false => std::thread::park(),
        }
    }
}

impl Drop for Keeper {
    /// Our process ends only once each thread has run, which must not take a busy processor.
    fn drop(&mut self) {
        self.shared.until.store(0, Ordering::Relaxed);
        if let (Some(&tid), Ok(any)) = (self.shared.tid.get(), sched_getaffinity(THIS_THREAD)) {
            let _ = sched_setaffinity(tid, &any);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_busy_for_a_spell_after_quick_theft_and_never_after_slow() {
        let (start, milliseconds) = (Instant::now(), Duration::from_millis);
        let mut host = Host::new(start, milliseconds(7000));
        let mut is_busy =
            |at, stolen| host.is_busy(start + milliseconds(at), || milliseconds(stolen));
        assert!((1..=100).all(|tenth| !is_busy(100 * tenth, 7000 + tenth)));
        assert!(!is_busy(70_000, 7700));
        assert!(is_busy(70_100, 7730));
        assert!(is_busy(75_000, 7730));
        assert!(!is_busy(75_200, 7730));
    }

    #[test]
    fn a_keeper_spins_on_its_processor_at_idle_priority_and_only_when_asked() {
        let allowed = || sched_getaffinity(THIS_THREAD).unwrap();
        let processor = processors_in(allowed()).last().unwrap();
        let keeper = Keeper::on(processor).unwrap();
        let tid = *keeper.shared.tid.wait();
        let field = |number: usize| {
            let line = std::fs::read_to_string(format!("/proc/self/task/{tid}/stat")).unwrap();
            line.split(' ').nth(number - 1).unwrap().to_owned()
        };
        let reaches = |state: &str| {
            (0..3000).any(|_| {
                std::thread::sleep(Duration::from_millis(10));
                field(3) == state
            })
        };
        assert!(reaches("S"));
        assert_eq!(field(41), libc::SCHED_IDLE.to_string());
        keeper.spin_until(Instant::now() + Duration::from_secs(60));
        assert!(reaches("R"));
        let thread = Thread { pid: std::process::id(), tid: tid.as_raw() as u32 };
        assert_eq!(thread.processor(), Some(processor));
        drop(keeper);
        assert!(reaches("S"));
        assert_eq!(sched_getaffinity(tid).unwrap(), allowed());
    }
}
