//! A folder with one profile for each interval, each named after its start in UTC.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

const ENDING: &str = ".pb.gz";

/// The name of the profile that starts then. It has no colons, which some file systems refuse.
#[cfg(target_os = "linux")]
pub(crate) fn file_name(start: SystemTime) -> String {
    humantime::format_rfc3339_millis(start).to_string().replace(':', "-") + ENDING
}

/// When the profile with this path starts, if it has such a name.
pub(crate) fn start_of(path: &Path) -> Option<SystemTime> {
    let (day, time) = path.file_name()?.to_str()?.strip_suffix(ENDING)?.split_once('T')?;
    humantime::parse_rfc3339(&format!("{day}T{}", time.replace('-', ":"))).ok()
}

/// A part of a folder, written `FOLDER@FROM,TO`.
pub(crate) struct Span {
    pub(crate) folder: PathBuf,
    ends: [Option<SystemTime>; 2],
}

impl Span {
    /// The span that a path stands for, if it is no file and has that form.
    pub(crate) fn parse(path: &Path) -> Result<Option<Span>> {
        let parts = path.to_str().filter(|_| !path.exists()).and_then(|text| text.rsplit_once('@'));
        let Some((folder, span)) = parts.filter(|(folder, _)| Path::new(folder).is_dir()) else {
            return Ok(None);
        };
        let end = |text: &str| if text.is_empty() { Some(None) } else { moment(text).map(Some) };
        let (from, to) = span.split_once(',').unwrap_or((span, ""));
        let ends = end(from).zip(end(to)).with_context(|| {
            format!(
                "{}: cannot read the span; give two times in UTC, as in @2026-01-02T13:00,2026-01-02T14:00, or how long ago, as in @2h,30m",
                path.display()
            )
        })?;
        Ok(Some(Span { folder: folder.into(), ends: ends.into() }))
    }

    /// Whether the profile with this path starts in the span.
    pub(crate) fn contains(&self, path: &Path) -> bool {
        let [from, to] = self.ends;
        start_of(path).is_some_and(|start| {
            from.is_none_or(|it| it <= start) && to.is_none_or(|it| start < it)
        })
    }
}

/// A time in UTC, from which the smaller units may be missing, or a duration before now.
fn moment(text: &str) -> Option<SystemTime> {
    const NEW_YEAR: &str = "0000-01-01T00:00:00";
    let time = text.trim_end_matches('Z');
    let whole = format!("{time}{}", NEW_YEAR.get(time.len()..).unwrap_or_default());
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    humantime::parse_rfc3339_weak(&whole).ok().or_else(ago)
}
