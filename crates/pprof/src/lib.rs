//! The messages of pprof's `profile.proto` that we use, and our conventions within them, which
//! the reader and the writer share. `docs/saved-profile.md` describes the format.
//!
//! Internal to `ocaml-callgraph`; this API may change in any release.
#![allow(missing_docs, reason = "the fields are profile.proto's, under its names")]

pub use prost::Message;

/// The version of our conventions. A reader keeps reading every earlier one.
pub const FORMAT_VERSION: u32 = 1;

/// How our comments start.
pub mod comment {
    pub const FORMAT: &str = "ocaml-callgraph format ";
    pub const EVENT: &str = "event: ";
    pub const DIRECTORY: &str = "directory: ";
}

/// The keys of our labels.
pub mod label {
    pub const COMMAND: &str = "comm";
    pub const PID: &str = "pid";
    pub const TID: &str = "tid";
    pub const ESTIMATED_FROM: &str = "estimated_from";
    pub const ESTIMATED_TO: &str = "estimated_to";
}

/// The file names of the mappings that tell kinds of code apart. Any other is a library's.
pub mod mapping {
    pub const OCAML: &str = "[ocaml]";
    pub const NATIVE: &str = "[runtime and C]";
    pub const KERNEL: &str = "[kernel.kallsyms]";
    pub const MARKER: &str = "[marker]";
}

/// The field of a profile that holds its samples. They are most of its bytes, so they are
/// written and read one at a time, and [`Profile`] leaves them out.
pub const SAMPLE_FIELD: u32 = 2;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "3")]
    pub mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub function: Vec<Function>,
    #[prost(bytes, repeated, tag = "6")]
    pub string_table: Vec<Vec<u8>>,
    #[prost(int64, tag = "10")]
    pub duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    pub period: i64,
    #[prost(int64, repeated, tag = "13")]
    pub comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    pub default_sample_type: i64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct ValueType {
    #[prost(int64, tag = "1")]
    pub kind: i64,
    #[prost(int64, tag = "2")]
    pub unit: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    pub location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub label: Vec<Label>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Label {
    #[prost(int64, tag = "1")]
    pub key: i64,
    #[prost(int64, tag = "2")]
    pub str: i64,
    #[prost(int64, tag = "3")]
    pub num: i64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(int64, tag = "5")]
    pub filename: i64,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_filenames: bool,
    #[prost(bool, tag = "9")]
    pub has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    pub has_inline_frames: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping_id: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    pub line: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
    #[prost(int64, tag = "2")]
    pub line: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(int64, tag = "2")]
    pub name: i64,
    #[prost(int64, tag = "3")]
    pub system_name: i64,
    #[prost(int64, tag = "4")]
    pub filename: i64,
    #[prost(int64, tag = "5")]
    pub start_line: i64,
    /// Ours, which other readers skip: its place among its namesakes, and their number.
    #[prost(uint32, repeated, tag = "100")]
    pub rank: Vec<u32>,
    /// Ours too: pairs of a line that allocates and the bytes of a block.
    #[prost(uint32, repeated, tag = "101")]
    pub blocks: Vec<u32>,
}

impl Sample {
    /// Appends it as a field of a profile.
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        prost::encoding::message::encode(SAMPLE_FIELD, self, bytes);
    }
}

/// The number and the contents of each top-level field, until one is not sound. A number's
/// contents are empty.
pub fn fields(mut bytes: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    use prost::encoding::{WireType, decode_key, decode_varint};
    std::iter::from_fn(move || {
        let (field, kind) = decode_key(&mut bytes).ok()?;
        let value = decode_varint(&mut bytes).ok()?;
        match kind {
            WireType::Varint => Some((field, &[][..])),
            WireType::LengthDelimited => {
                Some((field, bytes.split_off(..usize::try_from(value).ok()?)?))
            }
            _ => None,
        }
    })
}

/// The samples of an encoded profile.
pub fn samples(profile: &[u8]) -> impl Iterator<Item = Option<Sample>> {
    fields(profile)
        .filter(|&(field, _)| field == SAMPLE_FIELD)
        .map(|(_, bytes)| Sample::decode(bytes).ok())
}
