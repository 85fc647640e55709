//! One executable or shared object. Each of its tables is parsed on first use.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use object::read::elf::Sym;
use object::{LittleEndian, Object};

use crate::bytes::text;
use crate::call::Exits;
use crate::cfi::Cfi;
use crate::elf::{Arch, Elf, OpenError};
use crate::file::BinaryFile;
use crate::lines::Lines;
use crate::memo::Memo;
use crate::names::source::NamedUnit;
use crate::references::References;
use crate::rule::{Rule, Saved};
use crate::runtime::landmarks::Runtime;
use crate::symbols::{Function, Symbols};
use crate::tables::{Descriptor, FrameTables, UnknownLayout};

/// A part of the file that is loaded as code.
#[derive(Clone, Debug)]
pub struct CodeSegment {
    address: u64,
    /// Its offsets in the file.
    pub file: Range<u64>,
}

impl CodeSegment {
    /// The address of a file offset in the segment, or in the pages around it.
    pub fn address_of(&self, offset: u64) -> u64 {
        self.address.wrapping_add(offset).wrapping_sub(self.file.start)
    }
}

/// An ELF executable or shared object.
pub struct Image {
    path: PathBuf,
    pub(crate) elf: Elf,
    /// The separate file with its symbols and lines.
    debug: Option<Elf>,
    symbols: OnceLock<Symbols>,
    cfi: OnceLock<Option<Cfi>>,
    lines: OnceLock<Option<Lines>>,
    tables: OnceLock<Result<Option<FrameTables>, UnknownLayout>>,
    pub(crate) runtime: OnceLock<Option<Runtime>>,
    /// The keys of `exits` and `names` are the addresses at which functions start.
    pub(crate) exits: Memo<u64, Arc<Exits>>,
    pub(crate) names: Memo<u64, Arc<NamedUnit>>,
    pub(crate) references: OnceLock<References>,
}

impl BinaryFile {
    /// The binary, as it was when it was first read.
    pub fn image(&self) -> Result<Image, OpenError> {
        // Links under `/proc` and in perf's cache say less than what they lead to.
        let path = self.path().canonicalize().unwrap_or_else(|_| self.path().into());
        Ok(Image::new(path, self.elf()?))
    }
}

impl Image {
    /// Opens the file at `path`.
    pub fn open(path: &Path) -> Result<Image, OpenError> {
        BinaryFile::from(path).image()
    }

    /// An image from the contents of an ELF file.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Image, OpenError> {
        Ok(Image::new(PathBuf::new(), Elf::new(bytes.into())?))
    }

    fn new(path: PathBuf, elf: Elf) -> Image {
        Image {
            path,
            elf,
            debug: None,
            symbols: OnceLock::new(),
            cfi: OnceLock::new(),
            lines: OnceLock::new(),
            tables: OnceLock::new(),
            runtime: OnceLock::new(),
            exits: Memo::default(),
            names: Memo::default(),
            references: OnceLock::new(),
        }
    }

    /// The file that it was read from, which is empty for [`Image::from_bytes`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name that the image gives for its separate debug file.
    pub fn debug_link(&self) -> Option<&[u8]> {
        Some(self.elf.parsed().gnu_debuglink().ok()??.0)
    }

    /// Takes symbols and lines from the separate debug file, if that is this build's.
    pub fn use_debug_file(&mut self, file: &BinaryFile) -> bool {
        let checksum =
            self.elf.parsed().gnu_debuglink().ok().flatten().map(|(_, checksum)| checksum);
        let is_ours = |debug: &Elf| match &self.elf.build_id {
            Some(build_id) => debug.build_id.as_ref() == Some(build_id),
            None => checksum == Some(crc32fast::hash(&debug.bytes)),
        };
        self.debug = file.elf().ok().filter(|debug| is_ours(debug) && debug.has_symbol_table());
        (self.symbols, self.lines) = Default::default();
        self.debug.is_some()
    }

    /// The file that has the symbols and lines.
    fn symbol_file(&self) -> &Elf {
        self.debug.as_ref().unwrap_or(&self.elf)
    }

    /// The instruction set.
    pub fn arch(&self) -> Arch {
        self.elf.arch
    }

    /// The GNU build id, which not every linker writes.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.build_id.as_deref()
    }

    /// The executable segment that has a part in this range of the file.
    pub fn code_segment(&self, offsets: Range<u64>) -> Option<CodeSegment> {
        let executable = self.elf.segments.iter().filter(|segment| segment.executable);
        let mut segments = executable.map(|s| CodeSegment {
            address: s.address,
            file: s.file.start as u64..s.file.end as u64,
        });
        segments
            .find(|segment| segment.file.start < offsets.end && offsets.start < segment.file.end)
    }

    /// Whether its file begins with these bytes, or is their beginning.
    pub fn starts_with(&self, bytes: &[u8]) -> bool {
        self.elf.bytes.iter().zip(bytes).all(|(ours, theirs)| ours == theirs)
    }

    /// What a process adds to its addresses if it has mapped the start of its file here.
    pub fn bias(&self, mapped_at: u64) -> u64 {
        let first = self.elf.segments.first();
        mapped_at.wrapping_sub(first.map_or(0, |it| it.address.wrapping_sub(it.file.start as u64)))
    }

    /// Whether the address is in an executable section.
    pub fn is_code(&self, address: u64) -> bool {
        self.elf.is_code(address)
    }

    /// Whether the address is in the few instructions with which a process starts.
    pub fn is_entry_point(&self, address: u64) -> bool {
        const LOADER_ENTRY_SIZE: u64 = 64;
        const ENDBR_SIZE: u64 = 4;
        let entry = self.elf.entry;
        // glibc's `_start` says that it is the outermost only after its first instruction.
        let is_outermost = |rule: Rule| rule.return_address == Saved::Lost;
        address == entry && self.cfi_rule(entry.wrapping_add(ENDBR_SIZE)).is_some_and(is_outermost)
            || address.wrapping_sub(entry) < LOADER_ENTRY_SIZE
                && self
                    .cfi()
                    .and_then(|cfi| cfi.function_at(address))
                    .is_none_or(|it| it.start == entry)
    }

    /// Whether it has a full symbol table, and not only its exports.
    pub fn has_symbol_table(&self) -> bool {
        self.symbol_file().has_symbol_table()
    }

    /// Whether it has DWARF line tables.
    pub fn has_line_tables(&self) -> bool {
        self.symbol_file().section(".debug_line").is_some()
    }

    /// Whether it has call frame information.
    pub fn has_cfi(&self) -> bool {
        self.cfi().is_some()
    }

    /// Each of these reads one of the tables that unwinding needs. They can run in parallel.
    pub const PREPARATIONS: [fn(&Image); 3] =
        [|image| _ = image.tables(), |image| _ = image.symbols(), |image| _ = image.cfi()];

    pub(crate) fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::read(self.symbol_file()))
    }

    fn cfi(&self) -> Option<&Cfi> {
        self.cfi.get_or_init(|| Cfi::read(&self.elf)).as_ref()
    }

    pub(crate) fn line_at(&self, function: Function, address: u64) -> Option<(String, u32)> {
        // Inflating libc's debug file would take longer than all the rest of a run.
        let file = if self.tables().is_some() { self.symbol_file() } else { &self.elf };
        self.lines.get_or_init(|| Lines::read(file)).as_ref()?.at(function, address)
    }

    /// The function around the address, by its symbol or else its call frame information.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        match self.symbols().at(address) {
            Some(symbol) => Some(symbol.function),
            None => self.plt_entry_at(address).or_else(|| self.cfi()?.function_at(address)),
        }
    }

    /// The function's symbol as it stands in the file.
    pub fn symbol(&self, function: Function) -> Option<Cow<'_, str>> {
        let symbol = self.symbols().at(function.start)?;
        Some(text(self.symbol_file().name_at(symbol.name)))
    }

    /// Every symbol of a function, the aliases too.
    pub fn function_symbols(&self) -> impl Iterator<Item = (Function, Cow<'_, str>)> {
        let file = self.symbol_file();
        file.symbols().filter_map(|(symbol, name)| {
            let start = symbol.st_value(LittleEndian);
            let function = self.symbols().at(start)?.function;
            (function.start == start).then(|| (function, text(file.name_at(name))))
        })
    }

    /// The functions with a symbol that start in the range, in order.
    pub fn named_functions(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Function> {
        self.symbols().within(range).iter().map(|symbol| symbol.function)
    }

    /// The functions that start in the range, in order; without symbols, those that have CFI.
    pub fn functions(&self, range: Range<u64>) -> Vec<Function> {
        let named: Vec<Function> = self.named_functions(range.clone()).collect();
        match named.is_empty().then(|| self.cfi()).flatten() {
            Some(cfi) => cfi.functions().filter(|f| range.contains(&f.start)).collect(),
            None => named,
        }
    }

    /// The call frame information for the instruction at `address`.
    pub fn cfi_rule(&self, address: u64) -> Option<Rule> {
        let rule = self.cfi()?.rule_at(address).or_else(|| self.stack_arguments_rule(address));
        rule.or_else(|| self.isa().plt_rule(self, address))
    }

    /// The frame tables; `None` if this is not native OCaml code.
    pub fn read_tables(&self) -> Result<Option<&FrameTables>, &UnknownLayout> {
        self.tables.get_or_init(|| FrameTables::read(&self.elf)).as_ref().map(Option::as_ref)
    }

    /// The frame tables, if there are some and we know their layout.
    pub fn tables(&self) -> Option<&FrameTables> {
        self.read_tables().ok()?
    }

    /// The descriptor of a return address.
    pub fn descriptor(&self, return_address: u64) -> Option<Descriptor> {
        self.tables()?.get(return_address)
    }

    /// Whether `ocamlopt` compiled the function.
    pub fn is_ocaml(&self, function: Function) -> bool {
        let Some(tables) = self.tables() else { return false };
        match self.symbols().at(function.start) {
            Some(symbol) => symbol.is_ocaml,
            None => tables.spans_address(function.end) || tables.spans_address(function.start),
        }
    }
}
