//! The state of one walk up a stack, and its questions about the code.

use rustc_hash::FxHashMap;

use super::edges::{self, Code};
use super::plan::Plans;
use super::registers::{Memory, Registers};
use super::stop::Stop;
use crate::replay::address_space::{AddressSpace, Mapped};
use crate::replay::modules::Binaries;
use crate::unwind::trace::Site;

/// The outcome of trying to leave a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// The registers are now the caller's.
    Caller,
    /// The registers are now those of a frame further out. The frames between are missing.
    AfterGap,
    Done(Stop),
    /// The way to the caller is unknown or leads to nonsense.
    Stuck,
}

/// What earlier walks have worked out about the code.
#[derive(Default)]
pub(super) struct Caches {
    pub(super) plans: Plans,
    /// For a caller and a callee, whether the code allows that call.
    pub(super) edges: FxHashMap<(Site, Site), bool>,
    pub(super) starts_stack: FxHashMap<Site, bool>,
}

pub(super) struct Walk<'a, M> {
    pub(super) caches: &'a mut Caches,
    pub(super) space: &'a AddressSpace,
    pub(super) memory: M,
    /// The mapping of the last lookup, which the next one mostly needs again.
    pub(super) recent: Option<Mapped<'a>>,
    /// In OCaml 5, the C frame in which to look for a hidden parent: that of the outermost callback
    /// so far on this fiber, or the innermost frame, where a callback may be about to begin.
    pub(super) callback: Option<u64>,
}

impl<'a, M: Memory> Walk<'a, M> {
    pub(super) fn mapped(&mut self, address: u64) -> Option<Mapped<'a>> {
        if !self.recent.is_some_and(|recent| recent.contains(address)) {
            self.recent = Some(self.space.find(address)?);
        }
        self.recent
    }

    pub(super) fn site(&mut self, registers: &Registers) -> Site {
        let mapped = self.mapped(registers.pc.wrapping_sub(registers.is_return.into()));
        mapped.map_or(Site::Unmapped, |mapped| mapped.site(registers.pc, registers.is_return))
    }

    /// The code at a return address, if we have its binary.
    pub(super) fn code(&mut self, return_address: u64) -> Option<Code<'a>> {
        let mapped = self.mapped(return_address.wrapping_sub(1))?;
        let (image, bias) = mapped.image?;
        Some(Code { module: mapped.module, image, address: return_address.wrapping_sub(bias) })
    }

    pub(super) fn move_to(&mut self, registers: &mut Registers, caller: Registers) -> Step {
        if self.mapped(caller.pc.wrapping_sub(1)).is_none() {
            return Step::Stuck;
        }
        *registers = caller;
        Step::Caller
    }

    /// Whether the call that returns to `return_address` can have led to `callee`.
    pub(super) fn can_call(&mut self, return_address: u64, callee: Site) -> bool {
        let Some(caller) = self.code(return_address) else { return false };
        let space = self.space;
        let key = (Site::Return(caller.module, caller.address), callee);
        *self
            .caches
            .edges
            .entry(key)
            .or_insert_with(|| edges::can_call(caller, space.function_at(callee)))
    }
}
