//! The steps of a path from a root, and their names. None holds any of the program's data.

use binary::heap::{Bigarray, Header, Tag};
use profile::{Function, Language};

use crate::process::Process;

/// With more fields than this a block is most likely an array, whose length says little.
const MAX_COUNTED_FIELDS: u64 = 15;
/// What the runtime's custom blocks are, by their identifiers.
const CUSTOM_NAMES: [(&str, &str); 6] = [
    ("_i", "int32"),
    ("_j", "int64"),
    ("_n", "nativeint"),
    ("_chan", "channel"),
    ("_mutex", "mutex"),
    ("_condition", "condition"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Label {
    /// The root with this index.
    Root(usize),
    /// A block with this tag and number of fields. That is 0 where it is not shown.
    Block(Tag, u8),
    /// A closure with this code.
    Closure(u64),
    /// A custom block with these operations.
    Custom(u64),
    /// The frame of a suspended fiber with this return address, or else its handlers.
    Suspended(Option<u64>),
    /// A Bigarray's elements, and whether they are a mapped file.
    Payload(bool),
    /// Steps that are left out.
    Omitted,
}

impl Label {
    pub(crate) fn of_block(process: &Process<'_>, value: u64, header: Header) -> Label {
        match process.runtime.tag(header) {
            Tag::Closure => {
                Label::Closure(process.runtime.closure_code(value, &process.words()).unwrap_or(0))
            }
            Tag::Custom => Label::Custom(process.memory.word(value).unwrap_or(0)),
            tag @ Tag::Structured(_) if header.fields() <= MAX_COUNTED_FIELDS => {
                Label::Block(tag, header.fields() as u8)
            }
            tag => Label::Block(tag, 0),
        }
    }

    pub(crate) fn is_bigarray(self, process: &Process<'_>) -> bool {
        matches!(self, Label::Custom(it) if identifier(process, it).is_some_and(|it| Bigarray::has_identifier(&it)))
    }

    /// Its function in a profile, and its line. A root has its own.
    pub(crate) fn frame(self, process: &Process<'_>) -> (Function, u32) {
        let plain = |name: &str| (Function { name: name.into(), ..Function::default() }, 0);
        let (function, line) = match self {
            Label::Block(tag, fields) => plain(&block_name(tag, fields)),
            Label::Closure(code) => match function_at(process, code) {
                Some(function) if binary::runtime_names::is_curry(&function.name) => {
                    plain("partial application")
                }
                Some(Function { name, file, line, .. }) => (
                    Function { name: format!("closure {name}"), file, line, ..Function::default() },
                    line,
                ),
                None => plain("closure"),
            },
            Label::Custom(_) if self.is_bigarray(process) => plain("Bigarray"),
            Label::Custom(operations) => {
                let identifier = identifier(process, operations).unwrap_or_default();
                let known = CUSTOM_NAMES.into_iter().find(|&(known, _)| known == identifier);
                plain(
                    known
                        .map_or(format!("custom block {identifier}"), |(_, name)| name.into())
                        .trim_end(),
                )
            }
            Label::Suspended(pc) => match pc.and_then(|pc| frame_at(process, pc)) {
                Some((function, line)) => {
                    (Function { name: format!("{} (suspended)", function.name), ..function }, line)
                }
                None => plain("effect handlers (suspended)"),
            },
            Label::Payload(false) => plain("Bigarray data"),
            Label::Payload(true) => plain("Bigarray data in a mapped file"),
            Label::Root(_) | Label::Omitted => plain("…"),
        };
        (Function { language: Language::Data, ..function }, line)
    }
}

fn block_name(tag: Tag, fields: u8) -> String {
    let plural = if fields == 1 { "" } else { "s" };
    match tag {
        Tag::Structured(0) if fields == 0 => "array or large record".into(),
        Tag::Structured(0) => format!("block of {fields} field{plural}"),
        Tag::Structured(number) if fields == 0 => format!("large block with tag {number}"),
        Tag::Structured(number) => format!("block of {fields} field{plural}, tag {number}"),
        Tag::Continuation => "continuation".into(),
        Tag::Lazy => "lazy value".into(),
        Tag::Object => "object or exception constructor".into(),
        Tag::Abstract => "weak array, ephemeron or abstract block".into(),
        Tag::String => "string".into(),
        Tag::Float => "float".into(),
        Tag::Floats => "float array".into(),
        Tag::Closure => "closure".into(),
        Tag::Custom => "custom block".into(),
    }
}

fn identifier(process: &Process<'_>, operations: u64) -> Option<String> {
    let (image, address) = process.locate(operations)?;
    image.custom_identifier(address)
}

fn function_at(process: &Process<'_>, code: u64) -> Option<Function> {
    let (image, address) = process.locate(code)?;
    let source = image.source(image.function_at(address)?);
    let (name, file) = (source.name.clone(), source.file.clone());
    (!name.is_empty()).then(|| Function { name, file, line: source.line, ..Function::default() })
}

/// The function that has a frame with this return address, and the line of the call.
pub(crate) fn frame_at(process: &Process<'_>, pc: u64) -> Option<(Function, u32)> {
    let (image, address) = process.locate(pc)?;
    let frames = image.call_frames(image.function_at(address.checked_sub(1)?)?, address, None);
    let unnamed = || Function { name: "[unknown]".into(), ..Function::default() };
    Some((function_at(process, pc - 1).unwrap_or_else(unnamed), frames.first()?.line))
}
