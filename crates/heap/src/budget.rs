//! Refusing a copy that there is no room for. To run out of memory could get the program killed.

use std::fs::read_to_string;
use std::path::Path;

use crate::Error;

/// The analysis needs up to this many percent of the copy's size, the copy included.
const NEEDED_PERCENT: u64 = 150;

/// Whether there is room to copy and analyse so many bytes.
pub fn check_room(bytes: u64) -> Result<(), Error> {
    let needed = (bytes / 100).saturating_mul(NEEDED_PERCENT);
    match on_machine().into_iter().chain(in_control_groups()).min() {
        Some(free) if free < needed => Err(Error::NoRoom(free / 1_000_000, needed / 1_000_000)),
        _ => Ok(()),
    }
}

/// The number that follows `name` at the start of a line.
fn number(file: &Path, name: &str) -> Option<u64> {
    let text = read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn on_machine() -> Option<u64> {
    Some(number(Path::new("/proc/meminfo"), "MemAvailable:")? << 10)
}

/// The least that our control group or any above it has left. Cached files can be dropped.
fn in_control_groups() -> Option<u64> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let ours =
        Path::new("/sys/fs/cgroup").join(groups.lines().find_map(|it| it.strip_prefix("0::/"))?);
    let left = |group: &Path| {
        let used = number(&group.join("memory.stat"), "anon ")?;
        Some(number(&group.join("memory.max"), "")?.saturating_sub(used))
    };
    ours.ancestors().filter_map(left).min()
}
