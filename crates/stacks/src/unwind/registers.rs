//! The registers of a frame, by their DWARF numbers, as far as we know them.

use binary::{Rule, Saved, Value};

use super::abi::{AMD64, ARM64, Abi};

/// Reads a word of the sampled process.
pub(crate) trait Memory: Fn(u64) -> Option<u64> {}

impl<F: Fn(u64) -> Option<u64>> Memory for F {}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Registers {
    pub(crate) pc: u64,
    /// `pc` follows a call, and is not an instruction that was interrupted.
    pub(super) is_return: bool,
    pub(super) abi: &'static Abi,
    values: [u64; 32],
    known: u32,
}

impl Registers {
    pub(crate) fn from_perf(recorded: events::Registers<'_>) -> Option<Registers> {
        // Only arm64 has a user register with this number: its program counter.
        let abi = if recorded.has(32) { &ARM64 } else { &AMD64 };
        let mut registers = Registers { pc: 0, is_return: false, abi, values: [0; 32], known: 0 };
        for (number, value) in recorded.iter() {
            match (abi.from_perf)(number) {
                Some(Some(register)) => registers.set(register, Some(value)),
                Some(None) => registers.pc = value,
                None => {}
            }
        }
        registers.get(abi.stack_pointer).map(|_| registers)
    }

    pub(crate) fn sp(&self) -> u64 {
        self.values[usize::from(self.abi.stack_pointer)]
    }

    /// The values of the registers that we know.
    pub(crate) fn values(&self) -> impl Iterator<Item = u64> {
        (0..32).filter_map(|register| self.get(register))
    }

    /// In OCaml code, the last block allocated in the minor heap.
    pub(crate) fn allocation_pointer(&self) -> Option<u64> {
        self.get(self.abi.allocation_pointer)
    }

    /// Whether we know more than the stack pointer, as we do until the first OCaml frame.
    pub(super) fn has_callee_saved(&self) -> bool {
        self.known != 1 << self.abi.stack_pointer
    }

    pub(super) fn get(&self, register: u8) -> Option<u64> {
        (self.known.checked_shr(register.into())? & 1 != 0)
            .then(|| self.values[usize::from(register)])
    }

    pub(super) fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    /// Moves to a caller of which we know nothing else. OCaml code preserves no register.
    pub(super) fn return_to(&mut self, pc: u64, sp: u64) {
        (self.pc, self.is_return, self.known) = (pc, true, 0);
        self.set(self.abi.stack_pointer, Some(sp));
    }

    pub(super) fn evaluate(&self, value: Value, memory: &impl Memory) -> Option<u64> {
        let sum = self.get(value.register)?.wrapping_add_signed(value.offset);
        value.then_load.map_or(Some(sum), |addend| Some(memory(sum)?.wrapping_add_signed(addend)))
    }

    /// The caller's registers, or `None` if its return address cannot be read.
    pub(super) fn restore(
        &self,
        rule: &Rule,
        frame: u64,
        memory: &impl Memory,
    ) -> Option<Registers> {
        let read = |saved: Saved| match saved {
            Saved::Lost => None,
            Saved::AtFrame(offset) => memory(frame.wrapping_add_signed(offset)),
            Saved::At(address) => memory(self.evaluate(address, memory)?),
            Saved::InRegister(register) => self.get(register),
        };
        let mut caller = Registers {
            pc: read(rule.return_address)? & self.abi.address_mask,
            is_return: !rule.is_signal,
            ..*self
        };
        for &(register, saved) in &rule.saved {
            // CFI does not record an epilogue's pops: a slot below sp is back in its register.
            let is_popped = matches!(saved, Saved::AtFrame(offset) if frame.wrapping_add_signed(offset) < self.sp());
            caller.set(register, read(saved).or(self.get(register).filter(|_| is_popped)));
        }
        if let Some(link) = self.abi.link.filter(|_| !rule.is_signal) {
            caller.set(link, None);
        }
        caller.set(self.abi.stack_pointer, Some(frame));
        Some(caller)
    }
}
