//! Names and source positions as the programmer wrote them.

mod oxcaml;
mod symbol;
mod unit;

use rustc_hash::FxHashMap;
pub(crate) use symbol::is_compiled_symbol;
pub use symbol::{SymbolName, readable_names, same_symbol};

use crate::{DebugRecord, Function, Image};

/// A function of the source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFunction {
    /// Empty if nothing in the binary names it.
    pub name: String,
    /// Empty if unknown.
    pub file: String,
    /// The line of its definition, or without line tables of its first call; 0 if unknown.
    pub line: u32,
    /// Whether it is OCaml code.
    pub is_ocaml: bool,
    /// Its place, from 1, among the functions that have its source path, and how many those are.
    pub rank: Option<(u32, u32)>,
}

/// A position in a source function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function.
    pub function: SourceFunction,
    /// The line in the function's file; 0 if unknown.
    pub line: u32,
}

/// Names the code of one image, and remembers the names.
pub struct Namer<'a> {
    image: &'a Image,
    named: FxHashMap<u64, SourceFunction>,
    /// By the start of a unit's first function: for each source path, the functions that have it.
    namesakes: FxHashMap<u64, FxHashMap<String, Vec<u64>>>,
    /// For each function of a unit, the start of the unit's first.
    units: FxHashMap<u64, u64>,
}

impl<'a> Namer<'a> {
    /// A namer that has named nothing yet.
    pub fn new(image: &'a Image) -> Namer<'a> {
        let (named, namesakes, units) = Default::default();
        Namer { image, named, namesakes, units }
    }

    /// The source function that `function` was compiled from.
    pub fn function(&mut self, function: Function) -> &SourceFunction {
        if !self.named.contains_key(&function.start) {
            match self.unit_of(function) {
                Some(unit) => {
                    let starts: Vec<u64> = unit.iter().map(|(member, _)| member.start).collect();
                    let first = starts.first().copied().unwrap_or(0);
                    let namesakes = self.namesakes.entry(first).or_default();
                    for (start, (path, named)) in
                        starts.into_iter().zip(unit::name_unit(self.image, unit))
                    {
                        if named.name != path {
                            namesakes.entry(path).or_default().push(start);
                        }
                        self.units.insert(start, first);
                        self.named.insert(start, named);
                    }
                }
                None => drop(self.named.insert(function.start, self.native(function))),
            }
        }
        self.named.entry(function.start).or_default()
    }

    /// The function's symbol, or for an entry of the linkage table, its import's.
    pub fn raw_name(&self, function: Function) -> Option<String> {
        let import = || self.image.plt_import(function).map(String::from_utf8_lossy);
        let symbol = self.image.symbol(function).map(|symbol| symbol.into_owned());
        symbol.or_else(|| Some(format!("{}@plt", import()?)))
    }

    /// The line of the instruction at `address`. Without line tables, that of the next call.
    pub fn line(&mut self, function: Function, address: u64) -> u32 {
        let image = self.image;
        let file = &self.function(function).file;
        let exact = image.line_at(function, address).filter(|(path, _)| is_same_file(path, file));
        let of_next_call = || {
            let calls = image.tables()?.within(function);
            let (before, after) =
                calls.split_at(calls.partition_point(|d| d.return_address <= address));
            let mut nearest = after.iter().take(4).chain(before.iter().rev().take(4));
            let record = nearest.find_map(|&d| image.debug_records(d).last())?;
            (record.file == file.as_bytes()).then_some(record.line)
        };
        exact.map(|(_, line)| line).or_else(of_next_call).unwrap_or(0)
    }

    /// The frames of the call that returns to `return_address`: `function`'s own, then each call
    /// that was inlined into it, outermost first. `block` chooses one of a merged allocation.
    pub fn call_frames(
        &mut self,
        function: Function,
        return_address: u64,
        block: Option<u8>,
    ) -> Vec<SourceFrame> {
        let image = self.image;
        let descriptor = image.descriptor(return_address);
        let mut records: Vec<DebugRecord<'_>> =
            descriptor.into_iter().flat_map(|d| image.block_records(d, block)).collect();
        let own = self.function(function).clone();
        let line = match records.pop() {
            Some(record) if record.file == own.file.as_bytes() => record.line,
            Some(_) => 0,
            None => self.line(function, return_address - 1),
        };
        let inlined = records.iter().rev().map(|record| self.inlined_frame(function, record));
        std::iter::once(SourceFrame { function: own, line }).chain(inlined).collect()
    }

    /// The functions of the compilation unit that holds `function`.
    fn unit_of(&self, function: Function) -> Option<unit::Unit> {
        let image = self.image;
        let Some(symbol) = image.symbol(function) else {
            let calls =
                image.tables()?.unit_around(function).filter(|_| !self.is_program(function))?;
            let start = image.function_at(calls.start - 1).map_or(calls.start, |first| first.start);
            let mut all = image.functions(start..calls.end - 1);
            all.retain(|&member| !self.is_program(member));
            let parsed = |member| {
                (member, image.symbol(member).and_then(|symbol| SymbolName::parse(&symbol)))
            };
            return all.contains(&function).then(|| all.into_iter().map(parsed).collect());
        };
        let unit =
            SymbolName::parse(&symbol).filter(|_| is_compiled_symbol(symbol.as_bytes()))?.unit;
        let member = |other: Function| {
            let symbol =
                SymbolName::parse(&image.symbol(other)?).filter(|symbol| symbol.unit == unit)?;
            Some((other, Some(symbol)))
        };
        let mut members: unit::Unit =
            image.named_functions(0..function.start).rev().map_while(member).collect();
        members.reverse();
        members.extend(image.named_functions(function.start..u64::MAX).map_while(member));
        Some(members)
    }

    fn is_program(&self, function: Function) -> bool {
        self.image.runtime().is_some_and(|runtime| runtime.program == Some(function.start))
    }

    fn native(&self, function: Function) -> SourceFunction {
        let runtime = self.image.runtime();
        let name = match self.raw_name(function) {
            Some(symbol) => symbol::native_name(&symbol),
            None if self.is_program(function) => "caml_program".into(),
            None if runtime.is_some_and(|r| function.contains(r.entry_marker)) => {
                "caml_start_program".into()
            }
            None => String::new(),
        };
        let (file, line) = self.image.line_at(function, function.start).unwrap_or_default();
        SourceFunction { name, file, line, is_ocaml: self.image.is_ocaml(function), rank: None }
    }

    /// A record gives a path, which lambdas and shadowed functions share. In `host`'s own unit, we
    /// know which of them holds the record's line.
    fn inlined_frame(&self, host: Function, record: &DebugRecord<'_>) -> SourceFrame {
        let (file, line) = (String::from_utf8_lossy(record.file).into_owned(), record.line);
        let path = record.definition.map(symbol::definition_path);
        let namesakes = self.units.get(&host.start).and_then(|unit| self.namesakes.get(unit));
        let candidates = namesakes.zip(path.as_ref()).and_then(|(all, path)| all.get(path));
        let defined = (candidates.into_iter().flatten().map(|start| &self.named[start]))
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
        let unplaced = SourceFunction { name, file, line: 0, is_ocaml: true, rank: None };
        SourceFrame { function: function.unwrap_or(unplaced), line }
    }
}

/// Whether `path` is `file`, or `file` under some directory.
fn is_same_file(path: &str, file: &str) -> bool {
    let file = file.trim_start_matches("./");
    path.strip_suffix(file)
        .is_some_and(|directory| directory.is_empty() || directory.ends_with('/'))
}
