//! The accounts of one process's sampled blocks: which are alive, when most were, and what each
//! measure is to be charged with.

use std::time::Duration;

use binary::heap::{Fate, Followed};
use profile::Outcome;

use crate::measure::allocation::NewBlock;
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

#[derive(Default)]
pub(super) struct Ledger {
    /// Each young block comes with its domain's state.
    young: Vec<(u64, Block)>,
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

impl Block {
    fn die(self, time: u64, charges: &mut Charges) {
        let age = Duration::from_nanos(time.saturating_sub(self.born));
        charges.push((self.stack, Outcome::lived(age), self.weight));
    }
}

impl Ledger {
    pub(super) fn add(&mut self, NewBlock { block, domain, weight, stack }: NewBlock, now: u64) {
        let block = Block { place: block, weight, born: now, stack };
        self.samples += 1;
        match domain {
            Some(state) => self.young.push((state, block)),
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
        now: u64,
        charges: &mut Charges,
    ) {
        for (state, block) in std::mem::take(&mut self.young) {
            match fate(block.place, state) {
                None => self.young.push((state, block)),
                Some(Fate::Lost) => self.lost += 1,
                Some(Fate::Dead) => {
                    charges.push((block.stack.clone(), Outcome::DiedYoung, block.weight));
                    block.die(now, charges);
                }
                Some(Fate::Alive(value)) => {
                    charges.push((block.stack.clone(), Outcome::Promoted, block.weight));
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
            ledger
                .add(NewBlock { block, domain: None, weight: 1000, stack: Kept::default() }, time);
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
