//! Whether a frame takes part in the chain that the kernel follows for `perf record -g`.

use iced_x86::Register;

use super::decode::{RBP, RSP, instructions, register_move};
use crate::image::Image;
use crate::rule::{OcamlFrame, Value};
use crate::symbols::Function;

/// Compilers schedule other work into a prologue, and OCaml 5 checks the stack first.
const PROLOGUE_INSTRUCTIONS: usize = 12;

/// The address of the prologue's `mov %rsp,%rbp`.
fn frame_pointer_setup(image: &Image, function: Function) -> Option<u64> {
    let mut prologue =
        instructions(image, function.start, function.end).take(PROLOGUE_INSTRUCTIONS);
    let mut has_pushed = false;
    let setup = prologue.find(|instruction| {
        has_pushed |= image.elf.read_from(instruction.ip()).starts_with(&[0x55]);
        has_pushed && register_move(instruction) == Some((Register::RBP, Register::RSP))
    });
    setup.map(|instruction| instruction.ip())
}

pub(super) fn sets_frame_pointer(image: &Image, function: Function) -> bool {
    frame_pointer_setup(image, function).is_some()
}

pub(super) fn is_in_frame_pointer_chain(image: &Image, function: Function, address: u64) -> bool {
    let by_cfi = || image.cfi_rule(address).map(|rule| rule.frame_address);
    let Some(setup) = frame_pointer_setup(image, function) else {
        // A C function may set its frame up late, or be the cold part of one that did.
        return !image.is_ocaml(function) && by_cfi() == Some(Value::new(RBP, 16));
    };
    let frame = match image.is_ocaml(function).then(|| image.ocaml_frame(function, address)) {
        Some(OcamlFrame::At(frame) | OcamlFrame::InLink(frame)) => Some(frame),
        Some(OcamlFrame::Abandoned | OcamlFrame::AtTrap | OcamlFrame::AtHandler(_)) => {
            return false;
        }
        Some(OcamlFrame::Unknown) | None => by_cfi(),
    };
    address > setup && frame != Some(Value::new(RSP, 8))
}
