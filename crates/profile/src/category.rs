//! What kind of work a frame does. The kinds mean the same on OCaml 4 and 5.

use binary::runtime_names::{self, Job};

use rustc_hash::FxHashMap;

use crate::{Function, FunctionId, Language, Memory, NodeId, Profile, Wait};

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Category {
    /// OCaml code, the standard library included.
    Ocaml,
    /// Emptying the minor heap, promotion included.
    MinorGc,
    /// Marking, sweeping, compacting and allocating in the major heap.
    MajorGc,
    /// `caml_modify` and the other functions that store into a block.
    WriteBarrier,
    /// Polymorphic comparison and hashing.
    CompareAndHash,
    /// The compiler's helpers for calling closures.
    Stubs,
    /// Barriers and locks between domains or threads.
    Synchronisation,
    /// All other code in user space.
    OtherC,
    /// The kernel.
    Kernel,
    /// In a profile of page faults, the kind of memory takes the place of the kind of work.
    Memory(Memory),
    /// In a wall-clock profile, a thread that does no work.
    Wait(Wait),
}

/// Work outside OCaml code, which is charged to the OCaml code that caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Charged {
    pub(crate) category: Category,
    /// The same, except that the kernel's work has the category of the code that called it.
    pub(crate) cause: Category,
}

/// How much a name says. A function takes its caller's category unless its own says as much.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    None,
    /// The way into the collector, which may do either kind of collection.
    Entry,
    /// Several kinds of work use the function.
    Helper,
    Sure,
}

impl Category {
    /// All of them.
    pub const ALL: [Category; 23] = [
        Category::Ocaml,
        Category::MinorGc,
        Category::MajorGc,
        Category::WriteBarrier,
        Category::CompareAndHash,
        Category::Stubs,
        Category::Synchronisation,
        Category::OtherC,
        Category::Kernel,
        Category::Memory(Memory::MajorHeap),
        Category::Memory(Memory::MinorHeap),
        Category::Memory(Memory::Malloc),
        Category::Memory(Memory::Stacks),
        Category::Memory(Memory::Files),
        Category::Wait(Wait::Sleep),
        Category::Wait(Wait::Io),
        Category::Wait(Wait::Lock),
        Category::Wait(Wait::Child),
        Category::Wait(Wait::RuntimeLock),
        Category::Wait(Wait::OtherDomains),
        Category::Wait(Wait::Processor),
        Category::Wait(Wait::Paused),
        Category::Wait(Wait::Other),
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
            Category::Synchronisation => "waiting on other domains",
            Category::OtherC => "other C",
            Category::Kernel => "kernel",
            Category::Memory(kind) => kind.name(),
            Category::Wait(kind) => kind.name(),
        }
    }

    /// Whether it is the collector's work.
    pub fn is_gc(self) -> bool {
        matches!(self, Category::MinorGc | Category::MajorGc)
    }
}

/// A category, and how sure it is.
#[derive(Clone, Copy)]
pub struct Work {
    category: Category,
    certainty: Certainty,
    /// Above 0, the function's own time is waiting, and `category` is only for its callees. It falls
    /// by one with each call of a function that nothing is known about.
    retrying: u8,
}

impl Work {
    /// The work of code that nothing is known about.
    const UNKNOWN: Work = Work::new(Category::OtherC, Certainty::None);

    const fn new(category: Category, certainty: Certainty) -> Work {
        Work { category, certainty, retrying: 0 }
    }

    /// What the function's name says of its work.
    fn of(function: &Function) -> Work {
        // The runtime's static functions have no prefix, but they are in no library.
        let may_be_runtime = runtime_names::is_runtime(&function.name)
            || function.library.is_empty() && function.language == Language::Native;
        let job = if may_be_runtime { runtime_names::job(&function.name) } else { None };
        let sure = |category| Work::new(category, Certainty::Sure);
        match (function.language, job) {
            (Language::Marker, _) => {
                let memory = Memory::marked_by(function).map(Category::Memory);
                memory.or(function.wait().map(Category::Wait)).map_or(Work::UNKNOWN, sure)
            }
            (Language::Kernel, _) => sure(Category::Kernel),
            (_, Some(job)) => Work::of_job(job),
            (Language::Ocaml, None) => sure(Category::Ocaml),
            _ => Work::UNKNOWN,
        }
    }

    fn of_job(job: Job) -> Work {
        let (category, certainty) = match job {
            Job::Waiting => (Category::Synchronisation, Certainty::Sure),
            // Such a loop calls a logger and a lock directly, and the collection is further down.
            Job::Retrying => return Work { retrying: 2, ..Work::of_job(Job::GcEntry) },
            Job::MinorGc => (Category::MinorGc, Certainty::Sure),
            Job::MajorGc => (Category::MajorGc, Certainty::Sure),
            Job::WriteBarrier => (Category::WriteBarrier, Certainty::Sure),
            Job::Compare => (Category::CompareAndHash, Certainty::Sure),
            Job::CompareHelper => (Category::CompareAndHash, Certainty::Helper),
            Job::MajorHeapHelper => (Category::MajorGc, Certainty::Helper),
            Job::GcEntry => (Category::MinorGc, Certainty::Entry),
            Job::CallHelper => (Category::Stubs, Certainty::Sure),
        };
        Work::new(category, certainty)
    }

    /// The work of a function of this kind when `caller` calls it.
    pub fn under(self, caller: Work) -> Work {
        let is_inherited =
            !matches!(caller.category, Category::Ocaml | Category::Stubs | Category::Kernel);
        let retrying = match self.certainty {
            Certainty::None => caller.retrying.saturating_sub(1),
            _ => self.retrying,
        };
        Work {
            retrying,
            ..if is_inherited && caller.certainty > self.certainty { caller } else { self }
        }
    }

    /// The category.
    pub fn category(self) -> Category {
        if self.retrying > 0 { Category::Synchronisation } else { self.category }
    }
}

impl Profile {
    /// What each function's name says of its work, by index.
    pub fn work_of_functions(&self) -> Vec<Work> {
        self.function_ids().map(|id| Work::of(self.function(id))).collect()
    }

    /// The category of each stack, by node.
    pub fn categories(&self) -> Vec<Category> {
        let own = self.work_of_functions();
        let mut work = vec![Work::UNKNOWN; self.tree.node_count()];
        for node in self.tree.nodes() {
            let caller = Some(self.tree.parent(node)).filter(|&parent| parent != NodeId::ROOT);
            let frame = self.frame_at(node);
            let called = own[frame.function.index()]
                .under(caller.map_or(Work::UNKNOWN, |c| work[c.index()]));
            work[node.index()] =
                frame.charged.map_or(called, |it| Work::new(it.category, Certainty::Sure));
        }
        work.into_iter().map(Work::category).collect()
    }

    /// The category that most of each function's inclusive weight has, by index.
    pub fn usual_categories(&self) -> Vec<Category> {
        let mut weights = vec![0; self.tree.node_count()];
        self.samples().iter().for_each(|sample| weights[sample.stack.index()] += sample.weight);
        self.tree.sum_subtrees(&mut weights);
        let mut usual: Vec<Category> =
            self.work_of_functions().into_iter().map(Work::category).collect();
        let (categories, mut sums) = (self.categories(), FxHashMap::default());
        for node in self.tree.nodes() {
            let function = self.frame_at(node).function;
            if self.function(function).language == Language::Native {
                *sums.entry((function, categories[node.index()])).or_default() +=
                    weights[node.index()];
            }
        }
        let mut sums: Vec<((FunctionId, Category), u64)> = sums.into_iter().collect();
        sums.sort_unstable_by_key(|&(key, weight)| (weight, key));
        sums.into_iter().for_each(|((function, category), _)| usual[function.index()] = category);
        usual
    }

    /// Each function's label as people are shown it, by index. One without a name gets its category,
    /// as in `[major GC prog+0x4f20]`.
    pub fn shown_names(&self) -> Vec<String> {
        let usual = std::cell::LazyCell::new(|| self.usual_categories());
        let shown = |id: FunctionId| {
            let label = self.label(id);
            match label.strip_prefix('[').filter(|_| self.function(id).is_nameless()) {
                Some(rest) if !matches!(usual[id.index()], Category::Ocaml | Category::OtherC) => {
                    format!("[{} {rest}", usual[id.index()].name())
                }
                _ => label,
            }
        };
        self.function_ids().map(shown).collect()
    }

    /// The weight of each category, in the order of [`Category::ALL`].
    pub(crate) fn weight_by_category(&self) -> [u64; Category::ALL.len()] {
        let (categories, mut weights) = (self.categories(), [0; Category::ALL.len()]);
        for sample in self.samples() {
            let place = Category::ALL
                .iter()
                .position(|&category| category == categories[sample.stack.index()]);
            if let Some(place) = place {
                weights[place] += sample.weight;
            }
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
            (
                "caml_empty_minor_heaps_once;caml_plat_spin_back_off;usleep",
                Category::Synchronisation,
            ),
            (
                "caml_empty_minor_heaps_once;caml_try_run_on_all_domains;caml_gc_log",
                Category::Synchronisation,
            ),
            ("caml_try_run_on_all_domains;caml_stw_empty_minor_heap;memset", Category::MinorGc),
            ("caml_call_gc;caml_try_run_on_all_domains;[a+0x10];[a+0x20]", Category::MinorGc),
            ("caml_modify;caml_darken", Category::WriteBarrier),
            ("caml_compare;do_compare_val;caml_string_compare;memcmp", Category::CompareAndHash),
            ("caml_string_compare", Category::OtherC),
            ("hash_file", Category::OtherC),
            ("caml_c_call;markdown_render", Category::OtherC),
            ("caml_c_call;pool_get", Category::OtherC),
            ("caml_c_call;compare_values", Category::OtherC),
            ("caml_c_call;caml_initialize_db", Category::OtherC),
            ("caml_c_call;handle_incoming_request", Category::OtherC),
            ("caml_c_call;mark_slice_darken.constprop.0", Category::MajorGc),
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
