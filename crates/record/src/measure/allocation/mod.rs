//! Sampling allocation by the byte, with the processor's four breakpoints.

mod byte_sampler;
mod collections;
mod major_heap;
mod minor_heap;
mod new_block;
mod sample_rate;
mod stretch_sampler;

use std::time::{Duration, Instant};

use binary::heap::{Followed, Header};
use binary::{Allocator, MAX_SMALL_BYTES};
use major_heap::MajorBreakpoint;
use minor_heap::Domain;
use new_block::Returning;
pub(super) use new_block::{NewBlock, Site};
use profile::Unit;
use rustc_hash::FxHashMap;
use sample_rate::SampleRate;

use super::meter::{Cause, Measured, Meter};
use crate::memory;
use crate::perf_event::{Event, Scope, Trigger};
use crate::ptrace::registers::Registers;
use crate::ptrace::thread::Thread;
use crate::sampler::{Charge, Sampler};
use crate::warnings::Warnings;

const TICK: Duration = Duration::from_millis(10);
/// A longer time between two ticks means that the recorder was stopped.
const LATE_TICK: Duration = Duration::from_millis(50);

pub(super) struct Allocation {
    rate: SampleRate,
    ticked: Instant,
    threads: FxHashMap<Thread, Watched>,
    /// The key is the process's id and the address of the domain's `Caml_state`.
    domains: FxHashMap<(u32, u64), Domain>,
    warnings: Warnings,
    has_found_runtime: bool,
    /// If the sampled blocks are to be followed, the measure that their allocation goes into.
    following: Option<u32>,
}

/// What a stop showed that matters for following blocks.
pub(super) enum Seen {
    Nothing,
    /// The minor heap is about to be emptied.
    MinorCollection,
    Block(NewBlock),
    /// A block was sampled, but its address is unknown.
    Lost,
}

/// The bytes that a sample stands for, and the offset of the sampled byte.
type Sampled = (u64, u64);

struct Watched {
    allocator: Allocator,
    bias: u64,
    /// A breakpoint on the function through which allocations enter the runtime.
    entry: Event,
    /// A watchpoint on the domain's limit or trigger. Until we know the thread's domain, it is a
    /// breakpoint where C calls OCaml.
    limit: Option<Event>,
    state: Option<u64>,
    /// The address that `limit` watches.
    watching: Option<u64>,
    wants_entry: bool,
    /// Other threads take turns in this one's domain, so it must stop at every entry into the
    /// runtime.
    is_sharing: bool,
    major: Vec<MajorBreakpoint>,
    /// Meanwhile `entry` is on its return address.
    returning: Option<Returning>,
    activity: Activity,
}

/// Events that fire without stopping their thread show that it blocks our signal.
#[derive(Clone, Copy)]
enum Activity {
    /// It has been stopped since the last tick.
    Stopped,
    Unknown,
    /// The thread has not stopped since its events' counts had this sum.
    NoStopSince(u64),
}

fn breakpoint(thread: Thread, address: u64) -> std::io::Result<Event> {
    Event::open(thread, Trigger::Execute(address), Scope::User, 1)
}

impl Watched {
    fn open(thread: Thread, allocator: Allocator, bias: u64) -> std::io::Result<Watched> {
        let at = |address: u64| breakpoint(thread, address.wrapping_add(bias));
        let (entry, limit, major) = match &allocator {
            Allocator::Coarse { collector, .. } => (at(*collector)?, None, Vec::new()),
            Allocator::Exact(minor, major) => {
                let major = major
                    .iter()
                    .map(|&entry| Ok(MajorBreakpoint::new(entry, at(entry.address())?)));
                (
                    at(minor.dispatch)?,
                    Some(at(minor.entry)?),
                    major.collect::<std::io::Result<_>>()?,
                )
            }
        };
        Ok(Watched {
            allocator,
            bias,
            entry,
            limit,
            state: None,
            watching: None,
            wants_entry: true,
            is_sharing: false,
            major,
            returning: None,
            activity: Activity::Unknown,
        })
    }

    fn want_entry(&mut self, is_wanted: bool) {
        let is_wanted = is_wanted || self.is_sharing;
        if std::mem::replace(&mut self.wants_entry, is_wanted) != is_wanted
            && self.returning.is_none()
        {
            self.entry.set_enabled(is_wanted);
        }
    }
}

impl Allocation {
    pub(super) fn new(frequency: u32) -> Allocation {
        let ticked = Instant::now();
        let (threads, domains, warnings, has_found_runtime) = Default::default();
        Allocation {
            rate: SampleRate::new(frequency, ticked),
            ticked,
            threads,
            domains,
            warnings,
            has_found_runtime,
            following: None,
        }
    }

    /// One that finds each sampled block's address, and leaves one of the four breakpoints free.
    pub(super) fn following(frequency: u32, measure: u32) -> Allocation {
        let new = Allocation::new(frequency);
        Allocation { rate: new.rate.steady(), following: Some(measure), ..new }
    }

    /// Closes all events.
    pub(super) fn forget_all(&mut self) {
        self.threads.clear();
    }

    /// Handles a stop at one of our events.
    pub(super) fn on_event(
        &mut self,
        thread: Thread,
        at: &Registers,
        sampler: &mut Sampler,
    ) -> Seen {
        if let Some(seen) = self.on_return(thread, at) {
            return seen;
        }
        self.rate.count_stop();
        let Some((bytes @ 1.., offset)) = self.measure(thread, at) else {
            let state = self.threads.get(&thread).and_then(|watched| watched.state);
            let domain = state.and_then(|state| self.domains.get_mut(&(thread.pid, state)));
            let is_collecting =
                domain.is_some_and(|domain| std::mem::take(&mut domain.is_collecting));
            return if is_collecting { Seen::MinorCollection } else { Seen::Nothing };
        };
        let now = Instant::now();
        self.rate.count_sample(bytes, now);
        let stack = sampler.stack(thread, at);
        // Otherwise a stack that is slow to read would call for ever more samples of ever less progress.
        self.rate.leave_out(now.elapsed());
        let Some(stack) = stack else { return Seen::Nothing };
        stack.charge_to(self.following.unwrap_or(0), Charge::Allocation(offset), bytes, 1);
        let Some(watched) = self.threads.get_mut(&thread).filter(|_| self.following.is_some())
        else {
            return Seen::Nothing;
        };
        let (factor, stack, domain) = (stack.factor(), stack.keep(), watched.state);
        let new = |block| NewBlock {
            block,
            domain,
            site: Site::default(),
            weight: bytes * factor,
            stack,
        };
        let arguments = match watched.allocator {
            Allocator::Exact(minor, _) if at.pc() == minor.dispatch.wrapping_add(watched.bias) => {
                minor.dispatch_arguments(at.arguments()).1
            }
            _ => {
                let value = at.arguments()[0];
                let bytes =
                    memory::word(thread, value.wrapping_sub(8)).map(|it| Header(it).bytes());
                return Seen::Block(NewBlock { domain: None, ..new(Followed { value, bytes }) });
            }
        };
        watched.returning = Returning::new(thread, at, arguments, offset, new);
        let Some(returning) = &watched.returning else { return Seen::Lost };
        watched.entry.move_to(returning.address, true);
        Seen::Nothing
    }

    /// Handles a stop, if it is at the return of a sampled allocation.
    fn on_return(&mut self, thread: Thread, at: &Registers) -> Option<Seen> {
        let watched = self.threads.get_mut(&thread)?;
        let Allocator::Exact(minor, _) = watched.allocator else { return None };
        let returning = watched.returning.take_if(|returning| returning.address == at.pc())?;
        watched.entry.move_to(minor.dispatch.wrapping_add(watched.bias), watched.wants_entry);
        let pointer = watched.state.and_then(|state| memory::word(thread, state + minor.pointer));
        Some(pointer.and_then(|it| returning.finish(at, it)).map_or(Seen::Lost, Seen::Block))
    }

    fn measure(&mut self, thread: Thread, registers: &Registers) -> Option<Sampled> {
        let watched = self.threads.get_mut(&thread)?;
        watched.activity = Activity::Stopped;
        let (bias, at) = (watched.bias, registers.pc().wrapping_sub(watched.bias));
        let global = |address: u64| memory::word(thread, address.wrapping_add(bias));
        let layout = match watched.allocator {
            Allocator::Exact(layout, _) => layout,
            Allocator::Coarse { heap_words, pointers, .. } => {
                let room = pointers
                    .and_then(|(pointer, trigger)| global(pointer)?.checked_sub(global(trigger)?));
                return room
                    .is_none_or(|room| room < MAX_SMALL_BYTES)
                    .then_some((global(heap_words)? * 8 / 2, 0));
            }
        };
        let (state, fields) = if at == layout.entry {
            (Some(registers.ocaml_pointers().1), None)
        } else if at == layout.dispatch {
            let (passed, [fields, ..]) = layout.dispatch_arguments(registers.arguments());
            (passed.or(watched.state).or_else(|| global(layout.globals?.0)), Some(fields))
        } else {
            (watched.state, None)
        };
        let domain = state.map(|state| {
            self.domains
                .entry((thread.pid, state))
                .or_insert_with(|| Domain::new(state, layout, bias))
        });
        if let Some(major) = watched.major.iter_mut().find(|major| major.entry.address() == at) {
            let young = domain.and_then(|domain| domain.pointer(thread));
            return Some((major.on_call(thread, registers, young, &mut self.rate)?, 0));
        }
        let (domain, mean) = (domain?, self.rate.mean_gap(Instant::now()));
        watched.state = state;
        let (sample, wants_entry) = match fields {
            Some(fields) => {
                let entered = domain.on_entry(thread, 8 * (fields + 1), mean)?;
                (entered.sample, entered.needs_next)
            }
            None => {
                let may_skip = !watched.is_sharing && self.following.is_none();
                (None, domain.on_write(thread, mean, may_skip)?)
            }
        };
        watched.want_entry(wants_entry);
        if watched.watching != Some(domain.watched_address()) {
            self.watch_domain(thread.pid, state?);
        } else if let Some(limit) = &watched.limit {
            limit.set_period(domain.writes_to_next_stop());
        }
        sample
    }

    /// Brings the events of a domain's threads up to date.
    fn watch_domain(&mut self, pid: u32, state: u64) {
        let Some(domain) = self.domains.get_mut(&(pid, state)) else { return };
        domain.stop_skipping();
        let address = domain.watched_address();
        let is_in_it = |(thread, watched): &(&Thread, &mut Watched)| {
            (thread.pid, watched.state) == (pid, Some(state))
        };
        let all: Vec<(&Thread, &mut Watched)> = self.threads.iter_mut().filter(is_in_it).collect();
        let is_sharing = all.len() > 1;
        for (&thread, watched) in all {
            watched.is_sharing = is_sharing;
            watched.want_entry(true);
            if watched.watching.replace(address) != Some(address) {
                // The old breakpoint is closed first, since the processor has only four.
                watched.limit = None;
                let watch = Event::open(thread, Trigger::Write(address), Scope::User, 1);
                watched.limit =
                    watch.inspect_err(|error| self.warnings.note_failure(thread, error)).ok();
            }
            if let Some(limit) = &watched.limit {
                limit.set_period(1);
            }
        }
    }
}

impl Meter for Allocation {
    fn events(&self) -> Vec<profile::Event> {
        vec![profile::Event { name: "allocation".into(), unit: Unit::Bytes }]
    }

    fn start(&mut self, thread: Thread, sampler: &mut Sampler) {
        let Some((image, bias)) = sampler.runtime(thread) else { return };
        self.has_found_runtime = true;
        let name = || thread.name().unwrap_or_default();
        let known = self.threads.iter().find(|(other, _)| other.pid == thread.pid);
        let Some(allocator) =
            known.map(|(_, other)| other.allocator.clone()).or_else(|| match self.following {
                Some(_) => image.allocator_with_addresses(),
                None => image.allocator(),
            })
        else {
            return self.warnings.note(format!("{} lacks the runtime's symbols, so it was not measured; do not strip a static build", name()));
        };
        if matches!(allocator, Allocator::Coarse { .. }) {
            self.warnings.note(
                "OCaml before 4.11 records no block sizes: shares are rough, a loop can skew them, and \
                 large blocks are missing. Build with a later compiler".into(),
            );
        }
        match Watched::open(thread, allocator, bias) {
            Ok(watched) => drop(self.threads.insert(thread, watched)),
            Err(error) => self.warnings.note_failure(thread, &error),
        }
    }

    fn forget(&mut self, thread: Thread) {
        if let Some(state) = self.threads.remove(&thread).and_then(|watched| watched.state) {
            self.watch_domain(thread.pid, state);
        }
    }

    fn forget_process(&mut self, pid: u32, _: &mut Sampler) {
        self.domains.retain(|&(owner, _), _| owner != pid);
    }

    fn on_stop(
        &mut self,
        thread: Thread,
        cause: Cause,
        registers: &Registers,
        sampler: &mut Sampler,
    ) {
        if cause == Cause::Event {
            self.on_event(thread, registers, sampler);
        }
    }

    fn tick(&mut self, _: &mut Sampler) -> Duration {
        let since = std::mem::replace(&mut self.ticked, Instant::now()).elapsed();
        if since > LATE_TICK {
            self.rate.leave_out(since - TICK);
        }
        let mut changed = Vec::new();
        for (&thread, watched) in
            self.threads.iter_mut().filter(|(_, watched)| watched.state.is_some())
        {
            let key = (thread.pid, watched.state.unwrap_or_default());
            if let Some(domain) = self.domains.get_mut(&key) {
                domain.check_trigger(thread);
                changed.extend((watched.watching != Some(domain.watched_address())).then_some(key));
            }
        }
        for (pid, state) in changed {
            self.watch_domain(pid, state);
        }
        for (&thread, watched) in &mut self.threads {
            watched.major.iter_mut().for_each(MajorBreakpoint::tick);
            let mut count =
                || watched.entry.count() + watched.limit.as_mut().map_or(0, Event::count);
            watched.activity = match watched.activity {
                Activity::Stopped => Activity::Unknown,
                Activity::Unknown => Activity::NoStopSince(count()),
                Activity::NoStopSince(before) if count() > before + 1 => {
                    self.warnings.check_signal(thread);
                    Activity::Unknown
                }
                unchanged => unchanged,
            };
        }
        TICK
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }

    fn finish(self: Box<Self>, _: &mut Sampler) -> Measured {
        Measured {
            if_empty: match self.has_found_runtime {
                true => "the program allocated too little meanwhile; record it while it works",
                false => {
                    "no native OCaml code ran; record a program built by ocamlopt (with dune, its .exe target)"
                }
            },
            conclude: None,
        }
    }
}
