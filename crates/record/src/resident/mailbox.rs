//! The memory that we share with a process, in which each loose thread has a box for its samples.
//!
//! It is a System V segment, because the process can attach that without opening a file. A box starts
//! with the words below. A sample is the registers, then parts that each have an address, a length and
//! the bytes, then a zero word. The process could overwrite all of it.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use super::handler::{self, SAVED_REGISTERS};
use crate::excerpt::Excerpt;
use crate::thread::Registers;

pub(super) const BOXES: usize = 32;
/// Only the pages that are used take memory.
pub(super) const BOX_SIZE: usize = 4 << 20;
pub(super) const SIZE: usize = BOXES * BOX_SIZE;

/// The thread's id, by its own count.
pub(super) const TID: usize = 0;
/// Our descriptor for its clock. Our other events are breakpoints.
pub(super) const CLOCK: usize = 8;
/// Where its system stack ends.
pub(super) const TOP: usize = 16;
/// Where it keeps the address of `Caml_state`, or 0.
pub(super) const STATE: usize = 24;
/// How far it has written and we have read: a lap in the upper half, and an offset in the lower.
pub(super) const HEAD: usize = 32;
pub(super) const TAIL: usize = 40;
/// While it waits for us in the handler, the address of its signal context.
pub(super) const PARKED: usize = 48;
/// The segment's id, by which it can ask whether we are still attached.
pub(super) const SEGMENT: usize = 56;
/// Four words for the arguments and results of errands.
pub(super) const SCRATCH: usize = 64;
/// The address of `pthread_sigmask`.
pub(super) const SET_MASK: usize = 96;
/// How many harmless calls of that may still pass. Each costs a signal, so each sample earns only one.
pub(super) const PASSES: usize = 104;
pub(super) const MOST_PASSES: u64 = 16;
pub(super) const SAMPLES: usize = 128;

pub(super) struct Mailbox {
    pub(super) id: i32,
    start: usize,
}

impl Mailbox {
    /// One that this user may attach. It ends when nobody has it attached.
    pub(super) fn new(user: u32) -> Option<Mailbox> {
        // SAFETY: zeros are a valid `shmid_ds`, which outlives the calls, and the kernel picks the address.
        unsafe {
            let id = libc::shmget(libc::IPC_PRIVATE, SIZE, libc::SHM_NORESERVE | 0o600);
            let start = libc::shmat(id, null_mut(), 0) as usize;
            libc::shmctl(id, libc::IPC_RMID, null_mut());
            let mailbox = (start != usize::MAX).then(|| Mailbox { id, start })?;
            let mut rights: libc::shmid_ds = std::mem::zeroed();
            (rights.shm_perm.uid, rights.shm_perm.mode) = (user, 0o600);
            (libc::shmctl(id, libc::IPC_SET, &mut rights) == 0).then_some(mailbox)
        }
    }

    pub(super) fn at(&self, index: usize) -> ThreadBox<'_> {
        assert!(index < BOXES);
        let start = (self.start + index * BOX_SIZE) as *const AtomicU64;
        // SAFETY: the words are aligned, and mapped for as long as we live.
        ThreadBox(unsafe { std::slice::from_raw_parts(start, BOX_SIZE / 8) })
    }
}

impl Drop for Mailbox {
    /// The process keeps its mapping, since a thread may be in the handler, but not the pages.
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        unsafe {
            libc::madvise(self.start as _, SIZE, libc::MADV_REMOVE);
            libc::shmdt(self.start as _);
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ThreadBox<'a>(&'a [AtomicU64]);

impl ThreadBox<'_> {
    pub(super) fn get(self, field: usize) -> u64 {
        self.0[field / 8].load(Ordering::Acquire)
    }

    pub(super) fn set(self, field: usize, value: u64) {
        self.0[field / 8].store(value, Ordering::Release);
    }

    /// Takes the oldest sample that is waiting, and overwrites the excerpt with its stacks.
    pub(super) fn take(self, stacks: &mut Excerpt) -> Option<Registers> {
        let (head, tail) = (self.get(HEAD), self.get(TAIL));
        let lap = head >> 32 << 32;
        let (start, end) = (if tail >> 32 << 32 == lap { tail - lap } else { 0 }, head - lap);
        let waiting = self.0[SAMPLES / 8..].get(start as usize / 8..end as usize / 8);
        let sample = waiting.and_then(|words| parse(words, stacks));
        self.set(TAIL, sample.map_or(head, |(_, length)| lap + start + 8 * length as u64));
        sample.map(|(registers, _)| registers)
    }
}

/// The first sample's registers, and how many words it has.
fn parse(words: &[AtomicU64], stacks: &mut Excerpt) -> Option<(Registers, usize)> {
    let load = |word: &AtomicU64| word.load(Ordering::Relaxed);
    let (saved, mut rest) = words.split_first_chunk::<SAVED_REGISTERS>()?;
    stacks.clear();
    loop {
        let address = load(rest.split_off_first()?);
        if address == 0 {
            return Some((
                handler::interrupted(saved.each_ref().map(load)),
                words.len() - rest.len(),
            ));
        }
        let length = load(rest.split_off_first()?) as usize;
        stacks.insert(address, rest.split_off(..length / 8)?.iter().map(load))?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(inbox: ThreadBox, head: u64, words: &[u64]) -> u64 {
        for (index, &word) in words.iter().enumerate() {
            inbox.set(SAMPLES + head as u32 as usize + 8 * index, word);
        }
        inbox.set(HEAD, head + 8 * words.len() as u64);
        inbox.get(HEAD)
    }

    fn sample(rip: u64) -> Vec<u64> {
        [&[0; 16][..], &[rip, 0], &[0x1000, 16, rip + 1, rip + 2], &[0]].concat()
    }

    #[test]
    fn samples_come_once_and_in_order_across_laps() {
        let mailbox = Mailbox::new(rustix::process::geteuid().as_raw()).unwrap();
        let (inbox, mut stacks) = (mailbox.at(BOXES - 1), Excerpt::default());
        let mut next = || inbox.take(&mut stacks).map(|taken| (taken.rip, stacks.word(0x1008)));
        let head = post(inbox, 1 << 32, &sample(10));
        post(inbox, head, &sample(20));
        assert_eq!([next(), next(), next()], [Some((10, Some(12))), Some((20, Some(22))), None]);
        post(inbox, 2 << 32, &sample(30));
        assert_eq!([next(), next()], [Some((30, Some(32))), None]);
    }

    #[test]
    fn a_box_that_was_scribbled_on_empties_and_serves_again() {
        let mailbox = Mailbox::new(rustix::process::geteuid().as_raw()).unwrap();
        let (inbox, mut stacks) = (mailbox.at(0), Excerpt::default());
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..5000 {
            let mut words = sample(1);
            let junk = [random.u64(..), random.u64(..64), u64::MAX - random.u64(..16)];
            words[random.usize(..23)] = junk[round % 3];
            post(inbox, (round as u64) << 32, &words);
            if round % 4 == 0 {
                inbox.set([HEAD, TAIL][random.usize(..2)], junk[round % 3]);
            }
            assert!((0..10).any(|_| inbox.take(&mut stacks).is_none()));
        }
        post(inbox, 9999 << 32, &sample(5));
        assert_eq!(inbox.take(&mut stacks).map(|taken| taken.rip), Some(5));
    }
}
