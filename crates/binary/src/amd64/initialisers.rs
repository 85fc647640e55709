//! Which call or allocation each of a unit's top-level values comes from.
//!
//! We go once through the unit's top-level code, and note for each register and stack slot where
//! its content came from, until that is stored into a static block.

use std::collections::BTreeMap;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::calls::loaded_address;
use super::decode::instructions;
use crate::image::Image;
use crate::symbols::Function;
use crate::tables::Descriptor;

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
    Register(Register),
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
    /// OCaml 5 stores a top-level value by calling this function.
    initialize: Option<u64>,
    state: State,
    stores: Vec<Store>,
}

/// The stores that the top-level code makes, in its order.
pub(crate) fn stores(image: &Image, entry: Function, initialize: Option<u64>) -> Vec<Store> {
    let mut scan = Scan { image, initialize, state: State::default(), stores: Vec::new() };
    let (mut at_targets, mut is_reachable) = (BTreeMap::<u64, State>::new(), true);
    for instruction in instructions(image, entry.start, entry.end) {
        // All branches of one initialiser have one name, so whichever knows an origin will do.
        match at_targets.remove(&instruction.ip()) {
            Some(other) if is_reachable => scan.state.join(other),
            Some(other) => scan.state = other,
            None if !is_reachable => scan.state.contents.clear(),
            None => {}
        }
        scan.execute(&instruction);
        let flow = instruction.flow_control();
        let is_jump =
            matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch);
        let target = instruction.near_branch_target();
        if let Some(site) = is_jump.then(|| collector_call(image, target)).flatten() {
            scan.allocate(site);
        } else if is_jump && target > instruction.ip() {
            at_targets
                .entry(target)
                .and_modify(|it| it.join(scan.state.clone()))
                .or_insert_with(|| scan.state.clone());
        }
        is_reachable = !matches!(
            flow,
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch | FlowControl::Return
        );
    }
    scan.stores
}

/// The descriptor of the call of the collector at this address, if that is for an allocation.
fn collector_call(image: &Image, address: u64) -> Option<Descriptor> {
    let call = instructions(image, address, address.checked_add(6)?).next()?;
    image.descriptor(call.next_ip()).filter(|site| site.enters_collector())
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

    fn register(&self, register: Register) -> Option<Content> {
        self.contents.get(&Place::Register(register)).copied()
    }

    fn slot(&self, instruction: &Instruction) -> Option<Place> {
        let offset = (instruction.memory_displacement64() as i64).wrapping_sub(self.stack_depth);
        (instruction.memory_base() == Register::RSP).then_some(Place::Slot(offset))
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
        self.state.set(Place::Register(Register::R15), self.made(site, Some(0)));
    }

    fn plus(&self, content: Option<Content>, amount: u64) -> Option<Content> {
        match content? {
            Content::Static(address) => Some(Content::Static(address.wrapping_add(amount))),
            Content::Made(Origin { site, offset, .. }) => {
                self.made(site, Some(offset?.wrapping_add(amount)))
            }
        }
    }

    fn store(&mut self, target: Option<Content>, value: Option<Content>) {
        if let Some(Content::Static(address)) = target {
            let origin = if let Some(Content::Made(origin)) = value { Some(origin) } else { None };
            self.stores.push(Store { address, origin });
        }
    }

    fn call(&mut self, instruction: &Instruction) {
        let site = self.image.descriptor(instruction.next_ip());
        if let Some(site) = site.filter(|site| site.enters_collector()) {
            return self.allocate(site);
        }
        let callee =
            self.image.call_before(instruction.next_ip()).and_then(|call| call.callee.address());
        // In a plugin the function is another binary's, and no other call there takes a static's field.
        if site.is_none() && callee == self.initialize {
            self.store(self.state.register(Register::RDI), self.state.register(Register::RSI));
        }
        // A call without a descriptor is of C, which keeps these.
        let is_kept = |place: &Place| match place {
            Place::Register(Register::RBX | Register::RBP | Register::R12 | Register::R13) => {
                site.is_none()
            }
            Place::Register(register) => *register == Register::R15 && site.is_none(),
            Place::Slot(_) => true,
        };
        self.state.contents.retain(|place, _| is_kept(place));
        self.state.set(Place::Register(Register::RAX), site.and_then(|site| self.made(site, None)));
    }

    fn execute(&mut self, instruction: &Instruction) {
        let (target, source) =
            (instruction.op0_register(), self.state.register(instruction.op1_register()));
        let (base, displacement) =
            (self.state.register(instruction.memory_base()), instruction.memory_displacement64());
        let (immediate, loaded) =
            (instruction.try_immediate(1).ok(), loaded_address(self.image, instruction));
        let content = match (instruction.mnemonic(), instruction.op1_kind()) {
            (Mnemonic::Cmp | Mnemonic::Test, _) => return,
            (Mnemonic::Call, _) => return self.call(instruction),
            (Mnemonic::Push, _) => return self.state.stack_depth += 8,
            (Mnemonic::Pop, _) => {
                self.state.stack_depth -= 8;
                None
            }
            (mnemonic @ (Mnemonic::Add | Mnemonic::Sub), _) if target == Register::RSP => {
                let amount = immediate.unwrap_or(0) as i32 as i64;
                return self.state.stack_depth +=
                    if mnemonic == Mnemonic::Sub { amount } else { -amount };
            }
            (Mnemonic::Mov, _) if instruction.op0_kind() == OpKind::Memory => {
                return match self.state.slot(instruction) {
                    Some(slot) => self.state.set(slot, source),
                    None => self.store(self.plus(base, displacement), source),
                };
            }
            _ if loaded.is_some() => loaded.map(Content::Static),
            (Mnemonic::Mov, OpKind::Register) => source,
            (Mnemonic::Mov, OpKind::Memory) => match self.state.slot(instruction) {
                Some(slot) => self.state.contents.get(&slot).copied(),
                // This takes a part of a result, as `let a, _ = f ()` does.
                None => base.filter(|it| matches!(it, Content::Made(Origin { offset: None, .. }))),
            },
            (Mnemonic::Lea, _) if instruction.memory_index() == Register::None => {
                self.plus(base, displacement)
            }
            (Mnemonic::Add, _) => {
                immediate.and_then(|amount| self.plus(self.state.register(target), amount))
            }
            _ => None,
        };
        if target.is_gpr() {
            self.state.set(Place::Register(target.full_register()), content);
        }
    }
}
