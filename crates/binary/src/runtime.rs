//! What kind of OCaml runtime an image holds.

use crate::elf::Elf;
use crate::{Call, Callee, Function, Image, Rule, Saved, SymbolName, Value, amd64};

/// Where OCaml frames live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackModel {
    /// OCaml 4: on the system stack, between the C frames.
    Shared,
    /// OCaml 5: on fibers, apart from the C frames.
    Fibers,
}

/// The landmarks of an OCaml runtime.
#[derive(Clone, Debug)]
pub struct Runtime {
    /// Where OCaml frames live.
    pub stack_model: StackModel,
    /// The return address in `caml_start_program`, through which C calls OCaml.
    pub entry_marker: u64,
    /// The return address in `caml_runstack`, the outer end of a fiber.
    pub fiber_marker: Option<u64>,
    /// The address of `caml_program`, which runs the top-level code of every unit.
    pub program: Option<u64>,
}

impl Runtime {
    pub(crate) fn find(image: &Image) -> Option<Runtime> {
        let descriptors = image.tables()?.descriptors().iter();
        let mut markers = descriptors.filter(|d| d.returns_to_c()).map(|d| d.return_address);
        let (entry_marker, fiber_marker) = (markers.next()?, markers.next());
        let stack_model =
            if fiber_marker.is_some() { StackModel::Fibers } else { StackModel::Shared };
        let start_program = image.function_at(entry_marker);
        let program = start_program.and_then(|function| {
            let loaded = image.exits(function).addresses.clone();
            loaded
                .into_iter()
                .find(|&address| image.is_code(address) && !function.contains(address))
        });
        Some(Runtime { stack_model, entry_marker, fiber_marker, program })
    }
}

impl Image {
    /// `Sys.ocaml_version`, which is absent if the program does not link `Sys`.
    pub fn ocaml_version(&self) -> Option<String> {
        version_string(&self.elf)
    }

    /// Whether the OCaml code was compiled to keep frame pointers.
    pub fn has_frame_pointers(&self) -> bool {
        let Some(tables) = self.tables() else { return false };
        // Any function that makes a call has a frame, and rbp is never pushed for another reason.
        let call = tables.descriptors().iter().find(|d| !d.returns_to_c());
        let caller = call.and_then(|d| self.function_at(d.return_address - 1));
        caller.is_some_and(|function| self.isa().sets_frame_pointer(self, function))
    }

    /// Whether the function is the first OCaml code that the program, a thread or a domain runs.
    pub fn starts_stack(&self, function: Function) -> bool {
        let name = match self.symbol(function) {
            Some(symbol) => return starts_stack(&symbol),
            None if self.runtime().is_some_and(|r| r.program == Some(function.start)) => {
                return true;
            }
            None => self.own_records(function).find_map(|record| record.definition),
        };
        matches!(name, Some(b"Thread.create.(fun)" | b"Stdlib__Domain.spawn.body"))
    }

    /// OCaml 5's `caml_c_call_stack_args` adjusts a frame address that is an expression, which
    /// DWARF does not allow. It keeps the address of its `c_stack_link` in `rbx`.
    pub(crate) fn stack_arguments_rule(&self, address: u64) -> Option<Rule> {
        let function = self.function_at(address).filter(|_| self.arch() == crate::Arch::Amd64)?;
        self.runtime().filter(|runtime| runtime.stack_model == StackModel::Fibers)?;
        self.symbol(function).filter(|symbol| symbol == "caml_c_call_stack_args")?;
        let pushed = if self.has_frame_pointers() { 16 } else { 8 };
        let frame_address = Value { register: amd64::RBX, offset: 8, then_load: Some(pushed) };
        Some(Rule {
            frame_address,
            return_address: Saved::AtFrame(-8),
            saved: Vec::new(),
            is_signal: false,
        })
    }

    /// Whether the call is one by which C code runs OCaml code.
    pub fn enters_ocaml(&self, call: Call) -> bool {
        let entry = self.runtime().and_then(|runtime| self.function_at(runtime.entry_marker));
        let is_entry =
            |callee| matches!(callee, Callee::Direct(at) if entry.is_some_and(|f| f.contains(at)));
        self.tail_closure(call.callee).into_iter().any(is_entry)
    }

    /// Whether the function is one of the runtime's hand-written stubs, whose CFI has holes.
    pub fn is_runtime_stub(&self, function: Function) -> bool {
        const STUBS: [&str; 9] = [
            "caml_c_call",
            "caml_raise_exn",
            "caml_reraise_exn",
            "caml_raise_exception",
            "caml_perform",
            "caml_reperform",
            "caml_resume",
            "caml_runstack",
            "caml_ml_array_bound_error",
        ];
        self.symbol(function).is_some_and(|symbol| STUBS.contains(&&*symbol))
    }
}

/// Whether the symbol, mangled or not, is that of a function that a stack starts with.
pub fn starts_stack(symbol: &str) -> bool {
    let is_entry = |name: String| name == "Thread.(fun)" || name == "Stdlib.Domain.body";
    let may_be_entry = symbol.contains("Thread") || symbol.contains("Domain");
    symbol == "caml_program"
        || may_be_entry && SymbolName::parse(symbol).is_some_and(|symbol| is_entry(symbol.name()))
}

/// The first OCaml string in the data that reads like a release number.
pub(crate) fn version_string(elf: &Elf) -> Option<String> {
    const STRING_TAG: u8 = 252;
    let data = elf.segments.iter().filter(|segment| segment.writable);
    let mut found = data.flat_map(|segment| {
        let bytes = &elf.bytes[segment.file.clone()];
        (0..bytes.len()).filter(|at| (segment.address + *at as u64).is_multiple_of(8)).filter_map(
            |at| match bytes[at..] {
                [STRING_TAG, _, 0, 0, 0, 0, 0, 0, b'4' | b'5', b'.', ..] => {
                    str::from_utf8(crate::bytes::until_nul(&bytes[at + 8..])?).ok()
                }
                _ => None,
            },
        )
    });
    // The program's own units come before the standard library, and may hold such strings too.
    let sys = ["camlStdlib__Sys.data_begin", "camlStdlib__Sys__data_begin"];
    let start = sys.iter().find_map(|name| elf.label(name)).map(|at| elf.read_from(at).as_ptr());
    let in_sys = |text: &&str| start.is_none_or(|start| text.as_ptr() >= start);
    found.find(|text| in_sys(text) && is_release(text)).map(str::to_owned)
}

fn is_release(text: &str) -> bool {
    let numbers = text.split(['+', '~']).next().unwrap_or_default();
    let is_number = |part: &str| matches!(part.len(), 1 | 2) && part.parse::<u8>().is_ok();
    text.len() < 40 && numbers.split('.').count() == 3 && numbers.split('.').all(is_number)
}
