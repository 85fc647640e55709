//! Reading arm64 machine code.

mod calls;
mod decode;
mod effects;
mod frame;

use decode::{Instruction, instructions};

use crate::call::{Call, Callee, Exits};
use crate::image::Image;
use crate::isa::Isa;
use crate::names::initialisers::{Convention, Effect};
use crate::references::Reference;
use crate::rule::{OcamlFrame, Rule, Saved, Value};
use crate::symbols::Function;

const FRAME_POINTER: u8 = 29;

pub(crate) struct Arm64;

impl Isa for Arm64 {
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
        calls::references(image, code, with_branches, found);
    }

    fn plt_entry(&self, image: &Image, address: u64) -> Option<(Function, u64)> {
        calls::plt_entry(image, address)
    }

    fn frame_at(&self, image: &Image, function: Function, address: u64) -> OcamlFrame {
        frame::frame_at(image, function, address)
    }

    fn plt_rule(&self, image: &Image, address: u64) -> Option<Rule> {
        calls::plt_entry(image, address).map(|_| Rule {
            frame_address: Value::new(decode::SP, 0),
            return_address: Saved::InRegister(decode::LINK),
            saved: Vec::new(),
            is_signal: false,
        })
    }

    fn is_instruction(&self, _: &Image, _: Function, address: u64) -> bool {
        address.is_multiple_of(4)
    }

    fn effects(&self, image: &Image, function: Function) -> (Convention, Vec<(u64, Effect)>) {
        (effects::CONVENTION, effects::effects(image, function))
    }

    fn operands(&self, image: &Image, function: Function) -> Vec<u64> {
        effects::operands(image, function)
    }

    fn direct_call_size(&self) -> u64 {
        4
    }

    fn sets_frame_pointer(&self, image: &Image, function: Function) -> bool {
        let saves_pair = |(_, instruction)| {
            matches!(
                instruction,
                Instruction::Transfer {
                    is_load: false,
                    registers: [FRAME_POINTER, decode::LINK],
                    ..
                }
            )
        };
        instructions(image, function.start, function.end).take(8).any(saves_pair)
    }

    fn is_in_frame_pointer_chain(&self, image: &Image, function: Function, address: u64) -> bool {
        if image.is_ocaml(function) {
            return self.sets_frame_pointer(image, function)
                && !matches!(self.frame_at(image, function, address), OcamlFrame::InLink(_));
        }
        image.cfi_rule(address).is_some_and(|rule| matches!(rule.return_address, Saved::AtFrame(_)))
    }
}
