//! The rows of `--by domain`: how much each domain ran, collected and waited.

use std::collections::{BTreeMap, BTreeSet};

use profile::{Category, Caused, Cost, Event, Helper, Language, Profile, Thread};

use super::row::Row;
use crate::text::thread_name;

/// An OCaml process, and in it a domain, or else a thread whose domain is unknown.
type Key = Option<(Option<u32>, Result<u32, Option<u32>>)>;

/// A row's `gc` and `waiting` are parts of its cost, and it ran for the rest.
pub(super) fn rows(profile: &Profile) -> Vec<Row<'_>> {
    let threads = || profile.samples().iter().map(|sample| profile.thread(sample.thread));
    let mut has_ocaml = vec![false; profile.tree.node_count()];
    for node in profile.tree.nodes() {
        let is_ocaml =
            profile.function(profile.frame_at(node).function).language == Language::Ocaml;
        has_ocaml[node.index()] = is_ocaml || has_ocaml[profile.tree.parent(node).index()];
    }
    let in_ocaml = profile.samples().iter().filter(|sample| has_ocaml[sample.stack.index()]);
    let parallel: BTreeSet<Option<u32>> =
        threads().filter(|thread| thread.domain.is_some()).map(|thread| thread.pid).collect();
    let processes: BTreeSet<Option<u32>> = in_ocaml
        .map(|sample| profile.thread(sample.thread).pid)
        .chain(parallel.iter().copied())
        .collect();
    let key = |thread: &Thread| -> Key {
        let only = (!parallel.contains(&thread.pid)).then_some(0);
        processes
            .contains(&thread.pid)
            .then(|| (thread.pid, thread.domain.or(only).ok_or(thread.tid)))
    };
    let (causes, is_wall) = (profile.causes(), *profile.event() == Event::wall());
    let mut sums: BTreeMap<Key, (&Thread, u64, Caused)> = BTreeMap::new();
    let mut of_backups: BTreeMap<Key, u64> = BTreeMap::new();
    for (sample, thread) in profile.samples().iter().zip(threads()) {
        let (last, weight, caused) =
            sums.entry(key(thread)).or_insert((thread, 0, Caused::default()));
        (*last, *weight) = (thread, *weight + sample.weight);
        match causes[sample.stack.index()] {
            Category::Synchronisation | Category::Wait(_) => caused.waiting += sample.weight,
            cause if cause.is_gc() => caused.gc += sample.weight,
            _ => {}
        }
        if is_wall && thread.helper == Some(Helper::Backup) {
            *of_backups.entry(key(thread)).or_default() += sample.weight;
        }
    }
    // A backup thread works only while its domain's own thread waits, and that time must count once.
    for (key, overlap) in of_backups {
        sums.entry(key).and_modify(|(_, weight, caused)| {
            let overlap = overlap.min(caused.waiting);
            (*weight, caused.waiting) = (*weight - overlap, caused.waiting - overlap);
        });
    }
    let row = |(key, (thread, weight, caused)): (Key, (&Thread, u64, Caused))| {
        let name = match key.map(|(pid, domain)| (domain, pid.filter(|_| processes.len() > 1))) {
            Some((Ok(domain), None)) => format!("domain {domain}"),
            Some((Ok(domain), Some(pid))) => format!("domain {domain} of {} {pid}", thread.command),
            Some((Err(_), _)) => format!("no known domain: {}", thread_name(thread)),
            None => "programs that are not OCaml".into(),
        };
        let cost = Cost { exclusive: weight, inclusive: weight, estimated: 0 };
        Row { name, cost, caused, ..Row::default() }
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
