//! How to get from a frame to its caller's. Registers have their DWARF numbers.

/// `register + offset`, or with `then_load`, the word at that address plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// The register to start from.
    pub register: u8,
    /// The constant to add to the register.
    pub offset: i64,
    /// The constant to add after the load, if there is a load.
    pub then_load: Option<i64>,
}

impl Value {
    /// `register + offset`.
    pub fn new(register: u8, offset: i64) -> Value {
        Value { register, offset, then_load: None }
    }
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    /// It is nowhere. A frame whose return address is lost is the outermost.
    Lost,
    /// In memory, this far from the frame address.
    AtFrame(i64),
    /// In memory, at this address.
    At(Value),
    /// In this register.
    InRegister(u8),
}

/// One row of call frame information.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The caller's stack pointer before its call: DWARF's canonical frame address.
    pub frame_address: Value,
    /// Where the return address is.
    pub return_address: Saved,
    /// The registers that do not simply keep their value.
    pub saved: Vec<(u8, Saved)>,
    /// The "return address" is an instruction that a signal interrupted.
    pub is_signal: bool,
}

/// The state of an OCaml function's frame at one of its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OcamlFrame {
    /// The caller's stack pointer is this, and the return address is just below it.
    At(Value),
    /// The caller's stack pointer is this, and the return address is in the link register.
    InLink(Value),
    /// An exception has moved the stack pointer to its trap, whose handler is in one of the next two words.
    AtTrap,
    /// The trap is gone too, and its handler is in this register.
    AtHandler(u8),
    /// An exception or an effect has already moved the stack pointer away.
    Abandoned,
    /// The code does not say.
    Unknown,
}
