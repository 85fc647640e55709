//! Making a domain's allocations stop at a byte of our choice.
//!
//! An allocation enters the runtime when it passes `young_limit`. We raise that limit to the next
//! sample, as `Gc.Memprof` does from inside. The runtime takes an early entry in its stride, so a
//! limit that we leave behind does no harm.
//!
//! The runtime resets the limit about four times a megabyte, and each time costs a stop. It does
//! so from `young_trigger`, which changes once a megabyte, so where we can, we raise and watch that.
//! We also draw ahead which stretch between two of its changes has the next sample, and let the
//! changes before that pass without a stop.

use binary::{Counter, MAX_SMALL_BYTES, MinorHeap, TriggerFields};

use crate::memory;
use crate::thread::Thread;

/// A trigger this close to the allocation pointer would often set off a slice of collection.
const MIN_GAP_FOR_TRIGGER: u64 = 32 * MAX_SMALL_BYTES;
/// The most stretches that pass without a stop, which bounds the harm of a change of the heap's size.
const MAX_SKIPPED: u64 = 16;
/// All the fields that we read are in the first so many words.
const STATE_WORDS: usize = 10;

/// One `Caml_state`. Only the thread that holds its lock runs OCaml code, and that one is stopped.
pub(super) struct Domain {
    state: u64,
    layout: MinorHeap,
    bias: u64,
    watch: Watch,
    /// What the runtime last put in the watched field, and what we have put in its place.
    floor: u64,
    raised: Option<u64>,
    /// The next byte to sample, and what it stands for. The heap fills downwards.
    next: u64,
    weight: u64,
    /// For the stretch at whose start we stop next.
    plan: Option<Plan>,
}

#[derive(Clone, Copy)]
struct Plan {
    /// How many stretches come before it.
    skipped: u64,
    /// The bytes from its start to its first sample, and what that stands for.
    gap: u64,
    weight: u64,
}

impl Plan {
    /// Each stretch is taken to have the most bytes that one can. A sample that falls beyond the
    /// true end of its stretch is never reached, so every true byte keeps the same chance.
    fn draw(longest: u64, mean: u64) -> Plan {
        let gap = exponential(mean);
        let skipped = (gap / longest).min(MAX_SKIPPED);
        Plan { skipped, gap: gap - skipped * longest, weight: mean }
    }
}

fn exponential(mean: u64) -> u64 {
    (-(1.0 - fastrand::f64()).ln() * mean as f64) as u64
}

#[derive(Clone, Copy)]
enum Watch {
    /// `for_good`: the trigger has been tried, or is unknown.
    Limit {
        for_good: bool,
    },
    Trigger {
        fields: TriggerFields,
        collections: Collections,
    },
}

/// Minor collections, some of which may not change the trigger.
#[derive(Clone, Copy)]
struct Collections {
    /// The runtime's count as of our last stop.
    count: u64,
    /// As judged from the stretches that we did not skip.
    seen: i64,
    /// Less those of an empty heap, which OCaml 4 does not count.
    unseen: i64,
}

struct State([u64; STATE_WORDS]);

impl State {
    fn field(&self, offset: u64) -> u64 {
        self.0[offset as usize / 8]
    }
}

/// What an entry into the runtime was.
pub(super) struct Entered {
    /// What its sampled bytes stand for, and the offset of any one of its bytes.
    pub(super) sample: Option<(u64, u64)>,
    /// It came for our limit alone, so the runtime need not see it.
    pub(super) is_ours: bool,
    /// Whether we need to see the next entry.
    pub(super) needs_next: bool,
}

impl Domain {
    pub(super) fn new(state: u64, layout: MinorHeap, bias: u64) -> Domain {
        let watch = Watch::Limit { for_good: false };
        Domain {
            state,
            layout,
            bias,
            watch,
            floor: u64::MAX,
            raised: None,
            next: u64::MAX,
            weight: 0,
            plan: None,
        }
    }

    fn watched_field(&self) -> u64 {
        match self.watch {
            Watch::Limit { .. } => self.layout.limit,
            Watch::Trigger { fields, .. } => fields.trigger,
        }
    }

    /// Each write to this address must be passed to [`Domain::on_write`].
    pub(super) fn watched_address(&self) -> u64 {
        self.state + self.watched_field()
    }

    pub(super) fn pointer(&self, thread: Thread) -> Option<u64> {
        memory::word(thread, self.state + self.layout.pointer)
    }

    fn collections(&self, thread: Thread, fields: TriggerFields) -> Option<u64> {
        match fields.collections {
            Counter::Field(offset) => memory::word(thread, self.state + offset),
            Counter::Global(address) => memory::word(thread, address.wrapping_add(self.bias)),
        }
    }

    /// Goes back to the limit if the heap is often emptied without our seeing the trigger change:
    /// by OCaml 4's `Gc.full_major`, or by the thread that stands in for a blocked domain.
    pub(super) fn check_collections(&mut self, thread: Thread) {
        let Watch::Trigger { fields, collections: Collections { count, seen, unseen } } =
            self.watch
        else {
            return;
        };
        let tolerated = 1 + self.writes_to_next_stop() as i64 + seen / 50;
        if self
            .collections(thread, fields)
            .is_none_or(|now| unseen + now.wrapping_sub(count) as i64 > tolerated)
        {
            (self.watch, self.raised) = (Watch::Limit { for_good: true }, None);
        }
    }

    fn read(&mut self, thread: Thread) -> Option<State> {
        let state = State(memory::words(thread, self.state)?);
        let value = state.field(self.watched_field());
        if self.raised != Some(value) {
            (self.floor, self.raised) = (value, None);
        }
        Some(state)
    }

    /// The gaps are exponential and have no memory, so a sample that was not reached can be drawn
    /// again from anywhere.
    fn draw(&mut self, from: u64, mean: u64) {
        (self.next, self.weight) = (from.saturating_sub(1 + exponential(mean)), mean);
    }

    pub(super) fn stop_skipping(&mut self) {
        self.plan = None;
    }

    /// Which write to the watched field, from 1, is the next that we need to see.
    pub(super) fn writes_to_next_stop(&self) -> u64 {
        1 + self.plan.map_or(0, |plan| plan.skipped)
    }

    /// For when the runtime may have written the watched field. `mean` is the bytes between two
    /// samples, and `may_skip` says that one thread makes all writes. Says whether we need to see the next entry.
    pub(super) fn on_write(&mut self, thread: Thread, mean: u64, may_skip: bool) -> Option<bool> {
        let was_trigger = matches!(self.watch, Watch::Trigger { .. });
        if let (Watch::Limit { for_good: false }, Some(fields)) = (self.watch, self.layout.trigger)
            && mean >= MIN_GAP_FOR_TRIGGER
        {
            let collections =
                Collections { count: self.collections(thread, fields)?, seen: 0, unseen: 0 };
            (self.watch, self.raised) = (Watch::Trigger { fields, collections }, None);
        }
        let state = self.read(thread)?;
        let mut pointer = state.field(self.layout.pointer);
        if self.raised.is_none() {
            let planned = self.plan.take();
            if let Watch::Trigger { fields, mut collections } = self.watch {
                let (start, end) = (state.field(fields.start), state.field(fields.end));
                // OCaml 4 sets the trigger before it empties the heap, or moves into a new one.
                let is_collection = was_trigger && self.floor != start;
                if is_collection || !(start..=end).contains(&pointer) {
                    pointer = end;
                }
                let is_ocaml_4 = self.layout.globals.is_some();
                let count =
                    self.collections(thread, fields)? + u64::from(is_collection && is_ocaml_4);
                let since =
                    count.wrapping_sub(std::mem::replace(&mut collections.count, count)) as i64;
                // OCaml 5 always moves the trigger at the middle. OCaml 4 may do so at the very start.
                let parts = if is_ocaml_4 { 1 } else { 2 };
                let longest = end.saturating_sub(start) / parts + 2 * MAX_SMALL_BYTES;
                if planned.is_none_or(|plan| plan.skipped == 0) {
                    // It stands for those that are skipped too.
                    let stretches = planned.map_or(1, |plan| 1 + plan.weight / longest) as i64;
                    collections.seen += stretches * i64::from(is_collection);
                    collections.unseen += stretches * (since - i64::from(is_collection));
                }
                self.watch = Watch::Trigger { fields, collections };
                self.plan = may_skip.then(|| Plan::draw(longest, mean));
            }
            match planned {
                Some(Plan { gap, weight, .. }) => {
                    (self.next, self.weight) = (pointer.saturating_sub(1 + gap), weight)
                }
                None => self.draw(pointer, mean),
            }
            self.aim(thread, &state);
        }
        Some(self.is_in_reach(pointer))
    }

    /// The sample comes before the runtime's own limit, or may be in the allocation that passes it.
    fn is_in_reach(&self, pointer: u64) -> bool {
        self.next.saturating_add(MAX_SMALL_BYTES) > self.floor.min(pointer)
    }

    /// For an allocation of `bytes` that has entered the runtime.
    pub(super) fn on_entry(&mut self, thread: Thread, bytes: u64, mean: u64) -> Option<Entered> {
        let state = self.read(thread)?;
        let start = state.field(self.layout.pointer);
        // The allocation that is redone after a collection can pass our limit unseen.
        if self.next >= start + bytes {
            self.draw(start + bytes, mean);
        }
        let mut sample = None;
        while self.next >= start && start > 0 {
            let (weight, _) = sample.get_or_insert((0, fastrand::u64(..bytes)));
            *weight += self.weight;
            self.draw(self.next, mean);
        }
        let is_ours = self.raised == Some(state.field(self.layout.limit)) && start >= self.floor;
        if self.raised.is_some() {
            self.aim(thread, &state);
        }
        Some(Entered { sample, is_ours, needs_next: self.is_in_reach(start) })
    }

    fn aim(&mut self, thread: Thread, state: &State) {
        // No pointer equals an odd limit, which a poll would take for a request.
        let wanted = Some(self.next | 1)
            .filter(|&limit| limit > self.floor && limit >> 32 == self.floor >> 32);
        let [old, new] = [std::mem::replace(&mut self.raised, wanted), wanted]
            .map(|raised| raised.unwrap_or(self.floor));
        if old != new {
            if let Watch::Trigger { fields, .. } = self.watch {
                memory::write(thread, self.state + fields.trigger, &new.to_le_bytes());
            }
            // Any other limit is a request, or is about to be set from the trigger.
            if state.field(self.layout.limit) == old {
                self.write_limit(thread, new);
            }
        }
    }

    /// At any moment another domain may interrupt this one with a limit of all ones. To write only
    /// the low half cannot undo that. OCaml 4's other threads set a flag before they write.
    fn write_limit(&self, thread: Thread, limit: u64) {
        let address = self.state + self.layout.limit;
        let is_set = |flag: u64| {
            memory::word(thread, flag.wrapping_add(self.bias)).is_some_and(|flag| flag as u32 != 0)
        };
        let flag = self.layout.globals.map(|(_, flag)| (flag, is_set(flag)));
        memory::write(thread, address, &(limit as u32).to_le_bytes());
        let is_interrupted = match flag {
            Some((flag, was_set)) => !was_set && is_set(flag),
            None => memory::word(thread, address)
                .is_some_and(|limit| limit >> 32 == u64::from(u32::MAX)),
        };
        if is_interrupted {
            memory::write(thread, address, &u64::MAX.to_le_bytes());
        }
    }
}
