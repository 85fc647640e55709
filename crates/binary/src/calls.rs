//! What a call instruction calls, and where tail calls can take it from there.

use std::sync::Arc;

use crate::amd64::Amd64;
use crate::arm64::Arm64;
use crate::call::{Call, Callee, Exits};
use crate::elf::Arch;
use crate::image::Image;
use crate::isa::Isa;
use crate::rule::{OcamlFrame, Rule};
use crate::runtime::names::{is_apply, is_compiled_symbol};
use crate::runtime::values::{CLOSURE_TAG, INFIX_TAG};
use crate::symbols::Function;

/// The most functions followed through tail calls before we assume that any can be reached.
const MAX_TAIL_CALLS: usize = 200;

impl Image {
    pub(crate) fn isa(&self) -> &'static dyn Isa {
        match self.elf.arch {
            Arch::Amd64 => &Amd64,
            Arch::Arm64 => &Arm64,
        }
    }

    /// The call that returns to this address; `None` if no call instruction ends there.
    pub fn call_before(&self, return_address: u64) -> Option<Call> {
        self.isa().call_before(self, return_address)
    }

    /// The calls, tail calls and address loads of a function.
    pub fn exits(&self, function: Function) -> Arc<Exits> {
        self.exits.get(function.start, || self.isa().exits(self, function).into())
    }

    /// The code of the closure that a function makes when it loads `address`: the code itself,
    /// or a static closure's last code pointer, which follows its currying stub.
    pub(crate) fn closure_code(&self, address: u64) -> Option<u64> {
        if self.is_code(address) {
            return Some(address);
        }
        let [CLOSURE_TAG | INFIX_TAG, ..] = self.elf.read_before::<8>(address)? else {
            return None;
        };
        // The arity is in the top byte from OCaml 4.12, and a tagged integer before that.
        let info = self.elf.pointer(address + 8)?;
        let is_unary = info >> 56 == 1 || info == 3;
        self.elf
            .pointer(if is_unary { address } else { address + 16 })
            .filter(|&code| self.is_code(code))
    }

    /// `callee` and all that its tail calls lead to.
    pub fn tail_closure(&self, callee: Callee) -> Vec<Callee> {
        let mut reached = vec![callee];
        let mut next = 0;
        while let Some(&callee) = reached.get(next) {
            next += 1;
            let Callee::Direct(address) = callee else { continue };
            let function = self.function_at(address).filter(|_| next <= MAX_TAIL_CALLS);
            let exits = function.map(|function| self.exits(function));
            for &target in exits.as_ref().map_or(&[Callee::Indirect][..], |exits| &exits.tail_calls)
            {
                if !reached.contains(&target) {
                    reached.push(target);
                }
            }
        }
        reached
    }

    /// Whether the call that returns here is OCaml code's call of a closure.
    pub fn calls_closure(&self, return_address: u64) -> bool {
        let call = self.descriptor(return_address).and_then(|_| self.call_before(return_address));
        call.is_some_and(|call| match call.callee {
            Callee::Direct(target) => {
                let symbol = self.function_at(target).and_then(|function| self.symbol(function));
                symbol.is_some_and(|symbol| is_apply(&symbol))
            }
            other => other == Callee::Indirect,
        })
    }

    /// Whether this call, made by OCaml code, leaves OCaml for the runtime or a C function.
    pub fn leaves_ocaml(&self, call: Call) -> bool {
        match call.callee {
            Callee::Direct(address) => !self.function_at(address).is_some_and(|f| self.is_ocaml(f)),
            Callee::Foreign => true,
            Callee::Indirect => false,
        }
    }

    /// Whether `function` can be the frame just inside this call. `None` stands for a function
    /// of another image.
    pub fn can_enter(&self, call: Call, function: Option<Function>) -> bool {
        self.enters_by_name(call, function)
            || self.tail_closure(call.primitive.unwrap_or(call.callee)).contains(&Callee::Indirect)
    }

    /// As [`Image::can_enter`], without any indirect call or jump on the way.
    pub fn enters_by_name(&self, call: Call, function: Option<Function>) -> bool {
        let is_it = |callee: Callee| match (callee, function) {
            (Callee::Foreign, None) => true,
            (Callee::Direct(address), Some(function)) => function.contains(address),
            _ => false,
        };
        is_it(call.callee)
            || self.tail_closure(call.primitive.unwrap_or(call.callee)).into_iter().any(is_it)
    }

    /// The frame of an OCaml function or a runtime stub at `address`, worked out by following
    /// the code to the next call that has a descriptor, or to a return.
    pub fn ocaml_frame(&self, function: Function, address: u64) -> OcamlFrame {
        self.isa().frame_at(self, function, address)
    }

    /// The rule for leaving C code at `address`, worked out by following it to a return. It can be
    /// wrong after a call that never returns. Only amd64 code is followed.
    pub fn rule_from_code(&self, address: u64) -> Option<Rule> {
        self.isa().rule_from_code(self, address)
    }

    /// Whether an instruction of the function starts at `address`.
    pub fn is_instruction(&self, function: Function, address: u64) -> bool {
        self.isa().is_instruction(self, function, address)
    }

    /// Whether the function's frame is linked into the chain of frame pointers at `address`.
    pub fn is_in_frame_pointer_chain(&self, function: Function, address: u64) -> bool {
        self.isa().is_in_frame_pointer_chain(self, function, address)
    }

    /// A call of `target`, just after `loaded` was put where `caml_c_call` takes its function.
    pub(crate) fn direct_call(
        &self,
        return_address: u64,
        target: u64,
        loaded: Option<Callee>,
    ) -> Call {
        let is_c = |address| {
            self.is_code(address) && self.function_at(address).is_some_and(|f| !self.is_ocaml(f))
        };
        let is_primitive = |loaded: &Callee| {
            loaded.address().map_or(*loaded == Callee::Foreign, is_c)
                && self.descriptor(return_address).is_some()
                && is_c(target)
        };
        let primitive = loaded
            .filter(is_primitive)
            .map(|loaded| loaded.address().map_or(loaded, |at| self.through_plt(at)));
        Call { callee: self.through_plt(target), primitive }
    }

    /// What a slot of the global offset table leads to.
    pub(crate) fn bound_to(&self, slot: u64) -> Callee {
        match self
            .elf
            .relocations()
            .binding_at(slot)
            .map(|binding| (binding.definition, binding.name))
        {
            Some((Some(address), _)) => Callee::Direct(address),
            // OCaml code elsewhere can tail-call a closure of this image.
            Some((None, name)) if !is_compiled_symbol(self.elf.name_at(name)) => Callee::Foreign,
            _ => Callee::Indirect,
        }
    }

    pub(crate) fn through_plt(&self, target: u64) -> Callee {
        let entry = self.elf.is_plt(target).then(|| self.isa().plt_entry(self, target)).flatten();
        entry.map_or(Callee::Direct(target), |(_, slot)| self.bound_to(slot))
    }

    /// The entry of the procedure linkage table around `address`.
    pub(crate) fn plt_entry_at(&self, address: u64) -> Option<Function> {
        self.isa().plt_entry(self, address).map(|(function, _)| function)
    }

    /// The name of the import that this entry of the procedure linkage table leads to.
    pub(crate) fn plt_import(&self, function: Function) -> Option<&[u8]> {
        let (_, slot) = self.isa().plt_entry(self, function.start)?;
        Some(self.elf.name_at(self.elf.relocations().binding_at(slot)?.name))
    }
}
