//! The rows of `--by domain`: how much each domain ran, collected and waited.

use std::collections::{BTreeMap, BTreeSet};

use profile::{Category, Caused, Cost, Profile, Thread};

use super::row::Row;
use crate::text::thread_name;

/// A process, and in it a domain, or else a thread whose domain is unknown.
type Key = (Option<u32>, Result<u32, Option<u32>>);

/// A row's `gc` and `waiting` are parts of its cost, and it ran for the rest.
pub(super) fn rows(profile: &Profile) -> Vec<Row<'_>> {
    let threads = || profile.samples().iter().map(|sample| profile.thread(sample.thread));
    let processes: BTreeSet<Option<u32>> = threads().map(|thread| thread.pid).collect();
    let parallel: BTreeSet<Option<u32>> =
        threads().filter(|thread| thread.domain.is_some()).map(|thread| thread.pid).collect();
    let key = |thread: &Thread| -> Key {
        let only = (!parallel.contains(&thread.pid)).then_some(0);
        (thread.pid, thread.domain.or(only).ok_or(thread.tid))
    };
    let causes = profile.causes();
    let mut sums: BTreeMap<Key, (&Thread, u64, Caused)> = BTreeMap::new();
    for (sample, thread) in profile.samples().iter().zip(threads()) {
        let (last, weight, caused) =
            sums.entry(key(thread)).or_insert((thread, 0, Caused::default()));
        (*last, *weight) = (thread, *weight + sample.weight);
        match causes[sample.stack.index()] {
            Category::Waiting | Category::Wait(_) => caused.waiting += sample.weight,
            cause if cause.is_gc() => caused.gc += sample.weight,
            _ => {}
        }
    }
    let row = |((pid, domain), (thread, weight, caused)): (Key, (&Thread, u64, Caused))| {
        let name = match (domain, pid.filter(|_| processes.len() > 1)) {
            (Ok(domain), None) => format!("domain {domain}"),
            (Ok(domain), Some(pid)) => format!("domain {domain} of {} {pid}", thread.command),
            (Err(_), _) => format!("no known domain: {}", thread_name(thread)),
        };
        let cost = Cost { exclusive: weight, inclusive: weight, estimated: 0 };
        Row { name, place: None, whose: None, cost, caused, calls: None }
    };
    sums.into_iter().map(row).collect()
}

impl Row<'_> {
    /// For a domain, its weight while it ran, collected and waited.
    pub(super) fn activities(&self) -> [u64; 3] {
        let Caused { gc, waiting, .. } = self.caused;
        [self.cost.exclusive.saturating_sub(gc + waiting), gc, waiting]
    }
}
