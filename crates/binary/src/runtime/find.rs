//! Finding the runtime in an image, and telling its functions from the others.

use super::fibers::pushed_by_call;
use super::landmarks::{Runtime, entry_rule};
use super::versions::Version;
use super::{names, release};
use crate::amd64::decode::RBX;
use crate::call::{Call, Callee};
use crate::elf::Arch;
use crate::image::Image;
use crate::names::parts::SymbolName;
use crate::rule::{Rule, Saved, Value};
use crate::symbols::Function;

impl Image {
    /// The OCaml runtime, if it is linked into this image.
    pub fn runtime(&self) -> Option<&Runtime> {
        self.runtime.get_or_init(|| self.find_runtime()).as_ref()
    }

    fn find_runtime(&self) -> Option<Runtime> {
        let descriptors = self.tables()?.descriptors().iter();
        let mut markers = descriptors.filter(|d| d.returns_to_c()).map(|d| d.return_address);
        let (entry_marker, fiber_marker) = (markers.next()?, markers.next());
        let version = self.version(fiber_marker.is_some());
        // `caml_start_program` loads the address of no other function.
        let program = self.function_at(entry_marker).and_then(|entry| {
            let is_other_code = |&address: &u64| self.is_code(address) && !entry.contains(address);
            self.exits(entry).addresses.iter().copied().find(is_other_code)
        });
        let entry_rule = entry_rule(&version, self.arch());
        Some(Runtime { version, entry_marker, entry_rule, fiber_marker, program })
    }

    pub(super) fn version(&self, has_fibers: bool) -> Version {
        Version::of(release::find(&self.elf).map(|(_, release)| release), has_fibers)
    }

    /// `Sys.ocaml_version`, which is absent if the program does not link `Sys`.
    pub fn ocaml_version(&self) -> Option<String> {
        release::find(&self.elf).map(|(text, _)| text.to_owned())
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
        if let Some(symbol) = self.symbol(function) {
            return starts_stack(&symbol);
        }
        self.is_program(function)
            || (self.own_records(function).find_map(|record| record.definition))
                .is_some_and(|path| names::THREAD_BODY_DEFINITIONS.contains(&path))
    }

    /// Whether the function is `caml_program`, whether or not it has a symbol.
    pub(crate) fn is_program(&self, function: Function) -> bool {
        self.runtime().is_some_and(|runtime| runtime.program == Some(function.start))
    }

    /// OCaml 5's `caml_c_call_stack_args` adjusts a frame address that is an expression, which
    /// DWARF does not allow. It keeps the address of its `c_stack_link` in `rbx`.
    pub(crate) fn stack_arguments_rule(&self, address: u64) -> Option<Rule> {
        let function = self.function_at(address).filter(|_| self.arch() == Arch::Amd64)?;
        self.runtime()?.fibers()?;
        self.symbol(function).filter(|symbol| symbol == names::C_CALL_STACK_ARGS)?;
        let then_load = Some(pushed_by_call(self.has_frame_pointers()));
        Some(Rule {
            frame_address: Value { register: RBX, offset: 8, then_load },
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

    /// Whether the function is one of the runtime's hand-written stubs whose CFI has holes.
    pub fn is_runtime_stub(&self, function: Function) -> bool {
        self.symbol(function).is_some_and(|symbol| names::STUBS_WITH_POOR_CFI.contains(&&*symbol))
    }
}

/// Whether the symbol, mangled or not, is that of a function that a stack starts with.
pub fn starts_stack(symbol: &str) -> bool {
    let is_body = |symbol: SymbolName| names::THREAD_BODIES.contains(&&*symbol.name());
    let may_be_body = symbol.contains("Thread") || symbol.contains("Domain");
    symbol == names::PROGRAM || may_be_body && SymbolName::parse(symbol).is_some_and(is_body)
}
