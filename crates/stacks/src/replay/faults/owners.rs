//! Telling OCaml's heaps from C's memory, when both come from `malloc`.
//!
//! `malloc` writes a header next to each large block that it takes from fresh pages. That fault's
//! stack says who asked for the block, and whoever touches the rest of it later is charged to the
//! same kind.

use binary::runtime_names::{MemoryUse, memory_use};
use binary::{MAX_SMALL_BYTES, PAGE, STACK_PROBE_BYTES};
use profile::Memory;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::pages::{Backing, Origin, Touch, page_of};
use crate::replay::address_space::AddressSpace;
use crate::replay::modules::Binaries;
use crate::unwind::Registers;
use crate::unwind::trace::{Frame, Site};

/// A fault this far below the stack pointer can still be in the stack.
const BELOW_STACK_POINTER: u64 = STACK_PROBE_BYTES + 1024;
/// Two sampled faults of a run of pages are at most this far apart.
const MAX_GAP: u64 = 33 * PAGE;
/// glibc sets this bit in the size of a block that has a mapping of its own.
const IS_MAPPED: u64 = 2;

/// What a function's name says of the memory that is touched under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hint {
    Ocaml,
    Malloc,
    /// It makes or manages this kind.
    Owner(Memory),
    /// It promotes blocks.
    Promotes,
    /// It fills in a block of one of OCaml's heaps.
    Fills,
    None,
}

/// How the names of the C library's allocating functions start.
const MALLOC: &str = "malloc calloc realloc memalign posix_memalign aligned_alloc _int_malloc \
    _int_memalign sysmalloc";

#[derive(Default)]
pub(crate) struct Owners {
    hints: FxHashMap<Site, Hint>,
    owned: FxHashMap<u32, (Origin, RangeMap<u64, Memory>)>,
}

fn hint(site: Site, space: &AddressSpace) -> Hint {
    let Some((_, image, function)) = space.function_at(site) else { return Hint::None };
    let symbol = image.symbol(function).unwrap_or_default();
    let name = symbol.trim_start_matches("__GI_").trim_start_matches("__libc_");
    match memory_use(name) {
        _ if image.is_ocaml(function) => Hint::Ocaml,
        Some(MemoryUse::Stacks) => Hint::Owner(Memory::Stacks),
        Some(MemoryUse::MinorHeap) => Hint::Owner(Memory::MinorHeap),
        Some(MemoryUse::MajorHeap) => Hint::Owner(Memory::MajorHeap),
        Some(MemoryUse::Promotion) => Hint::Promotes,
        Some(MemoryUse::FillsBlock) => Hint::Fills,
        None if MALLOC.split_whitespace().any(|start| name.starts_with(start)) => Hint::Malloc,
        None => Hint::None,
    }
}

impl Owners {
    pub(crate) fn forget(&mut self, pid: u32) {
        self.owned.remove(&pid);
    }

    /// Whether a stack that [`Owners::kind`] has seen is in a minor collection.
    pub(crate) fn is_promoting(&self, frames: &[Frame]) -> bool {
        let hints = frames.iter().filter_map(|frame| self.hints.get(&frame.site));
        hints.take_while(|&&hint| hint != Hint::Ocaml).any(|&hint| hint == Hint::Promotes)
    }

    /// A child inherits what is known of its parent, and a new program nothing.
    fn of_process(&mut self, &Touch { pid, origin, .. }: &Touch) -> &mut RangeMap<u64, Memory> {
        if self.owned.get(&pid).is_none_or(|(known, _)| *known != origin) {
            let parent = origin.parent.and_then(|parent| self.owned.get(&parent));
            self.owned.insert(pid, (origin, parent.map(|(_, it)| it.clone()).unwrap_or_default()));
        }
        &mut self.owned.entry(pid).or_default().1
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
            Hint::Promotes => Some(Memory::MajorHeap),
            _ => None,
        });
        let owned = self.of_process(touch);
        if hints.contains(&Hint::Malloc) {
            let kind = owner.unwrap_or(Memory::Malloc);
            let block = new_block(touch, registers, owned);
            if !block.is_empty() {
                owned.insert(block, kind);
            }
            return kind;
        }
        let young = registers.and_then(Registers::allocation_pointer).filter(|_| is_in_ocaml);
        let is_young = young.is_some_and(|young| address.wrapping_sub(young) < MAX_SMALL_BYTES);
        let kind_at = |address: u64| owned.get(&address).copied();
        // A minor heap fills from the top, and only some of its faults may have been sampled.
        let above = owned.overlapping(address..address.saturating_add(MAX_GAP)).next();
        let follows_young = above.is_some_and(|(_, &kind)| kind == Memory::MinorHeap);
        match owner.or(kind_at(address)) {
            Some(kind) if !is_young => kind,
            _ if is_young || follows_young => {
                owned.insert(page_of(address), Memory::MinorHeap);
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
    owned: &RangeMap<u64, Memory>,
) -> std::ops::Range<u64> {
    let Touch { address, ref around, .. } = *touch;
    let page = page_of(address).start;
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
    let before = owned.overlapping(around.start..address.saturating_add(1)).next_back();
    before.map_or(around.start, |(before, _)| before.end)..address
}
