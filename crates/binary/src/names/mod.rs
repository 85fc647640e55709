//! Names and source positions as the programmer wrote them.

pub(crate) mod globals;
pub(crate) mod initialisers;
mod oxcaml;
pub(crate) mod parts;
pub(crate) mod source;
pub(crate) mod symbol;
mod unit;

use std::sync::Arc;

use parts::SymbolName;
use source::{NamedUnit, SourceFrame, SourceFunction, is_same_file};

use crate::image::Image;
use crate::runtime::names::{PROGRAM, START_PROGRAM, is_compiled_symbol};
use crate::symbols::Function;
use crate::tables::DebugRecord;

impl Image {
    /// The source function that `function` was compiled from.
    pub fn source(&self, function: Function) -> Arc<SourceFunction> {
        let functions = &self.named_unit(function).functions;
        let found = functions.binary_search_by_key(&function.start, |&(start, _)| start);
        found.map_or_else(|_| Arc::default(), |index| Arc::clone(&functions[index].1))
    }

    /// The function's symbol, or for an entry of the linkage table, its import's.
    pub fn raw_name(&self, function: Function) -> Option<String> {
        let import = || self.plt_import(function).map(String::from_utf8_lossy);
        let symbol = self.symbol(function).map(|symbol| symbol.into_owned());
        symbol.or_else(|| Some(format!("{}@plt", import()?)))
    }

    /// The frame of the instruction at `address`. If the line tables give no line in the function's
    /// file, it has the next call's, or else the last one's.
    pub fn source_frame(&self, function: Function, address: u64) -> SourceFrame {
        let own = self.source(function);
        let exact =
            self.line_at(function, address).filter(|(path, _)| is_same_file(path, &own.file));
        let of_next_call = || {
            let calls = self.tables()?.within(function);
            let (before, after) =
                calls.split_at(calls.partition_point(|d| d.return_address <= address));
            let mut nearest = after.iter().take(4).chain(before.iter().rev().take(4));
            let record = nearest.find_map(|&d| self.debug_records(d).last())?;
            (record.file == own.file.as_bytes()).then_some(record.line)
        };
        SourceFrame {
            line: exact.map(|(_, line)| line).or_else(of_next_call).unwrap_or(0),
            function: own,
        }
    }

    /// The frames of the call that returns to `return_address`: `function`'s own, then each call
    /// that was inlined into it, outermost first. `block` chooses one of a merged allocation.
    pub fn call_frames(
        &self,
        function: Function,
        return_address: u64,
        block: Option<u8>,
    ) -> Vec<SourceFrame> {
        let descriptor = self.descriptor(return_address);
        let mut records: Vec<DebugRecord<'_>> =
            descriptor.into_iter().flat_map(|d| self.block_records(d, block)).collect();
        let own = match records.pop() {
            Some(record) => {
                let own = self.source(function);
                let line = if record.file == own.file.as_bytes() { record.line } else { 0 };
                SourceFrame { function: own, line }
            }
            None => self.source_frame(function, return_address - 1),
        };
        let inlined =
            records.iter().rev().map(|record| self.named_unit(function).inlined_frame(record));
        std::iter::once(own).chain(inlined).collect()
    }

    fn named_unit(&self, function: Function) -> Arc<NamedUnit> {
        self.names.get(function.start, || self.name_unit_of(function))
    }

    fn name_unit_of(&self, function: Function) -> Arc<NamedUnit> {
        let unit = Arc::new(match self.unit_of(function) {
            Some(members) => NamedUnit::new(self, members),
            None => NamedUnit {
                functions: vec![(function.start, self.native(function).into())],
                ..NamedUnit::default()
            },
        });
        // A function with a symbol finds its unit by that symbol. It must not take the unit that was
        // found for one without, or names would depend on which was asked for first.
        let has_symbol = |start: u64| self.symbols().at(start).is_some();
        let starts = unit.functions.iter().map(|&(start, _)| start);
        let found_alike = starts.filter(|&start| has_symbol(function.start) || !has_symbol(start));
        self.names.learn(found_alike.map(|start| (start, Arc::clone(&unit))));
        unit
    }

    /// The functions of the compilation unit that holds `function`.
    fn unit_of(&self, function: Function) -> Option<unit::Unit> {
        let parse = |member: Function| self.parse_symbol(member);
        let Some(symbol) = self.symbol(function) else {
            let calls =
                self.tables()?.unit_around(function).filter(|_| !self.is_program(function))?;
            let start = self.function_at(calls.start - 1).map_or(calls.start, |first| first.start);
            let mut all = self.functions(start..calls.end - 1);
            all.retain(|&member| !self.is_program(member));
            return all
                .contains(&function)
                .then(|| all.into_iter().map(|member| (member, parse(member))).collect());
        };
        let unit = parse(function).filter(|_| is_compiled_symbol(symbol.as_bytes()))?.unit;
        let member = |other: Function| {
            Some((other, Some(parse(other).filter(|symbol| symbol.unit == unit)?)))
        };
        let (before, after) = self.symbols().around(function);
        let mut members: unit::Unit = before.map_while(member).collect();
        members.reverse();
        members.extend([function].into_iter().chain(after).map_while(member));
        Some(members)
    }

    /// Before OCaml 5.1, `camlA__b__f_1` may be `b__f` of `A`, or `f` of `A__b`, and `camlA___f_1` may
    /// be `f` of `A_`. The symbol of the unit's top-level code tells which.
    fn parse_symbol(&self, function: Function) -> Option<SymbolName> {
        let symbol = self.symbol(function)?;
        let parsed = SymbolName::parse(&symbol);
        let is_ambiguous =
            parsed.as_ref().is_some_and(SymbolName::has_separator) || symbol.contains("___");
        if !is_ambiguous || symbol.contains('.') {
            return parsed;
        }
        let library = &symbol[..symbol.find("__").unwrap_or(0)];
        let in_library = |other| self.symbol(other).filter(|other| other.starts_with(library));
        let (before, after) = self.symbols().around(function);
        let own = [function].into_iter().chain(after);
        let mut others = own.map_while(in_library).chain(before.map_while(in_library));
        let with_unit = others.find_map(|other| {
            let unit = other.strip_suffix("__entry")?;
            let rest = symbol.strip_prefix(unit)?.strip_prefix("__")?;
            SymbolName::parse(&format!("{unit}.{rest}"))
        });
        with_unit.or(parsed)
    }

    fn native(&self, function: Function) -> SourceFunction {
        let name = match self.raw_name(function) {
            Some(symbol) => symbol::native_name(&symbol),
            None if self.is_program(function) => PROGRAM.into(),
            None if self.runtime().is_some_and(|r| function.contains(r.entry_marker)) => {
                START_PROGRAM.into()
            }
            None => String::new(),
        };
        let (file, line) = self.line_at(function, function.start).unwrap_or_default();
        SourceFunction { name, file, line, is_ocaml: self.is_ocaml(function), rank: None }
    }
}

impl NamedUnit {
    fn new(image: &Image, members: unit::Unit) -> NamedUnit {
        let starts: Vec<u64> = members.iter().map(|(member, _)| member.start).collect();
        let mut unit = NamedUnit::default();
        for (start, (path, named)) in starts.into_iter().zip(unit::name_unit(image, members)) {
            let named = Arc::new(named);
            if named.name != path {
                unit.namesakes.entry(path).or_default().push(Arc::clone(&named));
            }
            unit.functions.push((start, named));
        }
        unit
    }

    /// A record gives a path, which lambdas and shadowed functions share. In the unit that it was
    /// inlined into, we know which of them holds the record's line.
    fn inlined_frame(&self, record: &DebugRecord<'_>) -> SourceFrame {
        let (file, line) = (String::from_utf8_lossy(record.file).into_owned(), record.line);
        let path = record.definition.map(symbol::definition_path);
        let candidates = path.as_ref().and_then(|path| self.namesakes.get(path));
        let defined = (candidates.into_iter().flatten())
            .filter(|other| other.file == file && (1..=line).contains(&other.line))
            .min_by_key(|other| line - other.line);
        let name = match (&path, path.as_ref().and_then(|path| path.strip_suffix(".(fun)"))) {
            // The compiler may drop an inlined lambda's own code, so only one on this line is it.
            (_, Some(parent)) => format!("{parent}.(fun:{line})"),
            (Some(path), None) => defined.map_or(path, |defined| &defined.name).clone(),
            // Before OCaml 4.11 a record has no name.
            (None, None) => format!("[{file}:{line}]"),
        };
        let function = defined.filter(|defined| defined.name == name).cloned();
        let unplaced = || SourceFunction { name, file, line: 0, is_ocaml: true, rank: None }.into();
        SourceFrame { function: function.unwrap_or_else(unplaced), line }
    }
}
