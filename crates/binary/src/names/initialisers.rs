//! Which call or allocation each of a unit's top-level values comes from.
//!
//! We go once through the unit's top-level code, and note for each register and stack slot where
//! its content came from, until that is stored into a static block.

use std::collections::BTreeMap;

use crate::image::Image;
use crate::symbols::Function;
use crate::tables::Descriptor;

/// What an instruction does, as far as that matters here. Registers have the instruction set's own numbers.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    None,
    /// It calls a function, which returns to this address.
    Call(u64),
    Branch {
        target: u64,
        is_conditional: bool,
    },
    /// It returns, or jumps through a register.
    Leave,
    /// It makes the frame so many bytes larger.
    Push(i64),
    Set(u8, Source),
    /// It stores a register this far above the stack pointer.
    Spill {
        offset: i64,
        value: u8,
    },
    Store {
        base: u8,
        offset: i64,
        value: u8,
    },
}

/// Where a register's new content comes from.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Static(u64),
    Register(u8),
    /// A register plus a constant.
    Sum(u8, i64),
    /// The word this far above the stack pointer.
    Slot(i64),
    /// A field of the block that this register holds.
    Field(u8),
    Unknown,
}

/// The registers with a fixed use.
#[derive(Clone, Copy)]
pub(crate) struct Convention {
    pub(crate) allocation_pointer: u8,
    /// The first two of a C function.
    pub(crate) arguments: [u8; 2],
    pub(crate) result: u8,
    pub(crate) kept_by_c: &'static [u8],
}

/// A store into a static block.
pub(crate) struct Store {
    pub(crate) address: u64,
    pub(crate) origin: Option<Origin>,
}

/// The call or allocation that made a value, or that made what the value is a part of.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) site: Descriptor,
    /// For an allocation, how far the value is into all that was allocated at once.
    pub(crate) offset: Option<u64>,
    /// How many stores came before the value was made.
    pub(crate) earlier_stores: usize,
}

#[derive(Clone, Copy)]
enum Content {
    Static(u64),
    Made(Origin),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Register(u8),
    /// The offset from the stack pointer at the function's start.
    Slot(i64),
}

#[derive(Clone, Default)]
struct State {
    contents: BTreeMap<Place, Content>,
    stack_depth: i64,
}

struct Scan<'a> {
    image: &'a Image,
    convention: Convention,
    /// OCaml 5 stores a top-level value by calling this function.
    initialize: Option<u64>,
    state: State,
    stores: Vec<Store>,
}

/// The stores that the top-level code makes, in its order.
pub(crate) fn stores(image: &Image, entry: Function, initialize: Option<u64>) -> Vec<Store> {
    let (convention, effects) = image.isa().effects(image, entry);
    let mut scan =
        Scan { image, convention, initialize, state: State::default(), stores: Vec::new() };
    let (mut at_targets, mut is_reachable) = (BTreeMap::<u64, State>::new(), true);
    for (address, effect) in effects {
        // All branches of one initialiser have one name, so whichever knows an origin will do.
        match at_targets.remove(&address) {
            Some(other) if is_reachable => scan.state.join(other),
            Some(other) => scan.state = other,
            None if !is_reachable => scan.state.contents.clear(),
            None => {}
        }
        scan.execute(effect);
        if let Effect::Branch { target, .. } = effect {
            if let Some(site) = collector_call(image, target) {
                scan.allocate(site);
            } else if target > address {
                at_targets
                    .entry(target)
                    .and_modify(|it| it.join(scan.state.clone()))
                    .or_insert_with(|| scan.state.clone());
            }
        }
        is_reachable =
            !matches!(effect, Effect::Leave | Effect::Branch { is_conditional: false, .. });
    }
    scan.stores
}

/// The descriptor of the call of the collector at this address, if that is for an allocation.
fn collector_call(image: &Image, address: u64) -> Option<Descriptor> {
    let (_, effects) =
        image.isa().effects(image, Function { start: address, end: address.checked_add(6)? });
    let &(_, Effect::Call(returns_to)) = effects.first()? else { return None };
    image.descriptor(returns_to).filter(|site| site.enters_collector())
}

impl State {
    fn join(&mut self, other: State) {
        for (place, content) in other.contents {
            match (self.contents.get(&place), content) {
                (Some(Content::Made(_)), _) => {}
                (_, Content::Made(_)) => _ = self.contents.insert(place, content),
                _ => {}
            }
        }
    }

    fn register(&self, register: u8) -> Option<Content> {
        self.contents.get(&Place::Register(register)).copied()
    }

    fn slot(&self, offset: i64) -> Place {
        Place::Slot(offset.wrapping_sub(self.stack_depth))
    }

    fn set(&mut self, place: Place, content: Option<Content>) {
        match content {
            Some(content) => self.contents.insert(place, content),
            None => self.contents.remove(&place),
        };
    }
}

impl Scan<'_> {
    fn made(&self, site: Descriptor, offset: Option<u64>) -> Option<Content> {
        Some(Content::Made(Origin { site, offset, earlier_stores: self.stores.len() }))
    }

    fn allocate(&mut self, site: Descriptor) {
        self.state
            .set(Place::Register(self.convention.allocation_pointer), self.made(site, Some(0)));
    }

    fn plus(&self, content: Option<Content>, amount: i64) -> Option<Content> {
        match content? {
            Content::Static(address) => Some(Content::Static(address.wrapping_add_signed(amount))),
            Content::Made(Origin { site, offset, .. }) => {
                self.made(site, Some(offset?.wrapping_add_signed(amount)))
            }
        }
    }

    fn store(&mut self, target: Option<Content>, value: Option<Content>) {
        if let Some(Content::Static(address)) = target {
            let origin = if let Some(Content::Made(origin)) = value { Some(origin) } else { None };
            self.stores.push(Store { address, origin });
        }
    }

    fn call(&mut self, returns_to: u64) {
        let (site, Convention { arguments, result, kept_by_c, .. }) =
            (self.image.descriptor(returns_to), self.convention);
        if let Some(site) = site.filter(|site| site.enters_collector()) {
            return self.allocate(site);
        }
        let callee = self.image.call_before(returns_to).and_then(|call| call.callee.address());
        let is_initialize = match self.initialize {
            Some(address) => callee == Some(address),
            // In a plugin the function is another binary's, and no other call there takes a static's field.
            None => callee.is_none(),
        };
        if site.is_none() && is_initialize {
            self.store(self.state.register(arguments[0]), self.state.register(arguments[1]));
        }
        // A call without a descriptor is of C, which keeps some registers.
        let is_kept = |place: &Place| match place {
            Place::Register(register) => site.is_none() && kept_by_c.contains(register),
            Place::Slot(_) => true,
        };
        self.state.contents.retain(|place, _| is_kept(place));
        self.state.set(Place::Register(result), site.and_then(|site| self.made(site, None)));
    }

    fn content(&self, source: Source) -> Option<Content> {
        match source {
            Source::Static(address) => Some(Content::Static(address)),
            Source::Register(register) => self.state.register(register),
            Source::Sum(register, amount) => self.plus(self.state.register(register), amount),
            Source::Slot(offset) => self.state.contents.get(&self.state.slot(offset)).copied(),
            // This takes a part of a result, as `let a, _ = f ()` does.
            Source::Field(base) => self
                .state
                .register(base)
                .filter(|it| matches!(it, Content::Made(Origin { offset: None, .. }))),
            Source::Unknown => None,
        }
    }

    fn execute(&mut self, effect: Effect) {
        match effect {
            Effect::Call(returns_to) => self.call(returns_to),
            Effect::Push(bytes) => self.state.stack_depth += bytes,
            Effect::Set(register, source) => {
                self.state.set(Place::Register(register), self.content(source))
            }
            Effect::Spill { offset, value } => {
                self.state.set(self.state.slot(offset), self.state.register(value))
            }
            Effect::Store { base, offset, value } => {
                self.store(self.content(Source::Sum(base, offset)), self.state.register(value))
            }
            Effect::None | Effect::Branch { .. } | Effect::Leave => {}
        }
    }
}
