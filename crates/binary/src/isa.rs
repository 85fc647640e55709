//! What we ask of machine code, whichever the instruction set.

use crate::call::{Call, Callee, Exits};
use crate::image::Image;
use crate::names::initialisers::{Convention, Effect};
use crate::references::Reference;
use crate::rule::{OcamlFrame, Rule};
use crate::symbols::Function;

/// An instruction set. `Image` wraps most of these methods, and documents them there.
pub(crate) trait Isa {
    fn call_before(&self, image: &Image, return_address: u64) -> Option<Call>;
    fn exits(&self, image: &Image, function: Function) -> Exits;
    fn next_call(
        &self,
        image: &Image,
        function: Function,
        address: u64,
    ) -> Option<(Callee, Option<u64>)>;
    /// Reports the target of each address load in a stretch of code, and if asked, each call and jump.
    fn references(
        &self,
        image: &Image,
        code: Function,
        with_branches: bool,
        found: &mut dyn FnMut(u64, Reference),
    );
    /// The entry of a procedure linkage table around `address`, and its slot.
    fn plt_entry(&self, image: &Image, address: u64) -> Option<(Function, u64)>;
    fn frame_at(&self, image: &Image, function: Function, address: u64) -> OcamlFrame;
    fn rule_from_code(&self, _image: &Image, _address: u64) -> Option<Rule> {
        None
    }
    /// The rule in an entry of a procedure linkage table, where the linker writes no CFI for those.
    fn plt_rule(&self, _image: &Image, _address: u64) -> Option<Rule> {
        None
    }
    fn is_instruction(&self, image: &Image, function: Function, address: u64) -> bool;
    /// What each instruction does to values, with its address.
    fn effects(&self, image: &Image, function: Function) -> (Convention, Vec<(u64, Effect)>);
    /// The addresses of the variables that a C function may use, in the order of its code.
    fn operands(&self, image: &Image, function: Function) -> Vec<u64>;
    fn direct_call_size(&self) -> u64;
    fn sets_frame_pointer(&self, image: &Image, function: Function) -> bool;
    fn is_in_frame_pointer_chain(&self, image: &Image, function: Function, address: u64) -> bool;
}
