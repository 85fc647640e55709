//! Telling OCaml's heaps from C's memory, when both come from `malloc`.
//!
//! `malloc` writes a header next to each large block that it takes from fresh pages. That fault's
//! stack says who asked for the block, and whoever touches the rest of it later is charged to the
//! same kind.

use binary::{MAX_SMALL_BYTES, PAGE};
use profile::Memory;
use rustc_hash::FxHashMap;

use super::ranges::Ranges;
use super::{Backing, Touch};
use crate::replay::address_space::AddressSpace;
use crate::replay::modules::Binaries;
use crate::unwind::Registers;
use crate::unwind::trace::{Frame, Site};

/// OCaml 4 probes the stack this far down before it calls C.
const BELOW_STACK_POINTER: u64 = 33 << 10;
/// Set in the size of a block that glibc has mapped by itself.
const IS_MAPPED: u64 = 2;

/// What a function's name says of the memory that is touched under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hint {
    Ocaml,
    Malloc,
    /// It makes or manages this kind.
    Owner(Memory),
    /// It fills in a block of one of OCaml's heaps.
    Fills,
    None,
}

/// The starts of names. Those that a stripped runtime still exports are enough.
const HINTS: [(Hint, &str); 5] = [
    (
        Hint::Malloc,
        "malloc calloc realloc memalign posix_memalign aligned_alloc _int_malloc _int_memalign sysmalloc",
    ),
    (
        Hint::Owner(Memory::Stacks),
        "caml_try_realloc_stack caml_alloc_stack caml_alloc_main_stack alloc_size_class_stack",
    ),
    (Hint::Owner(Memory::MinorHeap), "caml_set_minor_heap_wsz caml_reallocate_minor_heap"),
    (
        Hint::Owner(Memory::MajorHeap),
        "caml_alloc_shr caml_shared_try_alloc caml_alloc_for_heap caml_add_to_heap caml_init_major_heap \
        caml_oldify caml_empty_minor_heap caml_major_collection_slice caml_compact_heap caml_finish_major_cycle",
    ),
    (
        Hint::Fills,
        "caml_alloc caml_copy_ caml_make_ caml_array_ caml_floatarray_ caml_uniform_array_ caml_fill_ caml_blit_ caml_initialize caml_modify",
    ),
];

#[derive(Default)]
pub(crate) struct Owners {
    hints: FxHashMap<Site, Hint>,
    owned: FxHashMap<u32, Ranges<Memory>>,
}

fn hint(site: Site, space: &AddressSpace) -> Hint {
    let Some((_, image, function)) = space.function_at(site) else { return Hint::None };
    let symbol = image.symbol(function).unwrap_or_default();
    let name = symbol.trim_start_matches("__GI_").trim_start_matches("__libc_");
    let is_it = |(_, starts): &&(Hint, &str)| {
        starts.split_whitespace().any(|start| name.starts_with(start))
    };
    if image.is_ocaml(function) {
        Hint::Ocaml
    } else {
        HINTS.iter().find(is_it).map_or(Hint::None, |&(hint, _)| hint)
    }
}

impl Owners {
    pub(crate) fn forget(&mut self, pid: u32) {
        self.owned.remove(&pid);
    }

    /// What the page is for. Touches must come in the order of their times.
    pub(crate) fn kind(
        &mut self,
        touch: &Touch,
        frames: &[Frame],
        registers: Option<&Registers>,
        space: &AddressSpace,
    ) -> Memory {
        let address = touch.address;
        let is_near_sp = |sp: u64| {
            (sp.saturating_sub(BELOW_STACK_POINTER)..sp.saturating_add(PAGE)).contains(&address)
        };
        match touch.backing {
            Backing::File => return Memory::Files,
            Backing::Stack => return Memory::Stacks,
            Backing::Heap | Backing::Anonymous => {}
        }
        let user =
            frames.iter().map(|frame| frame.site).filter(|site| !matches!(site, Site::Kernel(_)));
        let mut hints = user
            .map(|site| *self.hints.entry(site).or_insert_with(|| hint(site, space)))
            .peekable();
        let is_in_ocaml = hints.peek() == Some(&Hint::Ocaml);
        let hints: Vec<Hint> = hints.take_while(|&hint| hint != Hint::Ocaml).collect();
        let owner = hints.iter().find_map(|hint| match hint {
            Hint::Owner(kind) => Some(*kind),
            _ => None,
        });
        let owned = self.owned.entry(touch.pid).or_default();
        if hints.contains(&Hint::Malloc) {
            let kind = owner.unwrap_or(Memory::Malloc);
            owned.set(new_block(touch, registers, owned), kind);
            return kind;
        }
        let young = registers.and_then(Registers::allocation_pointer).filter(|_| is_in_ocaml);
        let is_young = young.is_some_and(|young| address.wrapping_sub(young) < MAX_SMALL_BYTES);
        let kind_at = |address: u64| owned.get(address).map(|(_, kind)| kind);
        // A minor heap fills from the top.
        let follows_young = kind_at(address.saturating_add(PAGE)) == Some(Memory::MinorHeap);
        match owner.or(kind_at(address)) {
            Some(kind) if !is_young => kind,
            _ if is_young || follows_young => {
                let page = address & !(PAGE - 1);
                owned.set(page..page.saturating_add(PAGE), Memory::MinorHeap);
                Memory::MinorHeap
            }
            _ if registers.is_some_and(|registers| is_near_sp(registers.sp())) => Memory::Stacks,
            _ if hints.contains(&Hint::Fills) => Memory::MajorHeap,
            _ => Memory::Malloc,
        }
    }
}

/// The block whose header `malloc` is writing.
fn new_block(
    touch: &Touch,
    registers: Option<&Registers>,
    owned: &Ranges<Memory>,
) -> std::ops::Range<u64> {
    let Touch { address, ref around, .. } = *touch;
    let page = address & !(PAGE - 1);
    if touch.backing == Backing::Anonymous && address - page < 16 {
        // A mapping of its own starts here. The kernel reports it merged with its neighbours, but
        // the size that goes into the header is in a register.
        let room = around.end.saturating_sub(page);
        let is_size = |value: &u64| {
            (value & !IS_MAPPED).is_multiple_of(PAGE)
                && (2 * PAGE..=room).contains(&(value & !IS_MAPPED))
        };
        let size = registers
            .into_iter()
            .flat_map(Registers::values)
            .filter(is_size)
            .max_by_key(|&value| (value & IS_MAPPED, value));
        return page..page + size.map_or(room, |size| size & !IS_MAPPED);
    }
    // The block was cut from the top of an arena, whose header has moved up to here.
    let before = owned.last_from(address).map_or(0, |(before, _)| before.end);
    before.max(around.start)..address
}
