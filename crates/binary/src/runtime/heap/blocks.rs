//! What is in a block. A value is the address of the block's first field, and its header lies before that.

use std::ops::Range;

use super::{Generation, HeapRuntime, Words, field};
use crate::image::Image;
use crate::runtime::values::{CLOSURE_TAG, CONTINUATION_TAG, INFIX_TAG, STRING_TAG, field_count};

/// A block's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub u64);

/// What a block's tag says that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    /// A tuple, record or array, or the constructor with this number.
    Structured(u8),
    /// A suspended fiber.
    Continuation,
    /// A lazy value, forced or not.
    Lazy,
    /// A function with its environment.
    Closure,
    /// An object, or an exception's constructor.
    Object,
    /// A weak array, an ephemeron, or bytes that belong to C.
    Abstract,
    /// A string or bytes.
    String,
    /// One float.
    Float,
    /// An array or a record of floats.
    Floats,
    /// A block with operations written in C.
    Custom,
}

/// The memory outside the heap that a Bigarray holds.
#[derive(Clone, Copy, Debug)]
pub struct Bigarray {
    /// Where it starts. A slice gives the start of the whole.
    pub data: u64,
    /// The bytes of its elements, or of the whole mapping if it is a slice of a mapped file.
    pub bytes: u64,
    /// It shares its memory with slices, so that can be larger.
    pub is_shared: bool,
    /// It is a mapped file, and not from `malloc`.
    pub is_mapped: bool,
}

impl Header {
    /// The number of the block's fields.
    pub fn fields(self) -> u64 {
        field_count(self.0)
    }

    /// The block's size with its header.
    pub fn bytes(self) -> u64 {
        8 * (self.fields() + 1)
    }

    /// If it is the header of a function inside a closure, how far into that it is.
    pub fn infix_offset(self) -> Option<u64> {
        (self.0 as u8 == INFIX_TAG).then(|| 8 * self.fields())
    }

    /// In OCaml 4's major heap a free block is blue, or has no fields.
    pub(super) fn is_free_in_chunk(self) -> bool {
        self.0 >> 8 & 3 == 2 || self.fields() == 0
    }
}

impl HeapRuntime {
    /// What a block with this header is.
    pub fn tag(&self, header: Header) -> Tag {
        let has_effects = matches!(self.generation, Generation::Five { .. });
        match header.0 as u8 {
            CONTINUATION_TAG if has_effects => Tag::Continuation,
            244 if has_effects => Tag::Lazy,
            246 | 250 => Tag::Lazy,
            CLOSURE_TAG => Tag::Closure,
            248 => Tag::Object,
            251 => Tag::Abstract,
            STRING_TAG => Tag::String,
            253 => Tag::Float,
            254 => Tag::Floats,
            255 => Tag::Custom,
            number => Tag::Structured(number),
        }
    }

    /// The addresses of those of the block's fields that keep their values alive.
    pub fn strong_fields(&self, value: u64, header: Header, memory: &impl Words) -> Range<u64> {
        let first = match self.tag(header) {
            Tag::Closure if self.layout.has_closure_info => {
                field(memory, value, 8).map_or(u64::MAX, |info| info << 8 >> 9)
            }
            Tag::Structured(_) | Tag::Lazy | Tag::Closure | Tag::Object => 0,
            _ => u64::MAX,
        };
        value + 8 * first.min(header.fields())..value + 8 * header.fields()
    }

    /// The code of the closure's own function. With several arguments, the first field is a helper's.
    pub fn closure_code(&self, value: u64, memory: &impl Words) -> Option<u64> {
        let info = field(memory, value, 8)? as i64;
        let arity = if self.layout.has_closure_info { info >> 56 } else { info >> 1 };
        field(memory, value, if matches!(arity, 0 | 1) { 0 } else { 16 })
    }

    /// The addresses of an ephemeron's data, and those of its keys.
    pub fn ephemeron_fields(&self, value: u64, header: Header) -> (Range<u64>, Range<u64>) {
        (value + 8..value + 16, value + 16..value + 8 * header.fields())
    }
}

impl Bigarray {
    /// Whether custom blocks with this [identifier](Image::custom_identifier) are Bigarrays.
    pub fn has_identifier(identifier: &str) -> bool {
        identifier.starts_with("_bigarr")
    }

    /// What the Bigarray at `value` holds, unless that belongs to C code.
    pub fn read(value: u64, memory: &impl Words) -> Option<Bigarray> {
        const ELEMENT_BYTES: [u64; 14] = [4, 8, 1, 1, 2, 2, 4, 8, 8, 8, 8, 16, 1, 2];
        const MAX_RANK: u64 = 16;
        const FROM_MALLOC: u64 = 0x200;
        const MAPPED: u64 = 0x400;
        let [data, rank, flags, proxy] = [8, 16, 24, 32].map(|offset| field(memory, value, offset));
        let (flags, proxy) = (flags.filter(|flags| flags & (FROM_MALLOC | MAPPED) != 0)?, proxy?);
        let mut dimensions =
            (0..rank?.min(MAX_RANK)).map(|index| field(memory, value, 40 + 8 * index));
        let element = *ELEMENT_BYTES.get(usize::from(flags as u8))?;
        let bytes =
            dimensions.try_fold(element, |bytes, dimension| bytes.checked_mul(dimension?))?;
        let (data, whole) = match proxy {
            0 => (data?, 0),
            _ => (field(memory, proxy, 8)?, field(memory, proxy, 16)?),
        };
        Some(Bigarray {
            data,
            bytes: bytes.max(whole),
            is_shared: proxy != 0,
            is_mapped: flags & MAPPED != 0,
        })
    }
}

impl Image {
    /// The identifier in the table of custom operations at this address, such as `_chan`.
    pub fn custom_identifier(&self, operations: u64) -> Option<String> {
        let identifier = self.elf.string(self.elf.pointer(operations).filter(|&at| at != 0)?)?;
        Some(String::from_utf8_lossy(identifier).into_owned())
    }
}
