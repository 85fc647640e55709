//! The static call graph, from callee to caller.

use std::ops::Range;

use crate::call::Callee;
use crate::image::Image;
use crate::names::parts::SymbolName;
use crate::references::{Reference, References, Use};
use crate::rule::OcamlFrame;
use crate::runtime::names;
use crate::symbols::Function;

/// The most functions followed back through tail calls.
const MAX_TAIL_CALLERS: usize = 64;
/// amd64's `jmp` with a displacement of one byte.
const SHORT_JUMP: u8 = 0xeb;

/// The ways into a function that the code shows. A tail call leaves no frame, so the ways into
/// the function that makes one count in its place.
#[derive(Clone, Debug, Default)]
pub struct Callers {
    /// The return addresses of direct calls.
    pub calls: Vec<u64>,
    /// The address after each load of its code or its closure.
    pub loads: Vec<u64>,
    /// It has a caller that neither list shows: nothing refers to it, or to one that jumps to it.
    pub has_hidden: bool,
    /// It is in its unit's module and no other unit calls it by name. Under `-opaque`, as in
    /// dune's default profile, other units call it through the module.
    pub may_be_imported: bool,
}

impl Image {
    /// Scans the code now, if this is plainly an OCaml program, and not at the first search for callers.
    pub fn prepare_callers(&self) {
        if self.elf.label(names::FRAME_TABLES).is_some() {
            self.references();
        }
    }

    fn references(&self) -> &References {
        self.references.get_or_init(|| {
            let mut all = References::new();
            let mut add = |target, reference| all.add(target, self.is_code(target), reference);
            for &Range { start, end } in self.elf.code_ranges() {
                self.isa().references(self, Function { start, end }, true, &mut add);
            }
            all
        })
    }

    /// What can call the function.
    pub fn callers(&self, function: Function) -> Callers {
        let references = self.references();
        self.follow_back(function, |code| {
            references.to(code).chain(references.to_closures(code, |at| self.closure_code(at)))
        })
    }

    /// The [`Callers::calls`] alone, which are quicker to find.
    pub fn direct_callers(&self, function: Function) -> Vec<u64> {
        self.follow_back(function, |code| self.references().to(code)).calls
    }

    fn follow_back<I: Iterator<Item = Reference>>(
        &self,
        function: Function,
        references_to: impl Fn(u64) -> I,
    ) -> Callers {
        let call_size = self.isa().direct_call_size();
        let mut callers = Callers::default();
        let mut entered = vec![function];
        let mut next = 0;
        while let Some(&target) = entered.get(next) {
            next += 1;
            let mut jumpers: Vec<Function> = self.short_jumpers(target).collect();
            let (mut is_called, mut is_exported, mut is_imported) = (false, false, false);
            let unit = self.tables().and_then(|tables| tables.unit_around(target));
            for Reference { end, kind } in references_to(target.start) {
                is_imported |=
                    kind != Use::Load && unit.as_ref().is_some_and(|unit| !unit.contains(&end));
                let is_primitive = || {
                    !self.is_ocaml(target)
                        && self
                            .call_before(end + call_size)
                            .is_some_and(|call| call.primitive.is_some())
                };
                match kind {
                    Use::Call => callers.calls.push(end),
                    Use::Load if is_primitive() => callers.calls.push(end + call_size),
                    // Top-level code stores every function of its unit into the module.
                    Use::Load if self.is_export(end, target) => {
                        is_exported = true;
                        continue;
                    }
                    Use::Load => callers.loads.push(end),
                    Use::Jump => {
                        jumpers.extend(self.function_at(end - 1).filter(|&from| from != target));
                        continue;
                    }
                }
                is_called |= !target.contains(end - 1);
            }
            callers.has_hidden |= !is_called && jumpers.is_empty();
            callers.may_be_imported |= is_exported && !is_imported;
            for jumper in jumpers {
                if entered.len() == MAX_TAIL_CALLERS {
                    callers.has_hidden = true;
                } else if !entered.contains(&jumper) {
                    entered.push(jumper);
                }
            }
        }
        callers.calls.sort_unstable();
        callers.loads.sort_unstable();
        callers
    }

    fn is_export(&self, load_end: u64, target: Function) -> bool {
        let loader = self.function_at(load_end - 1).and_then(|loader| self.symbol(loader));
        loader.and_then(|it| SymbolName::parse(&it)).is_some_and(|it| it.is_top_level())
            && self
                .symbol(target)
                .and_then(|symbol| SymbolName::parse(&symbol))
                .is_some_and(|target| !target.is_lambda())
    }

    /// The neighbours that tail-call it with a jump too short for the scan to tell from noise.
    fn short_jumpers(&self, function: Function) -> impl Iterator<Item = Function> {
        let (before, after) = self.symbols().around(function);
        let near = after.take_while(move |f| f.start < function.start + 128);
        let before = before.take_while(move |f| f.end + 128 > function.start);
        let might_jump = move |other: &Function| {
            let from = other.start.max(function.start.saturating_sub(130));
            let code = self.elf.read(from..other.end.min(function.start + 130)).unwrap_or_default();
            memchr::memchr_iter(SHORT_JUMP, code).any(|at| {
                let end = from + at as u64 + 2;
                code.get(at + 1)
                    .is_some_and(|&by| end.wrapping_add_signed((by as i8).into()) == function.start)
            })
        };
        near.chain(before)
            .filter(might_jump)
            .filter(move |&f| self.exits(f).tail_calls.contains(&Callee::Direct(function.start)))
    }

    /// The size of the frame that makes the call, or that of the OCaml stack's part of it.
    pub fn frame_size_at(&self, return_address: u64) -> Option<u64> {
        if let Some(descriptor) = self.descriptor(return_address) {
            return Some(descriptor.frame_size()).filter(|_| !descriptor.returns_to_c());
        }
        let function = self.function_at(return_address - 1)?;
        let end = match self.is_ocaml(function).then(|| self.ocaml_frame(function, return_address))
        {
            Some(OcamlFrame::At(end)) => end,
            _ => self.cfi_rule(return_address - 1)?.frame_address,
        };
        u64::try_from(end.offset).ok().filter(|_| end.then_load.is_none())
    }

    /// What a function first does with control after loading a closure: the callee, and the
    /// return address unless it is a tail call.
    pub fn next_call(&self, load_end: u64) -> Option<(Callee, Option<u64>)> {
        self.isa().next_call(self, self.function_at(load_end - 1)?, load_end)
    }
}
