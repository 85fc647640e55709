//! The accounts of one process's sampled blocks: which are alive, when most were, and what each
//! measure is to be charged with.

use std::collections::hash_map::Entry;
use std::time::Duration;

use binary::MAX_SMALL_BYTES;
use binary::heap::{Fate, Followed, MinorBytes};
use profile::Outcome;
use rustc_hash::FxHashMap;

use crate::measure::allocation::{NewBlock, Site};
use crate::sampler::Kept;

/// With more old blocks than this, we go on with about half of them, which weigh as much more.
const MAX_BLOCKS: usize = 1 << 13;
const MAX_POINTS: usize = 512;

/// The stacks that are to be charged again, each for an outcome and with a weight.
pub(super) type Charges = Vec<(Kept, Outcome, u64)>;

struct Block {
    place: Followed,
    weight: u64,
    born: u64,
    stack: Kept,
}

/// Where a young block was allocated.
#[derive(Clone, Copy)]
struct Origin {
    /// The address of its domain's state.
    domain: u64,
    site: Site,
    /// What the domain had allocated by then, this block included.
    minor_bytes: Option<MinorBytes>,
}

#[derive(Default)]
pub(super) struct Ledger {
    young: Vec<(Origin, Block)>,
    /// For each site, whether its last undisturbed block died young or was promoted.
    last_outcomes: FxHashMap<Site, Outcome>,
    old: Vec<Block>,
    /// When the present cycle began to mark, and how many samples had come by then.
    cycle: Option<(u64, u64)>,
    samples: u64,
    /// How many samples had come when the last whole marking began.
    judged: u64,
    peak: Charges,
    peak_bytes: u64,
    live_bytes: Vec<(u64, u64)>,
    pub(super) lost: u64,
}

impl Origin {
    /// Another domain can ask for a collection while we hold this one for its sample. The block is then
    /// the first after that collection or the last before it, and either is far more often promoted than
    /// its like. So it is counted as the last undisturbed block from its site was.
    fn is_disturbed(&self, at_collection: Option<MinorBytes>) -> bool {
        let both = self.minor_bytes.zip(at_collection);
        both.is_some_and(|(born, now)| born.young <= MAX_SMALL_BYTES || born.total == now.total)
    }
}

impl Block {
    fn die(self, time: u64, charges: &mut Charges) {
        let age = Duration::from_nanos(time.saturating_sub(self.born));
        charges.push((self.stack, Outcome::lived(age), self.weight));
    }
}

impl Ledger {
    /// Here and below, `minor_bytes` gives what a domain has allocated so far.
    pub(super) fn add(
        &mut self,
        new: NewBlock,
        minor_bytes: impl Fn(u64) -> Option<MinorBytes>,
        now: u64,
    ) {
        let NewBlock { block, domain, site, weight, stack } = new;
        let block = Block { place: block, weight, born: now, stack };
        self.samples += 1;
        match domain {
            Some(domain) => {
                self.young.push((Origin { domain, site, minor_bytes: minor_bytes(domain) }, block))
            }
            None => self.add_old(block),
        }
    }

    fn add_old(&mut self, block: Block) {
        self.old.push(block);
        if self.old.len() > MAX_BLOCKS {
            self.thin();
        }
    }

    /// Keeps each light block with a chance in proportion to its weight.
    fn thin(&mut self) {
        let total: u64 = self.old.iter().map(|block| block.weight).sum();
        let least = (total / (MAX_BLOCKS as u64 / 2)).max(1);
        self.old.retain_mut(|block| {
            let is_kept = fastrand::u64(..least) < block.weight;
            block.weight = block.weight.max(least);
            is_kept
        });
    }

    pub(super) fn has_young(&self) -> bool {
        !self.young.is_empty()
    }

    /// Settles the young blocks whose fate is known by now. `fate` is given each with its domain.
    pub(super) fn settle_young(
        &mut self,
        fate: impl Fn(Followed, u64) -> Option<Fate>,
        minor_bytes: impl Fn(u64) -> Option<MinorBytes>,
        now: u64,
        charges: &mut Charges,
    ) {
        for (origin, block) in std::mem::take(&mut self.young) {
            let mut charge = |seen: Outcome| {
                let is_disturbed = origin.is_disturbed(minor_bytes(origin.domain));
                let outcome = match self.last_outcomes.entry(origin.site) {
                    Entry::Occupied(usual) if is_disturbed => *usual.get(),
                    Entry::Vacant(_) if is_disturbed => seen,
                    usual => *usual.insert_entry(seen).get(),
                };
                charges.push((block.stack.clone(), outcome, block.weight));
            };
            match fate(block.place, origin.domain) {
                None => self.young.push((origin, block)),
                Some(Fate::Lost) => self.lost += 1,
                Some(Fate::Dead) => {
                    charge(Outcome::DiedYoung);
                    block.die(now, charges);
                }
                Some(Fate::Alive(value)) => {
                    charge(Outcome::Promoted);
                    self.add_old(Block { place: Followed { value, ..block.place }, ..block });
                }
            }
        }
    }

    pub(super) fn old_blocks(&self) -> Vec<Followed> {
        self.old.iter().map(|block| block.place).collect()
    }

    /// `fates` are those of [`Ledger::old_blocks`]. A dead one was so when its cycle began.
    pub(super) fn settle_old(&mut self, fates: Vec<Fate>, now: u64, charges: &mut Charges) {
        for (block, fate) in std::mem::take(&mut self.old).into_iter().zip(fates) {
            match fate {
                Fate::Lost => self.lost += 1,
                Fate::Dead => block.die(self.cycle.map_or(now, |(start, _)| start), charges),
                Fate::Alive(value) => {
                    self.old.push(Block { place: Followed { value, ..block.place }, ..block })
                }
            }
        }
    }

    pub(super) fn start_cycle(&mut self, now: u64) {
        self.cycle = Some((now, self.samples));
    }

    /// What is older than the cycle and has survived its marking is exactly what was alive as it began.
    pub(super) fn end_marking(&mut self) {
        if let Some((start, samples)) = self.cycle.take() {
            self.judged = samples;
            self.note_alive(start);
        }
    }

    fn note_alive(&mut self, time: u64) {
        let alive = || self.old.iter().filter(|block| block.born <= time);
        let bytes = alive().map(|block| block.weight).sum();
        if bytes >= self.peak_bytes {
            let charge = |it: &Block| (it.stack.clone(), Outcome::AliveAtPeak, it.weight);
            (self.peak, self.peak_bytes) = (alive().map(charge).collect(), bytes);
        }
        self.live_bytes.push((time, bytes));
        if self.live_bytes.len() > MAX_POINTS {
            // Of the points in each equal span of time, the highest stays.
            let first = self.live_bytes[0].0;
            let span = (time - first) / (MAX_POINTS as u64 / 2) + 1;
            let spans =
                self.live_bytes.chunk_by(|a, b| (a.0 - first) / span == (b.0 - first) / span);
            self.live_bytes =
                spans.filter_map(|it| it.iter().copied().max_by_key(|it| it.1)).collect();
        }
    }

    /// Whether next to nothing has been allocated since the collector last looked at everything.
    pub(super) fn is_judged(&self) -> bool {
        self.samples <= self.judged + 1
    }

    /// The values of all blocks that are not known to be dead.
    pub(super) fn values(&self) -> Vec<u64> {
        let young = self.young.iter().map(|(_, block)| block);
        self.old.iter().chain(young).map(|block| block.place.value).collect()
    }

    /// Ends the accounts, and gives the live bytes over time. `is_alive` is for each of [`Ledger::values`].
    pub(super) fn close(
        mut self,
        is_alive: impl IntoIterator<Item = bool>,
        end: u64,
        charges: &mut Charges,
    ) -> Vec<(u64, u64)> {
        let old = std::mem::take(&mut self.old).into_iter().map(|block| (block, false));
        let young = std::mem::take(&mut self.young).into_iter().map(|(_, block)| (block, true));
        for ((block, is_young), is_alive) in old.chain(young).zip(is_alive) {
            if is_alive {
                charges.push((block.stack.clone(), Outcome::Alive, block.weight));
                self.old.push(block);
            } else {
                charges.extend(
                    is_young.then(|| (block.stack.clone(), Outcome::DiedYoung, block.weight)),
                );
                block.die(end, charges);
            }
        }
        self.note_alive(end);
        charges.append(&mut self.peak);
        self.live_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_leak_stays_bounded_and_keeps_its_total() {
        fastrand::seed(1);
        let (mut ledger, mut charges) = (Ledger::default(), Charges::new());
        for time in 1..=200_000 {
            let block = Followed { value: time, bytes: None };
            let new = NewBlock {
                block,
                domain: None,
                site: Site::default(),
                weight: 1000,
                stack: Kept::default(),
            };
            ledger.add(new, |_| None, time);
            if time % 100 == 0 {
                ledger.start_cycle(time);
                ledger.end_marking();
            }
            assert!(ledger.old.len() <= MAX_BLOCKS && ledger.live_bytes.len() <= MAX_POINTS);
        }
        assert!(ledger.old.len() > MAX_BLOCKS / 4);
        let series = ledger.close(std::iter::repeat(true), 200_000, &mut charges);
        let alive = charges.iter().filter(|it| it.1 == Outcome::Alive).map(|it| it.2).sum::<u64>();
        assert!(alive.abs_diff(200_000_000) < 10_000_000, "{alive}");
        assert!(series.iter().all(|&(time, bytes)| bytes.abs_diff(1000 * time) <= 50 * time));
    }
}
