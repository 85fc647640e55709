//! The ways in which control leaves a function.

/// The target of a call or a jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// Code of this image.
    Direct(u64),
    /// A C function of another image.
    Foreign,
    /// A closure, a function pointer, or OCaml's code in another image.
    Indirect,
}

impl Callee {
    pub(crate) fn address(self) -> Option<u64> {
        if let Callee::Direct(address) = self { Some(address) } else { None }
    }
}

/// A call instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// What it calls.
    pub callee: Callee,
    /// The `external`, when the callee is the runtime's `caml_c_call`.
    pub primitive: Option<Callee>,
}

/// Everything in a function's code that leads out of it.
#[derive(Debug, Default)]
pub struct Exits {
    /// The return address of each call.
    pub calls: Vec<u64>,
    /// The targets of jumps that leave the function.
    pub tail_calls: Vec<Callee>,
    /// The addresses that it loads: code for closures, or static data.
    pub addresses: Vec<u64>,
}
