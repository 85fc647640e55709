//! Making a domain's allocations stop at a byte of our choice.
//!
//! An allocation enters the runtime when it passes `young_limit`. We raise that limit to the next
//! sample, as `Gc.Memprof` does from inside. The runtime copes with an early entry, so a limit that
//! we leave behind does no harm.
//!
//! The runtime resets the limit about four times a megabyte, and each time costs a stop. It does so
//! from `young_trigger`, which changes once a megabyte, so where we can, we raise and watch that.
//! We then sample only some of the stretches between two of its changes, and let the others pass
//! without a stop.

use binary::{Counter, MAX_SMALL_BYTES, MinorHeap, STATE_WORDS, TriggerFields};

use super::byte_sampler::{ByteSampler, Spacing};
use super::collections::Collections;
use super::stretch_sampler::StretchSampler;
use crate::memory;
use crate::ptrace::thread::Thread;

/// A trigger this close to the allocation pointer would often set off a slice of collection.
const MIN_GAP_FOR_TRIGGER: u64 = 32 * MAX_SMALL_BYTES;

/// One `Caml_state`. Only the thread that holds its lock runs OCaml code, and that one is stopped.
pub(super) struct Domain {
    state: u64,
    layout: MinorHeap,
    bias: u64,
    watch: Watch,
    /// What the runtime last put in the watched field, and what we have put in its place.
    runtime_value: u64,
    raised: Option<u64>,
    /// The address from which the byte sampler counts. The heap fills downwards.
    origin: u64,
    byte_sampler: ByteSampler,
    /// How many stretches the present one stands for, or `None` if it is not sampled.
    stretches: Option<u64>,
    stretch_sampler: StretchSampler,
    /// The minor heap's start and end when we began to watch the trigger.
    bounds: Option<[u64; 2]>,
    /// The last write was the one with which a minor collection begins.
    pub(super) is_collecting: bool,
}

#[derive(Clone, Copy)]
enum Watch {
    /// We watch `young_limit`. `is_final` says that we have tried the trigger and given it up.
    Limit {
        is_final: bool,
    },
    Trigger {
        fields: TriggerFields,
        collections: Collections,
    },
}

struct State([u64; STATE_WORDS]);

impl State {
    fn field(&self, offset: u64) -> u64 {
        self.0[offset as usize / 8]
    }
}

/// What we learnt from an allocation's entry into the runtime.
pub(super) struct Entered {
    /// If the allocation is sampled, this has its weight in bytes and the offset of a random byte
    /// in it.
    pub(super) sample: Option<(u64, u64)>,
    /// Whether we need to see the next entry.
    pub(super) needs_next: bool,
}

impl Domain {
    pub(super) fn new(state: u64, layout: MinorHeap, bias: u64) -> Domain {
        let watch = Watch::Limit { is_final: false };
        Domain {
            state,
            layout,
            bias,
            watch,
            runtime_value: u64::MAX,
            raised: None,
            origin: u64::MAX,
            byte_sampler: ByteSampler::default(),
            stretches: Some(1),
            stretch_sampler: StretchSampler::new(),
            bounds: None,
            is_collecting: false,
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

    fn count_collections(&self, thread: Thread, fields: TriggerFields) -> Option<u64> {
        match fields.collections {
            Counter::Field(offset) => memory::word(thread, self.state + offset),
            Counter::Global(address) => memory::word(thread, address.wrapping_add(self.bias)),
        }
    }

    /// Goes back to the limit if the trigger does not show all collections, or if the heap has been
    /// replaced, as by `Gc.set`. The trigger's writes then no longer mark stretches.
    pub(super) fn check_trigger(&mut self, thread: Thread) {
        let Watch::Trigger { fields, collections } = self.watch else { return };
        let (writes, group) = (self.stretch_sampler.to_stop(), self.stretch_sampler.group());
        let are_seen = |count| !collections.are_often_unseen(count, writes, group);
        if !self.count_collections(thread, fields).is_some_and(are_seen)
            || self.read_bounds(thread, fields) != self.bounds
        {
            (self.watch, self.raised) = (Watch::Limit { is_final: true }, None);
        }
    }

    fn read_bounds(&self, thread: Thread, fields: TriggerFields) -> Option<[u64; 2]> {
        let state = State(memory::words(thread, self.state)?);
        Some([fields.start, fields.end].map(|offset| state.field(offset)))
    }

    fn read(&mut self, thread: Thread) -> Option<State> {
        let state = State(memory::words(thread, self.state)?);
        let value = state.field(self.watched_field());
        if self.raised != Some(value) {
            (self.runtime_value, self.raised) = (value, None);
        }
        Some(state)
    }

    /// The address of the next byte to sample, or 0.
    fn target(&self) -> u64 {
        self.stretches
            .map_or(0, |_| self.origin.saturating_sub(self.byte_sampler.next.saturating_add(1)))
    }

    pub(super) fn stop_skipping(&mut self) {
        self.stretch_sampler = StretchSampler::new();
    }

    /// Returns which write to the watched field we next need to see, where 1 is the very next.
    pub(super) fn writes_to_next_stop(&self) -> u64 {
        self.stretch_sampler.to_stop()
    }

    /// Handles a stop at which the runtime may have written the watched field, and says whether we
    /// need to see the next entry into the runtime. `mean` is the bytes between two samples, and
    /// `may_skip` says that one thread makes all the writes.
    pub(super) fn on_write(&mut self, thread: Thread, mean: u64, may_skip: bool) -> Option<bool> {
        let was_trigger = matches!(self.watch, Watch::Trigger { .. });
        if let (Watch::Limit { is_final: false }, Some(fields)) = (self.watch, self.layout.trigger)
            && mean >= MIN_GAP_FOR_TRIGGER
        {
            let collections = Collections::new(self.count_collections(thread, fields)?);
            (self.watch, self.raised) = (Watch::Trigger { fields, collections }, None);
            self.bounds = self.read_bounds(thread, fields);
        }
        let state = self.read(thread)?;
        let mut pointer = state.field(self.layout.pointer);
        if self.raised.is_none() {
            // A sample can itself lead to a write of the limit, which would cut its stratum short.
            let (mut spacing, mut stretches) = (Spacing::Memoryless, Some(1));
            if let Watch::Trigger { fields, mut collections } = self.watch {
                let (start, end) = (state.field(fields.start), state.field(fields.end));
                if self.bounds != Some([start, end]) {
                    self.watch = Watch::Limit { is_final: true };
                    return self.on_write(thread, mean, may_skip);
                }
                // OCaml 4 sets the trigger before it empties the heap, or moves into a new one.
                let is_collected = was_trigger && self.runtime_value != start;
                self.is_collecting = is_collected;
                if is_collected || !(start..=end).contains(&pointer) {
                    pointer = end;
                }
                let is_ocaml_4 = self.layout.globals.is_some();
                let count =
                    self.count_collections(thread, fields)? + u64::from(is_collected && is_ocaml_4);
                let is_adjacent = self.stretch_sampler.to_stop() == 1;
                collections.update(
                    count,
                    is_collected,
                    u64::from(is_adjacent) * self.stretch_sampler.group(),
                );
                self.watch = Watch::Trigger { fields, collections };
                spacing = Spacing::Stratified;
                if may_skip {
                    stretches =
                        self.stretch_sampler.on_stretch(end.saturating_sub(start) / 2, mean);
                }
            }
            (self.origin, self.stretches) = (pointer, stretches);
            self.byte_sampler = ByteSampler::new(spacing, self.mean_here(mean));
            self.move_limit(thread, &state);
        }
        Some(self.is_in_reach(pointer))
    }

    /// The bytes between two samples of this stretch.
    fn mean_here(&self, mean: u64) -> u64 {
        mean / self.stretches.unwrap_or(1)
    }

    /// Whether the next sample comes before the runtime's own limit, or may be in the allocation
    /// that passes that limit.
    fn is_in_reach(&self, pointer: u64) -> bool {
        self.target().saturating_add(MAX_SMALL_BYTES) > self.runtime_value.min(pointer)
    }

    /// Handles an allocation of `bytes` that has entered the runtime.
    pub(super) fn on_entry(&mut self, thread: Thread, bytes: u64, mean: u64) -> Option<Entered> {
        let as_left = self.raised.unwrap_or(self.runtime_value);
        let state = self.read(thread)?;
        if state.field(self.watched_field()) != as_left && self.writes_to_next_stop() > 1 {
            // The stretch ended before its sample, and this is one that we skip.
            self.stretches = None;
        }
        let (start, mean) = (state.field(self.layout.pointer), self.mean_here(mean));
        // Once it has been entered, as often happens under `Gc.Memprof`, OCaml 5 takes a trigger that is
        // this near for reached and lowers it. So a sample there must be taken now.
        let is_trigger_raised =
            self.raised.is_some() && matches!(self.watch, Watch::Trigger { .. });
        let ahead = if is_trigger_raised { MAX_SMALL_BYTES } else { 0 };
        let weight = self.stretches.filter(|_| start > 0).map_or(0, |stretches| {
            // The allocation that is redone after a collection can pass our limit unseen.
            self.byte_sampler.pass(self.origin.saturating_sub(start.saturating_add(bytes)), mean);
            stretches * self.byte_sampler.take(self.origin.saturating_sub(start) + ahead, mean)
        });
        let sample = (weight > 0).then(|| (weight, fastrand::u64(..bytes)));
        if self.raised.is_some() {
            self.move_limit(thread, &state);
        }
        Some(Entered { sample, needs_next: self.is_in_reach(start) })
    }

    fn move_limit(&mut self, thread: Thread, state: &State) {
        // We make the limit odd so that the allocation pointer never equals it, which a poll would
        // take for a request to interrupt.
        let wanted = Some(self.target() | 1)
            .filter(|&limit| limit > self.runtime_value && limit >> 32 == self.runtime_value >> 32);
        let [old, new] = [std::mem::replace(&mut self.raised, wanted), wanted]
            .map(|raised| raised.unwrap_or(self.runtime_value));
        if old != new {
            if let Watch::Trigger { fields, .. } = self.watch {
                memory::write(thread, self.state + fields.trigger, &new.to_le_bytes());
            }
            // Any other limit is a request to interrupt, or the runtime is about to set it from the
            // trigger.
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
