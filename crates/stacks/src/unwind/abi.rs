//! What differs between the instruction sets, in DWARF's register numbers.

use binary::{Rule, Saved, Value};

#[derive(Debug)]
pub(super) struct Abi {
    pub(super) stack_pointer: u8,
    pub(super) allocation_pointer: u8,
    /// The register that a call puts its return address in.
    pub(super) link: Option<u8>,
    /// In the order that `caml_start_program` saves them.
    pub(super) callee_saved: &'static [u8],
    /// From the end of that stub's frame: its return address, its first saved register, and the step to the next.
    entry_slots: (i64, i64, i64),
    /// OCaml 4: from the marker's `sp` to the end of that frame.
    pub(super) entry_frame_size: u64,
    /// OCaml 5: from its `c_stack_link` to the end of that frame.
    pub(super) link_to_frame_end: u64,
    /// The bits of a saved return address that are not a signature.
    pub(super) address_mask: u64,
    /// For each of perf's register numbers, ours. `None` is the program counter.
    pub(super) from_perf: fn(usize) -> Option<Option<u8>>,
}

pub(super) const AMD64: Abi = Abi {
    stack_pointer: 7,
    allocation_pointer: 15,
    link: None,
    callee_saved: &[3, 6, 12, 13, 14, 15],
    entry_slots: (-8, -16, -8),
    entry_frame_size: 112,
    link_to_frame_end: 80,
    address_mask: u64::MAX,
    // ax bx cx dx si di bp sp ip, and from 16 on, r8.
    from_perf: |number| match number {
        0..8 => Some(Some([0, 3, 2, 1, 4, 5, 6, 7][number])),
        8 => Some(None),
        16..24 => Some(Some(number as u8 - 8)),
        _ => None,
    },
};

pub(super) const ARM64: Abi = Abi {
    stack_pointer: 31,
    allocation_pointer: 27,
    link: Some(30),
    callee_saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
    entry_slots: (-152, -144, 8),
    entry_frame_size: 208,
    link_to_frame_end: 192,
    address_mask: (1 << 48) - 1,
    from_perf: |number| (number <= 32).then_some((number < 32).then_some(number as u8)),
};

impl Abi {
    /// How to leave `caml_start_program`, whose CFI in older runtimes omits the saved registers.
    pub(super) fn entry_rule(&self) -> Rule {
        let (return_address, first, step) = self.entry_slots;
        let saved = self
            .callee_saved
            .iter()
            .zip(0..)
            .map(|(&register, index)| (register, Saved::AtFrame(first + step * index)));
        // On arm64, x29 lies just below the return address.
        let frame_pointer = self.link.map(|link| (link - 1, Saved::AtFrame(return_address - 8)));
        Rule {
            frame_address: Value::new(self.stack_pointer, 0),
            return_address: Saved::AtFrame(return_address),
            saved: saved.chain(frame_pointer).collect(),
            is_signal: false,
        }
    }
}
