//! The functions that a symbol table names.

use std::ops::Range;

use object::read::elf::Sym;
use object::{LittleEndian, elf};

use crate::buckets::Buckets;
use crate::elf::Elf;
use crate::runtime::names::is_compiled_symbol;

/// A function's machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    /// Its first instruction.
    pub start: u64,
    /// One past its last byte.
    pub end: u64,
}

impl Function {
    /// Whether the address is in it.
    pub fn contains(self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbol {
    pub(crate) function: Function,
    /// The file offset of its name.
    pub(crate) name: usize,
    /// Whether its name says that `ocamlopt` compiled it.
    pub(crate) is_ocaml: bool,
}

/// The symbols in the order of their addresses, with no two that overlap.
#[derive(Debug)]
pub(crate) struct Symbols(Vec<Symbol>, Buckets);

impl Symbols {
    pub(crate) fn read(file: &Elf) -> Symbols {
        let mut all: Vec<(Symbol, bool)> = (file.symbols())
            .filter_map(|(symbol, name)| {
                let start = symbol.st_value(LittleEndian);
                let section = file.code_range(start)?;
                let size = symbol.st_size(LittleEndian);
                let is_function = match symbol.st_type() {
                    elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
                    elf::STT_NOTYPE => !is_label(file.name_at(name)),
                    _ => false,
                };
                let end = if size == 0 { u64::MAX } else { start.saturating_add(size) };
                let function = Function { start, end: end.min(section.end) };
                is_function.then(|| {
                    (
                        Symbol { function, name, is_ocaml: is_compiled_symbol(file.name_at(name)) },
                        symbol.is_local(),
                    )
                })
            })
            .collect();
        // Of several names for one address, the public one is the one that people know.
        let obscurity = |&(symbol, is_local): &(Symbol, bool)| {
            let name = file.name_at(symbol.name);
            (is_local, name.iter().take_while(|&&byte| byte == b'_').count(), name.len(), name)
        };
        all.sort_unstable_by(|a, b| {
            let by_address = a.0.function.start.cmp(&b.0.function.start);
            by_address.then_with(|| obscurity(a).cmp(&obscurity(b)))
        });
        all.dedup_by_key(|(symbol, _)| symbol.function.start);
        let mut symbols: Vec<Symbol> = all.into_iter().map(|(symbol, _)| symbol).collect();
        for next in 1..symbols.len() {
            let limit = symbols[next].function.start;
            let function = &mut symbols[next - 1].function;
            function.end = function.end.min(limit);
        }
        let buckets = Buckets::new(&symbols, |symbol| symbol.function.start);
        Symbols(symbols, buckets)
    }

    pub(crate) fn at(&self, address: u64) -> Option<Symbol> {
        let index =
            self.1.lower_bound(&self.0, |symbol| symbol.function.start, address.saturating_add(1));
        self.0[..index].last().copied().filter(|symbol| symbol.function.contains(address))
    }

    /// The functions before and after this one, nearest first.
    pub(crate) fn around(
        &self,
        function: Function,
    ) -> (impl Iterator<Item = Function>, impl Iterator<Item = Function>) {
        let [before, after] = [0..function.start, function.start + 1..u64::MAX]
            .map(|range| self.within(range).iter().map(|symbol| symbol.function));
        (before.rev(), after)
    }

    /// The symbols that start in the range.
    pub(crate) fn within(&self, range: Range<u64>) -> &[Symbol] {
        let index = |address| self.1.lower_bound(&self.0, |symbol| symbol.function.start, address);
        &self.0[index(range.start)..index(range.end.max(range.start))]
    }
}

/// A mark in the code, which shares its address with a function and must not name it.
fn is_label(name: &[u8]) -> bool {
    matches!(name, [] | [b'$' | b'.', ..])
        || name.ends_with(b"code_begin")
        || name.ends_with(b"code_end")
}
