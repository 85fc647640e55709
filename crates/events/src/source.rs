//! A source that is read a batch of events at a time.

use std::ops::Range;
use std::sync::Arc;

use profile::Run;

use crate::event::Event;
use crate::named::{NamedFrames, NamedSample, NamedSamples};
use crate::sample::{Detail, Sample, Stack, ThreadRef};

/// Why a source cannot be read on. Its message gives the place and the remedy.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The frames of this many named samples fit in a processor's cache.
const NAMED_BATCH: usize = 128;

/// A recording that gives its events in the order of their times.
pub trait Source: Send {
    /// The next events, or `None` at the end.
    fn next_batch(&mut self) -> Result<Option<Box<dyn Batch>>, Error>;

    /// What the samples so far measure. The list can grow from one batch to the next.
    fn measures(&self) -> Vec<profile::Event>;

    /// What its [`Stack::Named`] and [`ThreadRef::Listed`] refer to.
    fn named(&self) -> Option<Arc<NamedSamples>> {
        None
    }

    /// Whether samples that follow each other were taken one after the other.
    fn is_in_order(&self) -> bool {
        true
    }

    /// What it has to say once it has been read.
    fn summary(&self) -> Result<Summary, Error>;
}

/// Some events. They borrow their stack bytes from the batch, which is never copied.
pub trait Batch {
    /// Passes each event to `accept`.
    fn visit<'a>(&'a self, accept: &mut dyn FnMut(Event<'a>)) -> Result<(), Error>;
}

/// What a source says of a recording as a whole.
#[derive(Debug, Default)]
pub struct Summary {
    /// The run, as far as the source knows it.
    pub run: Run,
    /// The most bytes of stack that a sample could hold; 0 if samples hold no copy.
    pub stack_copy: u32,
    /// What was missing or wrong, each with its remedy.
    pub warnings: Vec<String>,
}

/// Named samples as a source.
pub struct NamedSource {
    all: Arc<NamedSamples>,
    next: usize,
}

struct NamedBatch(Arc<NamedSamples>, Range<usize>);

impl From<NamedSamples> for NamedSource {
    fn from(all: NamedSamples) -> NamedSource {
        NamedSource { all: Arc::new(all), next: 0 }
    }
}

impl Source for NamedSource {
    fn next_batch(&mut self) -> Result<Option<Box<dyn Batch>>, Error> {
        let range = self.next..self.all.samples.len().min(self.next + NAMED_BATCH);
        self.next = range.end;
        Ok((!range.is_empty()).then(|| Box::new(NamedBatch(Arc::clone(&self.all), range)) as _))
    }

    fn measures(&self) -> Vec<profile::Event> {
        self.all.measures.clone()
    }

    fn named(&self) -> Option<Arc<NamedSamples>> {
        Some(Arc::clone(&self.all))
    }

    fn is_in_order(&self) -> bool {
        matches!(self.all.frames, NamedFrames::Chains(_))
    }

    fn summary(&self) -> Result<Summary, Error> {
        Ok(Summary { warnings: self.all.warnings.clone(), ..Summary::default() })
    }
}

impl Batch for NamedBatch {
    fn visit<'a>(&'a self, accept: &mut dyn FnMut(Event<'a>)) -> Result<(), Error> {
        for &named in &self.0.samples[self.1.clone()] {
            let NamedSample { stack, address, measure, thread, time, weight, count } = named;
            let thread = ThreadRef::Listed(thread);
            let sample =
                Sample { measure, thread, time, weight, count, kernel: None, detail: Detail::None };
            accept(Event::Sample(sample, Stack::Named(stack, address)));
        }
        Ok(())
    }
}
