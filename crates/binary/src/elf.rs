//! An ELF file as memory at link-time addresses.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use object::read::elf::{ElfFile64, SectionHeader, Sym, SymbolTable};
use object::{Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSegment, elf};

use crate::bytes::{Bytes, u64_at, until_nul};
use crate::relocations::Relocations;

pub(crate) type Parsed<'a> = ElfFile64<'a, LittleEndian>;
pub(crate) type Reader = gimli::EndianReader<gimli::LittleEndian, Bytes>;

/// Files are mapped in multiples of this.
pub const PAGE: u64 = 4096;
/// The most that a compressed section may claim to hold.
const MAX_INFLATED_SECTION: u64 = 512 << 20;

/// Why a file cannot serve as a binary.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It was written to while we read it.
    #[error("it changed while it was being read")]
    Changed,
    /// It is some other kind of file.
    #[error("it is not an ELF executable or shared object")]
    NotElf,
    /// It is a program for `ocamlrun`.
    #[error(
        "it is OCaml bytecode, which has no frame tables (build it natively: with dune, its .exe target)"
    )]
    Bytecode,
    /// It is an ELF file for a machine that we do not know.
    #[error("it is not built for amd64 or arm64 Linux")]
    OtherMachine,
    /// Its headers make no sense.
    #[error("its ELF headers are damaged or cut short ({0})")]
    Damaged(String),
}

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// x86-64.
    Amd64,
    /// AArch64.
    Arm64,
}

impl Arch {
    /// OCaml's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Arch::Amd64 => "amd64",
            Arch::Arm64 => "arm64",
        }
    }

    /// DWARF's numbers of the registers that C functions preserve, but for arm64's frame pointer.
    pub fn callee_saved(self) -> &'static [u8] {
        match self {
            Arch::Amd64 => &[3, 6, 12, 13, 14, 15],
            Arch::Arm64 => &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) address: u64,
    pub(crate) file: Range<usize>,
    pub(crate) executable: bool,
    pub(crate) writable: bool,
}

#[derive(Debug)]
pub(crate) struct Elf {
    pub(crate) bytes: Bytes,
    pub(crate) arch: Arch,
    pub(crate) segments: Vec<Segment>,
    pub(crate) build_id: Option<Vec<u8>>,
    pub(crate) entry: u64,
    /// The executable sections. Segments would not do, since those may hold constant data too.
    code: Vec<Range<u64>>,
    /// The procedure linkage tables.
    plt: Vec<Range<u64>>,
    relocations: OnceLock<Relocations>,
}

/// Refuses a file by its first and last bytes.
pub(crate) fn check_kind(start: &[u8], end: &[u8]) -> Result<(), OpenError> {
    // The magic number ends the file, which may start with a runtime or with `#!`.
    if end.last_chunk::<12>().is_some_and(|end| end.starts_with(b"Caml1999X")) {
        return Err(OpenError::Bytecode);
    }
    match start {
        [0x7f, b'E', b'L', b'F', 2, 1, ..] => Ok(()),
        [0x7f, b'E', b'L', b'F', ..] => Err(OpenError::OtherMachine),
        _ => Err(OpenError::NotElf),
    }
}

impl Elf {
    pub(crate) fn new(bytes: Bytes) -> Result<Elf, OpenError> {
        check_kind(&bytes, &bytes)?;
        let file = Parsed::parse(&bytes[..]).map_err(|e| OpenError::Damaged(e.to_string()))?;
        if !matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(OpenError::NotElf);
        }
        let arch = match file.architecture() {
            Architecture::X86_64 => Arch::Amd64,
            Architecture::Aarch64 => Arch::Arm64,
            _ => return Err(OpenError::OtherMachine),
        };
        let segments: Vec<Segment> = (file.segments())
            .filter_map(|segment| {
                let (offset, size) = segment.file_range();
                let end = offset.checked_add(size).filter(|&end| end <= bytes.len() as u64)?;
                (segment.address() < 1 << 63).then(|| Segment {
                    address: segment.address(),
                    file: offset as usize..end as usize,
                    executable: segment.permissions().executable(),
                    writable: segment.permissions().writable(),
                })
            })
            .collect();
        let mut code: Vec<Range<u64>> = (file.sections())
            .filter(|s| s.elf_section_header().sh_flags(LittleEndian).contains(elf::SHF_EXECINSTR))
            .filter(|s| s.address() < 1 << 63 && s.size() < 1 << 40)
            .map(|s| s.address()..s.address() + s.size())
            .collect();
        if code.is_empty() {
            let executable = segments.iter().filter(|segment| segment.executable);
            code = executable.map(|s| s.address..s.address + s.file.len() as u64).collect();
        }
        code.sort_by_key(|range| std::cmp::Reverse(range.end - range.start));
        let plt = [".plt", ".plt.sec", ".plt.got", ".iplt"].map(|name| file.section_by_name(name));
        let plt = plt
            .iter()
            .flatten()
            .map(|s| s.address()..s.address().saturating_add(s.size()))
            .collect();
        let build_id = file.build_id().ok().flatten().map(<[u8]>::to_vec);
        let entry = file.entry();
        Ok(Elf { bytes, arch, segments, build_id, entry, code, plt, relocations: OnceLock::new() })
    }

    pub(crate) fn parsed(&self) -> Parsed<'_> {
        Parsed::parse(&self.bytes[..]).expect("these bytes parsed in Elf::new")
    }

    /// The file's bytes from `address` to the end of its segment.
    pub(crate) fn read_from(&self, address: u64) -> &[u8] {
        let found = self.segments.iter().find_map(|Segment { address: start, file, .. }| {
            let offset = address.wrapping_sub(*start);
            (offset < file.len() as u64)
                .then(|| &self.bytes[file.start + offset as usize..file.end])
        });
        found.unwrap_or_default()
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Option<&[u8]> {
        self.read_from(range.start).get(..range.end.checked_sub(range.start)? as usize)
    }

    /// The `N` bytes that end at `address`.
    pub(crate) fn read_before<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.read_from(address.checked_sub(N as u64)?).first_chunk().copied()
    }

    pub(crate) fn string(&self, address: u64) -> Option<&[u8]> {
        until_nul(self.read_from(address))
    }

    /// The address stored at `address`. lld, and every linker for a symbolic relocation, leaves
    /// zero in the file and the value in the relocation.
    pub(crate) fn pointer(&self, address: u64) -> Option<u64> {
        match u64_at(self.read_from(address), 0)? {
            0 => Some(self.relocations().value_at(address).unwrap_or(0)),
            stored => Some(stored),
        }
    }

    pub(crate) fn relocations(&self) -> &Relocations {
        self.relocations.get_or_init(|| {
            let file = self.parsed();
            let strings = string_table_offset(&file, file.elf_dynamic_symbol_table());
            Relocations::read(&file, strings, |place| self.read_from(place).starts_with(&[0; 8]))
        })
    }

    /// The executable section around `address`.
    pub(crate) fn code_range(&self, address: u64) -> Option<&Range<u64>> {
        self.code.iter().find(|range| range.contains(&address))
    }

    pub(crate) fn code_ranges(&self) -> &[Range<u64>] {
        &self.code
    }

    pub(crate) fn is_code(&self, address: u64) -> bool {
        self.code_range(address).is_some()
    }

    /// Whether the address is of a variable that starts as zeros, and so has no bytes in the file.
    pub(crate) fn is_zeroed(&self, address: u64) -> bool {
        let holds = |section: object::read::elf::ElfSection64<'_, '_, LittleEndian>| {
            address.wrapping_sub(section.address()) < section.size()
        };
        self.parsed().section_by_name(".bss").is_some_and(holds)
    }

    pub(crate) fn is_plt(&self, address: u64) -> bool {
        self.plt.iter().any(|range| range.contains(&address))
    }

    /// A section's address and its contents, inflated.
    pub(crate) fn section(&self, name: &str) -> Option<(u64, Reader)> {
        let file = self.parsed();
        let section = file.section_by_name(name)?;
        let stored = section.compressed_data().ok()?;
        if stored.uncompressed_size > MAX_INFLATED_SECTION.max(stored.data.len() as u64) {
            return None;
        }
        let reader = match stored.decompress().ok()? {
            Cow::Owned(inflated) => Reader::new(inflated.into(), gimli::LittleEndian),
            Cow::Borrowed([]) => return None,
            Cow::Borrowed(data) => {
                let start = section.file_range()?.0 as usize;
                Reader::new(self.bytes.clone(), gimli::LittleEndian)
                    .range(start..start + data.len())
            }
        };
        Some((section.address(), reader))
    }

    /// Whether the file has a full symbol table, and not only its exports.
    pub(crate) fn has_symbol_table(&self) -> bool {
        self.parsed().elf_symbol_table().len() > 1
    }

    /// The defined symbols of the fullest table, each with the file offset of its name.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = (&elf::Sym64<LittleEndian>, usize)> {
        let file = self.parsed();
        let full = self.has_symbol_table();
        let table = if full { file.elf_symbol_table() } else { file.elf_dynamic_symbol_table() };
        let strings = string_table_offset(&file, table);
        (table.symbols().iter())
            .filter(|symbol| !symbol.is_undefined(LittleEndian))
            .map(move |symbol| (symbol, strings + symbol.st_name(LittleEndian) as usize))
    }

    pub(crate) fn name_at(&self, offset: usize) -> &[u8] {
        self.bytes.get(offset..).and_then(until_nul).unwrap_or_default()
    }

    /// The value of the data or label symbol called `name`.
    pub(crate) fn label(&self, name: &str) -> Option<u64> {
        self.find_symbol(name, false)
    }

    /// The address of any symbol.
    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        self.find_symbol(name, true)
    }

    fn find_symbol(&self, name: &str, may_be_function: bool) -> Option<u64> {
        let is_wanted = |offset: usize| {
            let rest = self.bytes.get(offset..).and_then(|at| at.strip_prefix(name.as_bytes()));
            rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        let mut labels = self
            .symbols()
            .filter(|(symbol, _)| may_be_function || symbol.st_type() != elf::STT_FUNC);
        labels.find(|&(_, name)| is_wanted(name)).map(|(symbol, _)| symbol.st_value(LittleEndian))
    }
}

fn string_table_offset(
    file: &Parsed<'_>,
    table: &SymbolTable<'_, elf::FileHeader64<LittleEndian>>,
) -> usize {
    let section = file.elf_section_table().section(table.string_section());
    section.map_or(0, |header| header.sh_offset(LittleEndian).min(1 << 48) as usize)
}

/// A build id as tools print it.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
