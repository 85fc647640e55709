//! The messages of pprof's `profile.proto` that we use, and our conventions within them, which
//! the reader and the writer share. Fields from 100 on are ours, and other readers skip them.

use profile::{Language, Owner};
pub(crate) use prost::Message;

/// The version of our conventions. A reader keeps reading every earlier one.
pub(crate) const FORMAT_VERSION: u32 = 3;

/// The most samples that the reader takes from one file, over all its measures.
pub(crate) const MAX_SAMPLES: usize = 32 << 20;

/// A function's language is stored as its place here, from 1.
pub(crate) const LANGUAGES: [Language; 5] =
    [Language::Ocaml, Language::Native, Language::Kernel, Language::Marker, Language::Data];

/// A function's owner is its place in this list, from 0.
pub(crate) const OWNERS: [Owner; 3] = [Owner::Unknown, Owner::User, Owner::Other];

/// How our comments start.
pub(crate) mod comment {
    pub(crate) const FORMAT: &str = "ocaml-callgraph format ";
    /// Format 1 names its one event so.
    pub(crate) const EVENT: &str = "event: ";
    pub(crate) const MEASURE: &str = "measure: ";
    pub(crate) const ESTIMATED_START: &str = "the start time is an estimate";
    pub(crate) const DIRECTORY: &str = "directory: ";
}

/// The keys of our labels.
pub(crate) mod label {
    pub(crate) const COMMAND: &str = "comm";
    pub(crate) const PID: &str = "pid";
    pub(crate) const TID: &str = "tid";
    pub(crate) const DOMAIN: &str = "domain";
    pub(crate) const HELPER: &str = "runtime_thread";
    /// It is only for readers that drop the two numbers below.
    pub(crate) const EVIDENCE: &str = "evidence";
    pub(crate) const ESTIMATED_FROM: &str = "estimated_from";
    pub(crate) const ESTIMATED_TO: &str = "estimated_to";
}

/// The file names of the mappings that tell kinds of code apart. Any other is a library's.
pub(crate) mod mapping {
    pub(crate) const OCAML: &str = "[ocaml]";
    pub(crate) const DATA: &str = "[data]";
    pub(crate) const NATIVE: &str = "[runtime and C]";
    pub(crate) const KERNEL: &str = "[kernel.kallsyms]";
    pub(crate) const MARKER: &str = "[marker]";
}

/// The field of a profile that holds its samples. They are most of its bytes, so they are
/// written and read one at a time, and [`Profile`] leaves them out.
pub(crate) const SAMPLE_FIELD: u32 = 2;
pub(crate) const STRING_FIELD: u32 = 6;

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
    #[prost(int64, tag = "9")]
    pub(crate) time_nanos: i64,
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
    #[prost(message, repeated, tag = "100")]
    pub(crate) run: Vec<Run>,
    #[prost(message, repeated, tag = "101")]
    pub(crate) timeline: Vec<Timeline>,
    #[prost(uint64, tag = "102")]
    pub(crate) time_resolution: u64,
}

/// A [`profile::Run`]. Times are in nanoseconds, and the start counts from 1970.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Run {
    #[prost(string, repeated, tag = "1")]
    pub(crate) command_line: Vec<String>,
    #[prost(uint64, optional, tag = "2")]
    pub(crate) start: Option<u64>,
    #[prost(bool, tag = "3")]
    pub(crate) is_start_estimated: bool,
    #[prost(uint64, optional, tag = "4")]
    pub(crate) clock_at_start: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    pub(crate) elapsed: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    pub(crate) processor_time: Option<u64>,
    #[prost(oneof = "Exit", tags = "7, 8")]
    pub(crate) exit: Option<Exit>,
    #[prost(string, optional, tag = "9")]
    pub(crate) compiler: Option<String>,
    #[prost(string, optional, tag = "10")]
    pub(crate) approximate: Option<String>,
    #[prost(message, optional, tag = "11")]
    pub(crate) following: Option<Following>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Following {
    #[prost(uint64, repeated, tag = "1")]
    pub(crate) time: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    pub(crate) live_bytes: Vec<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub(crate) heap_at_end: Option<u64>,
    #[prost(uint64, tag = "4")]
    pub(crate) lost: u64,
    #[prost(bool, tag = "5")]
    pub(crate) is_attached: bool,
    #[prost(bool, tag = "6")]
    pub(crate) may_have_garbage: bool,
}

#[derive(Clone, Copy, PartialEq, prost::Oneof)]
pub(crate) enum Exit {
    #[prost(int32, tag = "7")]
    Status(i32),
    #[prost(int32, tag = "8")]
    Signal(i32),
}

/// Consecutive samples of one measure. Each list has one entry for each sample.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Timeline {
    /// The place of the measure's comment among those of all measures, from 0.
    #[prost(uint32, tag = "1")]
    pub(crate) measure: u32,
    /// The place in the file, from 0, of the pprof sample that has its stack and thread.
    #[prost(uint32, repeated, tag = "2")]
    pub(crate) row: Vec<u32>,
    /// Its time less that of the one before it in this message, modulo 2^64.
    #[prost(sint64, repeated, tag = "3")]
    pub(crate) time_step: Vec<i64>,
    #[prost(uint64, repeated, tag = "4")]
    pub(crate) weight: Vec<u64>,
    #[prost(uint64, repeated, tag = "5")]
    pub(crate) count: Vec<u64>,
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
    /// The innermost frame is the first.
    #[prost(message, repeated, tag = "4")]
    pub(crate) line: Vec<Line>,
    /// Whether the outermost frame is inlined too, into a function that was hidden.
    #[prost(bool, tag = "100")]
    pub(crate) is_inlined: bool,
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
    /// Its place among the functions with its source path, and their number.
    #[prost(uint32, repeated, tag = "100")]
    pub(crate) rank: Vec<u32>,
    /// Pairs of a line that allocates and the bytes of a block.
    #[prost(uint32, repeated, tag = "101")]
    pub(crate) blocks: Vec<u32>,
    /// Its place in [`LANGUAGES`]. With 0, a location's mapping gives the language and the library.
    #[prost(uint32, tag = "102")]
    pub(crate) language: u32,
    #[prost(int64, tag = "103")]
    pub(crate) library: i64,
    #[prost(int64, tag = "104")]
    pub(crate) program: i64,
    /// Its place in [`OWNERS`].
    #[prost(uint32, tag = "105")]
    pub(crate) owner: u32,
    #[prost(fixed32, optional, tag = "106")]
    pub(crate) source_checksum: Option<u32>,
    #[prost(bool, tag = "107")]
    pub(crate) is_source_newer: bool,
}

impl Sample {
    /// Appends it as a field of a profile.
    pub(crate) fn append_to(&self, bytes: &mut Vec<u8>) {
        prost::encoding::message::encode(SAMPLE_FIELD, self, bytes);
    }
}

/// The number and the contents of each top-level field, until one cannot be read. A varint field's
/// contents are given as empty.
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
