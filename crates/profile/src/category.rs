//! What kind of work a frame does. The kinds mean the same on OCaml 4 and 5.

use crate::{Function, Language, Memory, NodeId, Profile};

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Category {
    /// OCaml code, the standard library included.
    Ocaml,
    /// Emptying the minor heap, promotion included.
    MinorGc,
    /// Marking, sweeping, compacting and allocating in the major heap.
    MajorGc,
    /// `caml_modify` and its kin.
    WriteBarrier,
    /// Polymorphic comparison and hashing.
    CompareAndHash,
    /// The compiler's helpers for calling closures.
    Stubs,
    /// Barriers and locks between domains or threads.
    Waiting,
    /// All other code in user space.
    OtherC,
    /// The kernel.
    Kernel,
    /// In a profile of page faults, the kind of memory takes the place of the kind of work.
    Memory(Memory),
}

/// How much a name says. A function takes its caller's category unless its own says as much.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    None,
    /// The way into the collector, which may do either kind of collection.
    Entry,
    /// Used by several kinds of work.
    Helper,
    Sure,
}

/// The starts of the runtime's names, without `caml_`. The first match counts.
const RUNTIME: [(Category, Certainty, &str); 9] = [
    (
        Category::Waiting,
        Certainty::Sure,
        "plat_spin plat_barrier plat_latch plat_wait plat_lock_blocking enter_global_barrier \
        global_barrier stw_wait_for_running stw_api_barrier st_masterlock_acquire st_thread_yield ml_mutex_lock ml_condition_wait",
    ),
    (
        Category::MinorGc,
        Certainty::Sure,
        "empty_minor_heap stw_empty_minor_heap try_empty_minor_heap try_stw_empty_minor_heap \
        minor_collection oldify_ alloc_shr_for_minor_gc",
    ),
    (
        Category::MajorGc,
        Certainty::Sure,
        "major_collection_slice opportunistic_major_collection do_opportunistic_major \
        finish_major_cycle compact_heap do_compaction stw_cycle_all_domains stw_finish_major_cycle finish_marking finish_sweeping",
    ),
    (Category::WriteBarrier, Certainty::Sure, "modify initialize atomic_exchange atomic_cas"),
    (Category::CompareAndHash, Certainty::Sure, "compare_val do_compare_val"),
    (
        Category::CompareAndHash,
        Certainty::Helper,
        "compare equal notequal lessthan lessequal greaterthan greaterequal hash",
    ),
    (
        Category::MajorGc,
        Certainty::Helper,
        "mark sweep pool_ darken do_some_marking bf_ nf_ ff_ fl_ alloc_shr shared_try_alloc \
        large_alloc expand_heap invert_pointer ephe_mark ephe_sweep redarken realloc_mark_stack clean_slice",
    ),
    (
        Category::MinorGc,
        Certainty::Entry,
        "call_gc garbage_collection alloc_small_dispatch gc_dispatch check_urgent_gc poll_gc_work \
        handle_gc_interrupt",
    ),
    (Category::Stubs, Certainty::Sure, "apply curry tuplify send"),
];

impl Category {
    pub(crate) const ALL: [Category; 14] = [
        Category::Ocaml,
        Category::MinorGc,
        Category::MajorGc,
        Category::WriteBarrier,
        Category::CompareAndHash,
        Category::Stubs,
        Category::Waiting,
        Category::OtherC,
        Category::Kernel,
        Category::Memory(Memory::MajorHeap),
        Category::Memory(Memory::MinorHeap),
        Category::Memory(Memory::Malloc),
        Category::Memory(Memory::Stacks),
        Category::Memory(Memory::Files),
    ];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Category::Ocaml => "OCaml code",
            Category::MinorGc => "minor GC",
            Category::MajorGc => "major GC",
            Category::WriteBarrier => "write barrier",
            Category::CompareAndHash => "polymorphic compare and hash",
            Category::Stubs => "apply and curry stubs",
            Category::Waiting => "waiting on other domains",
            Category::OtherC => "other C",
            Category::Kernel => "kernel",
            Category::Memory(kind) => kind.name(),
        }
    }

    /// Whether it is the collector's work.
    pub fn is_gc(self) -> bool {
        matches!(self, Category::MinorGc | Category::MajorGc)
    }
}

/// A category, and how sure it is.
#[derive(Clone, Copy)]
pub struct Work(Category, Certainty);

impl Work {
    /// Of code that nothing is known about.
    pub const UNKNOWN: Work = Work(Category::OtherC, Certainty::None);

    /// What the function's name says. `in_runtime`: a name without `caml_` may be the runtime's.
    fn of(function: &Function, in_runtime: bool) -> Work {
        let prefixed = function.name.strip_prefix("caml_");
        let name = prefixed.unwrap_or(&function.name);
        let is_it = |&&(category, _, starts): &&(Category, Certainty, &str)| {
            let fits = |start: &str| match (category, name.strip_prefix(start)) {
                (Category::Stubs, Some(rest)) => {
                    prefixed.is_some() && rest.starts_with(|c: char| c.is_ascii_digit())
                }
                (Category::WriteBarrier, Some(rest)) => {
                    prefixed.is_some() && !rest.contains("root") && !rest.contains("argv")
                }
                // A program's own C may well have a `compare` or a `hash_file`.
                (Category::CompareAndHash, Some(_)) => {
                    prefixed.is_some() || start.ends_with("_val")
                }
                (_, rest) => rest.is_some(),
            };
            starts.split_whitespace().any(fits)
        };
        let may_be_known =
            prefixed.is_some() || in_runtime && function.language == Language::Native;
        let known = may_be_known.then(|| RUNTIME.iter().find(is_it)).flatten();
        match (function.language, known) {
            (Language::Marker, _) => Memory::marked_by(function)
                .map_or(Work::UNKNOWN, |kind| Work(Category::Memory(kind), Certainty::Sure)),
            (Language::Kernel, _) => Work(Category::Kernel, Certainty::Sure),
            (_, Some(&(category, certainty, _))) => Work(category, certainty),
            (Language::Ocaml, None) => Work(Category::Ocaml, Certainty::Sure),
            _ => Work::UNKNOWN,
        }
    }

    /// The work of a function of this kind when `caller` calls it.
    pub fn under(self, caller: Work) -> Work {
        let is_inherited =
            !matches!(caller.0, Category::Ocaml | Category::Stubs | Category::Kernel);
        if is_inherited && caller.1 > self.1 { caller } else { self }
    }

    /// The category.
    pub fn category(self) -> Category {
        self.0
    }
}

impl Profile {
    /// What each function's name says of its work, by index.
    pub fn work_of_functions(&self) -> Vec<Work> {
        self.function_ids()
            .map(|id| Work::of(self.function(id), self.function(id).library.is_empty()))
            .collect()
    }

    /// The category of each stack, by node.
    pub fn categories(&self) -> Vec<Category> {
        let own = self.work_of_functions();
        let mut work = vec![Work::UNKNOWN; self.tree.node_count()];
        for node in self.tree.nodes() {
            let caller = Some(self.tree.parent(node)).filter(|&parent| parent != NodeId::ROOT);
            work[node.index()] = own[self.frame_at(node).function.index()]
                .under(caller.map_or(Work::UNKNOWN, |c| work[c.index()]));
        }
        work.into_iter().map(Work::category).collect()
    }

    /// In the order of [`Category::ALL`].
    pub(crate) fn weight_by_category(&self) -> [u64; Category::ALL.len()] {
        let (categories, mut weights) = (self.categories(), [0; Category::ALL.len()]);
        for sample in self.samples() {
            let place = Category::ALL
                .iter()
                .position(|&category| category == categories[sample.stack.index()]);
            place.into_iter().for_each(|place| weights[place] += sample.weight);
        }
        weights
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_works_for_its_caller() {
        for (stack, category) in [
            (
                "caml_call_gc;caml_empty_minor_heap;caml_oldify_one;caml_alloc_shr;bf_allocate",
                Category::MinorGc,
            ),
            ("caml_call_gc;caml_major_collection_slice;mark_slice;memset", Category::MajorGc),
            ("caml_call_gc;mark_slice", Category::MajorGc),
            (
                "caml_major_collection_slice;stw_cycle_all_domains;caml_empty_minor_heap_promote",
                Category::MinorGc,
            ),
            ("caml_empty_minor_heaps_once;caml_plat_spin_back_off;usleep", Category::Waiting),
            ("caml_modify;caml_darken", Category::WriteBarrier),
            ("caml_compare;do_compare_val;caml_string_compare;memcmp", Category::CompareAndHash),
            ("caml_string_compare", Category::OtherC),
            ("hash_file", Category::OtherC),
            ("caml_send_interrupt", Category::OtherC),
            ("caml_apply2", Category::Stubs),
        ] {
            let profile = Profile::of(&[(stack, 1)]);
            assert_eq!(
                profile.categories()[profile.samples()[0].stack.index()],
                category,
                "{stack}"
            );
        }
    }
}
