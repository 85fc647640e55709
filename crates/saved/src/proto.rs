//! The messages of pprof's `profile.proto` that we use, and our conventions within them, which
//! the reader and the writer share. `docs/saved-profile.md` describes the format.

pub(crate) use prost::Message;

/// The version of our conventions. A reader keeps reading every earlier one.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// How our comments start.
pub(crate) mod comment {
    pub(crate) const FORMAT: &str = "ocaml-callgraph format ";
    pub(crate) const EVENT: &str = "event: ";
    pub(crate) const DIRECTORY: &str = "directory: ";
}

/// The keys of our labels.
pub(crate) mod label {
    pub(crate) const COMMAND: &str = "comm";
    pub(crate) const PID: &str = "pid";
    pub(crate) const TID: &str = "tid";
    pub(crate) const ESTIMATED_FROM: &str = "estimated_from";
    pub(crate) const ESTIMATED_TO: &str = "estimated_to";
}

/// The file names of the mappings that tell kinds of code apart. Any other is a library's.
pub(crate) mod mapping {
    pub(crate) const OCAML: &str = "[ocaml]";
    pub(crate) const NATIVE: &str = "[runtime and C]";
    pub(crate) const KERNEL: &str = "[kernel.kallsyms]";
    pub(crate) const MARKER: &str = "[marker]";
}

/// The field of a profile that holds its samples. They are most of its bytes, so they are
/// written and read one at a time, and [`Profile`] leaves them out.
pub(crate) const SAMPLE_FIELD: u32 = 2;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub(crate) sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub(crate) function: Vec<Function>,
    #[prost(bytes, repeated, tag = "6")]
    pub(crate) string_table: Vec<Vec<u8>>,
    #[prost(int64, tag = "10")]
    pub(crate) duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub(crate) period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    pub(crate) period: i64,
    #[prost(int64, repeated, tag = "13")]
    pub(crate) comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    pub(crate) default_sample_type: i64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct ValueType {
    #[prost(int64, tag = "1")]
    pub(crate) kind: i64,
    #[prost(int64, tag = "2")]
    pub(crate) unit: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    pub(crate) location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub(crate) value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) label: Vec<Label>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Label {
    #[prost(int64, tag = "1")]
    pub(crate) key: i64,
    #[prost(int64, tag = "2")]
    pub(crate) str: i64,
    #[prost(int64, tag = "3")]
    pub(crate) num: i64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Mapping {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    #[prost(int64, tag = "5")]
    pub(crate) filename: i64,
    #[prost(bool, tag = "7")]
    pub(crate) has_functions: bool,
    #[prost(bool, tag = "8")]
    pub(crate) has_filenames: bool,
    #[prost(bool, tag = "9")]
    pub(crate) has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    pub(crate) has_inline_frames: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Location {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) mapping_id: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) address: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    pub(crate) line: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Line {
    #[prost(uint64, tag = "1")]
    pub(crate) function_id: u64,
    #[prost(int64, tag = "2")]
    pub(crate) line: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Function {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    #[prost(int64, tag = "2")]
    pub(crate) name: i64,
    #[prost(int64, tag = "3")]
    pub(crate) system_name: i64,
    #[prost(int64, tag = "4")]
    pub(crate) filename: i64,
    #[prost(int64, tag = "5")]
    pub(crate) start_line: i64,
    /// Ours, which other readers skip: its place among its namesakes, and their number.
    #[prost(uint32, repeated, tag = "100")]
    pub(crate) rank: Vec<u32>,
    /// Ours too: pairs of a line that allocates and the bytes of a block.
    #[prost(uint32, repeated, tag = "101")]
    pub(crate) blocks: Vec<u32>,
}

impl Sample {
    /// Appends it as a field of a profile.
    pub(crate) fn append_to(&self, bytes: &mut Vec<u8>) {
        prost::encoding::message::encode(SAMPLE_FIELD, self, bytes);
    }
}

/// The number and the contents of each top-level field, until one is not sound. A number's
/// contents are empty.
pub(crate) fn fields(mut bytes: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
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
pub(crate) fn samples(profile: &[u8]) -> impl Iterator<Item = Option<Sample>> {
    fields(profile)
        .filter(|&(field, _)| field == SAMPLE_FIELD)
        .map(|(_, bytes)| Sample::decode(bytes).ok())
}
