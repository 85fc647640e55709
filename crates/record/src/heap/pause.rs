//! Bringing all of a process's threads to a stop at safe points, for as long as the copy takes.
//!
//! A running thread is held when it next enters the runtime to allocate, which a breakpoint tells.
//! Once none runs, the sleeping ones are stopped too, since they could wake during the copy.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use binary::{Allocator, MinorHeap};
use heap::{Place, Snapshot};
use rustc_hash::FxHashMap;

use super::Prepared;
use crate::measure::meter::{Cause, Measured, Meter};
use crate::perf_event::{Event, Scope, Trigger};
use crate::proc;
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::Sampler;

const TICK: Duration = Duration::from_millis(1);
/// One thread may be waiting for another that we hold. So we let all go after this long, and try again.
const ATTEMPT: Duration = Duration::from_millis(100);
/// The times after which each [`Stage`] but the first begins.
const PATIENCE: [Duration; 3] =
    [Duration::from_secs(2), Duration::from_millis(2500), Duration::from_secs(3)];
/// The other threads of a process that exits have this long to report.
const LAST_THREADS: Duration = Duration::from_millis(100);

/// Where we are content to hold a thread. We ask for less as time passes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    SafePoint,
    InOcaml,
    Anywhere,
    /// We do without the threads that have not stopped.
    GivingUp,
}

pub(crate) struct Pause {
    prepared: Prepared,
    result: Option<Sender<Result<Snapshot, heap::Error>>>,
    /// We wait for the process to exit, and stop nothing before.
    is_at_exit: bool,
    pid: Option<u32>,
    /// The address at which allocations enter the runtime, and what they pass.
    dispatch: Option<(u64, MinorHeap)>,
    threads: FxHashMap<Thread, Watched>,
    /// When we began to stop threads, and when we first held one in this attempt.
    began: Option<Instant>,
    holding_since: Option<Instant>,
    has_stopped_sleepers: bool,
}

#[derive(Default)]
struct Watched {
    _breakpoint: Option<Event>,
    held: Option<heap::Thread>,
    /// The call in which it slept when we interrupted it.
    call: Option<i64>,
}

impl Pause {
    pub(crate) fn new(
        prepared: Prepared,
        is_at_exit: bool,
        result: Sender<Result<Snapshot, heap::Error>>,
    ) -> Pause {
        let dispatch = heap::Binary::program(&prepared.binaries).ok().and_then(|(program, _)| {
            let Allocator::Exact(minor, _) = program.image.allocator()? else { return None };
            Some((minor.dispatch.wrapping_add(program.bias), minor))
        });
        let (pid, threads, began, holding_since, has_stopped_sleepers) = Default::default();
        let result = Some(result);
        Pause {
            prepared,
            result,
            is_at_exit,
            pid,
            dispatch,
            threads,
            began,
            holding_since,
            has_stopped_sleepers,
        }
    }

    fn stage(&self) -> Stage {
        let waited = self.began.map(|began| began.elapsed());
        let stages = [Stage::SafePoint, Stage::InOcaml, Stage::Anywhere, Stage::GivingUp];
        stages[PATIENCE.partition_point(|&time| waited > Some(time))]
    }

    fn is_in_ocaml(&self, pc: u64) -> bool {
        self.prepared.binaries.iter().any(|binary| {
            let function = binary.image.function_at(pc.wrapping_sub(binary.bias));
            function.is_some_and(|function| binary.image.is_ocaml(function))
        })
    }

    fn hold(&mut self, thread: Thread, registers: &Registers, place: Place) {
        if let Some(watched) = self.threads.get_mut(&thread) {
            watched.held = Some(heap::Thread {
                tid: thread.tid,
                registers: registers.general().into(),
                sp: registers.sp(),
                thread_pointer: registers.thread_pointer(),
                allocation_pointer: registers.ocaml_pointers().0,
                place,
            });
            self.holding_since.get_or_insert_with(Instant::now);
        }
    }

    fn release_all(&mut self) {
        self.threads.values_mut().for_each(|watched| watched.held = None);
        self.holding_since = None;
    }

    fn take_snapshot(&mut self) {
        let held = self.threads.iter().filter_map(|(&thread, it)| Some((thread, it.held.clone()?)));
        let (threads, mut states): (Vec<Thread>, Vec<heap::Thread>) = held.unzip();
        // Of a thread that has not stopped we know only that it is at no safe point.
        let missing = self.threads.iter().filter(|(_, it)| it.held.is_none() && !self.is_at_exit);
        states.extend(
            missing.map(|(thread, _)| heap::Thread { tid: thread.tid, ..Default::default() }),
        );
        states.sort_by_key(|state| state.tid);
        if let Some((&thread, result)) = threads.first().zip(self.result.take()) {
            let _if_gone = result.send(self.prepared.take(thread, states));
        }
    }

    /// Interrupts the threads that are to stop now.
    fn interrupt(&mut self) {
        let stage = self.stage();
        let free = self.threads.iter_mut().filter(|(_, watched)| watched.held.is_none());
        let free: Vec<_> =
            free.map(|(&thread, watched)| (thread, watched, thread.sleeping_call())).collect();
        let is_quiet = free.iter().all(|(.., call)| call.is_some());
        for (thread, watched, call) in free {
            if is_quiet || stage >= Stage::Anywhere || stage == Stage::InOcaml && call.is_none() {
                self.has_stopped_sleepers |= call.is_some();
                watched.call = call.map(|call| call.number);
                thread.interrupt();
            }
        }
    }
}

fn is_in_exec(pid: u32) -> bool {
    let mut calls = proc::threads_of(pid).into_iter().filter_map(Thread::sleeping_call);
    calls.any(|call| [libc::SYS_execve, libc::SYS_execveat].contains(&call.number))
}

impl Meter for Pause {
    fn events(&self) -> Vec<profile::Event> {
        Vec::new()
    }

    fn start(&mut self, thread: Thread, _: &mut Sampler) {
        if *self.pid.get_or_insert(thread.pid) == thread.pid {
            // Without perf events, only a process whose threads all sleep comes to a safe point.
            let open =
                |(address, _)| Event::open(thread, Trigger::Execute(address), Scope::User, 1).ok();
            self.threads.insert(
                thread,
                Watched { _breakpoint: self.dispatch.and_then(open), ..Watched::default() },
            );
        }
    }

    fn forget(&mut self, thread: Thread) {
        // A thread that we have only detached from can still change the heap.
        if thread.has_ended() {
            self.threads.remove(&thread);
        }
    }

    fn forget_process(&mut self, pid: u32, _: &mut Sampler) {
        self.threads.retain(|thread, _| thread.pid != pid);
        self.holding_since.take_if(|_| self.pid == Some(pid));
    }

    fn on_stop(&mut self, thread: Thread, _: Cause, registers: &Registers, _: &mut Sampler) {
        let Some(watched) = self.threads.get_mut(&thread).filter(|_| !self.is_at_exit) else {
            return;
        };
        let was_asleep = watched.call.take().is_some_and(|call| registers.syscall() == Some(call));
        let place = match self.dispatch {
            Some((address, minor)) if address == registers.pc() => {
                let (state, [fields, ..]) = minor.dispatch_arguments(registers.arguments());
                Place::Allocating { state, bytes: 8 * (fields + 1) }
            }
            _ if was_asleep => Place::Blocked,
            _ if self.stage() >= Stage::Anywhere => Place::Anywhere,
            _ if self.stage() == Stage::InOcaml && self.is_in_ocaml(registers.pc()) => {
                Place::Anywhere
            }
            _ => return,
        };
        self.hold(thread, registers, place);
    }

    fn on_halt(&mut self, thread: Thread, registers: &Registers, is_exiting: bool) {
        let ends_process = is_exiting && registers.syscall() != Some(libc::SYS_exit);
        let is_wanted = if self.is_at_exit { ends_process } else { !is_exiting };
        if is_wanted {
            self.hold(
                thread,
                registers,
                registers.syscall().map_or(Place::Anywhere, |_| Place::Blocked),
            );
        }
    }

    fn stops_at_exit(&self) -> bool {
        self.is_at_exit
    }

    fn holds(&self, thread: Thread) -> bool {
        self.result.is_some()
            && self.threads.get(&thread).is_some_and(|watched| watched.held.is_some())
    }

    fn stops_in_bursts(&self) -> bool {
        false
    }

    fn tick(&mut self, _: &mut Sampler) -> Duration {
        let held_for = self.holding_since.map(|since| since.elapsed());
        if self.is_at_exit {
            // An exec ends all other threads too, but the process goes on.
            if held_for.is_some() && self.pid.is_some_and(is_in_exec) {
                self.release_all();
            } else if held_for.is_some() && self.threads.values().all(|it| it.held.is_some())
                || held_for > Some(LAST_THREADS)
            {
                self.take_snapshot();
            }
            return 10 * TICK;
        }
        self.began.get_or_insert_with(Instant::now);
        self.threads.retain(|thread, watched| watched.held.is_some() || !thread.has_ended());
        if self.threads.values().all(|watched| watched.held.is_some())
            || self.stage() == Stage::GivingUp
        {
            self.take_snapshot();
        } else if held_for > Some(ATTEMPT)
            && self.stage() == Stage::SafePoint
            && !self.has_stopped_sleepers
        {
            self.release_all();
        } else {
            // A thread that woke just as we stopped the sleepers must not prolong their pause.
            if held_for > Some(ATTEMPT)
                && self.has_stopped_sleepers
                && self.stage() == Stage::SafePoint
            {
                self.began = Instant::now().checked_sub(PATIENCE[0]);
            }
            self.interrupt();
        }
        TICK
    }

    fn is_done(&self) -> bool {
        self.result.is_none()
    }

    fn finish(self: Box<Self>, _: &mut Sampler) -> Measured {
        Measured::default()
    }
}
