//! Tracing a batch of samples with what the present thread has worked out about the code.

use std::sync::{Mutex, PoisonError};

use profile::Estimated;

use crate::estimate::collect::Tag;
use crate::unwind::trace::{End, Frame, Trace};

/// One `W` for each thread of ours, with the number of frames in its last batch.
pub(crate) struct Workers<W>(Vec<Mutex<(W, usize)>>);

/// The traces of some samples, one after the other, each with an `X` of the caller's.
pub(crate) struct Traces<X> {
    frames: Vec<Frame>,
    /// Each sample has the number of entries of `frames` that are its own.
    samples: Vec<(Tag, X, usize, End, Estimated)>,
}

impl<W> Workers<W> {
    pub(crate) fn new(make: impl Fn() -> W) -> Workers<W> {
        Workers((0..rayon::current_num_threads()).map(|_| Mutex::new((make(), 0))).collect())
    }

    /// `trace_one` appends a sample's frames.
    pub(crate) fn trace<S, X>(
        &self,
        samples: impl IntoIterator<Item = S>,
        trace_one: impl Fn(&mut W, S, &mut Trace) -> (Tag, X),
    ) -> Traces<X> {
        let ours = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        let (worker, last_length) = &mut *ours.lock().unwrap_or_else(PoisonError::into_inner);
        let mut trace = Trace::new();
        trace.frames.reserve(2 * *last_length);
        let add = |sample: S| {
            let before = trace.frames.len();
            let (tag, extra) = trace_one(worker, sample, &mut trace);
            (tag, extra, trace.frames.len() - before, trace.end, trace.take_estimated(before))
        };
        let samples = samples.into_iter().map(add).collect();
        *last_length = trace.frames.len();
        Traces { frames: trace.frames, samples }
    }
}

impl<X> Traces<X> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Tag, &X, &[Frame], End, Estimated)> {
        let mut rest = &self.frames[..];
        self.samples.iter().map(move |(tag, extra, length, end, estimated)| {
            let frames;
            (frames, rest) = rest.split_at(*length);
            (*tag, extra, frames, *end, *estimated)
        })
    }
}
