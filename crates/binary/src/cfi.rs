//! Call frame information from `.eh_frame`.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, EhFrame, EhFrameOffset, Operation,
    Reader as _, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use crate::elf::{Arch, Elf, Reader};
use crate::rule::{Rule, Saved, Value};
use crate::symbols::Function;

const AMD64_PROGRAM_COUNTER: u16 = 16;

#[derive(Debug)]
pub(crate) struct Cfi {
    arch: Arch,
    section: EhFrame<Reader>,
    bases: BaseAddresses,
    /// Each function, in order, with the offset of its entry. We cannot search `.eh_frame_hdr`
    /// instead, since a static executable has none.
    entries: Vec<(Function, usize)>,
}

impl Cfi {
    pub(crate) fn read(elf: &Elf) -> Option<Cfi> {
        let (address, data) = elf.section(".eh_frame")?;
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut entries = Vec::new();
        // Slices spare the scan a reference count for each entry.
        let borrowed = EhFrame::new(data.bytes(), gimli::LittleEndian);
        let (mut cursor, mut last_cie) = (borrowed.entries(&bases), None);
        // Nearly all entries share one CIE, so we keep the last.
        let mut cie = |section: &EhFrame<_>, bases: &BaseAddresses, offset: EhFrameOffset| {
            let known =
                last_cie.take().filter(|cie: &CommonInformationEntry<_>| cie.offset() == offset.0);
            Ok(last_cie
                .insert(known.map_or_else(|| section.cie_from_offset(bases, offset), Ok)?)
                .clone())
        };
        while let Ok(Some(entry)) = cursor.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(&mut cie)
                && let Some(section) = elf.code_range(fde.initial_address())
            {
                let end = fde.end_address().clamp(fde.initial_address(), section.end);
                entries.push((Function { start: fde.initial_address(), end }, fde.offset()));
            }
        }
        // The stable sort is the faster on what is nearly in order.
        entries.sort();
        let mut section = EhFrame::from(data);
        if elf.arch == Arch::Arm64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        Some(Cfi { arch: elf.arch, section, bases, entries })
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = Function> {
        self.entries.iter().map(|&(function, _)| function)
    }

    fn entry_at(&self, address: u64) -> Option<(Function, usize)> {
        let index = self.entries.partition_point(|(function, _)| function.start <= address);
        self.entries[..index].last().copied().filter(|(function, _)| function.contains(address))
    }

    pub(crate) fn function_at(&self, address: u64) -> Option<Function> {
        Some(self.entry_at(address)?.0)
    }

    pub(crate) fn rule_at(&self, address: u64) -> Option<Rule> {
        let offset = EhFrameOffset(self.entry_at(address)?.1);
        let fde =
            self.section.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row =
            fde.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let evaluate = |expression| self.simplify(expression, fde.cie().encoding(), address);
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Value::new(u8::try_from(register.0).ok()?, *offset)
            }
            CfaRule::Expression(expression) => evaluate(expression)?,
        };
        let link = fde.cie().return_address_register();
        let mut return_address = Saved::InRegister(u8::try_from(link.0).ok()?);
        let mut saved = Vec::new();
        for (register, rule) in row.registers() {
            let place = match rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Undefined => Some(Saved::Lost),
                RegisterRule::Offset(offset) => Some(Saved::AtFrame(*offset)),
                RegisterRule::Register(other) => u8::try_from(other.0).ok().map(Saved::InRegister),
                RegisterRule::Expression(expression) => evaluate(expression).map(Saved::At),
                _ => None,
            };
            if *register == link {
                return_address = place?;
            } else if let Ok(register) = u8::try_from(register.0) {
                saved.push((register, place.unwrap_or(Saved::Lost)));
            }
        }
        // OCaml 5 flags its stack-switching stubs as signal frames too, so that gdb lets them
        // change stacks. A real signal frame saves all registers.
        let is_signal = fde.is_signal_trampoline() && saved.len() > 12;
        Some(Rule { frame_address, return_address, saved, is_signal })
    }

    /// Reduces an expression to a [`Value`], which covers what compilers, PLTs and signal
    /// trampolines use. The program counter is a constant here.
    fn simplify(
        &self,
        expression: &UnwindExpression<usize>,
        encoding: gimli::Encoding,
        address: u64,
    ) -> Option<Value> {
        enum Term {
            Constant(i64),
            Value(Value),
        }
        let add = |term: Term, amount: i64| match term {
            Term::Constant(constant) => Term::Constant(constant.wrapping_add(amount)),
            Term::Value(mut value) => {
                let last = value.then_load.as_mut().unwrap_or(&mut value.offset);
                *last = last.wrapping_add(amount);
                Term::Value(value)
            }
        };
        let mut bytes = expression.get(&self.section).ok()?.0;
        let mut stack = Vec::new();
        while !bytes.is_empty() {
            let term = match Operation::parse(&mut bytes, encoding).ok()? {
                Operation::UnsignedConstant { value } => Term::Constant(value as i64),
                Operation::SignedConstant { value } => Term::Constant(value),
                Operation::RegisterOffset { register, offset, .. } => match register.0 {
                    AMD64_PROGRAM_COUNTER if self.arch == Arch::Amd64 => {
                        add(Term::Constant(address as i64), offset)
                    }
                    other => Term::Value(Value::new(u8::try_from(other).ok()?, offset)),
                },
                Operation::PlusConstant { value } => add(stack.pop()?, value as i64),
                Operation::Deref { .. } => match stack.pop()? {
                    Term::Value(value) if value.then_load.is_none() => {
                        Term::Value(Value { then_load: Some(0), ..value })
                    }
                    _ => return None,
                },
                binary => {
                    let Term::Constant(right) = stack.pop()? else { return None };
                    match (binary, stack.pop()?) {
                        (Operation::Plus, left) => add(left, right),
                        (Operation::And, Term::Constant(left)) => Term::Constant(left & right),
                        (Operation::Ge, Term::Constant(left)) => {
                            Term::Constant((left >= right).into())
                        }
                        (Operation::Shl, Term::Constant(left)) => {
                            Term::Constant(left << (right & 63))
                        }
                        _ => return None,
                    }
                }
            };
            stack.push(term);
        }
        match stack.pop()? {
            Term::Value(value) => Some(value),
            Term::Constant(_) => None,
        }
    }
}
