//! Which domain each thread belongs to, and which threads are the runtime's own.
//!
//! `record` reads a thread's domain from its memory. For perf's recordings we go by how the threads'
//! stacks begin, and by which thread made which.

use std::collections::BTreeSet;

use binary::runtime_names::{DOMAIN_BODY, DOMAIN_START, THREAD_BODY};
use profile::{Helper, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::estimate::collect::{Collected, Collector};
use crate::replay::modules::{Binaries, Modules};
use crate::replay::processes::Processes;
use crate::unwind::trace::End;

/// A thread's first few whole stacks are enough to see how it began.
const STACKS_TO_TRY: u8 = 8;

/// What a thread began as.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Helper(Helper),
    Domain,
    Thread,
}

/// The threads, with their helpers marked, and with their domains where a process has several.
pub(crate) fn describe(
    collector: &Collector,
    modules: &Modules,
    processes: &Processes,
) -> Vec<Thread> {
    let mut threads: Vec<Thread> = processes.threads.iter().cloned().collect();
    let (mut starts, mut tries) = (FxHashMap::default(), vec![0; threads.len()]);
    for sample in collector.samples.iter().filter(|sample| sample.end == End::Whole) {
        let index = sample.tag.thread as usize;
        let Thread { pid, tid: Some(tid), .. } = threads[index] else { continue };
        if pid != Some(tid) && tries[index] < STACKS_TO_TRY && !starts.contains_key(&tid) {
            tries[index] += 1;
            starts.extend(start_of(sample, collector, modules).map(|start| (tid, start)));
        }
    }
    let on_fibers =
        collector.samples.iter().filter(|it| matches!(it.end, End::Fiber | End::OnCStack));
    let runs_ocaml_5 =
        on_fibers.filter_map(|sample| threads[sample.tag.thread as usize].tid).collect();
    let domains = domains(&threads, &starts, &runs_ocaml_5, processes);
    for thread in &mut threads {
        thread.domain = thread.tid.and_then(|tid| domains.get(&tid).copied());
        if let Some(&Start::Helper(helper)) = thread.tid.and_then(|tid| starts.get(&tid)) {
            thread.helper = Some(helper);
        }
    }
    let has_spawned = |it: &&Thread| it.domain > Some(0) || it.helper == Some(Helper::Backup);
    let parallel: FxHashSet<Option<u32>> =
        threads.iter().filter(has_spawned).map(|it| it.pid).collect();
    threads.iter_mut().filter(|it| !parallel.contains(&it.pid)).for_each(|it| it.domain = None);
    threads
}

/// Goes by the outermost OCaml function, or in a stack without one by the runtime's outermost.
fn start_of(sample: &Collected, collector: &Collector, modules: &Modules) -> Option<Start> {
    let forest = &collector.forest;
    let functions =
        forest.ancestry(sample.leaf).filter_map(|it| modules.function_at(forest.site(it)));
    let mut functions = Vec::from_iter(functions.filter(|(_, image, _)| image.runtime().is_some()));
    let in_ocaml = functions.iter().rposition(|(_, image, function)| image.is_ocaml(*function));
    let (_, image, function) = functions.swap_remove(in_ocaml.or(functions.len().checked_sub(1))?);
    match image.source_frame(function, function.start).function.name.as_str() {
        name if name == DOMAIN_START || name.starts_with(DOMAIN_BODY) => Some(Start::Domain),
        name if name.starts_with(THREAD_BODY) => Some(Start::Thread),
        _ => image.helper_starting_in(function).map(Start::Helper),
    }
}

/// The domain of each thread id for which it is known.
fn domains(
    threads: &[Thread],
    starts: &FxHashMap<u32, Start>,
    runs_ocaml_5: &FxHashSet<u32>,
    processes: &Processes,
) -> FxHashMap<u32, u32> {
    let ids: BTreeSet<(u32, u32)> = threads.iter().filter_map(|it| it.pid.zip(it.tid)).collect();
    let mut domains = processes.domains.clone();
    let has_read = !domains.is_empty();
    domains.extend(ids.iter().map(|&(pid, _)| (pid, 0)));
    if has_read {
        return domains;
    }
    let parent = |tid: u32| processes.parents.get(&tid).copied();
    // A domain begins by making its backup thread, which runs no OCaml code and may never be sampled.
    let is_backup = |tid: u32, parent: u32| match starts.get(&tid) {
        Some(&start) => start == Start::Helper(Helper::Backup),
        None => {
            !runs_ocaml_5.contains(&tid)
                && runs_ocaml_5.contains(&parent)
                && !starts.contains_key(&parent)
        }
    };
    let made = processes.parents.iter().filter(|&(&tid, &parent)| is_backup(tid, parent));
    let with_backup: FxHashSet<u32> = made.map(|(_, &parent)| parent).collect();
    let mut in_order: Vec<(u32, u32)> = ids.into_iter().filter(|(pid, tid)| pid != tid).collect();
    in_order.sort_by_key(|(_, tid)| processes.parents.get_index_of(tid));
    let mut counts: FxHashMap<u32, u32> = FxHashMap::default();
    for (pid, tid) in in_order {
        if starts.get(&tid) == Some(&Start::Domain) || with_backup.contains(&tid) {
            domains.insert(tid, *counts.entry(pid).and_modify(|count| *count += 1).or_insert(1));
        } else if starts.contains_key(&tid)
            && let Some(&domain) = parent(tid).and_then(|parent| domains.get(&parent))
        {
            domains.insert(tid, domain);
        }
    }
    domains
}
