//! A small hand-assembled OCaml program, and stacks of it, for tests.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use binary::Image;

use crate::Options;
use crate::replay::address_space::AddressSpace;
use crate::replay::modules::Modules;
use crate::unwind::trace::{Frame, ModuleId, Site};

/// Each function's name, its frame size with the return address, and what it calls. `*` is a call
/// through a register. Names with a capital are OCaml's. Of the others, only `sort` has CFI.
const FUNCTIONS: [(&str, u64, &[&str]); 12] = [
    ("caml_start_program", 112, &["*"]),
    ("caml_runstack", 32, &["*"]),
    ("sort", 32, &["caml_start_program"]),
    ("no_cfi", 32, &[]),
    ("caml_program", 16, &["Main"]),
    ("Main", 32, &["Parse", "Print", "caml_runstack"]),
    ("Parse", 48, &["Token", "Number", "sort", "no_cfi"]),
    ("Print", 16, &["Token", "no_cfi"]),
    ("Token", 16, &["Peek"]),
    ("Number", 16, &[]),
    ("Peek", 16, &[]),
    ("Closure", 16, &["Peek"]),
];
/// The frames above `Main` in a whole stack.
pub(crate) const ROOT: &str = "caml_program caml_start_program";

/// Where the parts of the file are, which are also their link-time addresses.
const CODE: u64 = 0x1000;
const DATA: u64 = 0x2000;
const FUNCTION_SIZE: u64 = 0x80;
pub(crate) const BIAS: u64 = 0x5500_0000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Build {
    Ocaml4,
    Ocaml5,
    Ocaml5FramePointers,
}

pub(crate) struct Program {
    pub(crate) modules: Modules,
    pub(crate) space: AddressSpace,
    module: ModuleId,
    build: Build,
}

fn function(name: &str) -> (u64, u64, &'static [&'static str]) {
    let index = FUNCTIONS.iter().position(|function| function.0 == name).unwrap();
    (CODE + FUNCTION_SIZE * index as u64, FUNCTIONS[index].1, FUNCTIONS[index].2)
}

pub(crate) fn frame_size(name: &str) -> u64 {
    function(name).1
}

impl Build {
    /// A prologue is `sub $n,%rsp`, after any `push %rbp; mov %rsp,%rbp`.
    fn prologue_size(self) -> u64 {
        if self == Build::Ocaml5FramePointers { 8 } else { 4 }
    }

    /// Every call takes five bytes, and they follow the prologue.
    fn return_address(self, caller: &str, callee: &str) -> u64 {
        let (start, _, calls) = function(caller);
        let index = calls.iter().position(|&call| call == callee).unwrap_or(0);
        start + self.prologue_size() + 5 * (index as u64 + 1)
    }

    fn code(self, name: &str) -> Vec<u8> {
        let (_, size, calls) = function(name);
        let (push, pop): (&[u8], &[u8]) = match self {
            Build::Ocaml5FramePointers => (&[0x55, 0x48, 0x89, 0xe5], &[0x5d]),
            _ => (&[], &[]),
        };
        let locals = size as u8 - 8 - 8 * pop.len() as u8;
        let mut code = [push, &[0x48, 0x83, 0xec, locals]].concat();
        for &callee in calls {
            if callee == "*" {
                code.extend([0x90, 0x90, 0x90, 0xff, 0xd7]);
            } else {
                let distance = function(callee).0.wrapping_sub(self.return_address(name, callee));
                code.extend(pack(&[(0xe8, 1), (distance, 4)]));
            }
        }
        [&code[..], &[0x48, 0x83, 0xc4, locals], pop, &[0xc3]].concat()
    }

    /// The index of the frame tables, the runtime's table, and the program's.
    fn tables(self) -> Vec<u8> {
        let mut markers = vec![[self.return_address("caml_start_program", "*"), 0xFFFF]];
        if self != Build::Ocaml4 {
            markers.push([self.return_address("caml_runstack", "*"), 0xFFFF]);
        }
        let mut descriptors = Vec::new();
        for (name, size, calls) in &FUNCTIONS[4..] {
            descriptors
                .extend(calls.iter().map(|callee| [self.return_address(name, callee), *size]));
        }
        let mut words = vec![DATA + 32 + 16 * markers.len() as u64, DATA + 24, 0];
        for table in [markers, descriptors] {
            words.push(table.len() as u64);
            words.extend(table.concat());
        }
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    /// An `.eh_frame` whose one entry gives the frame of `sort` after its prologue.
    fn cfi() -> Vec<u8> {
        let (start, size, _) = function("sort");
        let common = [0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1, 0, 0];
        let entry =
            [(24, 4), (24, 4), (start, 8), (FUNCTION_SIZE, 8), (0x0e, 1), (size, 3), (0, 4)];
        [&pack(&[(16, 4)])[..], &common, &pack(&entry)].concat()
    }

    fn elf(self) -> Vec<u8> {
        let mut strings = b"\0.eh_frame\0caml_frametable\0".to_vec();
        let mut symbols =
            pack(&[(0, 8), (0, 8), (0, 8), (11, 4), (0x10, 2), (1, 2), (DATA, 8), (0, 8)]);
        let mut file = vec![0; DATA as usize];
        for (name, ..) in FUNCTIONS {
            let (start, code) = (function(name).0, self.code(name));
            file[start as usize..][..code.len()].copy_from_slice(&code);
            let (at, size) = (strings.len() as u64, code.len() as u64);
            symbols.extend(pack(&[(at, 4), (0x12, 2), (1, 2), (start, 8), (size, 8)]));
            let is_ocaml = name.starts_with(char::is_uppercase);
            strings.extend(
                if is_ocaml { format!("camlT__{name}_1\0") } else { format!("{name}\0") }.bytes(),
            );
        }
        file.extend(self.tables());
        let mut headers = vec![0; 64];
        let mut section = |name, kind, flags, at, size| {
            headers.extend(pack(&[(name, 4), (kind, 4), (flags, 8), (at, 8), (at, 8), (size, 8)]));
            headers.extend(pack(&[(2, 4), (0, 4), (8, 8), (24, 8)]));
        };
        section(0, 1, 6, CODE, DATA - CODE);
        for (name, kind, bytes) in [(0, 3, strings), (0, 2, symbols), (1, 1, Build::cfi())] {
            section(name, kind, 0, file.len() as u64, bytes.len() as u64);
            file.extend(bytes);
            file.resize(file.len().next_multiple_of(8), 0);
        }
        // The ELF header is followed by one segment, which maps all of the file.
        let end = file.len() as u64;
        let start = [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
            pack(&[(3, 2), (62, 2), (1, 4), (0, 8), (64, 8), (end, 8), (0, 4)]),
            pack(&[(64, 2), (56, 2), (1, 2), (64, 2), (5, 2), (2, 2)]),
            pack(&[(1, 4), (7, 4), (0, 8), (0, 8), (0, 8), (end, 8), (end, 8), (8, 8)]),
        ];
        file.splice(..120, start.concat());
        [file, headers].concat()
    }
}

/// Little-endian fields, each given by its value and its size.
fn pack(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}

impl Program {
    pub(crate) fn new(build: Build) -> Program {
        let (mut modules, mut space) = (Modules::new(&Options::default()), AddressSpace::default());
        let module = modules.found(Path::new("t"), Ok(Image::from_bytes(build.elf()).unwrap()));
        space.map(BIAS, BIAS + DATA, Some((Arc::clone(modules.get(module)), 0)));
        Program { modules, space, module, build }
    }

    /// The function's first instruction, where it has no frame yet.
    pub(crate) fn entry(&self, name: &str) -> Site {
        Site::Instruction(self.module, function(name).0)
    }

    /// The sites of a stack whose functions are given innermost first. The first is just past its
    /// prologue. A function that does not call the one before it is at its first call.
    pub(crate) fn sites(&self, names: &str) -> Vec<Site> {
        let names: Vec<&str> = names.split(' ').collect();
        let first =
            Site::Instruction(self.module, function(names[0]).0 + self.build.prologue_size());
        let call =
            |pair: &[&str]| Site::Return(self.module, self.build.return_address(pair[1], pair[0]));
        std::iter::once(first).chain(names.windows(2).map(call)).collect()
    }

    /// Those sites, with the addresses at which their frames end if the stack pointer is `sp`.
    pub(crate) fn frames(&self, names: &str, mut sp: u64) -> Vec<Frame> {
        let frame = |(name, site)| {
            sp += frame_size(name);
            Frame { site, address: sp }
        };
        names.split(' ').zip(self.sites(names)).map(frame).collect()
    }

    /// The words of that stack, up to the return address into its last function.
    pub(crate) fn words(&self, names: &str, sp: u64) -> HashMap<u64, u64> {
        let mut words = HashMap::new();
        for pair in self.frames(names, sp).windows(2) {
            let slots = (sp + 8 * words.len() as u64..pair[0].address).step_by(8);
            words.extend(slots.map(|slot| (slot, 0)));
            words.insert(pair[0].address - 8, BIAS + pair[1].site.address());
        }
        words
    }
}

/// The functions of the sites, in the form that [`Program::sites`] takes.
pub(crate) fn names(sites: impl IntoIterator<Item = Site>) -> String {
    let name = |site: Site| match site {
        Site::Marker(marker) => marker.name(),
        _ => FUNCTIONS[((site.address() - CODE) / FUNCTION_SIZE) as usize].0,
    };
    sites.into_iter().map(name).collect::<Vec<&str>>().join(" ")
}
