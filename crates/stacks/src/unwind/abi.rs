//! What differs between the instruction sets, in DWARF's register numbers.

#[derive(Debug)]
pub(super) struct Abi {
    pub(super) stack_pointer: u8,
    pub(super) allocation_pointer: u8,
    /// The register that a call puts its return address in.
    pub(super) link: Option<u8>,
    /// The bits of a saved return address that are not a signature.
    pub(super) address_mask: u64,
    /// For each of perf's register numbers that we use, ours, or `Some(None)` for the program counter.
    pub(super) from_perf: fn(usize) -> Option<Option<u8>>,
}

pub(super) const AMD64: Abi = Abi {
    stack_pointer: 7,
    allocation_pointer: 15,
    link: None,
    address_mask: u64::MAX,
    // perf's order is ax, bx, cx, dx, si, di, bp, sp and ip, and from 16 on, r8 to r15.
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
    address_mask: (1 << 48) - 1,
    from_perf: |number| (number <= 32).then_some((number < 32).then_some(number as u8)),
};
