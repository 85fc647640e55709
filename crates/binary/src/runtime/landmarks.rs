//! The places in a runtime's code at which runs of OCaml frames begin.

use super::fibers::FiberLayout;
use super::versions::Version;
use crate::elf::Arch;
use crate::rule::{Rule, Saved, Value};

/// The OCaml runtime of one image. A marker is a return address whose descriptor says that the
/// OCaml frames end there.
#[derive(Clone, Debug)]
pub struct Runtime {
    pub(super) version: Version,
    /// The marker in `caml_start_program`, through which C calls OCaml.
    pub entry_marker: u64,
    /// How to get from the entry marker to the C caller.
    pub entry_rule: Rule,
    /// The marker in `caml_runstack`, which is the outer end of a fiber.
    pub fiber_marker: Option<u64>,
    /// The address of `caml_program`, which runs the top-level code of every unit.
    pub program: Option<u64>,
}

impl Runtime {
    /// The layout of OCaml 5's fibers. OCaml 4 keeps its frames on the system stack.
    pub fn fibers(&self) -> Option<&FiberLayout> {
        self.version.fibers.as_ref()
    }
}

/// The rule for leaving `caml_start_program`, whose CFI in older runtimes omits the saved registers.
pub(super) fn entry_rule(version: &Version, arch: Arch) -> Rule {
    // The slots count from the end of the frame. The registers are saved in order, a step apart.
    let (sp, size, return_address, first, step) = match arch {
        Arch::Amd64 => (7, version.entry_frame.0, -8, -16, -8),
        Arch::Arm64 => (31, version.entry_frame.1, -152, -144, 8),
    };
    let slots = (0..).map(|index| Saved::AtFrame(first + step * index));
    let mut saved: Vec<(u8, Saved)> = arch.callee_saved().iter().copied().zip(slots).collect();
    if arch == Arch::Arm64 {
        // The frame pointer, x29, lies just below the return address.
        saved.push((29, Saved::AtFrame(return_address - 8)));
    }
    let frame_address = match version.fibers {
        Some(fibers) => Value { register: sp, offset: fibers.marker_link, then_load: Some(size) },
        None => Value::new(sp, size),
    };
    Rule { frame_address, return_address: Saved::AtFrame(return_address), saved, is_signal: false }
}
