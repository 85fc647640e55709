//! What a recording says of itself: in a file's header and closing sections, or a pipe's records.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;

use super::attr::{Attr, Attrs};
use super::cursor::{Cursor, words};
use super::split::Raw;
use super::{kind, tracepoints};
use crate::Error;

const FILE_HEADER_SIZE: u64 = 104;
/// The most that the header may claim for one of the sections that we read.
pub(super) const MAX_SECTION: u64 = 64 << 20;

const BUILD_IDS: u64 = 2;
const RELEASE: u64 = 4;
const COMMAND_LINE: u64 = 11;
const EVENT_NAMES: u64 = 12;
const DIRECTORY: u64 = 24;
const CLOCK: u64 = 29;

/// The build id of each binary that perf found one in, by path.
pub(super) type BuildIds = FxHashMap<Vec<u8>, Vec<u8>>;

/// What a recording says of itself.
#[derive(Debug, Default)]
pub(super) struct Header {
    pub(super) build_ids: Arc<BuildIds>,
    /// The command that perf ran. If no `--` sets that apart, this is perf's own command line.
    pub(super) command_line: Vec<String>,
    /// The kernel's release.
    pub(super) release: Option<Arc<str>>,
    /// With `perf record -k`, one moment as the time of day and on the samples' clock.
    pub(super) clock: Option<(SystemTime, u64)>,
    pub(super) attrs: Arc<Attrs>,
    pub(super) lost_records: u128,
    pub(super) lost_samples: u128,
}

impl Header {
    /// Takes in one of the records that stand for the header in pipe mode; ignores any other.
    pub(super) fn accept(&mut self, raw: &Raw) -> Option<()> {
        const NAME_UPDATE: u64 = 2;
        let mut body = Cursor(raw.body());
        match raw.kind() {
            kind::ATTR => {
                let size = Cursor(raw.body()).skip(4)?.u32()?;
                let attr = Attr::parse(body.bytes(size.into())?)?;
                Arc::make_mut(&mut self.attrs).push(attr, body.0);
            }
            // Before perf 3.11, a name goes with the number of its event.
            kind::EVENT_TYPE => {
                let number = body.u64()?;
                let event =
                    self.attrs.all.iter().position(|it| it.number == number && !it.is_named);
                self.rename(event, String::from_utf8_lossy(body.string()).into_owned());
            }
            kind::BUILD_ID => self.add_build_id(raw.misc(), body)?,
            kind::FEATURE => self.add_feature(body.u64()?, body)?,
            kind::EVENT_UPDATE if body.u64()? == NAME_UPDATE => {
                let event = self.attrs.with_id(body.u64()?);
                self.rename(event, String::from_utf8_lossy(body.string()).into_owned());
            }
            _ => {}
        }
        Some(())
    }

    /// Until perf 4.16, a pipe names its tracepoints only among the formats of their arguments.
    pub(super) fn name_tracepoints(&mut self, tracing_data: &[u8]) {
        for (number, name) in tracepoints::names(tracing_data) {
            let is_it =
                |attr: &Attr| attr.is_tracepoint() && attr.number == number && !attr.is_named;
            self.rename(self.attrs.all.iter().position(is_it), name);
        }
    }

    fn rename(&mut self, event: Option<usize>, name: String) {
        if let Some(attr) =
            event.and_then(|event| Arc::make_mut(&mut self.attrs).all.get_mut(event))
        {
            (attr.name, attr.is_named) = (name, true);
        }
    }

    fn add_build_id(&mut self, misc: u16, mut body: Cursor<'_>) -> Option<()> {
        const HAS_SIZE: u16 = 1 << 15;
        let field = body.skip(4)?.bytes(24)?;
        let size = if misc & HAS_SIZE != 0 { field[20].min(20) } else { 20 };
        Arc::make_mut(&mut self.build_ids)
            .insert(body.string().to_vec(), field[..size.into()].to_vec());
        Some(())
    }

    fn add_feature(&mut self, feature: u64, mut body: Cursor<'_>) -> Option<()> {
        match feature {
            BUILD_IDS => {
                while !body.0.is_empty() {
                    let head = body.u64()?;
                    let record = Cursor(body.bytes((head >> 48).checked_sub(8)?)?);
                    self.add_build_id((head >> 32) as u16, record)?;
                }
            }
            // Damage to these three costs no sample, so it is no error.
            RELEASE => self.release = body.counted_string().map(Arc::from),
            COMMAND_LINE => {
                let words = (0..body.u32().unwrap_or(0)).map_while(|_| body.counted_string());
                self.command_line = words.collect();
                let dashes = self.command_line.iter().position(|word| word == "--");
                self.command_line.drain(..dashes.map_or(0, |at| at + 1));
            }
            CLOCK => {
                let times = body.skip(8).and_then(|body| body.u64().zip(body.u64()));
                self.clock = times.map(|(wall, clock)| {
                    (SystemTime::UNIX_EPOCH + Duration::from_nanos(wall), clock)
                });
            }
            EVENT_NAMES => {
                let (count, attr_size) = (body.u32()?, body.u32()?);
                for index in 0..count as usize {
                    let id_count = body.skip(attr_size.into())?.u32()?;
                    let name = body.counted_string()?;
                    let id = words(body.words(id_count.into())?).next();
                    self.rename(id.and_then(|id| self.attrs.with_id(id)).or(Some(index)), name);
                }
            }
            _ => {}
        }
        Some(())
    }
}

fn section(cursor: &mut Cursor<'_>) -> Option<Range<u64>> {
    let start = cursor.u64()?;
    Some(start..start.checked_add(cursor.u64()?)?)
}

fn read_section(file: &mut File, range: Range<u64>) -> Option<Vec<u8>> {
    let size = Some(range.end - range.start).filter(|&size| size <= MAX_SECTION)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(range.start)).ok()?;
    file.take(size).read_to_end(&mut bytes).ok().filter(|&read| read as u64 == size)?;
    Some(bytes)
}

/// The header, where the records are, and whether the file ends early.
pub(super) fn read(file: &mut File) -> Result<(Header, Range<u64>, bool), Error> {
    let length = file.metadata()?.len();
    let cut = |what| Error::Damaged { offset: length, what };
    let bytes =
        read_section(file, 0..FILE_HEADER_SIZE).ok_or(cut("the file ends inside its header"))?;
    let mut cursor = Cursor(&bytes[16..]);
    let mut fields = || {
        let layout = (cursor.u64()?, section(&mut cursor)?, section(&mut cursor)?);
        Some((layout, cursor.skip(16)?.u64()?))
    };
    let ((attr_size, attrs, data), features) = (fields()
        .filter(|((_, _, data), _)| data.start <= length))
    .ok_or(cut("the file ends before its first record"))?;
    if features & 1 << DIRECTORY != 0 {
        let why = "it was recorded with --threads; pass the output of `perf script` instead";
        return Err(Error::Unusable(why.into()));
    }
    let offset = attrs.start.min(length);
    let attrs = read_attrs(file, attrs, attr_size)
        .ok_or(Error::Damaged { offset, what: "the list of events cannot be read" })?;
    let mut header = Header { attrs: Arc::new(attrs), ..Header::default() };
    // perf writes the size of the data, and the sections after it, only when it ends normally.
    if data.is_empty() || data.end > length {
        return Ok((header, data.start..length, true));
    }
    let is_whole = read_features(file, &mut header, data.end, features).is_some();
    Ok((header, data, !is_whole))
}

fn read_attrs(file: &mut File, range: Range<u64>, attr_size: u64) -> Option<Attrs> {
    let bytes = read_section(file, range)?;
    let mut cursor = Cursor(&bytes);
    let mut attrs = Attrs::default();
    let mut budget = MAX_SECTION;
    while !cursor.0.is_empty() {
        let attr = Attr::parse(cursor.bytes(attr_size.checked_sub(16)?)?)?;
        let ids = read_section(file, section(&mut cursor)?)?;
        budget = budget.checked_sub(ids.len() as u64)?;
        attrs.push(attr, &ids);
    }
    (!attrs.all.is_empty()).then_some(attrs)
}

fn read_features(file: &mut File, header: &mut Header, table: u64, features: u64) -> Option<()> {
    let table = read_section(file, table..table + 16 * u64::from(features.count_ones()))?;
    let mut table = Cursor(&table);
    for feature in (0..64).filter(|feature| features & 1 << feature != 0) {
        let range = section(&mut table)?;
        if [BUILD_IDS, EVENT_NAMES].contains(&feature) {
            header.add_feature(feature, Cursor(&read_section(file, range)?))?;
        } else if [RELEASE, COMMAND_LINE, CLOCK].contains(&feature) {
            header.add_feature(feature, Cursor(&read_section(file, range).unwrap_or_default()));
        }
    }
    Some(())
}
