//! Functions, and what makes two of them the same one.

use binary::runtime_names;
use rustc_hash::FxHashMap;

use crate::{Memory, Owner, Wait};

/// A function of a [`Profile`](crate::Profile).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(u32);

impl FunctionId {
    /// The function's place in a table with one entry a function.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The kind of code that a function is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Language {
    /// Compiled by `ocamlopt`.
    Ocaml,
    /// Other user-space code, the OCaml runtime included.
    #[default]
    Native,
    /// The kernel.
    Kernel,
    /// Not code: a [`Marker`].
    Marker,
    /// Not code either: in a snapshot of a heap, a kind of block or of memory.
    Data,
}

/// A frame that is no code. Most stand for frames that we do not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    /// The root of every stack whose outer end is missing.
    UnknownCaller,
    /// Under the unknown caller: the stack is a whole fiber, whose parent is not in the data.
    Fiber,
    /// Frames are missing between the caller and the callee on either side.
    Gap,
    /// With `--only-own`, a stack that has no function of the user's.
    NotOwn,
    /// The whole stack of a page that a minor collection touched first. Whoever set that off did
    /// not make the blocks that survived.
    Promotion,
    /// The frames inside it, up to a callback, are of promises that wait for that callback.
    Awaits,
    /// The frame outside it is only the oldest of those that wait for this promise.
    SeveralWaiters,
    /// More promises wait than were followed.
    MoreWaiters,
    /// The innermost frame of a page fault: what the page is for.
    Memory(Memory),
    /// The innermost frame of a waiting thread: what it waits for.
    Wait(Wait),
}

impl Marker {
    /// The marker with this [`name`](Marker::name).
    pub fn named(name: &str) -> Option<Marker> {
        use Marker::{
            Awaits, Fiber, Gap, MoreWaiters, NotOwn, Promotion, SeveralWaiters, UnknownCaller,
        };
        let gaps =
            [UnknownCaller, Fiber, Gap, NotOwn, Promotion, Awaits, SeveralWaiters, MoreWaiters]
                .into_iter();
        let all = gaps.chain(Memory::ALL.map(Marker::Memory)).chain(Wait::ALL.map(Marker::Wait));
        { all }.find(|marker| marker.name() == name)
    }

    /// The marker's name in every output.
    pub fn name(self) -> &'static str {
        match self {
            Marker::UnknownCaller => "[unknown caller]",
            Marker::Fiber => "[fiber]",
            Marker::Gap => "[missing frames]",
            Marker::NotOwn => "[not your code]",
            Marker::Promotion => "[promotion]",
            Marker::Awaits => "[Lwt promises]",
            Marker::SeveralWaiters => "[one of several waiters]",
            Marker::MoreWaiters => "[more waiters]",
            Marker::Memory(kind) => kind.marker_name(),
            Marker::Wait(kind) => kind.marker_name(),
        }
    }
}

/// What is known of the text that a function was compiled from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SourceCheck {
    /// Its file was not found, or not looked for.
    #[default]
    Unknown,
    /// Its file was found, but had been written after the program was built.
    Newer,
    /// Its file had this checksum.
    Checksum(u32),
}

/// A function as the programmer knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// The name in the source, or the symbol.
    pub name: String,
    /// The kind of code.
    pub language: Language,
    /// The source file as the compiler recorded it; empty if unknown.
    pub file: String,
    /// The line of the definition; 0 if unknown.
    pub line: u32,
    /// For OCaml code, its library, if that is known and not the standard one. For other code, the
    /// file name of the binary that holds it, unless that is an OCaml binary or the kernel.
    pub library: String,
    /// Whose code it is.
    pub owner: Owner,
    /// What its file must be like to be its source.
    pub source: SourceCheck,
    /// The OCaml program that holds it, if its recording has several and it is not standard.
    pub program: String,
    /// Its place, from 1, among the binary's functions that have its source path, and how many
    /// those are. This tells lambdas and shadowed functions apart when their lines move.
    pub rank: Option<(u32, u32)>,
}

impl Function {
    /// Whether this function is the given marker.
    pub fn is(&self, marker: Marker) -> bool {
        self.language == Language::Marker && self.name == marker.name()
    }

    /// Whether it is OCaml code of the standard library, or a helper that the compiler made.
    pub fn is_standard(&self) -> bool {
        self.language == Language::Ocaml && runtime_names::is_standard(&self.name)
    }

    /// Whether all that names it is an address, as in `[prog+0x4f20]`. A rebuild changes that.
    pub(crate) fn is_nameless(&self) -> bool {
        self.name.starts_with('[') && self.name.contains("+0x")
    }

    /// The function as a part of this program. All programs share the standard library's.
    pub fn in_program(self, program: &str) -> Function {
        let is_own = self.language == Language::Ocaml && !self.is_standard();
        Function { program: if is_own { program.into() } else { String::new() }, ..self }
    }

    /// The module that defines it, or for other code, the library.
    pub fn module(&self) -> &str {
        let modules = self.name.split('.').take_while(|part| part.starts_with(char::is_uppercase));
        match (self.language, modules.map(|part| part.len() + 1).sum::<usize>()) {
            (Language::Ocaml, length @ 1..) => &self.name[..length - 1],
            (Language::Kernel, _) => "[kernel]",
            (Language::Marker, _) => &self.name,
            (Language::Data, _) => "[data]",
            _ if self.library.is_empty() => "[runtime and C]",
            _ => &self.library,
        }
    }

    /// The file or library, which tells it apart from another function of the same name.
    fn scope(&self) -> &str {
        if matches!(self.language, Language::Ocaml | Language::Data) {
            &self.file
        } else {
            &self.library
        }
    }

    fn is_in_other_program(&self, other: &Function) -> bool {
        self.program != other.program && !self.program.is_empty() && !other.program.is_empty()
    }

    fn is_same_as(&self, namesake: &Function) -> bool {
        let file_unknown = self.file.is_empty() || namesake.file.is_empty();
        self.language == namesake.language
            && !self.is_in_other_program(namesake)
            && (self.scope() == namesake.scope()
                || (self.language == Language::Ocaml && file_unknown))
    }
}

impl Memory {
    /// The kind of memory that the function is the marker of, if it is one.
    pub(crate) fn marked_by(function: &Function) -> Option<Memory> {
        Memory::ALL.into_iter().find(|&kind| function.is(Marker::Memory(kind)))
    }
}

impl From<Marker> for Function {
    fn from(marker: Marker) -> Function {
        Function { name: marker.name().into(), language: Language::Marker, ..Function::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Functions {
    all: Vec<Function>,
    by_name: FxHashMap<String, Vec<FunctionId>>,
}

impl Functions {
    pub(crate) fn intern(&mut self, function: Function) -> FunctionId {
        let namesakes = self.by_name.get(&function.name).map_or(&[][..], Vec::as_slice);
        if let Some(&id) = namesakes.iter().find(|id| self.all[id.index()].is_same_as(&function)) {
            // An inlined copy does not know the line of its definition. Where two copies do, the lower
            // line number is kept, so that the result does not depend on which came first.
            let known = &mut self.all[id.index()];
            if !function.file.is_empty()
                && (known.line == 0 || (1..known.line).contains(&function.line))
            {
                *known = function;
            }
            return id;
        }
        self.push(function)
    }

    pub(crate) fn push(&mut self, function: Function) -> FunctionId {
        let id = FunctionId(self.all.len() as u32);
        self.by_name.entry(function.name.clone()).or_default().push(id);
        self.all.push(function);
        id
    }

    pub(crate) fn get(&self, id: FunctionId) -> &Function {
        &self.all[id.index()]
    }

    pub(crate) fn get_mut(&mut self, id: FunctionId) -> &mut Function {
        &mut self.all[id.index()]
    }

    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = FunctionId> + use<> {
        (0..self.all.len() as u32).map(FunctionId)
    }

    pub(crate) fn label(&self, id: FunctionId) -> String {
        let function = self.get(id);
        let others = self.by_name[&function.name].iter().filter(|&&other| other != id);
        let namesakes = others.map(|&id| self.get(id)).filter(|f| f.language == function.language);
        let is_elsewhere = |other: &Function| other.is_in_other_program(function);
        let program = namesakes.clone().any(is_elsewhere).then_some(function.program.as_str());
        let scope = (!namesakes.clone().all(is_elsewhere)).then(|| function.scope());
        let places: Vec<&str> =
            program.into_iter().chain(scope).filter(|it| !it.is_empty()).collect();
        match places.is_empty() {
            true => function.name.clone(),
            false => format!("{} [{}]", function.name, places.join(": ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_standard_librarys_own_units_are_standard() {
        let is_standard = |name: &str| {
            Function { name: name.into(), language: Language::Ocaml, ..Function::default() }
                .is_standard()
        };
        let standard =
            ["Stdlib", "Stdlib.List.map", "camlStdlib__List.map_1", "CamlinternalLazy.force"];
        assert!(standard.into_iter().all(is_standard));
        let own = [
            "Stdlib_ext.map",
            "camlStdlib_ext__map_1",
            "Stdlibx",
            "Camlinternal_own.f",
            "Pervasives_.f",
        ];
        assert!(!own.into_iter().any(is_standard));
    }

    #[test]
    fn namesakes_in_one_file_get_the_lowest_line_number_in_any_order() {
        for lines in [[0, 420, 422], [422, 0, 420], [420, 422, 0], [422, 420, 0]] {
            let mut functions = Functions::default();
            let ids = lines.map(|line| {
                let (name, file) = ("M.f".into(), "m.ml".into());
                let language = Language::Ocaml;
                functions.intern(Function { name, file, line, language, ..Function::default() })
            });
            assert_eq!(ids.map(|id| functions.get(id).line), [420; 3]);
        }
    }
}
