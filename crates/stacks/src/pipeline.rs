//! Work in three stages: taking a piece from a source, working on it, and adding up the result.
//!
//! The first and last stages see the pieces in order. A piece mostly stays on one thread, and so in
//! one cache, through all three. No thread ever waits for another, so any stage may use rayon itself.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::Scope;

/// How many pieces may be under way for each thread, which bounds memory.
const PIECES_PER_THREAD: usize = 3;

/// `work` takes one piece from the source, and starts the next piece by calling its second argument with
/// the source. The run ends when it returns without that call. `sink` gets the results in order.
pub(crate) fn run<S: Send, T: Send>(
    source: S,
    work: impl Fn(S, &dyn Fn(S)) -> T + Sync,
    mut sink: impl FnMut(T) + Send,
) {
    let queue = Queue { results: VecDeque::new(), first: 0, source: None, sink: Some(&mut sink) };
    let most = PIECES_PER_THREAD * rayon::current_num_threads();
    let pipeline = Pipeline { work: &work, queue: Mutex::new(queue), most };
    rayon::scope(|scope| pipeline.offer(source, scope));
}

/// Runs the three stages on the chunks of a slice.
pub(crate) fn run_chunks<I: Sync, T: Send>(
    items: &[I],
    size: usize,
    work: impl Fn(&[I]) -> T + Sync,
    sink: impl FnMut(T) + Send,
) {
    let take = |items, pass_on: &dyn Fn(_)| {
        let (chunk, rest) = <[I]>::split_at(items, size.min(<[I]>::len(items)));
        if !rest.is_empty() {
            pass_on(rest);
        }
        work(chunk)
    };
    run(items, take, sink);
}

type Work<'a, S, T> = &'a (dyn Fn(S, &dyn Fn(S)) -> T + Sync);

struct Pipeline<'a, S, T> {
    work: Work<'a, S, T>,
    queue: Mutex<Queue<'a, S, T>>,
    most: usize,
}

struct Queue<'a, S, T> {
    /// A place for each piece that is under way, from the one numbered `first`.
    results: VecDeque<Option<T>>,
    first: usize,
    /// The source waits here while there is no room for another piece.
    source: Option<S>,
    /// The sink is kept here while no thread uses it.
    sink: Option<&'a mut (dyn FnMut(T) + Send)>,
}

impl<'a, S: Send, T: Send> Pipeline<'a, S, T> {
    fn queue(&self) -> MutexGuard<'_, Queue<'a, S, T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the next piece, now or once there is room.
    fn offer<'s>(&'s self, source: S, scope: &Scope<'s>) {
        let mut queue = self.queue();
        if queue.results.len() >= self.most {
            queue.source = Some(source);
            return;
        }
        let number = queue.first + queue.results.len();
        queue.results.push_back(None);
        drop(queue);
        scope.spawn(move |scope| {
            let result = (self.work)(source, &|source| self.offer(source, scope));
            self.deliver(number, result, scope);
        });
    }

    /// Sinks all results whose turn it is, unless another thread is doing that.
    fn deliver<'s>(&'s self, number: usize, result: T, scope: &Scope<'s>) {
        let mut queue = self.queue();
        let place = number - queue.first;
        queue.results[place] = Some(result);
        let Some(sink) = queue.sink.take() else { return };
        while let Some(result) = queue.results.front_mut().and_then(Option::take) {
            queue.results.pop_front();
            queue.first += 1;
            let source = queue.source.take();
            drop(queue);
            source.into_iter().for_each(|source| self.offer(source, scope));
            sink(result);
            queue = self.queue();
        }
        queue.sink = Some(sink);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rayon::prelude::*;

    use super::*;

    #[test]
    fn results_come_in_order_and_few_are_held_whatever_the_stages_do() {
        for threads in [1, 2, 7] {
            let items: Vec<usize> = (0..3001).collect();
            let (mut sunk, held) = (Vec::new(), AtomicUsize::new(0));
            let busy = |seed: usize| (0..seed * 7919 % 500).into_par_iter().sum::<usize>();
            let work = |chunk: &[usize]| {
                assert!(held.fetch_add(1, Ordering::SeqCst) <= PIECES_PER_THREAD * threads);
                std::hint::black_box(busy(chunk[0]));
                chunk.to_vec()
            };
            let sink = |chunk: Vec<usize>| {
                std::hint::black_box(busy(chunk[0] + 1));
                sunk.extend(chunk);
                held.fetch_sub(1, Ordering::SeqCst);
            };
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| run_chunks(&items, 3, work, sink));
            assert_eq!(sunk, items);
        }
    }
}
