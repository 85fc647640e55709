//! Completing the samples that depend on other records.
//!
//! With `--call-graph fp,defer`, the user's frames follow a sample in a record of their own. With
//! `-e '{a,b}:S'`, one record stands for a sample of each event, weighted by how far that has counted since.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::attr::{Attrs, field};
use super::cursor::Cursor;
use super::kind;
use super::record::{self, Record, Sample};
use super::split::Raw;
use super::wall::WallPart;

/// A record, and what others add to it.
#[derive(Clone)]
pub(super) struct Resolved {
    pub(super) raw: Raw,
    /// The event and period that the sample has in place of its own.
    counted: Option<(usize, u64)>,
    /// The record that has its chain in user space.
    deferred: Option<Raw>,
    /// With this, the sample is one of the `wall` measure and not of its own event.
    pub(super) wall: Option<WallPart>,
    /// Its process id and thread id are in each other's place.
    pub(super) has_swapped_ids: bool,
    /// It is a sample that the text lacks. It still takes its part of its thread's time.
    pub(super) is_left_out: bool,
}

impl From<Raw> for Resolved {
    fn from(raw: Raw) -> Resolved {
        Resolved {
            raw,
            counted: None,
            deferred: None,
            wall: None,
            has_swapped_ids: false,
            is_left_out: false,
        }
    }
}

impl Resolved {
    pub(super) fn in_wall(&self, part: WallPart) -> Resolved {
        Resolved { wall: Some(part), ..self.clone() }
    }

    /// The same, sharing no block of the input with other records.
    pub(super) fn copied(&self) -> Resolved {
        Resolved {
            raw: self.raw.copied(),
            deferred: self.deferred.as_ref().map(Raw::copied),
            ..*self
        }
    }

    pub(super) fn parse(&self, attrs: &Attrs) -> Option<Record<'_>> {
        let mut record = record::parse(&self.raw, attrs)?;
        if let Record::Sample(sample) = &mut record {
            if let Some((event, period)) = self.counted {
                (sample.event, sample.period, sample.data_address) = (event, period, None);
            }
            if self.has_swapped_ids {
                (sample.pid, sample.tid) = (sample.tid, sample.pid);
            }
            if let Some(deferred) = &self.deferred {
                sample.deferred_chain = deferred_chain(deferred)?.1;
            }
        }
        Some(record)
    }
}

/// The cookie that names a deferred chain, and its addresses.
fn deferred_chain(raw: &Raw) -> Option<(u64, &[[u8; 8]])> {
    let mut body = Cursor(raw.body());
    let (cookie, length) = (body.u64()?, body.u64()?);
    Some((cookie, body.words(length)?.as_chunks().0))
}

#[derive(Default)]
pub(super) struct Resolver {
    /// The last value of each counter, by its id and the thread that it is for.
    counters: FxHashMap<(u64, u32), u64>,
    /// The samples that wait for the chain with a cookie, and for each thread, its cookie.
    waiting: BTreeMap<u64, Vec<Resolved>>,
    cookies: FxHashMap<u32, u64>,
}

impl Resolver {
    /// The records in order, except that a sample comes only with its deferred chain.
    pub(super) fn resolve(&mut self, records: Vec<Raw>, attrs: &Attrs) -> Vec<Resolved> {
        if !attrs.all.iter().any(|attr| attr.defers_chains() || attr.has(field::READ)) {
            return records.into_iter().map(Resolved::from).collect();
        }
        let mut resolved = Vec::with_capacity(records.len());
        for raw in records {
            if raw.kind() == kind::CALLCHAIN_DEFERRED {
                let waiting =
                    deferred_chain(&raw).and_then(|(cookie, _)| self.waiting.remove(&cookie));
                let complete = |sample| Resolved { deferred: Some(raw.clone()), ..sample };
                resolved.extend(waiting.into_iter().flatten().map(complete));
            } else if let Some(Record::Sample(sample)) = record::parse(&raw, attrs) {
                // A thread that has moved on will get no chain for its earlier samples.
                let cookie = sample.cookie();
                let earlier = self.cookies.insert(sample.tid, cookie.unwrap_or(0));
                let earlier = earlier.filter(|&earlier| Some(earlier) != cookie);
                resolved
                    .extend(earlier.and_then(|it| self.waiting.remove(&it)).into_iter().flatten());
                let samples = self.weigh(&sample, attrs).into_iter();
                let samples = samples.map(|counted| Resolved { counted, ..raw.clone().into() });
                match cookie {
                    Some(cookie) => self.waiting.entry(cookie).or_default().extend(samples),
                    None => resolved.extend(samples),
                }
            } else {
                resolved.push(raw.into());
            }
        }
        resolved
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The samples whose chains never came, since their thread or the recording ended first.
    pub(super) fn finish(&mut self) -> Vec<Resolved> {
        std::mem::take(&mut self.waiting).into_values().flatten().collect()
    }

    /// The event and period of each sample that the record stands for; `None` for its own.
    fn weigh(&mut self, sample: &Sample<'_>, attrs: &Attrs) -> Vec<Option<(usize, u64)>> {
        let counters = sample.counters();
        if counters.is_empty() {
            return vec![None];
        }
        let thread = if attrs.get(sample.event).counts_by_thread() { sample.tid } else { 0 };
        let change = |(id, value): (u64, u64)| {
            let before = self.counters.insert((id, thread), value).unwrap_or(0);
            // A new thread that has the id of an old one counts from 0 again.
            let period = value.checked_sub(before).unwrap_or(value);
            (period > 0).then_some(Some((attrs.with_id(id)?, period)))
        };
        counters.into_iter().filter_map(change).collect()
    }
}
