//! Reading x86-64 machine code.

mod calls;
pub(crate) mod decode;
mod effects;
mod frame;
mod frame_pointer;
mod references;
mod without_cfi;

use crate::call::{Call, Callee, Exits};
use crate::image::Image;
use crate::isa::Isa;
use crate::names::initialisers::{Convention, Effect};
use crate::references::Reference;
use crate::rule::{OcamlFrame, Rule};
use crate::symbols::Function;

pub(crate) struct Amd64;

impl Isa for Amd64 {
    fn call_before(&self, image: &Image, return_address: u64) -> Option<Call> {
        calls::call_before(image, return_address)
    }

    fn exits(&self, image: &Image, function: Function) -> Exits {
        calls::exits(image, function)
    }

    fn next_call(
        &self,
        image: &Image,
        function: Function,
        address: u64,
    ) -> Option<(Callee, Option<u64>)> {
        calls::next_call(image, function, address)
    }

    fn references(
        &self,
        image: &Image,
        code: Function,
        with_branches: bool,
        found: &mut dyn FnMut(u64, Reference),
    ) {
        references::references(image, code, with_branches, found);
    }

    fn plt_entry(&self, image: &Image, address: u64) -> Option<(Function, u64)> {
        calls::plt_entry(image, address)
    }

    fn frame_at(&self, image: &Image, function: Function, address: u64) -> OcamlFrame {
        frame::frame_at(image, function, address)
    }

    fn rule_from_code(&self, image: &Image, address: u64) -> Option<Rule> {
        without_cfi::rule_from_code(image, address)
    }

    fn is_instruction(&self, image: &Image, function: Function, address: u64) -> bool {
        decode::instructions(image, function.start, function.end)
            .any(|instruction| instruction.ip() == address)
    }

    fn effects(&self, image: &Image, function: Function) -> (Convention, Vec<(u64, Effect)>) {
        (effects::CONVENTION, effects::effects(image, function))
    }

    fn operands(&self, image: &Image, function: Function) -> Vec<u64> {
        decode::operands(image, function)
    }

    fn direct_call_size(&self) -> u64 {
        5
    }

    fn sets_frame_pointer(&self, image: &Image, function: Function) -> bool {
        frame_pointer::sets_frame_pointer(image, function)
    }

    fn is_in_frame_pointer_chain(&self, image: &Image, function: Function, address: u64) -> bool {
        frame_pointer::is_in_frame_pointer_chain(image, function, address)
    }
}
