//! The runtime's symbols, and what they say of a function.

/// Runs the top-level code of every unit.
pub const PROGRAM: &str = "caml_program";
/// The stub through which C calls OCaml.
pub const START_PROGRAM: &str = "caml_start_program";
/// The stub at the outer end of a fiber.
pub const RUN_STACK: &str = "caml_runstack";
/// The stub through which OCaml code enters the collector.
pub const CALL_GC: &str = "caml_call_gc";
/// The function that handles an allocation which has passed the minor heap's limit.
pub const ALLOC_SMALL_DISPATCH: &str = "caml_alloc_small_dispatch";
/// The C function in which a domain's thread begins.
pub const DOMAIN_START: &str = "domain_thread_func";
/// How the name of a domain's first OCaml function starts.
pub const DOMAIN_BODY: &str = "Stdlib.Domain.";
/// How the name of a thread's first OCaml function starts.
pub const THREAD_BODY: &str = "Thread.";
/// The bytecode interpreter.
pub const INTERPRETER: &str = "caml_interprete";
/// The array of all frame tables.
pub const FRAME_TABLES: &str = "caml_frametable";

pub(crate) const PLUGIN_HEADER: &str = "caml_plugin_header";
/// An executable's marshalled list of its units and their digests.
pub(crate) const GLOBALS_MAP: &str = "caml_globals_map";
/// Profilers print one of these labels for `caml_program`, which shares its address.
pub(crate) const PROGRAM_LABELS: [&str; 2] =
    ["caml_startup.code_begin", "caml_startup__code_begin"];
/// The first OCaml function of a thread and of a domain, by symbol and by debug record.
pub(super) const THREAD_BODIES: [&str; 2] = ["Thread.(fun)", "Stdlib.Domain.body"];
pub(super) const THREAD_BODY_DEFINITIONS: [&[u8]; 2] =
    [b"Thread.create.(fun)", b"Stdlib__Domain.spawn.body"];

pub(super) const PREFIX: &str = "caml_";
const C_CALL: &str = "caml_c_call";
pub(super) const C_CALL_STACK_ARGS: &str = "caml_c_call_stack_args";
pub(super) const STUBS_WITH_POOR_CFI: [&str; 9] = [
    C_CALL,
    "caml_raise_exn",
    "caml_reraise_exn",
    "caml_raise_exception",
    "caml_perform",
    "caml_reperform",
    "caml_resume",
    RUN_STACK,
    "caml_ml_array_bound_error",
];

/// Whether it is the runtime's function or a helper of the compiler's, going by its prefix.
pub fn is_runtime(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Whether it is one of the stubs through which OCaml code calls an `external`.
pub fn is_c_call(name: &str) -> bool {
    name.starts_with(C_CALL)
}

/// Whether it is a stub that, in OCaml 5, moves from a fiber to the C stack.
pub fn switches_to_c_stack(name: &str) -> bool {
    [CALL_GC, C_CALL, C_CALL_STACK_ARGS, "caml_call_realloc_stack"].contains(&name)
}

/// Whether it is the helper through which OCaml code calls a closure with several arguments.
pub fn is_apply(name: &str) -> bool {
    name.starts_with("caml_apply")
}

/// Whether it is a helper that takes the arguments of a function one by one.
pub fn is_curry(name: &str) -> bool {
    name.starts_with("caml_curry")
}

/// Whether it is a helper that the compiler generates for calls, such as `caml_curry3`.
fn is_call_helper(name: &[u8]) -> bool {
    let has_arity = |rest: &[u8]| rest.first().is_some_and(u8::is_ascii_digit);
    let helpers: [&[u8]; 4] = [b"caml_apply", b"caml_curry", b"caml_tuplify", b"caml_send"];
    helpers.iter().any(|&helper| name.strip_prefix(helper).is_some_and(has_arity))
}

/// Whether `ocamlopt` generated the code with this symbol: a unit's function, or a helper.
pub(crate) fn is_compiled_symbol(symbol: &[u8]) -> bool {
    match symbol.strip_prefix(b"caml").or_else(|| symbol.strip_prefix(b"_Caml")) {
        Some([b'A'..=b'Z' | b'$', ..]) => true,
        Some(_) => symbol == PROGRAM.as_bytes() || is_call_helper(symbol),
        None => false,
    }
}

/// What a function of the runtime spends its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// It waits at a barrier or a lock between domains or threads.
    Waiting,
    /// It asks all domains to stop for a collection, over and over until they do. The collection
    /// itself is in functions that it calls.
    Retrying,
    /// It empties the minor heap.
    MinorGc,
    /// It runs a slice or a cycle of the major collector.
    MajorGc,
    /// It stores into a block.
    WriteBarrier,
    /// It is the loop of polymorphic comparison.
    Compare,
    /// It compares or hashes, which it may do on behalf of other work.
    CompareHelper,
    /// It marks, sweeps or allocates in the major heap, which it may do on behalf of other work.
    MajorHeapHelper,
    /// It leads into the collector, which may then do either kind of collection.
    GcEntry,
    /// It is a helper that the compiler generates for calls.
    CallHelper,
}

/// The names, without any `caml_`, as [`is_among`] takes them. The first match counts.
const JOBS: [(Job, &str); 9] = [
    (
        Job::Waiting,
        "plat_spin* plat_barrier* plat_latch* plat_wait plat_lock_blocking* enter_global_barrier \
        global_barrier* stw_wait_for_running stw_api_barrier st_masterlock_acquire st_thread_yield \
        ml_mutex_lock ml_condition_wait",
    ),
    (
        Job::Retrying,
        "empty_minor_heaps_once try_empty_minor_heap_on_all* try_stw_empty_minor_heap_on_all* \
        try_run_on_all_domains* handle_incoming handle_incoming_interrupts \
        incoming_interrupts_queued stw_handler",
    ),
    (
        Job::MinorGc,
        "empty_minor_heap* stw_empty_minor_heap* minor_collection oldify_* alloc_shr_for_minor_gc",
    ),
    (
        Job::MajorGc,
        "major_collection_slice opportunistic_major_collection* do_opportunistic_major* \
        finish_major_cycle compact_heap* do_compaction stw_cycle_all_domains stw_finish_major_cycle \
        finish_marking finish_sweeping",
    ),
    (
        Job::WriteBarrier,
        "modify modify_field initialize initialize_field atomic_exchange* atomic_cas*",
    ),
    (Job::Compare, "compare_val do_compare_val"),
    (
        Job::CompareHelper,
        "compare equal notequal lessthan lessequal greaterthan greaterequal hash hash_mix_* \
        hash_univ_param",
    ),
    (
        Job::MajorHeapHelper,
        "mark mark_slice* mark_stack_push* mark_stack_prune mark_roots_stw sweep sweep_slice \
        pool_sweep pool_find pool_allocate pool_acquire pool_release pool_initialize \
        pool_global_adopt pool_finalise darken darken_all_roots* darken_cont do_some_marking \
        bf_allocate* bf_insert_* bf_merge_block bf_remove bf_remove_node bf_split bf_add_blocks \
        bf_init_merge bf_make_free_blocks nf_allocate* nf_merge_block nf_add_blocks nf_init_merge \
        nf_make_free_blocks ff_allocate ff_allocate_block ff_merge_block ff_add_blocks ff_init_merge \
        ff_make_free_blocks ff_truncate_flp fl_allocate fl_merge_block fl_add_blocks fl_init_merge \
        alloc_shr* shared_try_alloc large_allocate large_alloc_sweep expand_heap invert_pointer_at \
        ephe_mark ephe_sweep redarken_* realloc_mark_stack clean_slice",
    ),
    (
        Job::GcEntry,
        "call_gc* garbage_collection alloc_small_dispatch gc_dispatch check_urgent_gc poll_gc_work \
        handle_gc_interrupt*",
    ),
];

/// The job of the runtime's function with this name. Its static functions lack the `caml_`.
pub fn job(name: &str) -> Option<Job> {
    if is_call_helper(name.as_bytes()) {
        return Some(Job::CallHelper);
    }
    let rest = name.strip_prefix(PREFIX).unwrap_or(name);
    // A program's own C may well have an `initialize`, a `compare` or a `hash`.
    let can_be = |job| is_runtime(name) || !matches!(job, Job::WriteBarrier | Job::CompareHelper);
    let mut jobs = JOBS.into_iter();
    jobs.find(|&(job, names)| is_among(rest, names) && can_be(job)).map(|(job, _)| job)
}

/// What a function of the runtime touches fresh memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryUse {
    /// It makes or grows a fiber.
    Stacks,
    /// It makes the minor heap.
    MinorHeap,
    /// It moves the survivors of a minor collection into the major heap.
    Promotion,
    /// It grows or manages the major heap.
    MajorHeap,
    /// It fills in a block, which may be in either heap.
    FillsBlock,
}

/// The names, as [`is_among`] takes them. Those that a stripped runtime still exports are enough.
const MEMORY_USES: [(MemoryUse, &str); 5] = [
    (
        MemoryUse::Stacks,
        "caml_try_realloc_stack* caml_alloc_stack* caml_alloc_main_stack* alloc_size_class_stack*",
    ),
    (MemoryUse::MinorHeap, "caml_set_minor_heap_* caml_reallocate_minor_heap*"),
    (MemoryUse::Promotion, "caml_oldify* caml_empty_minor_heap*"),
    (
        MemoryUse::MajorHeap,
        "caml_alloc_shr* caml_shared_try_alloc* caml_alloc_for_heap* caml_add_to_heap* \
        caml_init_major_heap* caml_major_collection_slice* \
        caml_compact_heap* caml_finish_major_cycle*",
    ),
    (
        MemoryUse::FillsBlock,
        "caml_alloc* caml_copy_* caml_make_* caml_array_* caml_floatarray_* caml_uniform_array_* \
        caml_fill_* caml_blit_* caml_initialize* caml_modify*",
    ),
];

/// What the runtime's function with this name touches fresh memory for.
pub fn memory_use(name: &str) -> Option<MemoryUse> {
    MEMORY_USES.into_iter().find(|(_, names)| is_among(name, names)).map(|(kind, _)| kind)
}

/// Whether a function is in the list, in which `*` stands for any ending. A user's C may have a name that
/// only starts like the runtime's. What a C compiler appends, such as `.part.0`, does not count.
pub(super) fn is_among(function: &str, list: &str) -> bool {
    let function = function.split(['.', '@']).next().unwrap_or(function);
    let matches =
        |name: &str| name.strip_suffix('*').map_or(function == name, |it| function.starts_with(it));
    list.split_ascii_whitespace().any(matches)
}

/// Whether an OCaml function with this name or symbol is of the standard library, or a helper that
/// the compiler made.
pub fn is_standard(name: &str) -> bool {
    let unit = name.strip_prefix("caml").unwrap_or(name);
    let is_unit = |name: &str| {
        let rest = unit.strip_prefix(name);
        rest.is_some_and(|rest| {
            rest.is_empty() || rest.starts_with(['.', '$']) || rest.starts_with("__")
        })
    };
    // Code without a name, which is shown in brackets, is most often inlined from the standard library.
    unit.starts_with(['_', '['])
        || unit
            .strip_prefix("Camlinternal")
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
        || ["Stdlib", "Pervasives", "Std_exit"].into_iter().any(is_unit)
}
