//! Following each sampled allocation through promotion and compaction, until it dies.
//!
//! The collector finds a block dead up to two cycles late. So at the end we copy the heap as `heap`
//! does, and see which of the remaining blocks can be reached.

mod ledger;
mod process;

use std::collections::hash_map::Entry;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use heap::Snapshot;
use ledger::{Charges, Ledger};
use process::Process;
use profile::{Following, Outcome, Run};
use rustc_hash::FxHashMap;
use stacks::ProfileBuilder;

use super::allocation::{Allocation, Seen};
use super::meter::{Cause, Measured, Meter};
use crate::heap::{Pause, Prepared};
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::Sampler;
use crate::warnings::Warnings;
use crate::{clock, proc};

/// A program that runs on is not paused for longer than this to copy its heap.
const MAX_PAUSE: Duration = Duration::from_secs(1);

type Taken = Result<Snapshot, heap::Error>;

pub(super) struct Live {
    allocation: Allocation,
    processes: FxHashMap<u32, Process>,
    /// The process that the recording is of, and its accounts once it has ended.
    root: Option<u32>,
    ended_root: Option<(Ledger, u64)>,
    /// It copies the root's heap as that exits, or once we wind down.
    pause: Pause,
    snapshot: (Sender<Taken>, Receiver<Taken>),
    is_winding_down: bool,
    /// Makes ready for the pause, on a thread of its own, since the program waits for ours at each stop.
    preparing: Option<JoinHandle<Option<Prepared>>>,
    has_declined_pause: bool,
    accounts: Accounts,
    warnings: Warnings,
}

#[derive(Default)]
struct Accounts {
    charges: Charges,
    following: Following,
}

pub(super) fn measure_of(outcome: Outcome) -> u32 {
    Outcome::all().take_while(|&other| other != outcome).count() as u32
}

impl Accounts {
    /// Closes a process's accounts. Without a snapshot, all is alive that has not been found dead.
    fn close(&mut self, ledger: Ledger, end: u64, snapshot: Option<&Snapshot>) {
        // A thread that did not stop may hold a domain, whose heap we would then not see.
        let whole = snapshot.filter(|it| it.threads.iter().all(|thread| thread.sp != 0));
        let values = ledger.values();
        let reached = whole.and_then(|snapshot| heap::reachable(snapshot, &values).ok());
        let following = &mut self.following;
        following.heap_at_end = reached.as_ref().map(|&(_, bytes)| bytes).or(following.heap_at_end);
        following.may_have_garbage |=
            reached.is_none() && !values.is_empty() && !ledger.is_judged();
        let is_alive = reached.map_or(vec![true; values.len()], |(is_alive, _)| is_alive);
        self.close_with(ledger, is_alive, end);
    }

    fn close_with(&mut self, ledger: Ledger, is_alive: impl IntoIterator<Item = bool>, end: u64) {
        let following = &mut self.following;
        following.lost += ledger.lost;
        let live_bytes = ledger.close(is_alive, end, &mut self.charges);
        let peak = |points: &[(u64, u64)]| points.iter().map(|&(_, bytes)| bytes).max();
        if peak(&live_bytes) > peak(&following.live_bytes) {
            following.live_bytes = live_bytes;
        }
    }

    fn charge(&mut self, profile: &mut ProfileBuilder) {
        for (stack, outcome, weight) in self.charges.drain(..) {
            stack
                .get()
                .into_iter()
                .for_each(|it| profile.add_again(it, measure_of(outcome), weight));
        }
    }
}

impl Live {
    pub(super) fn new(frequency: u32, is_attached: bool) -> Live {
        let snapshot = mpsc::channel();
        let following = Following { is_attached, ..Following::default() };
        Live {
            allocation: Allocation::following(frequency, measure_of(Outcome::Allocated)),
            processes: FxHashMap::default(),
            root: None,
            ended_root: None,
            pause: Pause::new(Prepared::nothing(), true, snapshot.0.clone()),
            snapshot,
            is_winding_down: false,
            preparing: None,
            has_declined_pause: false,
            accounts: Accounts { following, ..Accounts::default() },
            warnings: Warnings::default(),
        }
    }

    fn begin_pause(&mut self, prepared: Prepared, sampler: &mut Sampler) {
        self.pause = Pause::new(prepared, false, self.snapshot.0.clone());
        for thread in self.root.into_iter().flat_map(proc::threads_of) {
            self.pause.start(thread, sampler);
        }
    }

    fn needs_snapshot(&self) -> bool {
        let root = self.root.and_then(|pid| self.processes.get(&pid));
        root.is_some_and(|root| !root.ledger.is_judged())
    }
}

impl Meter for Live {
    fn events(&self) -> Vec<profile::Event> {
        Outcome::all().map(Outcome::event).collect()
    }

    fn start(&mut self, thread: Thread, sampler: &mut Sampler) {
        self.root.get_or_insert(thread.pid);
        self.pause.start(thread, sampler);
        let process = match self.processes.entry(thread.pid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                match sampler.runtime(thread).map(|(it, bias)| it.collector(bias)) {
                    None => return,
                    Some(Ok(collector)) => new.insert(Process::new(thread, collector)),
                    Some(Err(why)) => {
                        let name = thread.name().unwrap_or_default();
                        return self.warnings.note(format!("{name} was not measured: {why}"));
                    }
                }
            }
        };
        match process.start(thread) {
            Err(error) => self.warnings.note_failure(thread, &error),
            Ok(()) if self.is_winding_down => {}
            Ok(()) => self.allocation.start(thread, sampler),
        }
    }

    fn forget(&mut self, thread: Thread) {
        self.allocation.forget(thread);
        self.pause.forget(thread);
        self.processes.get_mut(&thread.pid).into_iter().for_each(|it| it.forget(thread));
    }

    fn forget_process(&mut self, pid: u32, sampler: &mut Sampler) {
        self.allocation.forget_process(pid, sampler);
        self.pause.forget_process(pid, sampler);
        let Some(Process { ledger, .. }) = self.processes.remove(&pid) else { return };
        if !Thread::first(pid).has_ended() {
            // It runs another program, so nothing of this one is left.
            self.accounts.close_with(ledger, std::iter::repeat(false), clock::now());
        } else if self.root == Some(pid) {
            self.ended_root = Some((ledger, clock::now()));
        } else {
            self.accounts.close(ledger, clock::now(), None);
        }
    }

    fn on_stop(&mut self, thread: Thread, cause: Cause, at: &Registers, sampler: &mut Sampler) {
        if let Some(process) = self.processes.get_mut(&thread.pid).filter(|_| cause == Cause::Event)
        {
            let elsewhere = || match self.is_winding_down {
                true => Seen::Nothing,
                false => self.allocation.on_event(thread, at, sampler),
            };
            process.on_stop(thread, at, &mut self.accounts.charges, elsewhere);
        }
        self.pause.on_stop(thread, cause, at, sampler);
    }

    fn on_halt(&mut self, thread: Thread, registers: &Registers, is_exiting: bool) {
        if self.needs_snapshot() {
            self.pause.on_halt(thread, registers, is_exiting);
        }
    }

    fn stops_at_exit(&self) -> bool {
        true
    }

    fn holds(&self, thread: Thread) -> bool {
        self.pause.holds(thread)
    }

    fn tick(&mut self, sampler: &mut Sampler) -> Duration {
        if !self.accounts.charges.is_empty() {
            self.accounts.charge(sampler.flushed());
        }
        if let Some(prepared) = self.preparing.take_if(|it| it.is_finished()) {
            match prepared.join().ok().flatten() {
                Some(prepared) => self.begin_pause(prepared, sampler),
                None => self.has_declined_pause = true,
            }
        }
        self.allocation.tick(sampler).min(self.pause.tick(sampler))
    }

    fn wind_down(&mut self) -> bool {
        let Some(pid) = self.root.filter(|_| self.needs_snapshot()) else { return false };
        // The pause needs one of the breakpoints, and a block that is sampled now could not be followed.
        self.allocation.forget_all();
        let prepare = move || {
            let (prepared, pause) = Prepared::new(pid).ok()?;
            (pause <= MAX_PAUSE).then_some(prepared)
        };
        self.preparing = std::thread::Builder::new().spawn(prepare).ok();
        self.is_winding_down = true;
        self.preparing.is_some()
    }

    fn is_done(&self) -> bool {
        self.is_winding_down && (self.has_declined_pause || self.pause.is_done())
    }

    fn take_warnings(&mut self) -> Warnings {
        Warnings([self.allocation.take_warnings().0, std::mem::take(&mut self.warnings.0)].concat())
    }

    fn finish(self: Box<Self>, sampler: &mut Sampler) -> Measured {
        let Live { allocation, processes, root, ended_root, snapshot, mut accounts, .. } = *self;
        let (mut measured, end) = (Box::new(allocation).finish(sampler), clock::now());

        let running = processes.into_iter().map(|(pid, it)| (Some(pid) == root, it.ledger, end));
        let open = Vec::from_iter(running.chain(ended_root.map(|(it, end)| (true, it, end))));
        let snapshot = snapshot.1.try_recv().ok().and_then(Result::ok);
        measured.conclude = Some(Box::new(move |profile: &mut ProfileBuilder, run: &mut Run| {
            for (is_root, ledger, end) in open {
                accounts.close(ledger, end, snapshot.as_ref().filter(|_| is_root));
            }
            accounts.charge(profile);
            run.following = Some(accounts.following);
        }));
        measured
    }
}
