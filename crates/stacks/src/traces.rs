//! Tracing samples side by side, and collecting them in order.

use std::sync::{Mutex, PoisonError};

use profile::Estimated;
use rayon::prelude::*;

use crate::collect::Tag;
use crate::trace::{End, Frame, Trace};

/// Samples to a piece of parallel work.
const CHUNK: usize = 32;

/// One `W` for each thread of ours, which keeps what it has worked out about the code.
pub(crate) struct Workers<W>(Vec<Mutex<W>>);

/// The traces of some samples, one after the other, each with an `X` of the caller's.
pub(crate) struct Traces<X> {
    trace: Trace,
    /// Each with the number of its frames.
    samples: Vec<(Tag, X, usize, End, Estimated)>,
}

impl<W: Send> Workers<W> {
    pub(crate) fn new(make: impl Fn() -> W) -> Workers<W> {
        Workers((0..rayon::current_num_threads()).map(|_| Mutex::new(make())).collect())
    }

    /// `trace` appends a sample's frames.
    pub(crate) fn trace<S: Sync, X: Send>(
        &self,
        samples: &[S],
        trace: impl Fn(&mut W, &S, &mut Trace) -> (Tag, X) + Sync,
    ) -> Vec<Traces<X>> {
        let trace_chunk = |chunk: &[S]| {
            let worker = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
            let mut worker = worker.lock().unwrap_or_else(PoisonError::into_inner);
            let mut traces =
                Traces { trace: Trace::new(), samples: Vec::with_capacity(chunk.len()) };
            traces.trace.frames.reserve(64 * chunk.len());
            for sample in chunk {
                let before = traces.trace.frames.len();
                let (tag, extra) = trace(&mut worker, sample, &mut traces.trace);
                let estimated = traces.trace.take_estimated(before);
                traces.samples.push((
                    tag,
                    extra,
                    traces.trace.frames.len() - before,
                    traces.trace.end,
                    estimated,
                ));
            }
            traces
        };
        samples.par_chunks(CHUNK).map(trace_chunk).collect()
    }
}

impl<X> Traces<X> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Tag, &X, &[Frame], End, Estimated)> {
        let mut rest = &self.trace.frames[..];
        self.samples.iter().map(move |(tag, extra, length, end, estimated)| {
            let frames;
            (frames, rest) = rest.split_at(*length);
            (*tag, extra, frames, *end, *estimated)
        })
    }
}
